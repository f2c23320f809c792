//! An executable or a library, read from the memory of a process: its file may have been replaced
//! by an upgrade, or lie in a container.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::Process;
use super::maps::Mapping;

const PAGE: u64 = 4096;
const X86_64: u16 = 62;
const LOAD: u32 = 1;
const DYNAMIC: u32 = 2;
const EXECUTABLE: u32 = 1;
const STRINGS: u64 = 5;
const SYMBOLS: u64 = 6;
const GNU_HASH: u64 = 0x6fff_fef5;
/// A list in the memory of a process may never end, so the steps along it are limited.
const MOST_STEPS: usize = 256;

/// Reads the memory of a process, and the files that it has mapped.
pub(super) struct Images {
    pub memory: Memory,
    pub mappings: Vec<Mapping>,
    /// This is the path of the executable, as the process sees it.
    pub executable: String,
}

impl Images {
    /// This needs the permission to trace the process.
    pub(super) fn open(process: &Process) -> io::Result<Self> {
        Ok(Self::with_memory(
            process,
            File::open(process.proc.join("mem"))?,
        ))
    }

    /// `memory` is the process's `mem` file.
    pub(super) fn with_memory(process: &Process, memory: File) -> Self {
        Self {
            memory: Memory(memory),
            mappings: process.mappings(),
            executable: process.executable().unwrap_or_default(),
        }
    }

    pub(super) fn reread(&mut self, process: &Process) {
        self.mappings = process.mappings();
    }

    pub(super) fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let after = self
            .mappings
            .partition_point(|mapping| mapping.addresses.end <= address);
        self.mappings
            .get(after)
            .filter(|mapping| mapping.addresses.contains(&address))
    }

    /// Returns the images whose first mapping is `wanted`, in the order of their addresses.
    pub(super) fn matching(
        &self,
        wanted: impl Fn(&Mapping) -> bool,
    ) -> impl Iterator<Item = Image<'_>> {
        let firsts = self
            .mappings
            .iter()
            .filter(move |mapping| mapping.offset == 0 && wanted(mapping));
        firsts.filter_map(|first| Image::read(&self.memory, first))
    }

    /// Before glibc 2.34, some of the C library's functions are in `libdl` and `libpthread`.
    pub(super) fn libc_symbol(&self, name: &str) -> Option<u64> {
        self.matching(is_libc).find_map(|image| image.symbol(name))
    }

    /// Finds executable memory of this size that nothing uses, in an image that is never unloaded.
    pub(super) fn padding(&self, bytes: u64) -> Option<Range<u64>> {
        const PERMANENT: [&str; 5] = ["libm.so", "libm-2", "ld-", "libpython", "libnode"];
        let is_permanent = |mapping: &Mapping| {
            mapping.path == self.executable
                || is_libc(mapping)
                || PERMANENT
                    .iter()
                    .any(|name| mapping.file_name().starts_with(name))
        };
        let mut paddings = self
            .matching(is_permanent)
            .filter_map(|image| image.padding());
        paddings.find(|padding| padding.end.saturating_sub(padding.start) >= bytes)
    }
}

fn is_libc(mapping: &Mapping) -> bool {
    const NAMES: [&str; 6] = [
        "libc.so",
        "libc-2",
        "libdl.so",
        "libdl-2",
        "libpthread.so",
        "libpthread-2",
    ];
    NAMES
        .iter()
        .any(|name| mapping.file_name().starts_with(name))
}

pub(super) struct Memory(File);

impl Memory {
    pub(super) fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.0
            .read_exact_at(&mut bytes, address)
            .ok()
            .map(|()| bytes)
    }

    fn u16(&self, address: u64) -> Option<u16> {
        self.bytes(address).map(u16::from_le_bytes)
    }

    fn u32(&self, address: u64) -> Option<u32> {
        self.bytes(address).map(u32::from_le_bytes)
    }

    pub(super) fn u64(&self, address: u64) -> Option<u64> {
        self.bytes(address).map(u64::from_le_bytes)
    }

    fn has_text(&self, address: u64, text: &str) -> bool {
        let mut bytes = vec![0; text.len() + 1];
        self.0.read_exact_at(&mut bytes, address).is_ok()
            && bytes.strip_suffix(&[0]) == Some(text.as_bytes())
    }

    /// Returns `None` if no ELF header is there.
    pub(super) fn is_x86_64(&self, first: &Mapping) -> Option<bool> {
        let start = first.addresses.start;
        let [magic @ .., class] = self.bytes::<5>(start)?;
        (magic == *b"\x7fELF").then(|| class == 2 && self.u16(start + 18) == Some(X86_64))
    }
}

pub(super) struct Image<'a> {
    memory: &'a Memory,
    bias: u64,
    /// Returns the kind, flags and addresses of each segment.
    segments: Vec<(u32, u32, Range<u64>)>,
}

/// Adds two addresses that were read from a process, and so may overflow.
fn at(address: u64, offset: u64) -> u64 {
    address.wrapping_add(offset)
}

impl<'a> Image<'a> {
    /// `first` has the start of the file.
    fn read(memory: &'a Memory, first: &Mapping) -> Option<Self> {
        memory
            .is_x86_64(first)
            .filter(|&is_supported| is_supported)?;
        let start = first.addresses.start;
        let headers = (0..u64::from(memory.u16(start + 56)?)).take(MOST_STEPS);
        let table = at(start, memory.u64(start + 32)?);
        let segment = |index| {
            let header = at(table, index * 56);
            let address = memory.u64(at(header, 16))?;
            let size = memory.u64(at(header, 40))?;
            Some((
                memory.u32(header)?,
                memory.u32(at(header, 4))?,
                address..at(address, size),
            ))
        };
        let segments: Vec<_> = headers.map(segment).collect::<Option<_>>()?;
        let lowest = segments
            .iter()
            .filter(|segment| segment.0 == LOAD)
            .map(|segment| segment.2.start)
            .min()?;
        Some(Self {
            memory,
            bias: start.wrapping_sub(lowest / PAGE * PAGE),
            segments,
        })
    }

    fn table(&self, tag: u64) -> Option<u64> {
        let start = at(
            self.bias,
            self.segments
                .iter()
                .find(|segment| segment.0 == DYNAMIC)?
                .2
                .start,
        );
        let mut entries = (0..MOST_STEPS as u64).map(|index| at(start, index * 16));
        let entry = entries.find(|&entry| {
            self.memory
                .u64(entry)
                .is_none_or(|found| found == tag || found == 0)
        })?;
        let address = self
            .memory
            .u64(at(entry, 8))
            .filter(|_| self.memory.u64(entry) == Some(tag))?;
        // The loader adds the bias in place, once it gets there.
        Some(if address < self.bias {
            at(address, self.bias)
        } else {
            address
        })
    }

    /// Returns the address of the symbol that the image exports by this name.
    pub(super) fn symbol(&self, name: &str) -> Option<u64> {
        let memory = self.memory;
        let hashes = self.table(GNU_HASH)?;
        let symbols = self.table(SYMBOLS)?;
        let strings = self.table(STRINGS)?;
        let hash = name.bytes().fold(5381u32, |hash, byte| {
            hash.wrapping_mul(33).wrapping_add(byte.into())
        });
        let field = |offset| memory.u32(at(hashes, offset)).map(u64::from);
        let bucket_count = field(0)?;
        let first = field(4)?;
        let filter_words = field(8)?;
        let buckets = 16 + filter_words * 8;
        let start = field(buckets + u64::from(hash).checked_rem(bucket_count)? * 4)?;
        for index in (start..).take(MOST_STEPS) {
            let link = field(buckets + (bucket_count + index.checked_sub(first)?) * 4)?;
            let symbol = at(symbols, index * 24);
            if link | 1 == u64::from(hash | 1)
                && memory.has_text(at(strings, memory.u32(symbol)?.into()), name)
                && memory.u16(at(symbol, 6))? != 0
            {
                return Some(at(self.bias, memory.u64(at(symbol, 8))?));
            }
            if link & 1 != 0 {
                return None;
            }
        }
        None
    }

    /// Returns the range from the end of the image's code to the end of that page. It is
    /// executable, and nothing uses it.
    fn padding(&self) -> Option<Range<u64>> {
        let loaded = || self.segments.iter().filter(|segment| segment.0 == LOAD);
        let end = loaded().find(|segment| segment.1 & EXECUTABLE != 0)?.2.end;
        let padding = end.checked_next_multiple_of(16)?..end.checked_next_multiple_of(PAGE)?;
        let is_free =
            loaded().all(|segment| segment.2.end <= end || segment.2.start >= padding.end);
        is_free.then(|| at(self.bias, padding.start)..at(self.bias, padding.end))
    }
}
