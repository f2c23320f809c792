//! Makes the agent's threads harmless to a program that forks.
//!
//! From 3.12 on, `os.fork` warns that the process has threads. Ours hold nothing that a child needs,
//! so the warning is hidden. Where the program has threads of its own, it stays.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Once, OnceLock};

use super::api::{Api, Function, Method, Raw};
use super::calls::Owned;
use super::fork_gate::{self, HOLDING_TIMEOUT, WAITING_TIMEOUT, wait_until_away};
use super::gil::{Gil, if_gil_is_held, with_held_gil};
use super::memory::word;
use super::object::Object;
use crate::agent::guard::guarded;
use crate::layouts::cpython::SHARED;

const FORKS: [(&CStr, Function); 2] = [(c"fork", wrapper::<0>), (c"forkpty", wrapper::<1>)];

/// For each wrapped function, these are the address of the pointer in its definition and the
/// original pointer.
static PLACES: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
static ORIGINALS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
/// Once this returns false and our threads have gone, each wrapper takes itself off.
static IS_NEEDED: OnceLock<fn() -> bool> = OnceLock::new();

/// Adds the handlers of `pthread_atfork`, once for the process. The caller must not be within such
/// a handler itself.
pub(crate) fn add_handlers(in_child: extern "C" fn()) {
    static ADDED: Once = Once::new();
    // SAFETY: the library stays loaded.
    ADDED.call_once(|| unsafe {
        let in_parent = fork_gate::after_fork_in_parent;
        libc::pthread_atfork(
            Some(before_fork),
            Some(in_parent),
            Some(fork_gate::after_fork_in_child),
        );
        libc::pthread_atfork(None, None, Some(in_child));
    });
}

extern "C" fn before_fork() {
    if !fork_gate::begin_fork() {
        return;
    }
    let is_held = if_gil_is_held(|gil| {
        // A program with threads cannot fork behind the interpreter's back, with or without us.
        if gil.thread_states().count() <= 2 {
            // SAFETY: the program has no other thread, so none of its code runs in the gap.
            unsafe { gil.release_during(|| wait_until_away(HOLDING_TIMEOUT)) };
        }
    });
    if is_held.is_none() {
        wait_until_away(WAITING_TIMEOUT);
    }
}

/// Wraps `os.fork` and `os.forkpty`. This does not need the GIL, so it can be done before our first
/// thread starts.
pub(crate) fn hide_warnings_while(api: &Api, is_needed: fn() -> bool) {
    if api.version.minor < 12 {
        return;
    }
    IS_NEEDED.get_or_init(|| is_needed);
    // SAFETY: both tables are static and end in a null name. `posix` is initialised already, so its
    // function only returns its definition.
    unsafe {
        let has_name = |entry: Raw, name| CStr::from_ptr(word(entry) as *const c_char) == name;
        let table = |start: Raw, size| {
            (start..)
                .step_by(size)
                .take_while(|&entry| word(entry) != 0)
        };
        let mut modules = table(word(api.PyImport_Inittab), SHARED.inittab_size);
        let Some(posix) = modules.find(|&module| has_name(module, c"posix")) else {
            return;
        };
        let initialise = word(posix + SHARED.inittab_function);
        let definition = std::mem::transmute::<Raw, unsafe extern "C" fn() -> Raw>(initialise)();
        for method in table(
            word(definition + SHARED.module_methods),
            size_of::<Method>(),
        ) {
            let Some(at) = FORKS.iter().position(|&(name, _)| has_name(method, name)) else {
                continue;
            };
            let place =
                AtomicUsize::from_ptr((&raw mut (*(method as *mut Method)).function).cast());
            if PLACES[at].swap(place.as_ptr() as usize, Ordering::AcqRel) == 0 {
                ORIGINALS[at].store(place.load(Ordering::Acquire), Ordering::Release);
            }
            place.store(FORKS[at].1 as usize, Ordering::Release);
        }
    }
}

unsafe extern "C-unwind" fn wrapper<const AT: usize>(module: Raw, nothing: Raw) -> Raw {
    let original = ORIGINALS[AT].load(Ordering::Acquire);
    let names = std::fs::read_dir("/proc/self/task")
        .into_iter()
        .flatten()
        .flatten();
    let (ours, theirs): (Vec<_>, Vec<_>) = names
        .filter_map(|thread| std::fs::read(thread.path().join("comm")).ok())
        .partition(|name| name.starts_with(b"heaptop"));
    // SAFETY: the interpreter has called with the GIL, and the place and the function were stored
    // when this wrapper was put on.
    unsafe {
        if ours.is_empty() && !IS_NEEDED.get().is_some_and(|is_needed| is_needed()) {
            let place = AtomicUsize::from_ptr(PLACES[AT].load(Ordering::Acquire) as *mut usize);
            place.store(original, Ordering::Release);
        }
        let fork = || std::mem::transmute::<usize, Function>(original)(module, nothing);
        if theirs.len() > 1 {
            return fork();
        }
        let forked = with_held_gil(|gil| {
            let added = guarded(|| add_filter(gil, FORKS[AT].0)).flatten();
            let outcome = fork();
            if let Some((filters, ours)) = added {
                filters.remove(*ours);
            }
            outcome
        });
        forked.unwrap_or_else(fork)
    }
}

/// Makes `warnings` ignore the warning of `function`. Returns the list of filters and the new one.
fn add_filter<'py>(gil: Gil<'py>, function: &CStr) -> Option<(Owned<'py>, Owned<'py>)> {
    let module = gil.module("warnings").or_else(|| gil.module("_warnings"))?;
    let message = gil.string(&format!(
        "This process (pid={}) is multi-threaded, use of {}() may lead to deadlocks in the child.",
        std::process::id(),
        function.to_string_lossy(),
    ))?;
    // SAFETY: the variable points to the class.
    let category = unsafe { Object::at(gil, word(gil.PyExc_DeprecationWarning)) }?;
    let filter = gil.tuple(&[
        *gil.string("ignore")?,
        *message,
        category,
        gil.none(),
        *gil.number(0)?,
    ])?;
    let filters = module.attribute("filters")?;
    filters.insert(0, *filter);
    Some((filters, filter))
}
