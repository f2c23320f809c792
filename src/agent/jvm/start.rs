//! The two ways into the library: with the JVM, and by a later attach.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};

use jni_simple::{JNIEnv, JVMTIEnv, JavaVM, jint, jthread, jvmtiEventCallbacks};

use super::failure::Failure;
use super::vm::{Jni, Jvmti};
use super::{TRIAL, session};
use crate::agent::guard::{self, guarded};
use crate::agent::load::{WAIT_AT_START, is_awaited};
use crate::support::spawn;

/// The library stays loaded, so this outlives a session.
static RUNNING: AtomicBool = AtomicBool::new(false);

/// Returns 0 or a [`Failure`].
#[unsafe(no_mangle)]
extern "system" fn Agent_OnAttach(vm: JavaVM, _options: *mut c_char, _: *mut c_void) -> jint {
    start(vm, sync_channel(0).0).map_or_else(|why| why as jint, |()| 0)
}

/// The option is [`TRIAL`], or the name for [`is_awaited`]. This never fails, which would end the JVM.
#[unsafe(no_mangle)]
extern "system" fn Agent_OnLoad(vm: JavaVM, option: *mut c_char, _: *mut c_void) -> jint {
    guarded(|| {
        // SAFETY: the JVM gives a C string, or null.
        let name = unsafe { option.as_ref().map(|text| CStr::from_ptr(text)) }?;
        if name.to_bytes() == TRIAL.as_bytes() {
            // SAFETY: this JVM was started only to get this far, and has made nothing to clean up.
            unsafe { libc::_exit(0) };
        }
        if !is_awaited(name.to_bytes()) {
            return None;
        }
        let jvmti = Jvmti::new(vm).ok()?;
        jvmti.set_callbacks(&jvmtiEventCallbacks::default().with_VMInit(on_ready));
        Some(jvmti.enable_vm_init())
    });
    0
}

extern "system" fn on_ready(jvmti: JVMTIEnv, env: JNIEnv, _: jthread) {
    guarded(|| {
        Jvmti::from_event(jvmti).dispose();
        // SAFETY: the JVM gives this thread's environment.
        let vm = unsafe { env.GetJavaVM() }.ok()?;
        let (gate, opened) = sync_channel(0);
        start(vm, gate).ok()?;
        opened.recv_timeout(WAIT_AT_START).ok()
    });
}

/// Starts a session unless there is one.
fn start(vm: JavaVM, gate: SyncSender<()>) -> Result<(), Failure> {
    Jvmti::check(vm)?;
    if RUNNING.swap(true, Ordering::AcqRel) {
        return Ok(());
    }
    let started = guarded(|| {
        guard::reset();
        let (started, outcome) = sync_channel(1);
        let spawned = spawn("heaptop", move || {
            let ran = Jni::attached(vm, |jni| session::run(vm, jni, &started, gate));
            RUNNING.store(false, Ordering::Release);
            let failure = ran.and_then(Result::err).unwrap_or(Failure::Internal);
            let _ = started.try_send(Err(failure));
        });
        if spawned.is_err() {
            RUNNING.store(false, Ordering::Release);
        }
        outcome.recv().ok()
    });
    started.flatten().unwrap_or(Err(Failure::Internal))
}
