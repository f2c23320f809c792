//! The hooks on the allocators for objects and for their buffers. Most calls cost a subtraction or
//! one load, and then go on to the allocator that was there.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

use super::api::{Allocator, Raw};
use super::block::Block;
use super::gil::{Gil, with_held_gil};
use super::marks;

const BUFFERS: usize = 0;
const OBJECTS: usize = 1;
/// Our hooks cannot be removed while another tool's hooks are on top of them. They try again after
/// this many bytes.
const IDLE_BYTES: isize = 1 << 24;

/// Gets the calls that pass the hooks' quick tests.
pub(crate) trait Observer {
    /// The countdown has run out at this block.
    fn allocated(gil: Gil, block: Block);

    /// The block is about to be freed, and may be a marked one.
    fn freeing(gil: Gil, address: usize);
}

struct Inner(UnsafeCell<MaybeUninit<Allocator>>);

// SAFETY: it is written only while no allocator leads to the hooks.
unsafe impl Sync for Inner {}

static INNER: [Inner; 2] = [const { Inner(UnsafeCell::new(MaybeUninit::uninit())) }; 2];
/// The tracker is called for the allocation that takes this below zero. Interpreters with GILs of
/// their own race on it, which costs only precision.
static COUNTDOWN: AtomicIsize = AtomicIsize::new(0);
static ALL_MARKED: AtomicBool = AtomicBool::new(false);

#[inline]
pub(crate) fn count_down_from(bytes: isize) {
    COUNTDOWN.store(bytes, Relaxed);
}

#[inline(always)]
fn inner<const DOMAIN: usize>() -> &'static Allocator {
    // SAFETY: `install` wrote it before any hook could be called.
    unsafe { (*INNER[DOMAIN].0.get()).assume_init_ref() }
}

#[inline(always)]
fn is_picked(size: usize) -> bool {
    let left = COUNTDOWN.load(Relaxed).wrapping_sub(size as isize);
    COUNTDOWN.store(left, Relaxed);
    left < 0
}

/// Each hook has the context of the allocator under it, so replacing one by the other is safe
/// word by word, and a plain call is a jump.
unsafe extern "C-unwind" fn malloc<O: Observer, const DOMAIN: usize>(
    context: Raw,
    size: usize,
) -> Raw {
    #[inline(never)]
    unsafe extern "C-unwind" fn picked<O: Observer, const DOMAIN: usize>(
        context: Raw,
        size: usize,
    ) -> Raw {
        // SAFETY: the interpreter's call is passed on, and its new block holds nothing yet.
        unsafe { allocated::<O, DOMAIN>((inner::<DOMAIN>().malloc)(context, size), size, true) }
    }
    let next = if is_picked(size) {
        picked::<O, DOMAIN>
    } else {
        inner::<DOMAIN>().malloc
    };
    // SAFETY: the interpreter's call is passed on.
    unsafe { next(context, size) }
}

unsafe extern "C-unwind" fn calloc<O: Observer, const DOMAIN: usize>(
    context: Raw,
    count: usize,
    each: usize,
) -> Raw {
    let size = count.wrapping_mul(each);
    let calloc = inner::<DOMAIN>().calloc;
    // SAFETY: the interpreter's call is passed on.
    unsafe {
        if is_picked(size) {
            allocated::<O, DOMAIN>(calloc(context, count, each), size, false)
        } else {
            calloc(context, count, each)
        }
    }
}

/// Counts as the end of one block and the start of another.
unsafe extern "C-unwind" fn realloc<O: Observer, const DOMAIN: usize>(
    context: Raw,
    old: Raw,
    size: usize,
) -> Raw {
    let realloc = inner::<DOMAIN>().realloc;
    // SAFETY: the interpreter's call is passed on.
    unsafe {
        if is_of_interest(old) {
            freeing::<O>(old);
        }
        if is_picked(size) {
            allocated::<O, DOMAIN>(realloc(context, old, size), size, old == 0)
        } else {
            realloc(context, old, size)
        }
    }
}

unsafe extern "C-unwind" fn free<O: Observer, const DOMAIN: usize>(context: Raw, address: Raw) {
    #[inline(never)]
    unsafe extern "C-unwind" fn marked<O: Observer, const DOMAIN: usize>(
        context: Raw,
        address: Raw,
    ) {
        // SAFETY: the interpreter's call is passed on.
        unsafe {
            freeing::<O>(address);
            (inner::<DOMAIN>().free)(context, address);
        }
    }
    let next = if is_of_interest(address) {
        marked::<O, DOMAIN>
    } else {
        inner::<DOMAIN>().free
    };
    // SAFETY: the interpreter's call is passed on.
    unsafe { next(context, address) }
}

#[inline(always)]
fn is_of_interest(address: Raw) -> bool {
    ALL_MARKED.load(Relaxed) || marks::may_be_marked(address)
}

/// # Safety
/// Only a hook may call this, with the block that the allocator returned. `is_stale` says that its
/// contents do not matter.
#[inline(always)]
unsafe fn allocated<O: Observer, const DOMAIN: usize>(
    address: Raw,
    size: usize,
    is_stale: bool,
) -> Raw {
    // SAFETY: these allocators are called with the GIL held, and the block is new.
    unsafe {
        if address != 0 {
            with_held_gil(|gil| {
                let block = Block::new(address, size, DOMAIN == OBJECTS);
                if is_stale {
                    block.wipe();
                }
                O::allocated(gil, block);
            });
        }
    }
    address
}

/// # Safety
/// Only a hook may call this.
#[inline(always)]
unsafe fn freeing<O: Observer>(address: Raw) {
    if address != 0 {
        // SAFETY: these allocators are called with the GIL held.
        unsafe { with_held_gil(|gil| O::freeing(gil, address)) };
    }
}

fn hooks<O: Observer, const DOMAIN: usize>(context: Raw) -> Allocator {
    let malloc = malloc::<O, DOMAIN>;
    let calloc = calloc::<O, DOMAIN>;
    let realloc = realloc::<O, DOMAIN>;
    Allocator {
        context,
        malloc,
        calloc,
        realloc,
        free: free::<O, DOMAIN>,
    }
}

fn outermost(gil: Gil, domain: usize) -> Allocator {
    let mut allocator = MaybeUninit::uninit();
    // SAFETY: it fills the struct. The interpreter numbers these two domains from 1.
    unsafe {
        (gil.PyMem_GetAllocator)(domain as c_int + 1, allocator.as_mut_ptr());
        allocator.assume_init()
    }
}

/// Returns whether calls pass through our hook, on top of or under another tool's hook.
fn is_reached(gil: Gil, domain: usize) -> bool {
    let (malloc, free) = [
        (gil.PyMem_Malloc, gil.PyMem_Free),
        (gil.PyObject_Malloc, gil.PyObject_Free),
    ][domain];
    // No more than this, since another interpreter may write it back after we have.
    let left = COUNTDOWN.swap(1, Relaxed);
    // SAFETY: we hold the GIL.
    unsafe { free(malloc(1)) };
    COUNTDOWN.swap(left, Relaxed) != 1
}

/// Returns false after `tracemalloc.stop()` has put back the allocators that it found, if it
/// started before us.
pub(crate) fn are_reached(gil: Gil) -> bool {
    is_reached(gil, BUFFERS) && is_reached(gil, OBJECTS)
}

/// With `every_free`, the tracker is called for every block that is freed.
pub(crate) fn install<O: Observer>(gil: Gil, every_free: bool) {
    marks::clear();
    ALL_MARKED.store(every_free, Relaxed);
    for domain in [BUFFERS, OBJECTS]
        .into_iter()
        .filter(|&domain| !is_reached(gil, domain))
    {
        let found = outermost(gil, domain);
        let hooks = [hooks::<O, BUFFERS>, hooks::<O, OBJECTS>][domain](found.context);
        // A thread of another interpreter can make the trial give a wrong answer.
        if std::ptr::fn_addr_eq(found.malloc, hooks.malloc) {
            continue;
        }
        // SAFETY: nothing leads to this domain's hooks yet. They wrap what was there, which is the
        // one change that is allowed once blocks are out.
        unsafe {
            (*INNER[domain].0.get()).write(found);
            (gil.PyMem_SetAllocator)(domain as c_int + 1, &hooks);
        }
    }
}

pub(crate) fn remove<O: Observer>(gil: Gil) {
    count_down_from(IDLE_BYTES);
    ALL_MARKED.store(false, Relaxed);
    let ours = [hooks::<O, BUFFERS>(0), hooks::<O, OBJECTS>(0)];
    for (domain, inner) in [
        (BUFFERS, inner::<BUFFERS> as fn() -> _),
        (OBJECTS, inner::<OBJECTS>),
    ] {
        if std::ptr::fn_addr_eq(outermost(gil, domain).malloc, ours[domain].malloc) {
            // SAFETY: this is the allocator that all blocks really came from.
            unsafe { (gil.PyMem_SetAllocator)(domain as c_int + 1, inner()) };
        }
    }
}
