//! Weak handles on objects, by the functions that V8's own headers call.

use std::cell::Cell;

use crate::agent::symbols::{self, functions};

const SLOTS_IN_A_CHUNK: usize = 1024;
/// The last argument is the object from V8 11.4 on, and before that its place.
const CREATE: &str = "_ZN2v812api_internal18GlobalizeReferenceEPNS_8internal7IsolateEm";
const CREATE_FROM_PLACE: &str = "_ZN2v812api_internal18GlobalizeReferenceEPNS_8internal7IsolateEPm";

type Create = unsafe extern "C" fn(u64, usize) -> usize;

functions! {
    struct Api;
    make_weak: fn(*mut usize) = "_ZN2v812api_internal8MakeWeakEPPm";
    dispose: fn(usize) = "_ZN2v812api_internal13DisposeGlobalEPm";
}

/// This is the index of a slot.
pub(super) struct Weak(usize);

/// When an object dies, V8 frees its handle and writes a zero to the slot that has the handle. So the
/// slots never move, and this must be [cleared](Self::clear) before it is dropped, unless its isolate
/// will not collect again.
pub(super) struct WeakHandles {
    api: &'static Api,
    create: Create,
    takes_place: bool,
    isolate: u64,
    chunks: Vec<Box<[Cell<usize>; SLOTS_IN_A_CHUNK]>>,
    free: Vec<usize>,
}

impl WeakHandles {
    /// # Safety
    /// It must be used only on the thread of that isolate, and only while the isolate lives.
    pub(super) unsafe fn new(isolate: u64) -> Option<Self> {
        // SAFETY: the mangled names have these signatures.
        let [create, from_place] =
            [CREATE, CREATE_FROM_PLACE].map(|name| unsafe { symbols::function::<Create>(name) });
        Some(Self {
            api: Api::get()?,
            create: create.or(from_place)?,
            takes_place: create.is_none(),
            isolate,
            chunks: Vec::new(),
            free: Vec::new(),
        })
    }

    fn slot(&self, index: usize) -> &Cell<usize> {
        &self.chunks[index / SLOTS_IN_A_CHUNK][index % SLOTS_IN_A_CHUNK]
    }

    /// # Safety
    /// `address` must be that of an object which V8's sampling profiler has just taken a handle on.
    pub(super) unsafe fn add(&mut self, address: usize) -> Weak {
        let index = self.free.pop().unwrap_or_else(|| {
            let first = self.chunks.len() * SLOTS_IN_A_CHUNK;
            self.chunks.push(Box::new([const { Cell::new(0) }; _]));
            self.free.extend(first + 1..first + SLOTS_IN_A_CHUNK);
            first
        });
        let object = address + 1;
        let argument = if self.takes_place {
            (&raw const object).expose_provenance()
        } else {
            object
        };
        // SAFETY: V8 has done the same for this object. The slot stays until the handle is gone.
        unsafe {
            self.slot(index).set((self.create)(self.isolate, argument));
            (self.api.make_weak)(self.slot(index).as_ptr());
        }
        Weak(index)
    }

    /// Returns the handle if its object is still alive.
    pub(super) fn unless_dead(&mut self, weak: Weak) -> Option<Weak> {
        if self.slot(weak.0).get() != 0 {
            return Some(weak);
        }
        self.free.push(weak.0);
        None
    }

    /// Ends all handles. No [`Weak`] from before may be used again.
    pub(super) fn clear(&mut self) {
        let handles = self
            .chunks
            .iter()
            .flat_map(|chunk| chunk.iter().map(Cell::take));
        for handle in handles.filter(|&handle| handle != 0) {
            // SAFETY: this is the isolate's thread, and V8 has not freed a handle that is in its slot.
            unsafe { (self.api.dispose)(handle) };
        }
        (self.chunks, self.free) = Default::default();
    }
}
