//! Finds HotSpot's own variables through the table that it exports for debuggers.

use std::ffi::{CStr, c_char};
use std::ops::Range;

use crate::agent::jvm::perf_data::{PerfData, until_nul};

/// Holds the addresses that the agent reads in the JVM's memory. Each stays valid until the JVM
/// exits.
pub(in crate::agent) struct Internals {
    counters: Range<usize>,
    total_collections: Option<usize>,
    /// This is the size of a region under G1.
    pub region_bytes: Option<u64>,
}

impl Internals {
    /// Returns `None` if the JVM keeps no performance counters.
    pub(in crate::agent) fn find() -> Option<Self> {
        let fields = Fields::find()?;
        let word = |class, name| {
            fields
                .address(class, name)
                // SAFETY: each of these is a static of a pointer type or of `size_t`.
                .map(|at| unsafe { read::<usize>(at) })
        };
        let counters = word(c"PerfMemory", c"_start")?..word(c"PerfMemory", c"_end")?;
        let heap = word(c"Universe", c"_collectedHeap").filter(|&heap| heap != 0);
        let offset = fields.offset(c"CollectedHeap", c"_total_collections");
        let region = word(c"HeapRegion", c"GrainBytes").or(word(c"G1HeapRegion", c"GrainBytes"));
        (counters.start != 0).then(|| Self {
            counters,
            total_collections: heap.zip(offset).map(|(heap, offset)| heap + offset),
            region_bytes: region.filter(|&bytes| bytes > 0).map(|bytes| bytes as u64),
        })
    }

    /// This works under `-XX:+PerfDisableSharedMem` too, when there is no file.
    pub(in crate::agent) fn perf_data(&self) -> Option<PerfData> {
        PerfData::parse(self.bytes(0..self.counters.len()))
    }

    /// Returns the number at a place that [`PerfData::place`] gave.
    pub(in crate::agent) fn number(&self, place: &Range<usize>) -> u64 {
        let address = self.counters.start + place.start;
        assert!(address + 8 <= self.counters.end && address.is_multiple_of(8));
        // SAFETY: just checked to be an aligned word among the counters.
        unsafe { read::<i64>(address) }.max(0) as u64
    }

    pub(in crate::agent) fn text(&self, place: &Range<usize>) -> String {
        until_nul(&self.bytes(place.clone()))
    }

    fn bytes(&self, place: Range<usize>) -> Vec<u8> {
        assert!(place.end <= self.counters.len());
        // SAFETY: just checked to be among the counters.
        place
            .map(|at| unsafe { read(self.counters.start + at) })
            .collect()
    }

    /// Returns G1's count of collections, which includes its Cleanup pauses and leaves out its
    /// Remark pauses.
    pub(in crate::agent) fn total_collections(&self) -> Option<u32> {
        // SAFETY: the field is an `unsigned int` of the heap object, which is never freed.
        self.total_collections
            .map(|address| unsafe { read(address) })
    }
}

/// Returns where a thread's structure has its allocated bytes, and the start, top and end of its
/// TLAB.
pub(super) fn tlab_fields() -> Option<[usize; 4]> {
    let fields = Fields::find()?;
    let buffer = fields.offset(c"Thread", c"_tlab")?;
    let of_buffer = |name| Some(buffer + fields.offset(c"ThreadLocalAllocBuffer", name)?);
    Some([
        fields.offset(c"Thread", c"_allocated_bytes")?,
        of_buffer(c"_start")?,
        of_buffer(c"_top")?,
        of_buffer(c"_end")?,
    ])
}

/// # Safety
/// `address` must hold an aligned `T`. The read is volatile since the JVM may be writing there.
pub(super) unsafe fn read<T>(address: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<T>(address).read_volatile() }
}

/// Reads `gHotSpotVMStructs`. The symbols beside that table give the layout of its entries.
pub(super) struct Fields {
    first: usize,
    stride: usize,
    class_at: usize,
    name_at: usize,
    offset_at: usize,
    address_at: usize,
}

impl Fields {
    pub(super) fn find() -> Option<Self> {
        // SAFETY: with RTLD_NOLOAD nothing is loaded or run. The JVM is never unloaded.
        let jvm =
            unsafe { libc::dlopen(c"libjvm.so".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        let symbol = |name: &CStr| {
            // SAFETY: `jvm` is a handle, or null for the default scope. Each symbol that we name
            // is a pointer or a `uint64_t`.
            unsafe {
                libc::dlsym(jvm, name.as_ptr())
                    .cast::<usize>()
                    .as_ref()
                    .copied()
            }
        };
        Some(Self {
            first: symbol(c"gHotSpotVMStructs")?,
            stride: symbol(c"gHotSpotVMStructEntryArrayStride")?,
            class_at: symbol(c"gHotSpotVMStructEntryTypeNameOffset")?,
            name_at: symbol(c"gHotSpotVMStructEntryFieldNameOffset")?,
            offset_at: symbol(c"gHotSpotVMStructEntryOffsetOffset")?,
            address_at: symbol(c"gHotSpotVMStructEntryAddressOffset")?,
        })
    }

    /// Returns the address of a static field.
    pub(super) fn address(&self, class: &CStr, name: &CStr) -> Option<usize> {
        self.column(class, name, self.address_at)
            .filter(|&address| address != 0)
    }

    /// Returns the offset of an instance field within its object.
    pub(super) fn offset(&self, class: &CStr, name: &CStr) -> Option<usize> {
        self.column(class, name, self.offset_at)
    }

    fn column(&self, class: &CStr, name: &CStr, column: usize) -> Option<usize> {
        let text = |at: usize| {
            // SAFETY: both name columns hold a string literal, or null in the entry that ends the
            // table, which is as far as we go.
            unsafe {
                let pointer = read::<*const c_char>(at);
                (!pointer.is_null()).then(|| CStr::from_ptr(pointer))
            }
        };
        let mut entry = self.first;
        while text(entry + self.class_at)? != class || text(entry + self.name_at)? != name {
            entry += self.stride;
        }
        // SAFETY: both value columns are a word wide.
        Some(unsafe { read(entry + column) })
    }
}
