//! The ways into the library: by an injected call, by being preloaded, and at a fork or the exit.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Once, OnceLock};
use std::time::Duration;

use super::entry::{EXACT, VARIABLE, changes_allocator};
use super::session::{self, Event};
use super::tracker::{self, TRACKER};
use super::vm::{Api, Gil, Visitor, allocator, fork, fork_gate};
use crate::agent::guard::{self, guarded};
use crate::agent::limits::LAST_WORDS;
use crate::agent::load::{WAIT_AT_START, is_awaited};
use crate::agent::{failure, symbols};
use crate::support::spawn;

/// While the thread that we were injected into waits, it can neither fork nor end the interpreter.
const WAIT_FOR_THREAD: Duration = Duration::from_millis(20);

/// The library stays loaded, so these outlive a session.
static RUNNING: AtomicBool = AtomicBool::new(false);
static EXITED: AtomicBool = AtomicBool::new(false);
/// Of a preloaded agent: whether it is to count every object.
static PRELOADED: OnceLock<bool> = OnceLock::new();

/// It interrupts a thread that may or may not hold the interpreter's lock, and never waits for that.
#[unsafe(no_mangle)]
extern "C" fn heaptop_python(exact: u64) {
    guarded(|| start(exact == 1, sync_channel(0).0));
}

pub(super) fn is_running() -> bool {
    RUNNING.load(Ordering::Acquire)
}

pub(super) fn has_exited() -> bool {
    EXITED.load(Ordering::Acquire)
}

/// Starts a session unless there is one. It drops `gate` once a monitor has had its say.
fn start(exact: bool, gate: SyncSender<()>) -> Option<()> {
    let api = Api::get().filter(|api| api.is_running() && !has_exited())?;
    (!RUNNING.swap(true, Ordering::AcqRel)).then_some(())?;
    guard::reset();
    failure::report("");
    fork::wrap(api);
    let (joined, wait) = sync_channel::<()>(0);
    let spawned = spawn("heaptop", move || {
        // On this thread, since the interrupted one may be within a fork handler of its own.
        static AT_FORK: Once = Once::new();
        AT_FORK.call_once(|| {
            // SAFETY: the library stays loaded.
            unsafe {
                libc::pthread_atfork(
                    Some(fork_gate::before_fork),
                    Some(fork_gate::after_fork_in_parent),
                    Some(in_forked_child),
                )
            };
        });
        if let Some(visitor) = Visitor::new(api) {
            drop(joined);
            guarded(|| session::run(api, &visitor, exact, gate));
            if !has_exited() {
                drop(visitor.visit(tracker::remove));
                visitor.leave();
            }
        }
        RUNNING.store(false, Ordering::Release);
    });
    if let Err(error) = spawned {
        failure::report_spawning(error);
        RUNNING.store(false, Ordering::Release);
    }
    wait.recv_timeout(WAIT_FOR_THREAD).ok()
}

/// The child has none of our threads. Its hooks take themselves off at its next allocation.
extern "C" fn in_forked_child() {
    // SAFETY: this is the only thread, and the tracker never forks.
    unsafe { TRACKER.abandon() };
    allocator::count_down_from(0);
    fork_gate::after_fork_in_child();
    RUNNING.store(false, Ordering::Release);
}

pub(super) fn exiting(gil: Gil) {
    EXITED.store(true, Ordering::Release);
    let last_record = guarded(|| {
        tracker::harvest(gil, None);
        let (done, wait) = sync_channel(0);
        tracker::remove(gil)?.events().send(Event::Exiting(done)).ok().map(|()| wait)
    });
    if let Some(wait) = last_record.flatten() {
        gil.released(move || _ = wait.recv_timeout(LAST_WORDS));
    }
}

/// Before `main`, in any program that heaptop starts and in all that those start.
pub(crate) fn on_load() -> Option<()> {
    let value = std::env::var(VARIABLE).ok()?;
    let api = Api::get().filter(|api| !api.is_running())?;
    hide_preload();
    is_awaited(value.trim_end_matches(EXACT).as_bytes()).then_some(())?;
    let own = |file| std::fs::read(format!("/proc/self/{file}")).unwrap_or_default();
    (!changes_allocator(&own("cmdline"), &own("environ"))).then_some(())?;
    PRELOADED.set(value.ends_with(EXACT)).ok()?;
    api.add_audit_hook(on_audit);
    Some(())
}

/// The program, and those that it starts, get the environment that it was given.
fn hide_preload() {
    let (all, ours) = (std::env::var_os("LD_PRELOAD").unwrap_or_default(), symbols::own_path());
    let others = all.as_bytes().split(|&byte| byte == b':').filter(|&path| path != ours);
    let others = Vec::from_iter(others).join(&b':');
    // SAFETY: this is before `main`. Were another library's thread reading the environment, glibc
    // frees no string, and changes the list in place when it only removes and replaces.
    unsafe {
        std::env::remove_var(VARIABLE);
        match others.is_empty() {
            true => std::env::remove_var("LD_PRELOAD"),
            false => std::env::set_var("LD_PRELOAD", std::ffi::OsStr::from_bytes(&others)),
        }
    }
}

/// Holds the program back, just before its first line, until the monitor has connected.
extern "C-unwind" fn on_audit(event: *const c_char, _: usize, _: *mut c_void) -> c_int {
    static BEGUN: AtomicBool = AtomicBool::new(false);
    // SAFETY: the interpreter gives a C string.
    let is_run = || unsafe { CStr::from_ptr(event) }.to_bytes().starts_with(b"cpython.run_");
    if !BEGUN.load(Ordering::Relaxed) && is_run() && !BEGUN.swap(true, Ordering::Relaxed) {
        let (gate, opened) = sync_channel(0);
        guarded(|| start(PRELOADED.get() == Some(&true), gate));
        // SAFETY: the interpreter holds its lock for an audit.
        if let Some(gil) = unsafe { Gil::assume() } {
            gil.released(move || _ = opened.recv_timeout(WAIT_AT_START));
        }
    }
    0
}
