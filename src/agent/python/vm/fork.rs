//! Keeps the agent's threads from making `os.fork` warn that the process has threads. They hold
//! nothing that a child needs. Where the program has threads of its own, the warning stays.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::api::{Api, Raw};
use super::callbacks::{Function, Method};
use super::calls::Owned;
use super::gil::Gil;
use super::memory::word;
use super::object::Object;
use crate::agent::guard::guarded;
use crate::agent::python::start;

const FORKS: [(&CStr, Function); 2] = [(c"fork", wrapper::<0>), (c"forkpty", wrapper::<1>)];

/// Of each of those: where its definition has the function, and what was there.
static PLACES: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
static ORIGINALS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// It needs no lock, so that it can be done before our first thread starts.
pub(crate) fn wrap(api: &Api) -> Option<()> {
    (api.version.minor >= 12).then_some(())?;
    // SAFETY: both tables are static and end in a null name. `posix` is initialised already, so its
    // function only returns its definition, which has the methods at that offset.
    unsafe {
        let is = |name: Raw, wanted| CStr::from_ptr(name as *const c_char) == wanted;
        let modules = (word(api.PyImport_Inittab)..).step_by(16);
        let posix = modules.take_while(|&it| word(it) != 0).find(|&it| is(word(it), c"posix"))?;
        let definition = std::mem::transmute::<Raw, unsafe extern "C" fn() -> Raw>(word(posix + 8));
        let methods = (word(definition() + 64)..).step_by(size_of::<Method>());
        for method in methods.take_while(|&it| word(it) != 0) {
            let Some(at) = FORKS.iter().position(|(name, _)| is(word(method), name)) else {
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
    Some(())
}

unsafe extern "C-unwind" fn wrapper<const AT: usize>(module: Raw, nothing: Raw) -> Raw {
    let original = ORIGINALS[AT].load(Ordering::Acquire);
    let names = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let (ours, theirs): (Vec<_>, Vec<_>) = names
        .filter_map(|thread| std::fs::read(thread.path().join("comm")).ok())
        .partition(|name| name.starts_with(b"heaptop"));
    // SAFETY: the interpreter has called with its lock, and `wrap` stored the place and the function.
    unsafe {
        if ours.is_empty() && !start::is_running() {
            let place = AtomicUsize::from_ptr(PLACES[AT].load(Ordering::Acquire) as *mut usize);
            place.store(original, Ordering::Release);
        }
        let gil = Gil::assume().filter(|_| theirs.len() <= 1);
        let hidden = gil.and_then(|gil| guarded(|| hide_warning(gil, FORKS[AT].0))?);
        let outcome = std::mem::transmute::<usize, Function>(original)(module, nothing);
        hidden.into_iter().for_each(|(filters, ours)| filters.remove(*ours));
        outcome
    }
}

/// Returns the list of filters, and the one that was added.
fn hide_warning(gil: Gil, function: &CStr) -> Option<(Owned, Owned)> {
    let module = gil.module("warnings").or_else(|| gil.module("_warnings"))?;
    let message = gil.string(&format!(
        "This process (pid={}) is multi-threaded, use of {}() may lead to deadlocks in the child.",
        std::process::id(),
        function.to_string_lossy(),
    ))?;
    // SAFETY: the variable points to the class.
    let category = unsafe { Object::at(gil, word(gil.PyExc_DeprecationWarning)) }?;
    let filter =
        gil.tuple(&[*gil.string("ignore")?, *message, category, gil.none(), *gil.number(0)?])?;
    let filters = module.attribute("filters")?;
    filters.insert(0, *filter);
    Some((filters, filter))
}
