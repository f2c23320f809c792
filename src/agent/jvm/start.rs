//! The two ways into the library: with the JVM, and by a later attach.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::sync::mpsc::sync_channel;

use jni_simple::{JNIEnv, JVMTIEnv, JavaVM, jint, jthread, jvmtiEventCallbacks};

use super::failure::Failure;
use super::vm::{Jni, Jvmti};
use super::{TRIAL, setup};
use crate::agent::guard::guarded;
use crate::agent::preload::is_awaited;
use crate::agent::session::{self, Latch};

/// Returns 0 or a [`Failure`].
#[unsafe(no_mangle)]
extern "system" fn Agent_OnAttach(vm: JavaVM, _options: *mut c_char, _: *mut c_void) -> jint {
    match guarded(|| start(vm)).unwrap_or(Err(Failure::Internal)) {
        Ok(_) => 0,
        Err(failure) => failure as jint,
    }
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
        start(vm).ok()?.map(Latch::wait)
    });
}

/// Starts a session unless there is one, and returns the start-up gate of a new one.
fn start(vm: JavaVM) -> Result<Option<Latch>, Failure> {
    Jvmti::check(vm)?;
    let (report, outcome) = sync_channel(1);
    let started = session::start(move |session| {
        let on_listening = || _ = report.try_send(Ok(()));
        let ran = Jni::attached(vm, |jni| setup::run(vm, jni, session, &on_listening));
        // The monitor looks for the text of a panic as soon as it has the failure.
        session::report_panic();
        let _ = report.try_send(Err(ran.and_then(Result::err).unwrap_or(Failure::Internal)));
    });
    match started {
        Some(started) => {
            outcome.recv().unwrap_or(Err(Failure::Internal))?;
            Ok(Some(started.start_up_gate))
        }
        None if session::is_running() => Ok(None),
        // The session may just have ended, or no thread could be started. The monitor tries again.
        None => Err(Failure::Starting),
    }
}
