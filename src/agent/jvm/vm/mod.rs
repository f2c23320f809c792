//! The JNI and JVMTI calls that the agent makes, behind types that make them safe.
#![allow(unsafe_code)]

mod countdown;
mod heap;
mod jvmti;
mod library;
mod old_space;
mod reflect;
mod spaces;
mod structs;
mod tlab;

use std::marker::PhantomData;
use std::ptr::null_mut;

use jni_simple::{JNI_VERSION_1_8, JNIEnv, JavaVM, jobject};

pub(super) use countdown::{Countdown, exponential};
pub(super) use heap::{Edge, Onward, Via};
pub(super) use jvmti::Jvmti;
pub(super) use library::{Containers, CycleCounter};
pub(super) use old_space::OldSpace;
pub(super) use reflect::{Method, Position};
pub(super) use spaces::Spaces;
pub(super) use structs::Internals;

use crate::agent::guard::guarded;
use crate::probe::sampled::Watcher;

/// A local reference is valid on this thread until its frame ends.
#[derive(Clone, Copy)]
pub(super) struct Local<'frame>(jobject, PhantomData<&'frame ()>);

impl Local<'_> {
    /// # Safety
    /// `object` must be a non-null local reference that outlives the result.
    pub(super) unsafe fn new(object: jobject) -> Self {
        Self(object, PhantomData)
    }
}

/// Wraps a weak global reference, which leaks unless it is given to [`Watcher::release`].
pub(super) struct Weak(jobject);

impl Weak {
    /// Returns the address of the JVM's slot for the reference, with a tag in its lowest bits.
    pub(super) fn address(&self) -> u64 {
        self.0.addr() as u64
    }
}

// SAFETY: global references may be used from any thread that is attached to the JVM.
unsafe impl Send for Weak {}

/// Lets the current thread call the JVM. It is neither `Send` nor `Sync`.
#[derive(Clone, Copy)]
pub(super) struct Jni(JNIEnv, PhantomData<*const ()>);

impl Jni {
    /// # Safety
    /// `env` must be the current thread's, and the thread must stay attached while it is used.
    pub(super) unsafe fn new(env: JNIEnv) -> Self {
        Self(env, PhantomData)
    }

    /// The environment is a field of HotSpot's structure for the thread.
    fn address(self) -> usize {
        self.0.vtable().expose_provenance()
    }

    /// Runs `work` with this thread attached as a daemon, which never keeps the JVM from exiting.
    /// The thread is detached after a panic too, since the JVM would go on scanning its stack.
    pub(super) fn attached<T>(vm: JavaVM, work: impl FnOnce(Self) -> T) -> Option<T> {
        // SAFETY: `vm` came from the JVM. The thread is detached only after `work` has returned.
        unsafe {
            let env = vm.AttachCurrentThreadAsDaemon_str(JNI_VERSION_1_8, "heaptop", null_mut());
            let jni = Self::new(env.ok()?);
            let result = guarded(|| work(jni));
            let _ = vm.DetachCurrentThread();
            result
        }
    }

    /// Returns `None` if the JVM has no memory left for one.
    pub(super) fn weak(self, object: Local) -> Option<Weak> {
        // SAFETY: `object` is live. A failure raises an error, which must not reach the program.
        unsafe {
            let weak = self.0.NewWeakGlobalRef(object.0);
            if weak.is_null() {
                self.0.ExceptionClear();
            }
            (!weak.is_null()).then_some(Weak(weak))
        }
    }

    /// Runs `work` and then frees the local references that it made. A panic in `work` stops here,
    /// so that the thread goes back to the JVM with no frame or exception of ours.
    pub(super) fn in_frame<T>(self, work: impl FnOnce(&Frame) -> Option<T>) -> Option<T> {
        // SAFETY: push and pop are paired, and no `Local` can outlive the borrow of the frame.
        unsafe {
            // The capacity reserves nothing; it only keeps `-Xcheck:jni` from warning.
            let pushed = self.0.PushLocalFrame(65_536) == 0;
            let result = if pushed {
                guarded(|| work(&Frame(self))).flatten()
            } else {
                None
            };
            if self.0.ExceptionCheck() {
                self.0.ExceptionClear();
            }
            if pushed {
                self.0.PopLocalFrame(null_mut());
            }
            result
        }
    }
}

impl Watcher<Weak> for Jni {
    fn is_dead(&mut self, weak: &Weak) -> bool {
        // SAFETY: the reference is not yet deleted. This comparison does not keep the object alive.
        unsafe { self.0.IsSameObject(weak.0, null_mut()) }
    }

    fn release(&mut self, weak: Weak) {
        // SAFETY: taking it by value makes this its only deletion.
        unsafe { self.0.DeleteWeakGlobalRef(weak.0) }
    }
}

/// Local references that are made in a frame are freed when it is dropped.
pub(super) struct Frame(Jni);

impl Frame {
    /// Runs `work` on the object, unless it has died.
    pub(super) fn with_object(&self, weak: &Weak, work: impl FnOnce(Local)) {
        // SAFETY: `weak` is not yet deleted, and the new reference is deleted only after its use.
        unsafe {
            let object = self.0.0.NewLocalRef(weak.0);
            if !object.is_null() {
                work(Local::new(object));
                self.0.0.DeleteLocalRef(object);
            }
        }
    }

    pub(super) fn with_class_of<T>(&self, object: Local, work: impl FnOnce(Local) -> T) -> T {
        // SAFETY: `object` is live, and the new reference is deleted only after its use.
        unsafe {
            let class = self.0.0.GetObjectClass(object.0);
            let result = work(Local::new(class));
            self.0.0.DeleteLocalRef(class);
            result
        }
    }
}
