//! The ways into the library: Node registers it, JavaScript calls `start`, and the process exits.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Mutex, Once};

use super::entry::{VARIABLE, is_launcher};
use super::port::Port;
use super::session::{self, Event};
use super::vm::{Call, Env, Value};
use crate::agent::failure;
use crate::agent::guard::{self, guarded};
use crate::agent::limits::LAST_WORDS;
use crate::agent::load::{WAIT_AT_START, is_awaited};
use crate::agent::symbols::own_path;
use crate::support::{lock, spawn};

/// Collections that can wait for the session's thread.
const BACKLOG: usize = 512;

struct Running {
    events: SyncSender<Event>,
    /// The isolates that have joined, and not yet ended.
    isolates: Vec<u64>,
}

/// The library stays loaded, so this outlives a session.
static RUNNING: Mutex<Option<Running>> = Mutex::new(None);

/// # Safety
/// Only Node calls this, in each thread that loads the addon.
#[unsafe(no_mangle)]
unsafe extern "C" fn napi_register_module_v1(
    env: *mut c_void,
    exports: *mut c_void,
) -> *mut c_void {
    // SAFETY: this is that call.
    unsafe { Env::export::<Start>(env, exports, c"start") };
    exports
}

/// `start(require, isPreloaded)`. It answers `launcher` where it leaves the watching to a child.
struct Start;

impl Call for Start {
    fn call<'a>(env: Env<'a>, [require, is_preloaded]: [Value<'a>; 2]) -> Option<Value<'a>> {
        let command_line = std::fs::read("/proc/self/cmdline").ok()?;
        let command_line = String::from_utf8_lossy(&command_line).into_owned();
        let is_preloaded = env.is_true(is_preloaded);
        if is_preloaded && is_launcher(&command_line) {
            return env.string("launcher");
        }
        let is_main = rustix::thread::gettid() == rustix::process::getpid();
        let is_wanted =
            !is_preloaded || std::env::var(VARIABLE).is_ok_and(|it| is_awaited(it.as_bytes()));
        let (gate, opened) = sync_channel(0);
        if is_main && is_wanted {
            begin_session(command_line, env.major_version()?, gate);
        } else {
            drop(gate);
        }
        join(env, require)?;
        if is_preloaded {
            let _ = opened.recv_timeout(WAIT_AT_START);
        }
        env.string("joined")
    }
}

/// Starts a session unless there is one. It drops `gate` once a monitor has had its say.
fn begin_session(command_line: String, version: u32, gate: SyncSender<()>) {
    let mut running = lock(&RUNNING);
    if running.is_some() {
        return;
    }
    guard::reset();
    static AT_EXIT: Once = Once::new();
    // SAFETY: the library stays loaded.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(exiting) });
    let (events, inbox) = sync_channel(BACKLOG);
    let sender = events.clone();
    let spawned = spawn("heaptop", move || {
        guarded(|| session::run(&command_line, version, sender, &inbox, gate));
        lock(&RUNNING).take();
        session::turn_away(&inbox);
    });
    *running = spawned
        .map_err(failure::report_spawning)
        .ok()
        .map(|_| Running { events, isolates: Vec::new() });
}

/// Adds this thread's heap to the session, if there is one.
fn join(env: Env, require: Value) -> Option<()> {
    let isolate = env.isolate.address();
    let is_new = |running: &&mut Running| !running.isolates.contains(&isolate);
    let events = lock(&RUNNING).as_mut().filter(is_new).map(|running| {
        running.isolates.push(isolate);
        running.events.clone()
    })?;
    let open = || {
        let library = env.string(&String::from_utf8_lossy(own_path()))?;
        let script = env.evaluate(include_str!("agent.js"))?;
        let made = env.call(script, &[require, library, env.function::<Tell>()?])?;
        Port::open(env, env.text_of(env.element(made, 0)?)?, env.element(made, 1)?, events)
    };
    open().ok_or_else(|| forget(isolate)).ok()
}

/// Its address may go to a new isolate.
pub(super) fn forget(isolate: u64) {
    lock(&RUNNING).iter_mut().for_each(|running| running.isolates.retain(|&it| it != isolate));
}

fn send(event: Event) -> Option<()> {
    lock(&RUNNING).as_ref()?.events.try_send(event).ok()
}

/// `tell(table)` hands over V8's object stats.
struct Tell;

impl Call for Tell {
    fn call<'a>(env: Env<'a>, [table, _]: [Value<'a>; 2]) -> Option<Value<'a>> {
        send(Event::Stats(env.text_of(table)?)).and(None)
    }
}

extern "C" fn exiting() {
    let (done, wait) = sync_channel(0);
    guarded(|| send(Event::Exiting(done)).map(|()| wait.recv_timeout(LAST_WORDS)));
}
