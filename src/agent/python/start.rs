//! The ways into the library: an injected call, being preloaded, and a fork.
#![allow(unsafe_code)]

use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::time::Duration;

use super::entry::{EXACT, VARIABLE, changes_allocator};
use super::tracker::{self, TRACKER, has_exited};
use super::vm::{Api, ThreadState, allocator, fork};
use super::watch;
use crate::agent::guard::guarded;
use crate::agent::preload::is_awaited;
use crate::agent::session::{self, Latch};
use crate::agent::symbols;

/// The thread that we were injected into waits this long for ours to get its thread state. While
/// it waits, it can neither fork nor end the interpreter.
const THREAD_STATE_TIMEOUT: Duration = Duration::from_millis(20);

/// This says whether a preloaded agent is to count every object.
static IS_EXACT: OnceLock<bool> = OnceLock::new();

/// The dynamic loader calls this.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        guarded(prepare_preloaded);
    }
    on_load
};

/// The thread that calls this may or may not hold the GIL, so nothing here waits for the GIL.
#[unsafe(no_mangle)]
extern "C" fn heaptop_python(exact: u64) {
    guarded(|| start(exact == 1));
}

/// Starts a session unless there is one, and returns the start-up gate of a new one.
fn start(exact: bool) -> Option<Latch> {
    let api = Api::get().filter(|api| api.is_running() && !has_exited())?;
    fork::hide_warnings_while(api, session::is_running);
    let (hold, has_thread_state) = Latch::new(THREAD_STATE_TIMEOUT);
    let started = session::start(move |session| {
        // This is done here, since the interrupted thread may be within a fork handler of its own.
        fork::add_handlers(in_forked_child);
        let Some(mut thread) = ThreadState::new(api) else {
            return;
        };
        drop(hold);
        guarded(|| watch::run(session, api, &mut thread, exact));
        if !has_exited() {
            drop(thread.with_gil(tracker::remove));
            thread.delete();
        }
    })?;
    has_thread_state.wait();
    Some(started.start_up_gate)
}

/// The child has none of our threads. Its hooks take themselves off at its next allocation.
extern "C" fn in_forked_child() {
    // SAFETY: this is the only thread, and the tracker never forks.
    unsafe { TRACKER.abandon() };
    allocator::count_down_from(0);
    session::forget_after_fork();
}

/// This runs before `main`, in any program that heaptop starts and in all that those start.
fn prepare_preloaded() {
    let Ok(value) = std::env::var(VARIABLE) else {
        return;
    };
    let Some(api) = Api::get().filter(|api| !api.is_running()) else {
        return;
    };
    hide_preload();
    let own = |file| std::fs::read(format!("/proc/self/{file}")).unwrap_or_default();
    if !is_awaited(value.trim_end_matches(EXACT).as_bytes())
        || changes_allocator(&own("cmdline"), &own("environ"))
    {
        return;
    }
    IS_EXACT.get_or_init(|| value.ends_with(EXACT));
    api.call_before_first_line(|| {
        let gate = start(IS_EXACT.get() == Some(&true))?;
        Some(Box::new(|| gate.wait()))
    });
}

/// The program, and those that it starts, get the environment that it was given.
fn hide_preload() {
    let all = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let ours = symbols::own_path();
    let others = all
        .as_bytes()
        .split(|&byte| byte == b':')
        .filter(|&path| path != ours);
    let others = Vec::from_iter(others).join(&b':');
    // SAFETY: this is before `main`. Were another library's thread reading the environment, glibc
    // frees no string, and changes the list in place when it only removes and replaces.
    unsafe {
        std::env::remove_var(VARIABLE);
        if others.is_empty() {
            std::env::remove_var("LD_PRELOAD")
        } else {
            std::env::set_var("LD_PRELOAD", std::ffi::OsStr::from_bytes(&others))
        }
    }
}
