//! The callbacks that the interpreter makes: around each collection, at its exit, and just before a
//! program's first line.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::api::{Api, Function, Method, Raw};
use super::calls::Owned;
use super::frames::{CodeLayout, Frame};
use super::gil::{Gil, ThreadState, with_held_gil};
use super::object::{Object, Type};
use crate::agent::guard::guarded;
use crate::layouts::cpython::SHARED;

/// This is CPython's `METH_VARARGS`.
const TAKES_A_TUPLE: c_int = 1;

/// Gets the interpreter's callbacks.
pub(crate) trait Listener {
    /// A collection begins, or has `ended` with this generation as its oldest.
    fn on_collection(gil: Gil, interpreter: &Interpreter, ended: Option<u8>);

    /// The program has ended, and its objects are still there. It waits as it does for the next.
    fn before_exit(gil: Gil) -> impl FnOnce() + Send;

    /// The interpreter is exiting. It waits for the result, with the GIL released.
    fn on_exit(gil: Gil) -> impl FnOnce() + Send;
}

/// Holds the objects that the agent needs. They are made once for a process, and kept.
pub(crate) struct Interpreter {
    gc: Raw,
    callbacks: Raw,
    on_collection: Raw,
    generation_key: Raw,
    module_key: Raw,
    /// This is the `tp_dealloc` that a `class` statement gives its type.
    class_dealloc: usize,
    pub(super) code: CodeLayout,
}

static INTERPRETER: OnceLock<Option<Interpreter>> = OnceLock::new();

fn python_function(gil: Gil<'_>, function: Function) -> Option<Owned<'_>> {
    let name = c"heaptop".as_ptr();
    let documentation = c"".as_ptr();
    let method = Method {
        name,
        function,
        flags: TAKES_A_TUPLE,
        documentation,
    };
    // SAFETY: the definition is never freed.
    unsafe {
        Owned::new(
            gil,
            (gil.PyCFunction_NewEx)(Box::leak(Box::new(method)), 0, 0),
        )
    }
}

impl Interpreter {
    pub(crate) fn get<L: Listener>(gil: Gil) -> Option<&'static Self> {
        INTERPRETER.get_or_init(|| Self::make::<L>(gil)).as_ref()
    }

    fn make<L: Listener>(gil: Gil) -> Option<Self> {
        let gc = gil.built_in("gc")?;
        let on_exit = python_function(gil, on_exit::<L>)?;
        gil.built_in("atexit")?
            .attribute("register")?
            .call(&[*on_exit])?;
        Some(Self {
            callbacks: gc.attribute("callbacks")?.leak(),
            gc: gc.leak(),
            on_collection: python_function(gil, on_collection::<L>)?.leak(),
            generation_key: gil.string("generation")?.leak(),
            module_key: gil.string("__module__")?.leak(),
            // SAFETY: every type has this field, and `ModuleSpec` comes from a `class` statement.
            class_dealloc: unsafe { gil.sys(c"__spec__")?.class().0.field(SHARED.type_dealloc) },
            code: CodeLayout::find(gil)?,
        })
    }

    /// Returns `gc.callbacks`, and our entry for that list.
    fn callbacks<'py>(&self, gil: Gil<'py>) -> (Object<'py>, Object<'py>) {
        (
            Object {
                raw: self.callbacks,
                gil,
            },
            Object {
                raw: self.on_collection,
                gil,
            },
        )
    }

    /// The program can take our entry out of `gc.callbacks`, so this call is repeated.
    pub(crate) fn add_gc_callback(&self, gil: Gil) {
        let (list, ours) = self.callbacks(gil);
        if !list.items().iter().any(|item| item.raw == ours.raw) {
            list.insert(isize::MAX, ours);
        }
    }

    /// A collector that is going through the list would skip a callback that moved up. So while it
    /// may be `collecting`, our entry is removed only if it is the last.
    pub(crate) fn remove_gc_callback(&self, gil: Gil, collecting: bool) {
        let (list, ours) = self.callbacks(gil);
        if !collecting || list.items().last().is_some_and(|item| item.raw == ours.raw) {
            list.remove(ours);
        }
    }

    /// Returns the number of collections since the process started.
    pub(crate) fn collections(&self, gil: Gil) -> Option<u64> {
        let generations = Object { raw: self.gc, gil }
            .attribute("get_stats")?
            .call(&[])?;
        let key = gil.string("collections")?;
        generations
            .items()
            .into_iter()
            .map(|stats| Some(stats.item(*key)?.number()))
            .sum()
    }

    /// Runs a full collection. `is_wanted` is asked once the GIL has been taken, which can take long.
    pub(crate) fn collect(&self, thread: &mut ThreadState, is_wanted: impl FnOnce() -> bool) {
        thread.run_python(|gil| {
            if !is_wanted() {
                return;
            }
            // The reference is released by hand, since a thread that is being ended must release nothing.
            let function = Object { raw: self.gc, gil }
                .attribute("collect")
                .map(Owned::leak);
            let Some(function) = function else { return };
            // SAFETY: it is a new reference to a function that takes no arguments.
            unsafe {
                drop(Owned::new(gil, (gil.PyObject_CallObject)(function, 0)));
                (gil.Py_DecRef)(function);
            }
        });
    }

    /// Returns the frames of this thread, the innermost first.
    pub(crate) fn stack<'a>(&'a self, gil: Gil<'a>) -> impl Iterator<Item = Frame<'a>> {
        self.code.stack_of(gil, gil.thread)
    }

    pub(crate) fn name_of(&self, class: Type) -> String {
        class.name(Object {
            raw: self.module_key,
            gil: class.0.gil,
        })
    }

    pub(crate) fn is_plain_class(&self, class: Type) -> bool {
        class.is_plain_class(self.class_dealloc)
    }
}

/// Runs `work`, and returns a new reference to `None`.
///
/// # Safety
/// The interpreter must have called one of our functions.
unsafe fn run_callback(work: impl FnOnce(Gil)) -> Raw {
    // SAFETY: it holds the GIL for a call, and our functions are known only to the main interpreter.
    let result = unsafe {
        with_held_gil(|gil| {
            work(gil);
            gil.none().owned().leak()
        })
    };
    result.unwrap_or(0)
}

/// Its arguments are `"start"` or `"stop"`, and a dict.
unsafe extern "C-unwind" fn on_collection<L: Listener>(_: Raw, arguments: Raw) -> Raw {
    let parse = |gil: Gil| {
        let interpreter = INTERPRETER.get()?.as_ref()?;
        let arguments = Object {
            raw: arguments,
            gil,
        };
        // SAFETY: a tuple has a length, and its items follow its fixed fields.
        let [phase, details] = unsafe {
            if arguments.field(SHARED.object_length) != 2 {
                return None;
            }
            let first = arguments.class().basic_size();
            [first, first + 8].map(|offset| Object {
                raw: arguments.field(offset),
                gil,
            })
        };
        let generation = details
            .item(Object {
                raw: interpreter.generation_key,
                gil,
            })?
            .number();
        Some((
            interpreter,
            (phase.text()? == "stop").then_some(generation as u8),
        ))
    };
    // SAFETY: the interpreter has called.
    unsafe {
        run_callback(|gil| {
            if let Some((interpreter, ended)) = guarded(|| parse(gil)).flatten() {
                L::on_collection(gil, interpreter, ended);
            }
        })
    }
}

unsafe extern "C-unwind" fn on_exit<L: Listener>(_: Raw, _: Raw) -> Raw {
    // SAFETY: the interpreter has called, and no object is borrowed across the release.
    unsafe {
        run_callback(|gil| {
            gil.release_during(L::before_exit(gil));
            gil.release_during(L::on_exit(gil));
        })
    }
}

impl Api {
    /// Has `start` called just before the program's first line. The program then waits for the
    /// result of `start`, with the GIL released.
    pub(crate) fn call_before_first_line(&self, start: Start) {
        START.get_or_init(|| start);
        // SAFETY: it may be called before the interpreter has started, and the library stays loaded.
        unsafe { (self.PySys_AddAuditHook)(on_audit, std::ptr::null_mut()) };
    }
}

type Start = fn() -> Option<Box<dyn FnOnce() + Send>>;

static START: OnceLock<Start> = OnceLock::new();

extern "C-unwind" fn on_audit(event: *const c_char, _: Raw, _: *mut c_void) -> c_int {
    static BEGUN: AtomicBool = AtomicBool::new(false);
    let is_run = || {
        // SAFETY: the interpreter gives a C string.
        unsafe { CStr::from_ptr(event) }
            .to_bytes()
            .starts_with(b"cpython.run_")
    };
    if !BEGUN.load(Ordering::Relaxed)
        && is_run()
        && !BEGUN.swap(true, Ordering::Relaxed)
        && let Some(wait) = START.get().and_then(|start| guarded(start)?)
    {
        // SAFETY: the interpreter holds the GIL for an audit, and no object is borrowed here.
        unsafe { with_held_gil(|gil| gil.release_during(wait)) };
    }
    0
}
