//! The way into a Node that ptrace has stopped: it asks Node to run a script at its next safe point.
//! That needs no signal and no inspector.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::handle_scope::HandleScopes;
use crate::agent::failure;
use crate::agent::guard::guarded;
use crate::agent::node::entry::{IN_EVENT_LOOP, NO_REQUIRE, UNKNOWN_NODE};
use crate::agent::symbols::{functions, own_path};
use crate::support::lock;

/// A request that Node has not served within this time is dropped, since its monitor has given up.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
/// `require` is the only way to Node's own modules.
const FIND_REQUIRE: &str =
    "(process.getBuiltinModule ?? process.mainModule.require.bind(process.mainModule))";

/// This is a `v8::Local` or a `v8::MaybeLocal`, which is null when it is empty.
type Handle = usize;
/// This has room for any of V8's scopes, such as a `v8::TryCatch`.
type Scope = [usize; 16];

functions! {
    struct Api;
    isolate: fn() -> usize = "_ZN2v87Isolate13TryGetCurrentEv";
    in_context: fn(usize) -> bool = "_ZN2v87Isolate9InContextEv";
    context: fn(usize) -> Handle = "_ZN2v87Isolate17GetCurrentContextEv";
    interrupt_javascript: fn(usize, extern "C" fn(usize, *mut c_void), *mut c_void) =
        "_ZN2v87Isolate16RequestInterruptEPFvPS0_PvES2_";
    begin_catching: fn(*mut Scope, usize) = "_ZN2v88TryCatchC1EPNS_7IsolateE";
    end_catching: fn(*mut Scope) = "_ZN2v88TryCatchD1Ev";
    allow_scripts: fn(*mut Scope, usize) = "_ZN2v87Isolate29AllowJavascriptExecutionScopeC1EPS0_";
    end_allowing: fn(*mut Scope) = "_ZN2v87Isolate29AllowJavascriptExecutionScopeD1Ev";
    string: fn(usize, *const u8, c_int, c_int) -> Handle =
        "_ZN2v86String11NewFromUtf8EPNS_7IsolateEPKcNS_13NewStringTypeEi";
    compile: fn(Handle, Handle, usize) -> Handle =
        "_ZN2v86Script7CompileENS_5LocalINS_7ContextEEENS1_INS_6StringEEEPNS_12ScriptOriginE";
    run: fn(Handle, Handle) -> Handle = "_ZN2v86Script3RunENS_5LocalINS_7ContextEEE";
    environment: fn(Handle) -> usize = "_ZN4node21GetCurrentEnvironmentEN2v85LocalINS0_7ContextEEE";
    main_context: fn(usize) -> Handle = "_ZN4node14GetMainContextEPNS_11EnvironmentE";
    interrupt_node: fn(usize, extern "C" fn(*mut c_void), *mut c_void) =
        "_ZN4node16RequestInterruptEPNS_11EnvironmentEPFvPvES2_";
}

/// Holds the time of the last request to start the agent, until Node serves it.
static REQUESTED: Mutex<Option<Instant>> = Mutex::new(None);
/// Holds the pause that starting the agent caused, until a record has reported it.
static START_PAUSE: Mutex<Option<Duration>> = Mutex::new(None);

pub(crate) fn take_start_pause() -> Option<Duration> {
    lock(&START_PAUSE).take()
}

/// # Safety
/// The main thread must be where `place` says. In both places it holds none of V8's locks.
#[unsafe(no_mangle)]
unsafe extern "C" fn heaptop_node(place: u64) {
    guarded(|| {
        let Some(api) = Api::get().filter(|_| HandleScopes::get().is_some()) else {
            return failure::report(UNKNOWN_NODE);
        };
        failure::report("");
        // The script that holds this lock is JavaScript too, and may be what was interrupted.
        let Ok(mut requested) = REQUESTED.try_lock() else {
            return;
        };
        *requested = Some(Instant::now());
        // SAFETY: the first call reads a thread-local. Asking for an interrupt is allowed at any
        // time, and the library stays loaded. Under an event loop, V8 is between two operations.
        unsafe {
            match (api.isolate)() {
                0 => {}
                isolate if place == IN_EVENT_LOOP => {
                    with_environment(api, isolate, |environment| {
                        // This wakes the event loop too.
                        (api.interrupt_node)(environment, on_interrupt, std::ptr::null_mut())
                    })
                }
                isolate => {
                    (api.interrupt_javascript)(isolate, on_v8_interrupt, std::ptr::null_mut())
                }
            }
        }
    });
}

/// Runs `work` in a scope for handles, if the thread is in a context of Node's.
///
/// # Safety
/// This must be the isolate's thread, at a point where V8's API may be used.
unsafe fn with_environment(api: &Api, isolate: usize, work: impl FnOnce(usize)) {
    let Some(scopes) = HandleScopes::get() else {
        return;
    };
    // SAFETY: the caller vouches for the thread, and a panic does not leave the scope.
    unsafe {
        scopes.within(isolate, || {
            let environment =
                (api.in_context)(isolate).then(|| (api.environment)((api.context)(isolate)));
            if let Some(environment @ 1..) = environment {
                guarded(|| work(environment));
            }
        });
    }
}

extern "C" fn on_v8_interrupt(_: usize, data: *mut c_void) {
    on_interrupt(data);
}

extern "C" fn on_interrupt(_: *mut c_void) {
    let Ok(mut requested) = REQUESTED.try_lock() else {
        return;
    };
    let is_wanted = requested
        .take()
        .is_some_and(|then| then.elapsed() < REQUEST_TIMEOUT);
    let Some(api) = Api::get().filter(|_| is_wanted) else {
        return;
    };
    let began = Instant::now();
    // SAFETY: Node or V8 is calling on the isolate's thread, where the inspector runs scripts too.
    unsafe {
        let isolate = (api.isolate)();
        with_environment(api, isolate, |environment| {
            let context = (api.main_context)(environment);
            start_agent(|script| succeeds(api, isolate, context, script));
        });
    }
    *lock(&START_PAUSE) = Some(began.elapsed());
}

/// `succeeds` runs a script, and tells whether that threw nothing.
fn start_agent(succeeds: impl Fn(&str) -> bool) {
    // Node's own modules are not ready until it has set `argv`. The monitor then asks again.
    if !succeeds("if (!process.argv || process._exiting) throw 0") {
        return;
    }
    if !succeeds(FIND_REQUIRE) {
        return failure::report(NO_REQUIRE);
    }
    let path = String::from_utf8_lossy(own_path());
    let load =
        format!("process.dlopen(module, {path:?}); module.exports.start({FIND_REQUIRE}, false)");
    if !succeeds(&format!("(module => {{ {load} }})({{ exports: {{}} }})")) {
        failure::report("Node refused to load an addon");
    }
}

/// # Safety
/// This must be the isolate's thread, within a scope for handles that has `context`.
unsafe fn succeeds(api: &Api, isolate: usize, context: Handle, script: &str) -> bool {
    let [mut allowing, mut catching]: [Scope; 2] = Default::default();
    // SAFETY: each handle is checked before it is used, and the scopes do not move while they are open.
    unsafe {
        // Node 24 forbids scripts in an interrupt, and aborts at one that is not allowed like this.
        (api.allow_scripts)(&mut allowing, isolate);
        (api.begin_catching)(&mut catching, isolate);
        let source = (api.string)(isolate, script.as_ptr(), 0, script.len() as c_int);
        let compiled = if source == 0 {
            0
        } else {
            (api.compile)(context, source, 0)
        };
        let has_run = compiled != 0 && (api.run)(compiled, context) != 0;
        (api.end_catching)(&mut catching);
        (api.end_allowing)(&mut allowing);
        has_run
    }
}
