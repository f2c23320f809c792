//! Finds the roots of a JVM: its classes, its threads with their stacks, and JNI's global references.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::encoding::{HEADER_BYTES, u64_at};
use super::klass::Size;
use super::objects::Objects;
use super::structs::{Found, Member, Structs};
use crate::source::memory::RemoteMemory;
use crate::source::walks::Pages;
use crate::terms::java::{self, Implicit};
use crate::walk::{Address, FieldId, Reference, Stop};

const MAX_THREADS: usize = 1 << 16;
const MAX_STACK_BYTES: u64 = 8 << 20;
/// A thread that runs Java code does not tell where its stack ends. Its outer frames, which hold
/// objects for long, are within this many bytes.
const RUNNING_STACK_BYTES: u64 = 16 << 10;
const MAX_NAME_BYTES: u64 = 256;
const MAX_HANDLE_BLOCKS: u64 = 1 << 18;

/// Holds the addresses and offsets that lead to the roots.
pub(super) struct RootOffsets {
    threads: ThreadList,
    thread_object: Member,
    stack_pointer: u64,
    stack_base: u64,
    stack_size: u64,
    tlab_top: u64,
    tlab_end: u64,
    /// This is the address of the pointer to the `OopStorage` of JNI, which JDK 8 does not have.
    global_handles: Option<u64>,
}

enum ThreadList {
    Linked {
        first: u64,
        next: u64,
    },
    Array {
        list: u64,
        length: u64,
        threads: u64,
    },
}

impl RootOffsets {
    pub(super) fn find(structs: &Structs) -> Found<Self> {
        let of = |name: &str| structs.place(&[name]);
        let threads = match of("ThreadsSMRSupport::_java_thread_list") {
            Ok(list) => ThreadList::Array {
                list,
                length: of("ThreadsList::_length")?,
                threads: of("ThreadsList::_threads")?,
            },
            Err(_) => ThreadList::Linked {
                first: of("Threads::_thread_list")?,
                next: of("JavaThread::_next")?,
            },
        };
        let has_storage = structs.member(&["Klass::_java_mirror"])?.is_handle;
        Ok(Self {
            threads,
            thread_object: structs.member(&["JavaThread::_threadObj"])?,
            stack_pointer: of("JavaThread::_anchor")?
                .wrapping_add(of("JavaFrameAnchor::_last_Java_sp")?),
            stack_base: of("JavaThread::_stack_base")?,
            stack_size: of("JavaThread::_stack_size")?,
            tlab_top: of("Thread::_tlab")?.wrapping_add(of("ThreadLocalAllocBuffer::_top")?),
            tlab_end: of("Thread::_tlab")?.wrapping_add(of("ThreadLocalAllocBuffer::_end")?),
            global_handles: of("JNIHandles::_global_handles")
                .ok()
                .filter(|_| has_storage),
        })
    }

    /// Returns the structure of each thread, with the resident size of its stack.
    pub(super) fn stacks(&self, memory: &RemoteMemory, pages: &mut Pages) -> FxHashMap<u64, u64> {
        let stack = |thread: u64| {
            let [base, size] =
                [self.stack_base, self.stack_size].map(|at| memory.word(thread.wrapping_add(at)));
            (
                thread,
                pages.resident(base.saturating_sub(size.min(MAX_STACK_BYTES))..base),
            )
        };
        self.threads(memory).into_iter().map(stack).collect()
    }

    fn threads(&self, memory: &RemoteMemory) -> Vec<u64> {
        match self.threads {
            ThreadList::Linked { first, next } => {
                let after = |thread: &u64| Some(memory.word(thread.wrapping_add(next)));
                let threads = std::iter::successors(Some(memory.word(first)), after);
                let threads = threads.take_while(|&thread| thread != 0);
                threads.take(MAX_THREADS).collect()
            }
            ThreadList::Array {
                list,
                length,
                threads,
            } => {
                let list = memory.word(list);
                let length = memory.word(list.wrapping_add(length)) as u32;
                let first = memory.word(list.wrapping_add(threads));
                let indices = (0..u64::from(length)).take(MAX_THREADS);
                memory.words(indices.map(|index| first.wrapping_add(index * 8)))
            }
        }
    }
}

pub(super) struct Roots<'a> {
    memory: &'a RemoteMemory,
    offsets: &'a RootOffsets,
    object_class: u64,
    /// These are the addresses of the pointers to the classes that are never unloaded.
    mirror_slots: Option<Vec<u64>>,
    /// These are the unused ends of the threads' TLABs, as pointers and in order.
    unused: Vec<Range<u64>>,
}

impl<'a> Roots<'a> {
    pub(super) fn new(
        memory: &'a RemoteMemory,
        offsets: &'a RootOffsets,
        object_class: u64,
    ) -> Self {
        Self {
            memory,
            offsets,
            object_class,
            mirror_slots: None,
            unused: Vec::new(),
        }
    }

    pub(super) fn read(&mut self, objects: &mut Objects) -> Result<Vec<Reference>, Stop> {
        let mut roots = Vec::new();
        let class = (objects.classes.names).add_field(java::implicit(Implicit::Class));
        add(&mut roots, class, self.mirrors(objects)?);
        let threads = self.offsets.threads(self.memory);
        self.unused = self.unused_ends(&threads);
        for thread in threads {
            self.add_thread(thread, objects, &mut roots)?;
        }
        let global = (objects.classes.names).add_field(java::implicit(Implicit::NativeGlobal));
        add(&mut roots, global, self.global_references(objects)?);
        Ok(roots)
    }

    /// While allocations are sampled, `_end` is the next sample, and the word after it the real end.
    fn unused_ends(&self, threads: &[u64]) -> Vec<Range<u64>> {
        let RootOffsets {
            tlab_top, tlab_end, ..
        } = *self.offsets;
        let members = [tlab_top, tlab_end, tlab_end.wrapping_add(8)];
        let slots = threads
            .iter()
            .flat_map(|thread| members.map(|at| thread.wrapping_add(at)));
        let words = self.memory.words(slots);
        let ends = words.chunks(3).map(|tlab| tlab[0]..tlab[1].max(tlab[2]));
        let mut ends = Vec::from_iter(ends.filter(|end| end.start != 0));
        ends.sort_by_key(|end| end.start);
        ends
    }

    /// Returns the words that could be pointers to objects. The scan checks their headers.
    ///
    /// Memory that has been collected keeps whole copies of its objects until it is written again.
    fn guesses(&self, objects: &Objects, words: &[u8]) -> Result<Vec<Address>, Stop> {
        let is_unused = |word: u64| {
            let after = self.unused.partition_point(|end| end.start <= word);
            self.unused[..after]
                .last()
                .is_some_and(|end| end.contains(&word))
        };
        let epoch = &objects.epoch;
        let pointers = words.chunks(8).map(|word| u64_at(word, 0));
        let targets = pointers
            .filter(|&word| !is_unused(word))
            .filter_map(|word| epoch.object_at(word));
        epoch.without_old_copies(targets.filter(|&target| epoch.is_in_use(target)).collect())
    }

    fn mirrors(&mut self, objects: &mut Objects) -> Result<Vec<Address>, Stop> {
        if self.mirror_slots.is_none() {
            let mut slots = Vec::new();
            for klass in objects.classes.klass(self.object_class).descendants() {
                if (objects.classes).is_built_in(klass.loader_slot(), &objects.epoch)? {
                    slots.push(klass.mirror_slot());
                }
            }
            self.mirror_slots = Some(slots);
        }
        let slots = self.mirror_slots.iter().flatten().copied();
        Ok(objects
            .epoch
            .objects_in(slots)?
            .into_iter()
            .flatten()
            .collect())
    }

    fn add_thread(
        &self,
        thread: u64,
        objects: &mut Objects,
        roots: &mut Vec<Reference>,
    ) -> Result<(), Stop> {
        let member = |offset: u64| self.memory.word(thread.wrapping_add(offset));
        let Member {
            place, is_handle, ..
        } = self.offsets.thread_object;
        let slot = if is_handle {
            member(place)
        } else {
            thread.wrapping_add(place)
        };
        let Some(object) = objects.epoch.objects_in([slot])?[0] else {
            return Ok(());
        };
        // The thread may have ended, and left its structure to other data.
        let Some(name) = thread_name(objects, object)? else {
            return Ok(());
        };
        let names = &mut objects.classes.names;
        let locals = names.add_field(java::implicit(Implicit::Local(&name)));
        add(
            roots,
            names.add_field(java::implicit(Implicit::Thread(&name))),
            [object],
        );

        let base = member(self.offsets.stack_base);
        let length = match member(self.offsets.stack_pointer) {
            0 => RUNNING_STACK_BYTES,
            pointer => base.saturating_sub(pointer).min(MAX_STACK_BYTES),
        };
        let mut stack = vec![0; length as usize / 8 * 8];
        let start = base.wrapping_sub(stack.len() as u64);
        objects.epoch.read(vec![(start, &mut stack)])?;
        add(roots, locals, self.guesses(objects, &stack)?);
        Ok(())
    }

    /// HotSpot does not describe `OopStorage`, so its words are guesses too. It starts with its
    /// name and its array of blocks. Each block has 64 slots, which are null unless they are in use.
    fn global_references(&self, objects: &Objects) -> Result<Vec<Address>, Stop> {
        const ARRAY: u64 = 8;
        const BLOCK_COUNT: u64 = 8;
        const FIRST_BLOCK: u64 = 24;
        const BLOCK_BYTES: usize = 64 * 8;
        let Some(storage) = self.offsets.global_handles else {
            return Ok(Vec::new());
        };
        let array = (self.memory).word(self.memory.word(storage).wrapping_add(ARRAY));
        let count = self.memory.word(array.wrapping_add(BLOCK_COUNT));
        if count > MAX_HANDLE_BLOCKS {
            return Ok(Vec::new());
        }
        let pointers = (0..count).map(|index| array.wrapping_add(FIRST_BLOCK + index * 8));
        let blocks = self.memory.words(pointers);
        let mut slots = vec![0; blocks.len() * BLOCK_BYTES];
        let pieces = blocks.into_iter().zip(slots.chunks_mut(BLOCK_BYTES));
        objects.epoch.read(pieces.collect())?;
        self.guesses(objects, &slots)
    }
}

fn add(roots: &mut Vec<Reference>, field: FieldId, targets: impl IntoIterator<Item = Address>) {
    roots.extend(targets.into_iter().map(|target| Reference {
        target,
        field,
        position: 0,
    }));
}

fn thread_name(objects: &mut Objects, thread: Address) -> Result<Option<String>, Stop> {
    let encoding = objects.epoch.encoding;
    let Some(string) = objects.reference(thread, "name")? else {
        return Ok(None);
    };
    let Some(array) = objects.reference(string, "value")? else {
        return Ok(None);
    };
    let Some(Size::Array {
        header_bytes,
        element_shift,
        ..
    }) = objects.layout_of(array)?.map(|layout| layout.size)
    else {
        return Ok(None);
    };
    let length = encoding.array_length(&objects.epoch.bytes(array, HEADER_BYTES)?);
    let length = (length << element_shift).min(MAX_NAME_BYTES);
    let text = objects.epoch.bytes(array + header_bytes, length as usize)?;
    let is_latin_1 = objects
        .field(string, "coder")?
        .is_some_and(|coder| coder[0] == 0);
    let charset = if is_latin_1 {
        encoding_rs::WINDOWS_1252
    } else {
        encoding_rs::UTF_16LE
    };
    Ok(Some(
        charset.decode_without_bom_handling(&text).0.into_owned(),
    ))
}
