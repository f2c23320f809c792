//! V8's C++ API, by its mangled names. A method takes `this` first.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::sync::Arc;

use crate::agent::guard::guarded;
use crate::agent::symbols::{self, functions};
use crate::model::{Kind, SpaceUsage, Usage};

type Hook = extern "C" fn(usize, c_int, c_int, *const c_void);
/// Holds either of V8's structs of statistics, which are words, with room for later versions.
type Statistics = [usize; 64];

/// These are the values of `v8::GCType` for a scavenge, a minor mark-sweep and a mark-compact.
const COLLECTIONS: c_int = 1 | 2 | MARK_COMPACT;
const MARK_COMPACT: c_int = 4;
/// These are indices of words in `v8::HeapStatistics`.
const TOTAL_PHYSICAL_SIZE: usize = 2;
const HEAP_SIZE_LIMIT: usize = 5;
const EXTERNAL_MEMORY: usize = 7;
/// These are values of `v8::MemoryPressureLevel`.
const PRESSURES: [c_int; 2] = [2, 0];

functions! {
    struct Api;
    current: fn() -> usize = "_ZN2v87Isolate10GetCurrentEv";
    on_prologue: fn(usize, Hook, *const c_void, c_int) =
        "_ZN2v87Isolate21AddGCPrologueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_S2_";
    on_epilogue: fn(usize, Hook, *const c_void, c_int) =
        "_ZN2v87Isolate21AddGCEpilogueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_S2_";
    off_prologue: fn(usize, Hook, *const c_void) =
        "_ZN2v87Isolate24RemoveGCPrologueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_";
    off_epilogue: fn(usize, Hook, *const c_void) =
        "_ZN2v87Isolate24RemoveGCEpilogueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_";
    heap: fn(usize, *mut Statistics) = "_ZN2v87Isolate17GetHeapStatisticsEPNS_14HeapStatisticsE";
    space_count: fn(usize) -> usize = "_ZN2v87Isolate18NumberOfHeapSpacesEv";
    space: fn(usize, *mut Statistics, usize) -> bool =
        "_ZN2v87Isolate22GetHeapSpaceStatisticsEPNS_19HeapSpaceStatisticsEm";
    low_memory: fn(usize) = "_ZN2v87Isolate21LowMemoryNotificationEv";
    pressure: fn(usize, c_int) =
        "_ZN2v87Isolate26MemoryPressureNotificationENS_19MemoryPressureLevelE";
}

/// Reads one of the `v8dbg_` numbers that a build exports for debuggers.
pub(crate) fn constant(name: &str) -> Option<u64> {
    // SAFETY: each of them is an `int` that is never written.
    let value = unsafe { *(symbols::find(&format!("v8dbg_{name}"))? as *const c_int) };
    value.try_into().ok()
}

/// V8 calls these at each collection, on the isolate's thread. They must not run JavaScript.
pub(crate) trait Hooks {
    fn before(&self, isolate: Isolate);
    fn after(&self, isolate: Isolate, kind: Kind);
}

/// Stands for the isolate that this thread has entered.
#[derive(Clone, Copy)]
pub(crate) struct Isolate {
    api: &'static Api,
    address: usize,
    not_send: PhantomData<*const ()>,
}

impl Isolate {
    /// # Safety
    /// It must be used only during the call from V8 or Node that the thread is in.
    pub(super) unsafe fn current() -> Option<Self> {
        let api = Api::get()?;
        // SAFETY: this reads a thread-local.
        let address = unsafe { (api.current)() };
        (address != 0).then_some(Self {
            api,
            address,
            not_send: PhantomData,
        })
    }

    pub(crate) fn address(self) -> u64 {
        self.address as u64
    }

    /// V8 holds a reference to `hooks` until [`Self::unhook`].
    pub(super) fn hook<H: Hooks>(self, hooks: Arc<H>) {
        let data = Arc::into_raw(hooks).cast();
        // SAFETY: this is the isolate's thread, and the callbacks take `data` for what it is.
        unsafe {
            (self.api.on_prologue)(self.address, before::<H>, data, COLLECTIONS);
            (self.api.on_epilogue)(self.address, after::<H>, data, COLLECTIONS);
        }
    }

    /// # Safety
    /// `hooks` must be hooked to this isolate, and no collection may be under way.
    pub(super) unsafe fn unhook<H: Hooks>(self, hooks: &Arc<H>) {
        let data = Arc::as_ptr(hooks);
        // SAFETY: these are the pairs that `hook` added, and the reference that it gave away.
        unsafe {
            (self.api.off_prologue)(self.address, before::<H>, data.cast());
            (self.api.off_epilogue)(self.address, after::<H>, data.cast());
            Arc::decrement_strong_count(data);
        }
    }

    /// Node's own `GCProfiler` asks for these within the same callbacks.
    pub(crate) fn usage(self) -> Usage {
        let mut new = SpaceUsage::default();
        let mut old = SpaceUsage::default();
        // SAFETY: V8 fills the start of each struct: a static name, the size, and what is used.
        unsafe {
            for index in 0..(self.api.space_count)(self.address) {
                let mut space: Statistics = [0; _];
                if (self.api.space)(self.address, &mut space, index) && space[0] != 0 {
                    let name = CStr::from_ptr(space[0] as *const c_char).to_bytes();
                    let sum = if name.starts_with(b"new_") {
                        &mut new
                    } else {
                        &mut old
                    };
                    sum.capacity += space[1] as u64;
                    sum.used += space[2] as u64;
                }
            }
        }
        Usage {
            used: Some(new.used + old.used),
            capacity: Some(new.capacity + old.capacity),
            new: Some(new),
            old: Some(old),
            ..Usage::default()
        }
    }

    fn statistic(self, index: usize) -> u64 {
        let mut heap: Statistics = [0; _];
        // SAFETY: V8 fills the start of the struct.
        unsafe { (self.api.heap)(self.address, &mut heap) };
        heap[index] as u64
    }

    pub(crate) fn limit(self) -> u64 {
        self.statistic(HEAP_SIZE_LIMIT)
    }

    /// Returns how much of the heap's pages has been written to.
    pub(crate) fn resident_bytes(self) -> u64 {
        self.statistic(TOTAL_PHYSICAL_SIZE)
    }

    pub(crate) fn external_bytes(self) -> u64 {
        self.statistic(EXTERNAL_MEMORY)
    }

    /// Runs major collections until one frees nothing more.
    pub(crate) fn collect_all(self) {
        // SAFETY: this is the isolate's thread.
        unsafe { (self.api.low_memory)(self.address) }
    }

    /// Runs one major collection, whose dead objects can be counted.
    pub(crate) fn collect_once(self) {
        for level in PRESSURES {
            // SAFETY: any thread may call this. On the isolate's own it collects at once.
            unsafe { (self.api.pressure)(self.address, level) }
        }
    }
}

fn hear<H>(data: *const c_void, tell: impl FnOnce(&H, Isolate)) {
    // SAFETY: V8 is calling, with the reference that `hook` gave it.
    guarded(|| unsafe { Isolate::current().map(|isolate| tell(&*data.cast(), isolate)) });
}

extern "C" fn before<H: Hooks>(_: usize, _: c_int, _: c_int, data: *const c_void) {
    hear(data, H::before);
}

extern "C" fn after<H: Hooks>(_: usize, kind: c_int, _: c_int, data: *const c_void) {
    let kind = if kind == MARK_COMPACT {
        Kind::Major
    } else {
        Kind::Minor
    };
    hear(data, |hooks: &H, isolate| hooks.after(isolate, kind));
}
