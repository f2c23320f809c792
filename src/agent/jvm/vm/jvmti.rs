//! A JVMTI environment: its life, its events and its tags.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use jni_simple::{
    JNI_EDETACHED, JVMTI_VERSION_11, JVMTIEnv, JavaVM, jint, jvmtiCapabilities, jvmtiError,
    jvmtiEvent, jvmtiEventCallbacks, jvmtiEventMode,
};

use super::{Frame, Jni, Local};
use crate::agent::jvm::failure::Failure;

/// Wraps one JVMTI environment, which has its own tags, capabilities and events. The environment is
/// valid wherever this is used, because a session waits for its callbacks before it disposes of it.
#[derive(Clone, Copy)]
pub(in crate::agent) struct Jvmti(pub(super) JVMTIEnv);

impl Jvmti {
    pub(in crate::agent) fn from_event(env: JVMTIEnv) -> Self {
        Self(env)
    }

    /// Checks that the JVM has what the agent needs. This may be called on the JVM's own thread
    /// before anything else.
    pub(in crate::agent) fn check(vm: JavaVM) -> Result<(), Failure> {
        Self::new(vm).map(Self::dispose)
    }

    pub(in crate::agent) fn new(vm: JavaVM) -> Result<Self, Failure> {
        // SAFETY: `vm` came from the JVM. A thread that is not attached gets an error.
        let env = unsafe { vm.GetEnv(JVMTI_VERSION_11) };
        env.map(Self).map_err(|code| {
            if code == JNI_EDETACHED {
                Failure::Starting
            } else {
                Failure::TooOld
            }
        })
    }

    pub(in crate::agent) fn open(
        vm: JavaVM,
        _attached: Jni,
        ask: impl FnOnce(&mut jvmtiCapabilities),
    ) -> Result<Self, Failure> {
        let mut capabilities = jvmtiCapabilities::default();
        capabilities.set_can_tag_objects(true);
        ask(&mut capabilities);
        let jvmti = Self::new(vm)?;
        // SAFETY: the environment has just been made, and the JVM copies the capabilities.
        if unsafe { jvmti.0.AddCapabilities(&capabilities) }.is_err() {
            jvmti.dispose();
            return Err(Failure::SamplerTaken);
        }
        Ok(jvmti)
    }

    /// Runs `work` in a frame, with an environment of its own. Disposing of that drops all the
    /// tags at once, after a panic too.
    pub(in crate::agent) fn with_own_tags<T>(
        vm: JavaVM,
        jni: Jni,
        work: impl FnOnce(Self, &Frame) -> Option<T>,
    ) -> Option<T> {
        let tags = Self::open(vm, jni, |_| {}).ok()?;
        let result = jni.in_frame(|frame| work(tags, frame));
        tags.dispose();
        result
    }

    /// Gives up its events, tags and capabilities. It must not be used afterwards.
    pub(in crate::agent) fn dispose(self) {
        // SAFETY: a session disposes of its environment only after the callbacks under way have
        // ended.
        let _ = unsafe { self.0.DisposeEnvironment() };
    }

    pub(in crate::agent) fn set_callbacks(self, callbacks: &jvmtiEventCallbacks) -> bool {
        // SAFETY: the environment is valid, and the JVM copies the table.
        unsafe { self.0.SetEventCallbacks(callbacks) }.is_ok()
    }

    pub(in crate::agent) fn switch(self, event: jvmtiEvent, mode: jvmtiEventMode) -> bool {
        // SAFETY: the environment is valid, and a null thread means all threads.
        unsafe { self.0.SetEventNotificationMode(mode, event, null_mut()) }.is_ok()
    }

    /// The binding's enum lacks this event.
    pub(in crate::agent) fn enable_vm_init(self) -> bool {
        type Function = unsafe extern "C" fn(*mut c_void, jint, jint, *mut c_void, ...) -> jint;
        let enable = 1;
        let vm_init = 50;
        // SAFETY: the environment is valid. This is the function's signature, with its enums as
        // numbers.
        unsafe {
            self.0.SetEventNotificationMode_extension::<Function>()(
                self.0.vtable(),
                enable,
                vm_init,
                null_mut(),
            ) == 0
        }
    }

    pub(in crate::agent) fn set_sampling_interval(self, bytes: u32) {
        // SAFETY: the environment is valid, and the call takes only a number.
        let _ = unsafe { self.0.SetHeapSamplingInterval(bytes as jint) };
    }

    pub(in crate::agent) fn force_collection(self) {
        // SAFETY: the environment is valid, and the call takes no argument.
        let _ = unsafe { self.0.ForceGarbageCollection() };
    }

    pub(in crate::agent) fn tag(self, object: Local) -> Option<i64> {
        let mut tag = 0;
        // SAFETY: the environment is valid, `object` is a live reference, and `tag` is a local
        // variable.
        unsafe { self.0.GetTag(object.0, &mut tag) }
            .is_ok()
            .then_some(tag)
    }

    pub(in crate::agent) fn set_tag(self, object: Local, tag: i64) {
        // SAFETY: the environment is valid, and `object` is a live reference.
        let _ = unsafe { self.0.SetTag(object.0, tag) };
    }

    pub(in crate::agent) fn size(self, object: Local) -> Option<u64> {
        let mut size = 0;
        // SAFETY: the environment is valid, `object` is a live reference, and `size` is a local
        // variable.
        unsafe { self.0.GetObjectSize(object.0, &mut size) }
            .is_ok()
            .then_some(size as u64)
    }

    pub(in crate::agent) fn property(self, name: &str) -> Option<String> {
        // SAFETY: the environment is valid, and `text` frees the value.
        unsafe { self.text(|value| self.0.GetSystemProperty(name, value)) }
    }

    pub(in crate::agent) fn signature(self, class: Local) -> Option<String> {
        // SAFETY: the environment is valid, `class` is a live reference, and `text` frees the
        // signature.
        unsafe { self.text(|text| self.0.GetClassSignature(class.0, text, null_mut())) }
    }

    /// # Safety
    /// On success, `ask` must have stored a C string that is ours to deallocate.
    pub(super) unsafe fn text(
        self,
        ask: impl FnOnce(*mut *mut c_char) -> jvmtiError,
    ) -> Option<String> {
        let mut text: *mut c_char = null_mut();
        ask(&mut text).into_result().ok()?;
        // SAFETY: the caller's promise.
        unsafe {
            let bytes = text.as_ref().map(|text| CStr::from_ptr(text).to_bytes())?;
            let decoded = cesu8::from_java_cesu8(bytes).map(|text| text.into_owned());
            let _ = self.0.Deallocate(text);
            decoded.ok()
        }
    }

    /// # Safety
    /// On success, `ask` must have stored a count, and an array that long that is ours to deallocate.
    pub(super) unsafe fn list<T: Copy>(
        self,
        ask: impl FnOnce(*mut jint, *mut *mut T) -> jvmtiError,
    ) -> Option<Vec<T>> {
        let mut count = 0;
        let mut items = null_mut();
        ask(&mut count, &mut items).into_result().ok()?;
        // SAFETY: the caller's promise.
        unsafe {
            let list = (0..count as usize).map(|at| *items.add(at)).collect();
            if !items.is_null() {
                let _ = self.0.Deallocate(items);
            }
            Some(list)
        }
    }
}
