//! Finds the memory outside the heap that a direct buffer, a chunk of Netty's, a thread, a loader or a class owns.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::Special;
use super::encoding::{HEADER_BYTES, u32_at, u64_at};
use super::klass::Klass;
use super::objects::Objects;
use crate::model::Pool;
use crate::walk::{Address, Stop};

/// Each of these maps keeps at most this many entries.
const MAX_BUFFERS: usize = 1 << 20;
/// Each loader has chunks of the metaspace for itself, and leaves about this much of them unused.
const LOADER_BYTES: u64 = 4 << 10;

/// The numbers are the offsets of fields, and 0 for a field that this JDK lacks.
#[derive(Clone, Copy)]
pub(super) enum Owner {
    /// A view of another buffer or of a segment has one of `backers` set, and owns nothing.
    DirectBuffer {
        address: u32,
        capacity: u32,
        file: u32,
        cleaner: u32,
        backers: [u32; 2],
    },
    NettyChunk {
        memory: u32,
        size: u32,
        free: u32,
    },
    /// It owns nothing, but has a part of this chunk until it is released.
    NettyBuffer {
        chunk: u32,
    },
    Thread {
        structure: u32,
    },
    Loader,
}

impl Owner {
    /// `extends` takes the end of an internal name, since many libraries have a renamed copy of Netty.
    pub(super) fn of_class(
        extends: impl Fn(&str) -> bool,
        mut offset: impl FnMut(&'static str) -> u32,
    ) -> Option<Self> {
        Some(if extends("java/nio/DirectByteBuffer") {
            Self::DirectBuffer {
                address: offset("address"),
                capacity: offset("capacity"),
                file: offset("fd"),
                cleaner: offset("cleaner"),
                backers: [offset("att"), offset("segment")],
            }
        } else if extends("/buffer/PoolChunk") {
            Self::NettyChunk {
                memory: offset("memory"),
                size: offset("chunkSize"),
                free: offset("freeBytes"),
            }
        } else if extends("/buffer/PooledByteBuf") {
            Self::NettyBuffer {
                chunk: offset("chunk"),
            }
        } else if extends("java/lang/Thread") {
            Self::Thread {
                structure: offset("eetop"),
            }
        } else if extends("java/lang/ClassLoader") {
            Self::Loader
        } else {
            return None;
        })
    }

    pub(super) fn pool(self) -> Option<Pool> {
        match self {
            Self::DirectBuffer { .. } | Self::NettyChunk { .. } => Some(Pool::Direct),
            Self::NettyBuffer { .. } => None,
            Self::Thread { .. } => Some(Pool::Threads),
            Self::Loader => Some(Pool::Metaspace),
        }
    }
}

/// Holds what one walk has learnt. The key of a buffer is the address of its data.
#[derive(Default)]
pub(super) struct Owned {
    /// This maps the structure of each thread to the resident size of its stack.
    pub stacks: FxHashMap<u64, u64>,
    /// These are the mappings of files, in order. Native code can make a buffer of one that names no file.
    pub files: Vec<Range<u64>>,
    pub mapped: FxHashMap<u64, u64>,
    /// The JVM does not count the buffers that have no cleaner.
    pub uncounted: FxHashMap<u64, u64>,
    /// A chunk counts for the part of its buffer that is in use, so the buffer counts for nothing.
    of_chunks: FxHashSet<u64>,
    /// The key is a `Klass`.
    metaspace: FxHashMap<u64, u64>,
    /// These are the bytes and the number of the direct buffers that the JVM counts, and its limit.
    pub reserved: Option<u64>,
    pub buffers: Option<u64>,
    pub direct_limit: Option<u64>,
}

impl Owned {
    fn is_in_a_file(&self, data: u64) -> bool {
        let next = self.files.partition_point(|file| file.end <= data);
        self.files
            .get(next)
            .is_some_and(|file| file.contains(&data))
    }
}

impl Objects<'_> {
    pub(super) fn owned_bytes(&mut self, owner: Owner, fields: &[u8]) -> Result<u64, Stop> {
        let reference = |offset: u32| {
            self.epoch
                .target(fields, offset as usize)
                .filter(|_| offset != 0)
        };
        let int = |offset: u32| u64::from((u32_at(fields, offset as usize) as i32).max(0) as u32);
        match owner {
            Owner::DirectBuffer {
                address,
                capacity,
                file,
                cleaner,
                backers,
            } => {
                let (data, bytes) = (u64_at(fields, address as usize), int(capacity));
                if backers
                    .into_iter()
                    .any(|backer| reference(backer).is_some())
                {
                    return Ok(0);
                }
                let is_mapped = reference(file).is_some() || self.owned.is_in_a_file(data);
                let list = if is_mapped {
                    &mut self.owned.mapped
                } else {
                    &mut self.owned.uncounted
                };
                if (is_mapped || reference(cleaner).is_none()) && list.len() < MAX_BUFFERS {
                    list.insert(data, bytes);
                }
                Ok(if is_mapped || self.owned.of_chunks.contains(&data) {
                    0
                } else {
                    bytes
                })
            }
            Owner::NettyChunk { memory, size, free } => {
                let in_use = int(size).saturating_sub(int(free));
                let Some(buffer) = reference(memory) else {
                    return Ok(0);
                };
                // A chunk on the heap has an array there, which has no such field.
                let Some(data) = self.field(buffer, "address")? else {
                    return Ok(0);
                };
                self.owned.of_chunks.insert(u64_at(&data, 0));
                Ok(in_use)
            }
            Owner::NettyBuffer { .. } => Ok(0),
            Owner::Loader => Ok(LOADER_BYTES),
            Owner::Thread { structure } => Ok(self
                .owned
                .stacks
                .get(&u64_at(fields, structure as usize))
                .copied()
                .unwrap_or(0)),
        }
    }

    /// Only a class that can be unloaded counts, since nothing frees the others.
    pub(super) fn metaspace_of(&mut self, klass: Klass) -> Result<u64, Stop> {
        if self.classes.is_built_in(klass.loader_slot(), &self.epoch)? {
            return Ok(0);
        }
        Ok(*self
            .owned
            .metaspace
            .entry(klass.address)
            .or_insert_with(|| klass.metaspace_bytes()))
    }

    /// Reads the JVM's own count of direct memory from the object of the class `java.nio.Bits`.
    pub(super) fn read_direct_totals(&mut self, bits: Klass, mirror: &[u8]) -> Result<(), Stop> {
        for field in bits.fields().into_iter().filter(|field| field.is_static) {
            let offset = field.offset as usize;
            let value = match self
                .epoch
                .target(mirror, offset)
                .filter(|_| field.is_reference())
            {
                Some(atomic) => self.field(atomic, "value")?.map(|bytes| u64_at(&bytes, 0)),
                None => Some(u64_at(mirror, offset)),
            };
            match &*field.name {
                "RESERVED_MEMORY" | "reservedMemory" => self.owned.reserved = value,
                "COUNT" | "count" => self.owned.buffers = value,
                "MAX_MEMORY" | "maxMemory" => self.owned.direct_limit = value,
                _ => {}
            }
        }
        Ok(())
    }

    /// A buffer of Netty's that is never released is garbage, but its part of a chunk stays in use. So
    /// its sample stands for that chunk.
    pub(super) fn replace_buffers_by_chunks(
        &mut self,
        samples: &mut [Option<Address>],
    ) -> Result<(), Stop> {
        if self.owned.of_chunks.is_empty() {
            return Ok(());
        }
        let mut samples = Vec::from_iter(samples.iter_mut().flatten());
        let mut headers = vec![[0; HEADER_BYTES]; samples.len()];
        let pointers = samples
            .iter()
            .map(|object| self.epoch.encoding.pointer_to(**object));
        self.epoch.read(
            pointers
                .zip(headers.iter_mut().map(|header| &mut header[..]))
                .collect(),
        )?;
        for (object, header) in samples.iter_mut().zip(headers) {
            let layout = self
                .classes
                .layout(self.epoch.encoding.class_of(&header), &self.epoch)?;
            if let Some(Special::Owner(Owner::NettyBuffer { chunk })) =
                layout.map(|layout| layout.special)
            {
                let field = self.epoch.bytes(**object + u64::from(chunk), 8)?;
                **object = self.epoch.target(&field, 0).unwrap_or(**object);
            }
        }
        Ok(())
    }
}
