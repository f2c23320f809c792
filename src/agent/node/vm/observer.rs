//! Notes where in its code each frame of a sample is. V8's profiler keeps only the functions.
//!
//! The profiler's observer gets a copy of its virtual table, in which `Step` is wrapped. The wrapper
//! reads nothing but the isolate and the thread's own stack, and follows no pointer into the heap.

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::OnceLock;

use super::followed;
use super::isolate::constant;
use super::memory::read;
use crate::agent::guard::guarded;
use crate::agent::node::code_stacks::CodeStacks;
use crate::agent::node::entry::CODE_FRAME_WORDS;
use crate::layouts::v8::{is_pointer, small_integer};

/// `HeapProfiler` has its sampling profiler among this many words.
const PROFILER_WORDS: usize = 32;
/// These are indices of words in the sampling profiler, which begins with its isolate.
const OBSERVER: usize = 4;
const OBSERVER_WORDS: usize = 6;
/// The table has two words before its first function. Two destructors come before `Step`.
const TABLE_HEADER: usize = 2;
const STEP: usize = TABLE_HEADER + 2;
/// The isolate points to the frame by which the thread left JavaScript, in one of these words.
const TOP_FRAME_WORDS: Range<usize> = 32..72;
/// The first kind is that of V8's runtime functions.
const EXIT_FRAMES: [&str; 4] = ["Exit", "BuiltinExit", "ApiCallbackExit", "ApiConstructExit"];
/// These are the markers of the frames by which C++ calls JavaScript.
const ENTRY_MARKERS: [u64; 2] = [2, 4];
/// These are offsets from a frame pointer, in words.
const CALLER: i64 = 0;
const RETURN_ADDRESS: i64 = 1;
const CONTEXT_OR_MARKER: i64 = -1;
const BYTECODE: i64 = -4;
const BYTECODE_OFFSET: i64 = -5;
const MAX_FRAMES: usize = 48;

type Step = unsafe extern "C" fn(usize, c_int, usize, usize);

struct Table {
    original: u64,
    step: Step,
    copy: [u64; STEP + 2],
}

static TABLE: OnceLock<Table> = OnceLock::new();

struct Observed {
    isolate: u64,
    /// The first is the address of the pointer to the profiler, and the second is the profiler.
    profiler: (u64, u64),
    interval: u32,
    stack: Range<u64>,
    exit_markers: Vec<u64>,
    stacks: CodeStacks,
    frames: Vec<u64>,
}

thread_local! {
    static OBSERVED: RefCell<Option<Observed>> = const { RefCell::new(None) };
}

/// Returns `None` if no profiler of this isolate is observed.
pub(in crate::agent::node) fn with_code_stacks<T>(
    work: impl FnOnce(&mut CodeStacks) -> T,
) -> Option<T> {
    let run = |observed: &RefCell<Option<Observed>>| {
        Some(work(&mut observed.try_borrow_mut().ok()?.as_mut()?.stacks))
    };
    OBSERVED.try_with(run).ok()?
}

pub(super) fn forget() {
    OBSERVED.set(None);
}

/// V8 moves the start of an array only while its profiler is off, and a handle on the old start would
/// then be stale. The program can turn the profiler off too, so this is asked before each collection.
pub(in crate::agent::node) fn forget_unless_intact() {
    let is_intact = |observed: &RefCell<Option<Observed>>| {
        let (place, profiler) = observed.try_borrow().ok()?.as_ref()?.profiler;
        let ours = TABLE.get()?.copy[TABLE_HEADER..].as_ptr();
        // SAFETY: the place is in the isolate's heap profiler, and what it points to is alive.
        Some(unsafe {
            *(place as *const u64) == profiler
                && *(profiler as *const *const u64).add(OBSERVER) == ours
        })
    };
    if OBSERVED.try_with(is_intact) != Ok(Some(true)) {
        followed::forget();
    }
}

/// Returns `None`, and changes nothing, unless the structures are as expected.
///
/// # Safety
/// This must be the isolate's thread, within `reading`, and right after the profiler was started.
pub(super) unsafe fn wrap(heap_profiler: u64, isolate: u64, interval: u64) -> Option<()> {
    let mut members = [0; PROFILER_WORDS];
    read(heap_profiler, &mut members)?;
    let places = (heap_profiler..).step_by(8);
    let (place, profiler, original) = places.zip(members).find_map(|(place, profiler)| {
        let mut words = [0; OBSERVER + OBSERVER_WORDS];
        read(profiler, &mut words)?;
        let observer = &words[OBSERVER..];
        let is_it =
            words[0] == isolate && observer.contains(&profiler) && observer.contains(&interval);
        is_it.then_some((place, profiler, observer[0]))
    })?;
    let mut copy = [0; STEP + 2];
    read(original.wrapping_sub(8 * TABLE_HEADER as u64), &mut copy)?;
    let table = TABLE.get_or_init(|| {
        let step = std::mem::replace(&mut copy[STEP], wrapped_step as Step as usize as u64);
        // SAFETY: this is the observer's table, whose third function has had this signature in all
        // supported versions.
        let step = unsafe { std::mem::transmute::<u64, Step>(step) };
        Table {
            original,
            step,
            copy,
        }
    });
    if table.original != original {
        return None;
    }
    let marker = |name| Some(constant(&format!("frametype_{name}Frame"))? << 1);
    OBSERVED.set(Some(Observed {
        isolate,
        profiler: (place, profiler),
        interval: interval as u32,
        stack: own_stack()?,
        exit_markers: EXIT_FRAMES.into_iter().filter_map(marker).collect(),
        stacks: CodeStacks::default(),
        frames: Vec::new(),
    }));
    // SAFETY: only this thread uses the observer. The copy is static, and the library stays loaded.
    unsafe { *(profiler as *mut *const u64).add(OBSERVER) = table.copy.as_ptr().add(TABLE_HEADER) };
    Some(())
}

fn own_stack() -> Option<Range<u64>> {
    let mut attributes = MaybeUninit::uninit();
    let (mut start, mut bytes) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once they have been filled, and are then destroyed.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut bytes);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some(start as u64..start as u64 + bytes as u64)
}

unsafe extern "C" fn wrapped_step(observer: usize, bytes: c_int, object: usize, size: usize) {
    let Some(table) = TABLE.get() else { return };
    // SAFETY: this is the call that V8 meant to make.
    unsafe { (table.step)(observer, bytes, object, size) };
    // Without an object V8 takes no sample.
    if object != 0 {
        let note = |observed: &RefCell<Option<Observed>>| {
            observed
                .try_borrow_mut()
                .ok()?
                .as_mut()
                // SAFETY: V8 has just sampled this object.
                .map(|observed| unsafe { observed.note(object, size as u64) })
        };
        guarded(|| OBSERVED.try_with(note));
    }
}

impl Observed {
    /// # Safety
    /// V8's profiler must just have sampled the object.
    unsafe fn note(&mut self, object: usize, size: u64) {
        self.frames.clear();
        self.walk_stack();
        let stack = self.stacks.add(size, &self.frames);
        // SAFETY: the caller's promise, and this is the isolate's thread.
        unsafe { followed::add(self.isolate, object, size, self.interval, stack) };
    }

    fn walk_stack(&mut self) -> Option<()> {
        let here = 0_u64;
        let here = std::hint::black_box(&raw const here) as u64;
        // WebAssembly can run on a stack of its own.
        let in_use = self
            .stack
            .contains(&here)
            .then_some(here..self.stack.end - 7)?;
        let word = |frame: u64, index: i64| {
            let address = frame.wrapping_add_signed(8 * index);
            // SAFETY: the address lies in the part of this thread's stack that is in use.
            let read = || unsafe { (address as *const u64).read_volatile() };
            (in_use.contains(&address) && address.is_multiple_of(8)).then(read)
        };
        // SAFETY: an isolate is many kilobytes long, and this is its thread.
        let member = |index| unsafe { (self.isolate as *const u64).add(index).read_volatile() };
        let is_exit = |&frame: &u64| {
            word(frame, CONTEXT_OR_MARKER).is_some_and(|marker| self.exit_markers.contains(&marker))
        };
        let mut frame = TOP_FRAME_WORDS.map(member).filter(is_exit).min()?;
        let is_in_runtime = word(frame, CONTEXT_OR_MARKER) == self.exit_markers.first().copied();
        self.frames.push(is_in_runtime.into());
        while self.frames.len() < CODE_FRAME_WORDS * MAX_FRAMES {
            let address = word(frame, RETURN_ADDRESS)?;
            frame = word(frame, CALLER).filter(|&caller| caller > frame)?;
            let marker =
                word(frame, CONTEXT_OR_MARKER).filter(|marker| !ENTRY_MARKERS.contains(marker))?;
            if is_pointer(marker) {
                let [bytecode, offset] = [word(frame, BYTECODE)?, word(frame, BYTECODE_OFFSET)?];
                // Compiled code has any values there, which would make each of its stacks differ.
                let may_be_interpreted = is_pointer(bytecode) && offset as u32 == 0;
                let place = if may_be_interpreted {
                    [bytecode, small_integer(offset)]
                } else {
                    [0, 0]
                };
                self.frames.extend([address, place[0], place[1]]);
            } else if is_in_runtime && self.frames.len() == 1 {
                self.frames[0] += 1;
            }
        }
        Some(())
    }
}
