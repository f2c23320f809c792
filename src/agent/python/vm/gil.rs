//! The GIL, which guards the agent's state as it guards the interpreter's.

use std::cell::{RefCell, UnsafeCell};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::OnceLock;

use super::api::{Api, Raw};
use super::fork_gate::Passage;
use super::memory::word;
use crate::layouts::cpython::SHARED;

/// Proves that this thread holds the main interpreter's GIL, for the lifetime `'py`. Only closures
/// are given one, so that it cannot outlive the hold.
#[derive(Clone, Copy)]
pub(crate) struct Gil<'py> {
    api: &'static Api,
    pub(super) thread: Raw,
    /// The pointer keeps the proof on its thread.
    hold: PhantomData<(&'py (), *const ())>,
}

impl Deref for Gil<'_> {
    type Target = Api;

    #[inline]
    fn deref(&self) -> &Api {
        self.api
    }
}

/// Runs `work` with the GIL that this thread holds. It does nothing in a subinterpreter that may
/// have a GIL of its own.
///
/// # Safety
/// The interpreter must have called us, in a way for which it holds its GIL.
#[inline]
pub(super) unsafe fn with_held_gil<T>(work: impl FnOnce(Gil) -> T) -> Option<T> {
    // From 3.11 on the main interpreter is static, so its address never changes.
    static MAIN: OnceLock<Raw> = OnceLock::new();
    let api = Api::get()?;
    // SAFETY: both calls only read, and every thread state points to its interpreter.
    unsafe {
        let thread = (api.thread_state)();
        if thread == 0 {
            return None;
        }
        let main = || *MAIN.get_or_init(|| (api.PyInterpreterState_Main)());
        if api.version.minor >= 12 && word(thread + SHARED.thread_interpreter) != main() {
            return None;
        }
        Some(work(Gil {
            api,
            thread,
            hold: PhantomData,
        }))
    }
}

/// Runs `work` if this thread happens to hold the GIL.
pub(super) fn if_gil_is_held<T>(work: impl FnOnce(Gil) -> T) -> Option<T> {
    let api = Api::get().filter(|api| api.is_running())?;
    // SAFETY: both calls only read. Before 3.12 the first gives the state of whichever thread holds
    // the GIL, so this thread holds it if that state is its own.
    unsafe {
        let is_held = (api.thread_state)() == (api.PyGILState_GetThisThreadState)();
        if is_held { with_held_gil(work) } else { None }
    }
}

impl Gil<'_> {
    /// Other interpreters can have GILs of their own, and change their state at any time.
    pub(super) fn is_only_interpreter(self) -> bool {
        // SAFETY: both calls read one pointer. A new interpreter goes in at the head of the list.
        unsafe { (self.PyInterpreterState_Head)() == (self.PyInterpreterState_Main)() }
    }

    /// Returns the interpreter's id of this thread, which it never gives to another.
    #[inline]
    pub(crate) fn thread_id(self) -> u64 {
        // SAFETY: the state is this thread's.
        unsafe { (self.PyThreadState_GetID)(self.thread) }
    }

    pub(super) fn thread_states(self) -> impl Iterator<Item = Raw> {
        // SAFETY: the interpreter deletes a state with the GIL held, and new ones go in at the head.
        // An embedder may delete one without it, and then races with `sys._current_frames` as with us.
        let first =
            unsafe { (self.PyInterpreterState_ThreadHead)((self.PyInterpreterState_Main)()) };
        // SAFETY: `at` is a thread state, and we hold the GIL, so it is not deleted meanwhile.
        let next = move |&at: &Raw| (at != 0).then(|| unsafe { (self.PyThreadState_Next)(at) });
        std::iter::successors(Some(first), next).take_while(|&state| state != 0)
    }

    pub(crate) fn thread_ids(self) -> impl Iterator<Item = u64> {
        // SAFETY: the states are live.
        self.thread_states()
            .map(move |state| unsafe { (self.PyThreadState_GetID)(state) })
    }

    /// Lets other threads run during `wait`.
    ///
    /// # Safety
    /// `wait` must not panic. Objects that were borrowed before the call must not be used after it.
    pub(super) unsafe fn release_during(self, wait: impl FnOnce() + Send) {
        // SAFETY: we hold the GIL, and `wait` cannot capture this proof of it, which is not `Send`.
        unsafe {
            let state = (self.PyEval_SaveThread)();
            wait();
            (self.PyEval_RestoreThread)(state);
        }
    }
}

/// An interpreter that is shutting down ends each thread that asks for the GIL, by unwinding it.
/// Rust would abort the process at that, so the thread stops here for good instead.
fn or_hang<T>(call: impl FnOnce() -> T) -> T {
    struct Hang;
    impl Drop for Hang {
        fn drop(&mut self) {
            while !std::thread::panicking() {
                std::thread::park();
            }
        }
    }
    let hang = Hang;
    let outcome = call();
    std::mem::forget(hang);
    outcome
}

/// Holds the interpreter's state for the agent's thread. The interpreter treats it as a daemon
/// thread.
pub(crate) struct ThreadState {
    api: &'static Api,
    raw: Raw,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl ThreadState {
    pub(crate) fn new(api: &'static Api) -> Option<Self> {
        let _passage = Passage::enter();
        if !api.is_running() {
            return None;
        }
        // SAFETY: the interpreter runs, and this does not need the GIL.
        let raw = or_hang(|| unsafe { (api.PyThreadState_New)((api.PyInterpreterState_Main)()) });
        (raw != 0).then_some(Self {
            api,
            raw,
            stays_on_its_thread: PhantomData,
        })
    }

    /// Waits for the GIL and runs `work`. Collections are off meanwhile, since their finalizers
    /// would run on this thread.
    pub(crate) fn with_gil<T>(&mut self, work: impl FnOnce(Gil) -> T) -> T {
        struct Release<'py> {
            gil: Gil<'py>,
            enables_collections: bool,
        }
        impl Drop for Release<'_> {
            fn drop(&mut self) {
                // SAFETY: the GIL was taken below.
                unsafe {
                    if self.enables_collections {
                        (self.gil.PyGC_Enable)();
                    }
                    (self.gil.PyEval_SaveThread)();
                }
            }
        }
        let (gil, _passage) = self.take_gil();
        let _release = Release {
            gil,
            // SAFETY: we hold the GIL.
            enables_collections: unsafe { (gil.PyGC_Disable)() } != 0,
        };
        work(gil)
    }

    /// This is for a `call` that runs Python code, during which other threads get their turns.
    pub(super) fn run_python(&mut self, call: impl FnOnce(Gil)) {
        // The code may fork, and a fork must not wait for this thread.
        let (gil, _) = self.take_gil();
        or_hang(|| call(gil));
        // SAFETY: we hold the GIL.
        unsafe { (gil.PyEval_SaveThread)() };
    }

    /// The passage must outlive the hold on the GIL.
    fn take_gil(&mut self) -> (Gil<'_>, Passage) {
        loop {
            let passage = Passage::enter();
            // SAFETY: the state is this thread's. Once it has been freed, the call does not return.
            or_hang(|| unsafe { (self.api.PyEval_RestoreThread)(self.raw) });
            if passage.may_keep_gil() {
                return (
                    Gil {
                        api: self.api,
                        thread: self.raw,
                        hold: PhantomData,
                    },
                    passage,
                );
            }
            // SAFETY: we hold the GIL.
            unsafe { (self.api.PyEval_SaveThread)() };
        }
    }

    pub(crate) fn delete(mut self) {
        let (gil, _passage) = self.take_gil();
        // SAFETY: we hold the GIL, and the second call releases it.
        or_hang(|| unsafe {
            (gil.PyThreadState_Clear)(gil.thread);
            (gil.PyThreadState_DeleteCurrent)();
        });
    }
}

/// The GIL guards the value in this cell.
pub(crate) struct GilCell<T>(UnsafeCell<RefCell<Option<T>>>);

// SAFETY: only the thread that has the `Gil` gets at the value.
unsafe impl<T: Send> Sync for GilCell<T> {}

impl<T> GilCell<T> {
    pub(crate) const fn empty() -> Self {
        Self(UnsafeCell::new(RefCell::new(None)))
    }

    /// Returns `None` if this call comes from within another.
    #[inline]
    pub(crate) fn with<R>(&self, _: Gil, work: impl FnOnce(&mut Option<T>) -> R) -> Option<R> {
        // SAFETY: the cell itself is written only by `abandon`.
        let mut value = unsafe { &*self.0.get() }.try_borrow_mut().ok()?;
        Some(work(&mut value))
    }

    /// Empties the cell without dropping the value, which another thread may have been changing.
    ///
    /// # Safety
    /// No other thread may exist, and this one must not be within [`with`](Self::with).
    pub(crate) unsafe fn abandon(&self) {
        // SAFETY: nothing that will run again has a reference.
        unsafe { self.0.get().write(RefCell::new(None)) };
    }
}
