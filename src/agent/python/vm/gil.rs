//! The global interpreter lock, which guards the agent's state as it does the interpreter's.

use std::cell::{RefCell, UnsafeCell};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::OnceLock;

use super::api::{Api, Raw};
use super::fork_gate::Passage;
use super::memory::word;

/// Proof that this thread holds the main interpreter's lock.
#[derive(Clone, Copy)]
pub(crate) struct Gil {
    api: &'static Api,
    pub(super) thread: Raw,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Deref for Gil {
    type Target = Api;

    #[inline]
    fn deref(&self) -> &Api {
        self.api
    }
}

impl Gil {
    /// `None` in an interpreter that may have a lock of its own.
    ///
    /// # Safety
    /// The interpreter must have called us, in a way for which it holds its lock.
    #[inline]
    pub(crate) unsafe fn assume() -> Option<Self> {
        let api = Api::get()?;
        // SAFETY: both calls only read, and `interp` is the third word of a thread state.
        unsafe {
            let thread = Some((api.thread_state)()).filter(|&it| it != 0)?;
            // From 3.11 on the main interpreter is static.
            static MAIN: OnceLock<Raw> = OnceLock::new();
            (api.version.minor < 12
                || word(thread + 16) == *MAIN.get_or_init(|| (api.PyInterpreterState_Main)()))
            .then_some(Self { api, thread, _stays_on_its_thread: PhantomData })
        }
    }

    /// For a thread that may or may not hold the GIL.
    pub(super) fn if_held() -> Option<Self> {
        let api = Api::get().filter(|api| api.is_running())?;
        // SAFETY: both calls only read. Before 3.12 the first gives the state of whichever thread holds
        // the GIL, so this thread holds it if that is its own.
        unsafe {
            let is_held = (api.thread_state)() == (api.PyGILState_GetThisThreadState)();
            if is_held { Self::assume() } else { None }
        }
    }

    /// Other interpreters can have GILs of their own, and change their state at any time.
    pub(super) fn is_only_interpreter(self) -> bool {
        // SAFETY: both calls read one pointer. A new interpreter goes in at the head of the list.
        unsafe { (self.PyInterpreterState_Head)() == (self.PyInterpreterState_Main)() }
    }

    /// Never that of another thread, before or after.
    #[inline]
    pub(crate) fn thread_id(self) -> u64 {
        // SAFETY: the state is this thread's.
        unsafe { (self.PyThreadState_GetID)(self.thread) }
    }

    pub(super) fn thread_states(self) -> impl Iterator<Item = Raw> {
        // SAFETY: the interpreter deletes a state with the lock held, and new ones go in at the head.
        // An embedder may delete one without it, and then races with `sys._current_frames` as with us.
        let first =
            unsafe { (self.PyInterpreterState_ThreadHead)((self.PyInterpreterState_Main)()) };
        // SAFETY: as above.
        let next = move |&at: &Raw| (at != 0).then(|| unsafe { (self.PyThreadState_Next)(at) });
        std::iter::successors(Some(first), next).take_while(|&state| state != 0)
    }

    pub(crate) fn thread_ids(self) -> impl Iterator<Item = u64> {
        // SAFETY: the states are live.
        self.thread_states().map(move |state| unsafe { (self.PyThreadState_GetID)(state) })
    }

    /// Lets other threads run during `wait`, which must not panic.
    pub(crate) fn released<T: Send>(self, wait: impl FnOnce() -> T + Send) -> T {
        // SAFETY: we hold the lock, and `wait` cannot take this proof of it along.
        unsafe {
            let state = (self.PyEval_SaveThread)();
            let outcome = wait();
            (self.PyEval_RestoreThread)(state);
            outcome
        }
    }
}

/// An interpreter that is shutting down ends each thread that asks for its lock, by unwinding it.
/// Rust would abort the process at that, so the thread stops here for good instead.
pub(super) fn or_hang<T>(call: impl FnOnce() -> T) -> T {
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

/// A thread of ours, which is to the interpreter what a daemon thread is.
pub(crate) struct Visitor(Gil);

impl Visitor {
    pub(crate) fn new(api: &'static Api) -> Option<Self> {
        let _passage = Passage::enter();
        if !api.is_running() {
            return None;
        }
        // SAFETY: the interpreter runs, and this needs no lock.
        let thread =
            or_hang(|| unsafe { (api.PyThreadState_New)((api.PyInterpreterState_Main)()) });
        (thread != 0).then_some(Self(Gil { api, thread, _stays_on_its_thread: PhantomData }))
    }

    /// Waits for the lock. Collections are off meanwhile, since finalizers would run on this thread.
    pub(crate) fn visit<T>(&self, work: impl FnOnce(Gil) -> T) -> T {
        struct Leave(Gil, bool);
        impl Drop for Leave {
            fn drop(&mut self) {
                // SAFETY: the lock was taken below.
                unsafe {
                    if self.1 {
                        (self.0.PyGC_Enable)();
                    }
                    (self.0.PyEval_SaveThread)();
                }
            }
        }
        let (gil, _passage) = self.take();
        // SAFETY: we hold the lock.
        let _leave = Leave(gil, unsafe { (gil.PyGC_Disable)() } != 0);
        work(gil)
    }

    /// For running Python code, during which other threads get their turns.
    pub(super) fn run(&self, call: impl FnOnce(Gil)) {
        // The code may fork, which must not wait for this thread.
        let (gil, _) = self.take();
        or_hang(|| call(gil));
        // SAFETY: we hold the lock.
        unsafe { (gil.PyEval_SaveThread)() };
    }

    /// The passage must outlive the hold on the GIL.
    fn take(&self) -> (Gil, Passage) {
        loop {
            let passage = Passage::enter();
            // SAFETY: the state is this thread's. Once it has been freed, the call does not return.
            or_hang(|| unsafe { (self.0.PyEval_RestoreThread)(self.0.thread) });
            if passage.may_keep_gil() {
                return (self.0, passage);
            }
            // SAFETY: we hold the GIL.
            unsafe { (self.0.PyEval_SaveThread)() };
        }
    }

    pub(crate) fn leave(self) {
        let (gil, _passage) = self.take();
        // SAFETY: we hold the lock, and the second call gives it up.
        or_hang(|| unsafe {
            (gil.PyThreadState_Clear)(gil.thread);
            (gil.PyThreadState_DeleteCurrent)();
        });
    }
}

/// A value that the lock guards.
pub(crate) struct GilCell<T>(UnsafeCell<RefCell<Option<T>>>);

// SAFETY: only the thread that has the `Gil` gets at the value.
unsafe impl<T: Send> Sync for GilCell<T> {}

impl<T> GilCell<T> {
    pub(crate) const fn empty() -> Self {
        Self(UnsafeCell::new(RefCell::new(None)))
    }

    /// `None` if this call comes from within another.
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
