//! Asks the JVM about stacks, methods, fields and threads.

use std::ffi::c_void;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use jni_simple::{jint, jmethodID, jobject, jvmtiThreadInfo};

use super::{Frame, Jvmti, Local};

/// This is the index of `GetStackTrace` in the table of functions. The binding lacks that function.
const GET_STACK_TRACE: usize = 103;

/// Wraps a `jmethodID`, which may be used only while its class cannot be unloaded.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(in crate::agent) struct Method(pub(super) usize);

/// This has the layout of a `jvmtiFrameInfo`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub(in crate::agent) struct Position {
    pub method: Method,
    /// The index is negative in a native method.
    pub bytecode: i64,
}

impl Method {
    fn id(self) -> jmethodID {
        with_exposed_provenance_mut(self.0)
    }
}

impl Jvmti {
    /// Returns the innermost frames of the current thread.
    pub(in crate::agent) fn stack(self, frames: &mut [Position]) -> &[Position] {
        type Function =
            extern "system" fn(*mut c_void, jobject, jint, jint, *mut Position, *mut jint) -> jint;
        let env = self.0.vtable();
        let mut count = 0;
        // SAFETY: an environment points at the table, whose order and signatures the specification
        // fixes. The buffer has room for as many frames as are asked for.
        let get = unsafe { *(*env.cast::<*const Function>()).add(GET_STACK_TRACE) };
        let error = get(
            env,
            null_mut(),
            0,
            frames.len() as jint,
            frames.as_mut_ptr(),
            &mut count,
        );
        &frames[..if error == 0 { count as usize } else { 0 }]
    }

    pub(in crate::agent) fn method_name(self, method: Method) -> Option<String> {
        // SAFETY: the environment is valid, the method's class is loaded, and `text` frees the
        // name.
        unsafe {
            self.text(|name| {
                self.0
                    .GetMethodName(method.id(), name, null_mut(), null_mut())
            })
        }
    }

    pub(in crate::agent) fn declaring_class(self, _: &Frame, method: Method) -> Option<Local<'_>> {
        let mut class = null_mut();
        // SAFETY: the environment is valid and the method's class is loaded. The reference belongs
        // to the current frame.
        unsafe {
            self.0
                .GetMethodDeclaringClass(method.id(), &mut class)
                .is_ok()
                .then(|| Local::new(class))
        }
    }

    pub(in crate::agent) fn source_file(self, class: Local) -> Option<String> {
        // SAFETY: the environment is valid, `class` is a live reference, and `text` frees the name.
        unsafe { self.text(|name| self.0.GetSourceFileName(class.0, name)) }
    }

    pub(in crate::agent) fn line(self, Position { method, bytecode }: Position) -> Option<i32> {
        // SAFETY: the environment is valid, the method's class is loaded, and `list` frees the
        // table.
        let table = unsafe {
            self.list(|count, table| self.0.GetLineNumberTable(method.id(), count, table))
        }?;
        let begun = table
            .into_iter()
            .filter(|entry| entry.start_location <= bytecode);
        begun
            .max_by_key(|entry| entry.start_location)
            .map(|entry| entry.line_number)
    }

    /// It leaves two references in the frame.
    pub(in crate::agent) fn thread_name(self, _: &Frame, thread: Local) -> Option<String> {
        let mut info = jvmtiThreadInfo::default();
        // SAFETY: the environment is valid and `thread` is a live reference. The name in the
        // structure is ours to deallocate.
        unsafe {
            self.text(|name| {
                let outcome = self.0.GetThreadInfo(thread.0, &mut info);
                *name = info.name.cast_mut();
                outcome
            })
        }
    }

    /// Returns the name and the signature of each field that `class` itself declares, static or not.
    pub(in crate::agent) fn fields(self, class: Local) -> Option<Vec<(String, String)>> {
        let none = null_mut();
        // SAFETY: the environment is valid, `class` is a live reference, and the ids of the fields
        // are of that class.
        unsafe {
            let fields =
                self.list(|count, fields| self.0.GetClassFields(class.0, count, fields))?;
            let describe = |field| {
                let name = self.text(|name| self.0.GetFieldName(class.0, field, name, none, none));
                name.zip(self.text(|text| self.0.GetFieldName(class.0, field, none, text, none)))
            };
            fields.into_iter().map(describe).collect()
        }
    }

    pub(in crate::agent) fn threads(self, _: &Frame) -> Option<Vec<Local<'_>>> {
        // SAFETY: the environment is valid, and the new references belong to the current frame.
        unsafe {
            let threads = self.list(|count, list| self.0.GetAllThreads(count, list))?;
            Some(
                threads
                    .into_iter()
                    .map(|thread| Local::new(thread))
                    .collect(),
            )
        }
    }

    /// Returns the interfaces that the class itself declares.
    pub(in crate::agent) fn interfaces<'f>(
        self,
        _: &'f Frame,
        class: Local,
    ) -> Option<Vec<Local<'f>>> {
        // SAFETY: the environment is valid and `class` is a live reference. The new references
        // belong to the current frame.
        unsafe {
            let interfaces =
                self.list(|count, list| self.0.GetImplementedInterfaces(class.0, count, list))?;
            Some(
                interfaces
                    .into_iter()
                    .map(|interface| Local::new(interface))
                    .collect(),
            )
        }
    }
}

impl Frame {
    pub(in crate::agent) fn superclass(&self, class: Local) -> Option<Local<'_>> {
        // SAFETY: `class` is a live class, and the result belongs to this frame.
        unsafe {
            Some(self.0.0.GetSuperclass(class.0))
                .filter(|parent| !parent.is_null())
                .map(|parent| Local::new(parent))
        }
    }

    /// Both arguments must be classes.
    pub(in crate::agent) fn extends(&self, class: Local, ancestor: Local) -> bool {
        // SAFETY: both are live classes.
        unsafe { self.0.0.IsAssignableFrom(class.0, ancestor.0) }
    }
}
