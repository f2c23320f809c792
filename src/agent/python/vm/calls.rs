//! Calls into the interpreter that allocate. None is made from within the allocator, and a failed
//! one leaves no exception behind.

use std::ffi::CStr;
use std::ops::Deref;

use super::api::Raw;
use super::gil::Gil;
use super::memory::word;
use super::object::Object;
use crate::agent::python::entry::landmark;
use crate::layouts::cpython::SHARED;

/// Owns one reference to an object.
pub(super) struct Owned<'py>(Object<'py>);

impl<'py> Deref for Owned<'py> {
    type Target = Object<'py>;

    fn deref(&self) -> &Object<'py> {
        &self.0
    }
}

impl Drop for Owned<'_> {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        unsafe { (self.gil.Py_DecRef)(self.raw) };
    }
}

impl<'py> Owned<'py> {
    /// # Safety
    /// `raw` must be a new reference, or null with an exception set.
    pub(super) unsafe fn new(gil: Gil<'py>, raw: Raw) -> Option<Self> {
        // SAFETY: as the caller says.
        unsafe {
            if raw == 0 {
                (gil.PyErr_Clear)();
            }
            Object::at(gil, raw).map(Self)
        }
    }

    /// Keeps it for good.
    pub(super) fn leak(self) -> Raw {
        std::mem::ManuallyDrop::new(self).raw
    }
}

impl<'py> Gil<'py> {
    pub(super) fn none(self) -> Object<'py> {
        Object {
            raw: self._Py_NoneStruct,
            gil: self,
        }
    }

    pub(super) fn string(self, text: &str) -> Option<Owned<'py>> {
        // SAFETY: these bytes are UTF-8.
        unsafe {
            Owned::new(
                self,
                (self.PyUnicode_FromStringAndSize)(text.as_ptr(), text.len() as isize),
            )
        }
    }

    pub(super) fn number(self, number: u64) -> Option<Owned<'py>> {
        // SAFETY: we hold the GIL.
        unsafe { Owned::new(self, (self.PyLong_FromUnsignedLongLong)(number)) }
    }

    pub(super) fn tuple(self, items: &[Object]) -> Option<Owned<'py>> {
        // SAFETY: each place of the new tuple is filled once, and takes over a reference.
        unsafe {
            let tuple = Owned::new(self, (self.PyTuple_New)(items.len() as isize))?;
            for (at, item) in (0..).zip(items) {
                (self.PyTuple_SetItem)(tuple.raw, at, item.owned().leak());
            }
            Some(tuple)
        }
    }

    pub(super) fn sys(self, name: &CStr) -> Option<Object<'py>> {
        // SAFETY: it gives a borrowed reference, or null with no exception.
        unsafe { Object::at(self, (self.PySys_GetObject)(name.as_ptr())) }
    }

    /// Returns a module that the program has imported.
    pub(super) fn module(self, name: &str) -> Option<Object<'py>> {
        self.sys(c"modules")?.item(*self.string(name)?)
    }

    /// Makes a private copy of a built-in module. An import would run Python code, and show in
    /// `sys.modules`.
    pub(super) fn built_in(self, name: &str) -> Option<Owned<'py>> {
        let name = self.string(name)?;
        let imp = self.module("_imp")?;
        // Any object with a `name` will do for its spec.
        // SAFETY: all these are live objects.
        let spec = unsafe {
            let spec = Owned::new(self, (self.PyModule_NewObject)(name.raw))?;
            if (self.PyObject_GenericSetAttr)(spec.raw, self.string("name")?.raw, name.raw) != 0 {
                (self.PyErr_Clear)();
            }
            spec
        };
        let module = imp.attribute("create_builtin")?.call(&[*spec])?;
        imp.attribute("exec_builtin")?
            .call(&[*module])
            .map(|_| module)
    }

    /// Returns the allocator's count of blocks in use. That is unknown without pymalloc. It is also
    /// unknown while there are other interpreters, since CPython would read their allocators as
    /// they change.
    pub(crate) fn allocated_blocks(self) -> Option<u64> {
        if !self.is_only_interpreter() {
            return None;
        }
        let count = self
            .sys(c"getallocatedblocks")
            .and_then(|function| function.call(&[]));
        count
            .map(|count| count.number())
            .filter(|&blocks| blocks > 0)
    }

    /// Returns what a walk from outside begins with.
    pub(crate) fn landmarks(self) -> Vec<(String, u64)> {
        let mut all = vec![(landmark::VERSION, self.version.minor.into())];
        all.extend((self.sys(c"modules")).map(|modules| (landmark::MODULES, modules.raw)));
        let threads = self.thread_states().filter(|&state| state != self.thread);
        all.extend(threads.map(|state| (landmark::THREAD, state)));
        let named = all.into_iter();
        named
            .map(|(name, value)| (name.into(), value as u64))
            .collect()
    }

    /// Returns the name that `threading` has for the thread that the C library knows as `ident`.
    pub(crate) fn thread_name(self, ident: u64) -> Option<String> {
        let threads = self.module("threading")?.attribute("_active")?;
        threads
            .item(*self.number(ident)?)?
            .attribute("_name")?
            .text()
    }
}

impl<'py> Object<'py> {
    pub(super) fn owned(self) -> Owned<'py> {
        // SAFETY: it is live.
        unsafe { (self.gil.Py_IncRef)(self.raw) };
        Owned(self)
    }

    /// This passes by any `__getattr__`, which would be Python code.
    pub(super) fn attribute(self, name: &str) -> Option<Owned<'py>> {
        let gil = self.gil;
        let name = self.gil.string(name)?;
        // SAFETY: both are live.
        unsafe { Owned::new(gil, (gil.PyObject_GenericGetAttr)(self.raw, name.raw)) }
    }

    pub(super) fn call(self, arguments: &[Object]) -> Option<Owned<'py>> {
        let gil = self.gil;
        let arguments = self.gil.tuple(arguments)?;
        // SAFETY: both are live, and the second is a tuple.
        unsafe { Owned::new(gil, (gil.PyObject_CallObject)(self.raw, arguments.raw)) }
    }

    /// Looks up a key in a dict.
    pub(super) fn item(self, key: Object) -> Option<Object<'py>> {
        // SAFETY: it gives a borrowed reference, or null with no exception, also for what is no dict.
        unsafe { Object::at(self.gil, (self.gil.PyDict_GetItem)(self.raw, key.raw)) }
    }

    /// The object must be an `int` that the interpreter made.
    pub(super) fn number(self) -> u64 {
        // SAFETY: it is live.
        unsafe { (self.gil.PyLong_AsUnsignedLongLongMask)(self.raw) }
    }

    /// Returns the items of a list.
    pub(super) fn items(self) -> Vec<Object<'py>> {
        // SAFETY: a list has its length, and a pointer to that many live objects.
        unsafe {
            let length = if self.is_list() {
                self.field(SHARED.object_length)
            } else {
                0
            };
            (0..length)
                .filter_map(|at| Object::at(self.gil, word(self.field(SHARED.list_items) + at * 8)))
                .collect()
        }
    }

    /// Inserts an item into a list.
    pub(super) fn insert(self, at: isize, item: Object) {
        // SAFETY: both are live, and the call checks that this is a list.
        unsafe {
            if (self.gil.PyList_Insert)(self.raw, at, item.raw) != 0 {
                (self.gil.PyErr_Clear)();
            }
        }
    }

    /// Removes an item from a list, and keeps any pending exception.
    pub(super) fn remove(self, item: Object) {
        if let Some(at) = self
            .items()
            .iter()
            .position(|listed| listed.raw == item.raw)
        {
            // SAFETY: this is a list, and that place is in it.
            unsafe { (self.gil.PyList_SetSlice)(self.raw, at as isize, at as isize + 1, 0) };
        }
    }
}
