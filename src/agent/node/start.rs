//! The ways into the library: Node registers it, JavaScript calls `start`, and the process exits.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::{Mutex, Once};

use super::entry::{VARIABLE, is_launcher};
use super::port::{Event, Port};
use super::vm::{Call, Env, Value};
use super::{isolates, watch};
use crate::agent::guard::guarded;
use crate::agent::preload::is_awaited;
use crate::agent::session::{self, Latch, Queue};
use crate::agent::symbols::own_path;
use crate::support::lock;

/// This is the queue of the running session. The library stays loaded, so it outlives a session.
static QUEUE: Mutex<Option<Queue<Event>>> = Mutex::new(None);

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

/// JavaScript calls this as `start(require, isPreloaded)`. It returns `launcher` if a child process
/// is to be watched instead.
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
            !is_preloaded || std::env::var(VARIABLE).is_ok_and(|name| is_awaited(name.as_bytes()));
        let mut start_up_gate = None;
        if is_main && is_wanted {
            start_up_gate = begin_session(command_line, env.major_version()?);
        }
        join(env, require)?;
        if let Some(gate) = start_up_gate.filter(|_| is_preloaded) {
            gate.wait();
        }
        env.string("joined")
    }
}

/// Starts a session unless there is one, and returns the start-up gate of a new one.
fn begin_session(command_line: String, version: u32) -> Option<Latch> {
    static AT_EXIT: Once = Once::new();
    // SAFETY: the library stays loaded.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(exiting) });
    let mut queue = lock(&QUEUE);
    let started = session::start(move |session| {
        guarded(|| watch::run(session, &command_line, version));
        lock(&QUEUE).take();
        // A thread can have joined just as the session ended.
        for event in session.unhandled_events() {
            if let Event::Joined(port) = event {
                port.leave();
            }
        }
    })?;
    isolates::clear();
    *queue = Some(started.queue);
    Some(started.start_up_gate)
}

fn queue() -> Option<Queue<Event>> {
    lock(&QUEUE).clone()
}

/// Adds this thread's heap to the session, if there is one.
fn join(env: Env, require: Value) -> Option<()> {
    let events = queue()?;
    let isolate = env.isolate.address();
    if !isolates::add(isolate) {
        return None;
    }
    let open = || {
        let library = env.string(&String::from_utf8_lossy(own_path()))?;
        let script = env.evaluate(include_str!("agent.js"))?;
        let made = env.call(
            script,
            &[
                require,
                library,
                env.function::<Tell>()?,
                env.function::<Exit>()?,
            ],
        )?;
        Port::open(
            env,
            env.text_of(env.element(made, 0)?)?,
            env.element(made, 1)?,
            events,
        )
    };
    let opened = open();
    if opened.is_none() {
        isolates::remove(isolate);
    }
    opened
}

/// JavaScript calls this as `tell(table)` to hand over V8's object stats.
struct Tell;

impl Call for Tell {
    fn call<'a>(env: Env<'a>, [table, _]: [Value<'a>; 2]) -> Option<Value<'a>> {
        queue()?.send_if_room(Event::Stats(env.text_of(table)?));
        None
    }
}

/// JavaScript calls this from a listener of `exit`. Node has freed its heap by the time of `atexit`.
struct Exit;

impl Call for Exit {
    fn call<'a>(_: Env<'a>, _: [Value<'a>; 2]) -> Option<Value<'a>> {
        queue()?.wait_for_last_walk();
        None
    }
}

extern "C" fn exiting() {
    guarded(|| queue().map(|queue| queue.announce_exit().wait()));
}
