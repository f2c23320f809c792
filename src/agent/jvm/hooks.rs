//! Where the JVM calls us. Nothing here waits for a monitor, and no panic gets out.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Instant;

use jni_simple::jvmtiEvent::*;
use jni_simple::{
    JNIEnv, JVMTIEnv, jclass, jlong, jobject, jthread, jvmtiEvent, jvmtiEventCallbacks,
    jvmtiEventMode,
};

use super::collections::Pause;
use super::failure::Failure;
use super::gauges::{Gauges, Reading};
use super::sampler::{Allocation, Sampler};
use super::vm::{Jni, Jvmti, Local};
use crate::agent::guard::{guarded, panic_if_told};
use crate::agent::session::Queue;
use crate::model::now_ns;
use crate::support::lock;

/// Sampling comes last, so that no sample is taken before pauses are being counted.
const EVENTS: [jvmtiEvent; 6] = [
    JVMTI_EVENT_VM_DEATH,
    JVMTI_EVENT_GARBAGE_COLLECTION_START,
    JVMTI_EVENT_GARBAGE_COLLECTION_FINISH,
    JVMTI_EVENT_THREAD_START,
    JVMTI_EVENT_THREAD_END,
    JVMTI_EVENT_SAMPLED_OBJECT_ALLOC,
];

/// The library stays loaded, so this state outlives a session.
static HOOKS: RwLock<Option<Arc<Hooks>>> = RwLock::new(None);

pub(super) enum Event {
    Pause(Box<Pause>),
    /// A census stopped the program, and took this number among the pauses.
    Walk(u64),
}

/// Holds what the JVM's threads share with the session.
pub(super) struct Hooks {
    pub sampler: Sampler,
    pub gauges: Gauges,
    pub events: Queue<Event>,
    pub pause_began: Mutex<Option<(Instant, Reading)>>,
}

impl Hooks {
    pub(super) fn install(self: &Arc<Self>, jvmti: Jvmti) -> Result<(), Failure> {
        *HOOKS.write().unwrap_or_else(PoisonError::into_inner) = Some(self.clone());
        let callbacks = jvmtiEventCallbacks::default()
            .with_VMDeath(on_exit)
            .with_GarbageCollectionStart(on_pause_start)
            .with_GarbageCollectionFinish(on_pause_end)
            .with_ThreadStart(on_thread_start)
            .with_ThreadEnd(on_thread_end)
            .with_SampledObjectAlloc(on_sample);
        let installed = jvmti.set_callbacks(&callbacks)
            && EVENTS
                .iter()
                .all(|&event| jvmti.switch(event, jvmtiEventMode::JVMTI_ENABLE));
        if installed {
            Ok(())
        } else {
            Err(Failure::Internal)
        }
    }

    /// A callback that is under way still holds its `Arc`.
    pub(super) fn remove(jvmti: Jvmti) {
        for &event in EVENTS.iter().rev() {
            jvmti.switch(event, jvmtiEventMode::JVMTI_DISABLE);
        }
        HOOKS.write().unwrap_or_else(PoisonError::into_inner).take();
    }
}

fn with_hooks(work: impl FnOnce(&Hooks)) {
    guarded(|| {
        let hooks = HOOKS.read().unwrap_or_else(PoisonError::into_inner).clone();
        hooks.as_deref().map(work)
    });
}

extern "system" fn on_sample(
    jvmti: JVMTIEnv,
    env: JNIEnv,
    thread: jthread,
    object: jobject,
    class: jclass,
    size: jlong,
) {
    // SAFETY: the JVM gives this thread's environment, and references that last for the call.
    let local =
        |reference: jobject| (!reference.is_null()).then(|| unsafe { Local::new(reference) });
    let (thread, Some(object), Some(class)) = (local(thread), local(object), local(class)) else {
        return;
    };
    // SAFETY: the JVM gives this thread's environment, and the thread stays attached during the
    // call.
    let jni = unsafe { Jni::new(env) };
    with_hooks(|hooks| {
        panic_if_told("sample");
        hooks.sampler.take(
            Jvmti::from_event(jvmti),
            jni,
            Allocation {
                thread,
                object,
                class,
                size: size as u64,
            },
        );
    });
}

extern "system" fn on_thread_start(_: JVMTIEnv, env: JNIEnv, _: jthread) {
    // SAFETY: the JVM gives this thread's environment.
    let jni = unsafe { Jni::new(env) };
    with_hooks(|hooks| hooks.sampler.thread_started(jni));
}

extern "system" fn on_thread_end(_: JVMTIEnv, _: JNIEnv, _: jthread) {
    with_hooks(|hooks| hooks.sampler.thread_ended());
}

// The next two run with the program stopped. They may not call the JVM, nor take a lock that
// another thread can hold during such a call.

extern "system" fn on_pause_start(_: JVMTIEnv) {
    with_hooks(|hooks| *lock(&hooks.pause_began) = Some((Instant::now(), hooks.gauges.read())));
}

extern "system" fn on_pause_end(_: JVMTIEnv) {
    with_hooks(|hooks| {
        panic_if_told("pause");
        let Some((began, before)) = lock(&hooks.pause_began).take() else {
            return;
        };
        let pause = Pause {
            length: began.elapsed(),
            number: hooks.sampler.count_pause(),
            before,
            after: hooks.gauges.read(),
            cause: hooks.gauges.cause(),
            time_ns: now_ns(),
        };
        // If the session is this far behind, the next pause's counters make up for this one.
        hooks.events.send_if_room(Event::Pause(Box::new(pause)));
    });
}

extern "system" fn on_exit(_: JVMTIEnv, _: JNIEnv) {
    with_hooks(|hooks| {
        hooks.events.wait_for_last_walk();
        hooks.events.announce_exit().wait();
    });
}
