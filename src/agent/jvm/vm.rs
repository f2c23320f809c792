//! The JNI and JVMTI calls that the agent makes, behind types that make them safe.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;

use jni_simple::{
    JNI_EDETACHED, JNI_VERSION_1_8, JNIEnv, JVMTI_VERSION_11, JVMTI_VISIT_ABORT, JVMTIEnv, JavaVM,
    jint, jlong, jobject, jvmtiCapabilities, jvmtiEvent, jvmtiEventCallbacks, jvmtiEventMode,
    jvmtiHeapCallbacks,
};

use super::failure::Failure;
use crate::probe::sampled::Watcher;

/// A reference that is valid on this thread until its frame ends.
#[derive(Clone, Copy)]
pub(super) struct Local<'frame>(jobject, PhantomData<&'frame ()>);

impl Local<'_> {
    /// # Safety
    /// `object` must be a non-null local reference that outlives the result.
    pub(super) unsafe fn new(object: jobject) -> Self {
        Self(object, PhantomData)
    }
}

/// A weak global reference. It leaks unless it is given to [`Watcher::release`].
pub(super) struct Weak(jobject);

// SAFETY: global references may be used from any thread that is attached to the JVM.
unsafe impl Send for Weak {}

/// The JVM, as the current thread may call it. It is neither `Send` nor `Sync`.
#[derive(Clone, Copy)]
pub(super) struct Jni(JNIEnv, PhantomData<*const ()>);

impl Jni {
    /// # Safety
    /// `env` must be the current thread's, and the thread must stay attached while it is used.
    pub(super) unsafe fn new(env: JNIEnv) -> Self {
        Self(env, PhantomData)
    }

    /// Runs `work` with this thread attached as a daemon, which never keeps the JVM from exiting.
    pub(super) fn attached<T>(vm: JavaVM, work: impl FnOnce(Self) -> T) -> Option<T> {
        // SAFETY: `vm` came from the JVM. The thread is detached only after `work` has returned.
        unsafe {
            let env = vm.AttachCurrentThreadAsDaemon_str(JNI_VERSION_1_8, "heaptop", null_mut());
            let result = work(Self::new(env.ok()?));
            let _ = vm.DetachCurrentThread();
            Some(result)
        }
    }

    /// `None` if the JVM has no memory left for one.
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

    /// Runs `work` and then frees the local references that it made.
    pub(super) fn in_frame<T>(self, work: impl FnOnce(&Frame) -> Option<T>) -> Option<T> {
        // SAFETY: push and pop are paired, and no `Local` can outlive the borrow of the frame.
        unsafe {
            // The capacity reserves nothing; it only keeps `-Xcheck:jni` from warning.
            let pushed = self.0.PushLocalFrame(65_536) == 0;
            let result = if pushed { work(&Frame(self)) } else { None };
            if self.0.ExceptionCheck() {
                self.0.ExceptionClear();
            }
            if pushed {
                self.0.PopLocalFrame(null_mut());
            }
            result
        }
    }

    /// What `java.lang.Runtime` says the heap holds now, and the most that it can.
    pub(super) fn heap_used_and_limit(self) -> Option<(u64, u64)> {
        let env = self.0;
        // SAFETY: the signatures are those of `java.lang.Runtime`, and each step is checked for
        // an exception before its result is used.
        self.in_frame(|_| unsafe {
            let fine = |value| (!env.ExceptionCheck()).then_some(value);
            let class = fine(env.FindClass("java/lang/Runtime"))?;
            let get = fine(env.GetStaticMethodID(class, "getRuntime", "()Ljava/lang/Runtime;"))?;
            let runtime = fine(env.CallStaticObjectMethod0(class, get))?;
            let call = |name: &str| {
                let bytes =
                    env.CallLongMethod0(runtime, fine(env.GetMethodID(class, name, "()J"))?);
                (!env.ExceptionCheck()).then_some(bytes as u64)
            };
            Some((call("totalMemory")?.saturating_sub(call("freeMemory")?), call("maxMemory")?))
        })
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

/// The scope of some local references.
pub(super) struct Frame(Jni);

impl Frame {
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

/// What a heap walk is told of each object: its class's tag, its size and its own tag.
/// It may not call the JVM, and returns whether to go on.
pub(super) type Visitor<'a> = &'a mut dyn FnMut(i64, u64, &mut i64) -> bool;

/// One JVMTI environment, with its own tags, capabilities and events.
#[derive(Clone, Copy)]
pub(super) struct Jvmti(JVMTIEnv);

// For every call below: the environment came from the JVM, which answers with an error once it is
// disposed of; references are `Local`; and each out-pointer is to a local variable of the right type.
impl Jvmti {
    pub(super) fn from_event(env: JVMTIEnv) -> Self {
        Self(env)
    }

    /// Whether the JVM can serve us. It may be asked on the JVM's own thread before anything else.
    pub(super) fn check(vm: JavaVM) -> Result<(), Failure> {
        Self::new(vm).map(Self::dispose)
    }

    fn new(vm: JavaVM) -> Result<Self, Failure> {
        // SAFETY: see above. A thread that is not attached gets an error.
        let env = unsafe { vm.GetEnv(JVMTI_VERSION_11) };
        env.map(Self)
            .map_err(|code| if code == JNI_EDETACHED { Failure::Starting } else { Failure::TooOld })
    }

    pub(super) fn open(
        vm: JavaVM,
        _attached: Jni,
        ask: impl FnOnce(&mut jvmtiCapabilities),
    ) -> Result<Self, Failure> {
        let mut capabilities = jvmtiCapabilities::default();
        capabilities.set_can_tag_objects(true);
        ask(&mut capabilities);
        let jvmti = Self::new(vm)?;
        // SAFETY: see above.
        if unsafe { jvmti.0.AddCapabilities(&capabilities) }.is_err() {
            jvmti.dispose();
            return Err(Failure::SamplerTaken);
        }
        Ok(jvmti)
    }

    /// Gives up its events, tags and capabilities. It must not be used afterwards.
    pub(super) fn dispose(self) {
        // SAFETY: see above.
        let _ = unsafe { self.0.DisposeEnvironment() };
    }

    pub(super) fn set_callbacks(self, callbacks: &jvmtiEventCallbacks) -> bool {
        // SAFETY: see above; the JVM copies the table.
        unsafe { self.0.SetEventCallbacks(callbacks) }.is_ok()
    }

    pub(super) fn switch(self, event: jvmtiEvent, mode: jvmtiEventMode) -> bool {
        // SAFETY: see above; a null thread means all of them.
        unsafe { self.0.SetEventNotificationMode(mode, event, null_mut()) }.is_ok()
    }

    pub(super) fn set_sampling_interval(self, bytes: u32) {
        // SAFETY: see above.
        let _ = unsafe { self.0.SetHeapSamplingInterval(bytes as jint) };
    }

    pub(super) fn force_collection(self) {
        // SAFETY: see above.
        let _ = unsafe { self.0.ForceGarbageCollection() };
    }

    pub(super) fn tag(self, object: Local) -> Option<i64> {
        let mut tag = 0;
        // SAFETY: see above.
        unsafe { self.0.GetTag(object.0, &mut tag) }.is_ok().then_some(tag)
    }

    pub(super) fn set_tag(self, object: Local, tag: i64) {
        // SAFETY: see above.
        let _ = unsafe { self.0.SetTag(object.0, tag) };
    }

    pub(super) fn size(self, object: Local) -> Option<u64> {
        let mut size = 0;
        // SAFETY: see above.
        unsafe { self.0.GetObjectSize(object.0, &mut size) }.is_ok().then_some(size as u64)
    }

    pub(super) fn signature(self, class: Local) -> Option<String> {
        let mut text: *mut c_char = null_mut();
        // SAFETY: see above. On success `text` is a C string that is ours to deallocate.
        unsafe {
            self.0.GetClassSignature(class.0, &mut text, null_mut()).into_result().ok()?;
            let bytes = CStr::from_ptr(text).to_bytes();
            let signature = cesu8::from_java_cesu8(bytes).map(|text| text.into_owned());
            let _ = self.0.Deallocate(text);
            signature.ok()
        }
    }

    pub(super) fn loaded_classes(self, _: &Frame) -> Option<Vec<Local<'_>>> {
        // SAFETY: see above. The references belong to the current frame.
        unsafe {
            let classes = self.0.GetLoadedClasses_as_vec().ok()?;
            Some(classes.into_iter().map(|class| Local::new(class)).collect())
        }
    }

    /// The objects that have one of `tags`, each with its tag.
    pub(super) fn tagged<'f>(self, _: &'f Frame, tags: &[i64]) -> Option<Vec<(Local<'f>, i64)>> {
        let (mut count, mut objects, mut found) = (0, null_mut(), null_mut());
        // SAFETY: see above. On success both arrays are `count` long and ours to deallocate, and
        // the references belong to the current frame.
        unsafe {
            let wanted = tags.len() as jint;
            let outcome = self.0.GetObjectsWithTags(
                wanted,
                tags.as_ptr(),
                &mut count,
                &mut objects,
                &mut found,
            );
            outcome.into_result().ok()?;
            let pair = |at| (Local::new(*objects.add(at)), *found.add(at));
            let pairs = (0..count as usize).map(pair).collect();
            let _ = (self.0.Deallocate(objects), self.0.Deallocate(found));
            Some(pairs)
        }
    }

    /// Stops the program and shows `visitor` every object in the heap, garbage included.
    pub(super) fn walk_heap(self, mut visitor: Visitor) -> bool {
        extern "system" fn visit(
            class_tag: jlong,
            size: jlong,
            tag: *mut jlong,
            _length: jint,
            visitor: *mut c_void,
        ) -> jint {
            // SAFETY: the JVM passes back our pointer, on one thread at a time, while `walk_heap`
            // waits; `tag` is valid for this call.
            let (visitor, tag) = unsafe { (&mut *visitor.cast::<Visitor>(), &mut *tag) };
            let go_on = super::hooks::guarded(|| visitor(class_tag, size as u64, tag));
            if go_on == Some(true) { 0 } else { JVMTI_VISIT_ABORT }
        }
        let callbacks =
            jvmtiHeapCallbacks { heap_iteration_callback: Some(visit), ..Default::default() };
        let visitor: *mut Visitor = &mut visitor;
        // SAFETY: see above, and `visit`.
        unsafe { self.0.IterateThroughHeap(0, null_mut(), &callbacks, visitor.cast()) }.is_ok()
    }
}
