//! The interpreter's functions and data, found by name.
#![allow(non_snake_case)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use super::memory::word;
use crate::agent::python::entry::VERSIONS;
use crate::agent::symbols::{find, function};
use crate::layouts::cpython::{LAYOUTS, Layout, SHARED};

/// This is the address of an object, or of another of the interpreter's structs.
pub(super) type Raw = usize;
type AuditHook = extern "C-unwind" fn(*const c_char, Raw, *mut c_void) -> c_int;

pub(super) type Function = unsafe extern "C-unwind" fn(Raw, Raw) -> Raw;

/// Adding a version to [`VERSIONS`] does not compile until its offsets are in [`LAYOUTS`].
const _: () = {
    let mut minor = *VERSIONS.start();
    while minor <= *VERSIONS.end() {
        assert!(LAYOUTS[(minor - *VERSIONS.start()) as usize].minor == minor);
        minor += 1;
    }
};

/// This is CPython's `PyMethodDef`.
#[repr(C)]
pub(super) struct Method {
    pub name: *const c_char,
    pub function: Function,
    pub flags: c_int,
    pub documentation: *const c_char,
}

/// This is CPython's `PyMemAllocatorEx`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Allocator {
    pub context: Raw,
    pub malloc: unsafe extern "C-unwind" fn(Raw, usize) -> Raw,
    pub calloc: unsafe extern "C-unwind" fn(Raw, usize, usize) -> Raw,
    pub realloc: unsafe extern "C-unwind" fn(Raw, Raw, usize) -> Raw,
    pub free: unsafe extern "C-unwind" fn(Raw, Raw),
}

/// Any call that waits for the GIL can end its thread, which unwinds.
macro_rules! api {
    ($(fn $function:ident($($argument:ty),*) $(-> $result:ty)?;)* data: $($data:ident),*) => {
        pub(crate) struct Api {
            pub version: Version,
            pub(super) layout: Layout,
            pub(super) thread_state: unsafe extern "C" fn() -> Raw,
            $(pub(super) $function: unsafe extern "C-unwind" fn($($argument),*) $(-> $result)?,)*
            $(pub(super) $data: Raw,)*
        }

        impl Api {
            fn load(version: Version) -> Option<Self> {
                let layout = *LAYOUTS.iter().find(|layout| layout.minor == version.minor)?;
                // SAFETY: each has this signature in the headers of every version in `VERSIONS`.
                unsafe {
                    Some(Self {
                        version,
                        layout,
                        thread_state: function("PyThreadState_GetUnchecked")
                            .or_else(|| function("_PyThreadState_UncheckedGet"))?,
                        $($function: function(stringify!($function))?,)*
                        $($data: find(stringify!($data))?,)*
                    })
                }
            }
        }
    };
}

api! {
    fn Py_IsInitialized() -> c_int;
    fn Py_DecRef(Raw);
    fn Py_IncRef(Raw);
    fn PyCFunction_NewEx(*const Method, Raw, Raw) -> Raw;
    fn PyCode_Addr2Line(Raw, c_int) -> c_int;
    fn PyDict_GetItem(Raw, Raw) -> Raw;
    fn PyDict_Next(Raw, *mut isize, *mut Raw, *mut Raw) -> c_int;
    fn PyErr_Clear();
    fn PyEval_RestoreThread(Raw);
    fn PyEval_SaveThread() -> Raw;
    fn PyGC_Disable() -> c_int;
    fn PyGC_Enable() -> c_int;
    fn PyGILState_GetThisThreadState() -> Raw;
    fn PyInterpreterState_Head() -> Raw;
    fn PyInterpreterState_Main() -> Raw;
    fn PyInterpreterState_ThreadHead(Raw) -> Raw;
    fn PyList_Insert(Raw, isize, Raw) -> c_int;
    fn PyList_New(isize) -> Raw;
    fn PyList_SetSlice(Raw, isize, isize, Raw) -> c_int;
    fn PyLong_AsUnsignedLongLongMask(Raw) -> u64;
    fn PyLong_FromUnsignedLongLong(u64) -> Raw;
    fn PyMem_Free(Raw);
    fn PyMem_GetAllocator(c_int, *mut Allocator);
    fn PyMem_Malloc(usize) -> Raw;
    fn PyMem_SetAllocator(c_int, *const Allocator);
    fn PyModule_NewObject(Raw) -> Raw;
    fn PyObject_CallObject(Raw, Raw) -> Raw;
    fn PyObject_Free(Raw);
    fn PyObject_GenericGetAttr(Raw, Raw) -> Raw;
    fn PyObject_GenericSetAttr(Raw, Raw, Raw) -> c_int;
    fn PyObject_Malloc(usize) -> Raw;
    fn PySys_AddAuditHook(AuditHook, *mut c_void) -> c_int;
    fn PySys_GetObject(*const c_char) -> Raw;
    fn PyThreadState_Clear(Raw);
    fn PyThreadState_DeleteCurrent();
    fn PyThreadState_GetID(Raw) -> u64;
    fn PyThreadState_New(Raw) -> Raw;
    fn PyThreadState_Next(Raw) -> Raw;
    fn PyTuple_New(isize) -> Raw;
    fn PyTuple_SetItem(Raw, isize, Raw) -> c_int;
    fn PyType_IsSubtype(Raw, Raw) -> c_int;
    fn PyUnicode_AsUCS4(Raw, *mut u32, isize, c_int) -> Raw;
    fn PyUnicode_FromStringAndSize(*const u8, isize) -> Raw;
    data: _Py_NoneStruct, PyByteArray_Type, PyCode_Type, PyDict_Type, PyExc_DeprecationWarning,
        PyFloat_Type, PyFrozenSet_Type, PyImport_Inittab, PyObject_GC_Del, PySet_Type, PyTuple_Type,
        PyType_Type
}

#[derive(Clone, Copy)]
pub(crate) struct Version {
    pub minor: u8,
    pub micro: u8,
}

impl Version {
    fn of_this_process() -> Option<Self> {
        // SAFETY: it takes nothing and gives a C string, also before the interpreter has started.
        let text = unsafe {
            CStr::from_ptr(function::<unsafe extern "C" fn() -> *const c_char>(
                "Py_GetVersion",
            )?())
        };
        let mut numbers = text
            .to_str()
            .ok()?
            .strip_prefix("3.")?
            .split(|c: char| !c.is_numeric());
        Some(Self {
            minor: numbers.next()?.parse().ok()?,
            micro: numbers.next()?.parse().ok()?,
        })
    }
}

static API: OnceLock<Option<Api>> = OnceLock::new();

impl Api {
    /// Returns `None` unless this process is a CPython whose layouts we know.
    pub(crate) fn get() -> Option<&'static Self> {
        let load = || {
            let api = Self::load(Version::of_this_process()?)?;
            // Free-threaded and reference-tracing builds have longer headers.
            // SAFETY: `type` is a static object, and longer than this.
            let type_of_type = unsafe { word(api.PyType_Type + SHARED.object_type) };
            (type_of_type == api.PyType_Type).then_some(api)
        };
        API.get_or_init(load).as_ref()
    }

    /// Returns false before the interpreter has started, and once it is shutting down.
    pub(crate) fn is_running(&self) -> bool {
        // SAFETY: it reads a flag, at any time and on any thread.
        unsafe { (self.Py_IsInitialized)() != 0 }
    }
}
