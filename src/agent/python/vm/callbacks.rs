//! The `gc` and `atexit` modules, which call us after each collection and at the end.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use super::api::Raw;
use super::calls::Owned;
use super::frames::CodeLayout;
use super::gil::{Gil, Visitor};
use super::object::{Object, Type};
use crate::agent::guard::guarded;
use crate::agent::python::{start, tracker};

pub(super) type Function = unsafe extern "C-unwind" fn(Raw, Raw) -> Raw;
const TAKES_A_TUPLE: c_int = 1;

/// `PyMethodDef`
#[repr(C)]
pub(super) struct Method {
    pub name: *const c_char,
    pub function: Function,
    flags: c_int,
    documentation: *const c_char,
}

/// The objects that the agent needs. They are made once for a process, and kept.
pub(crate) struct Runtime {
    gc: Raw,
    callbacks: Raw,
    on_collection: Raw,
    generation_key: Raw,
    module_key: Raw,
    /// The `tp_dealloc` that `class` statements give.
    class_dealloc: usize,
    pub(super) code: CodeLayout,
}

static RUNTIME: OnceLock<Option<Runtime>> = OnceLock::new();

fn function(gil: Gil, name: &'static CStr, function: Function) -> Option<Owned> {
    let method =
        Method { name: name.as_ptr(), function, flags: TAKES_A_TUPLE, documentation: c"".as_ptr() };
    // SAFETY: the definition is never freed.
    unsafe { Owned::new(gil, (gil.PyCFunction_NewEx)(Box::leak(Box::new(method)), 0, 0)) }
}

impl Runtime {
    pub(crate) fn get(gil: Gil) -> Option<&'static Self> {
        RUNTIME.get_or_init(|| Self::make(gil)).as_ref()
    }

    fn make(gil: Gil) -> Option<Self> {
        let (gc, on_exit) = (gil.built_in("gc")?, function(gil, c"heaptop", on_exit)?);
        gil.built_in("atexit")?.attribute("register")?.call(&[*on_exit])?;
        Some(Self {
            callbacks: gc.attribute("callbacks")?.leak(),
            gc: gc.leak(),
            on_collection: function(gil, c"heaptop", on_collection)?.leak(),
            generation_key: gil.string("generation")?.leak(),
            module_key: gil.string("__module__")?.leak(),
            // SAFETY: this is the `tp_dealloc` of `ModuleSpec`.
            class_dealloc: unsafe { gil.sys(c"__spec__")?.class().0.field(48) },
            code: CodeLayout::find(gil)?,
        })
    }

    fn callbacks(&self, gil: Gil) -> (Object, Object) {
        (Object { raw: self.callbacks, gil }, Object { raw: self.on_collection, gil })
    }

    /// The program can take us out of `gc.callbacks`, so this is repeated.
    pub(crate) fn hear_collections(&self, gil: Gil) {
        let (list, ours) = self.callbacks(gil);
        if !list.items().iter().any(|it| it.raw == ours.raw) {
            list.insert(isize::MAX, ours);
        }
    }

    /// The collector may be going through the list, and would skip a
    /// callback that moved up. So from before another one, ours is taken out only `at_any_place`.
    pub(crate) fn stop_hearing(&self, gil: Gil, at_any_place: bool) {
        let (list, ours) = self.callbacks(gil);
        if at_any_place || list.items().last().is_some_and(|it| it.raw == ours.raw) {
            list.remove(ours);
        }
    }

    /// Of the process's whole life.
    pub(crate) fn collections(&self, gil: Gil) -> Option<u64> {
        let generations = Object { raw: self.gc, gil }.attribute("get_stats")?.call(&[])?;
        let key = gil.string("collections")?;
        generations.items().into_iter().map(|it| Some(it.item(*key)?.number())).sum()
    }

    /// `is_wanted` is asked once the GIL has been taken, which can take long.
    pub(crate) fn collect(&self, visitor: &Visitor, is_wanted: impl FnOnce() -> bool) {
        // Kept apart, so that nothing is released by a thread that is being ended.
        let collect = |gil| Object { raw: self.gc, gil }.attribute("collect").map(Owned::leak);
        visitor.run(|gil| {
            let Some(function) = is_wanted().then(|| collect(gil)).flatten() else { return };
            // SAFETY: it is a new reference to a function that takes no arguments.
            unsafe {
                drop(Owned::new(gil, (gil.PyObject_CallObject)(function, 0)));
                (gil.Py_DecRef)(function);
            }
        });
    }

    pub(crate) fn name_of(&self, class: Type) -> String {
        class.name(Object { raw: self.module_key, gil: class.0.gil })
    }

    pub(crate) fn is_plain_class(&self, class: Type) -> bool {
        class.is_plain_class(self.class_dealloc)
    }
}

/// # Safety
/// Only for a function that the interpreter has called.
unsafe fn answer(work: impl FnOnce(Gil)) -> Raw {
    // SAFETY: it holds the lock for a call, and ours are known only to the main interpreter.
    let Some(gil) = (unsafe { Gil::assume() }) else { return 0 };
    work(gil);
    gil.none().owned().leak()
}

/// It gets `"start"` or `"stop"`, and a dict.
unsafe extern "C-unwind" fn on_collection(_: Raw, arguments: Raw) -> Raw {
    let parse = |gil: Gil| {
        let (runtime, arguments) = (Runtime::get(gil)?, Object { raw: arguments, gil });
        // SAFETY: a tuple has its length and then its items, after a hash from 3.14 on.
        let [phase, details] = unsafe {
            (arguments.field(16) == 2).then_some(())?;
            [0, 8]
                .map(|at| Object { raw: arguments.field(arguments.class().basic_size() + at), gil })
        };
        let generation = details.item(Object { raw: runtime.generation_key, gil })?.number();
        Some((runtime, (phase.text()? == "stop").then_some(generation as u8)))
    };
    // SAFETY: the interpreter has called.
    unsafe {
        answer(|gil| {
            if let Some((runtime, ended)) = guarded(|| parse(gil)).flatten() {
                tracker::collection(gil, runtime, ended);
            }
        })
    }
}

unsafe extern "C-unwind" fn on_exit(_: Raw, _: Raw) -> Raw {
    // SAFETY: the interpreter has called.
    unsafe { answer(start::exiting) }
}
