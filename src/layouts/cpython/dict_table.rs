//! Reads the header of a dict's table of keys, which CPython calls `PyDictKeysObject`.

use super::Layout;

/// An entry has a hash, a key and a value. Where all keys are strings, it leaves out the hash.
const GENERAL_ENTRY_BYTES: usize = 24;
const STRING_ENTRY_BYTES: usize = 16;

#[derive(Debug, PartialEq)]
pub(crate) struct DictTable {
    pub bytes: usize,
    /// It has room for this many entries.
    pub entries: usize,
    pub entry_bytes: usize,
}

impl DictTable {
    /// `size` is the word at `keys_size`. This returns `None` if no table has such a word.
    #[inline]
    pub(crate) fn of(layout: &Layout, size: usize) -> Option<Self> {
        let [slots, index_bytes, kind, ..] = size.to_le_bytes();
        match layout.minor {
            10 => Self::with_slots(layout.keys_header, size),
            _ => Self::with_logarithms(layout.keys_header, [slots, index_bytes, kind]),
        }
    }

    #[inline]
    fn with_slots(header: usize, slots: usize) -> Option<Self> {
        if !slots.is_power_of_two() || slots >= 1 << 40 {
            return None;
        }
        // An index has 1, 2, 4 or 8 bytes.
        let width = [0xff, 0xffff, 0xffff_ffff]
            .iter()
            .filter(|&&most| slots > most)
            .count();
        Some(Self::new(
            header,
            slots,
            slots << width,
            GENERAL_ENTRY_BYTES,
        ))
    }

    #[inline]
    fn with_logarithms(header: usize, [slots, index_bytes, kind]: [u8; 3]) -> Option<Self> {
        if !(3..40).contains(&slots) || !(slots..=slots + 3).contains(&index_bytes) || kind > 2 {
            return None;
        }
        let entry_bytes = if kind == 0 {
            GENERAL_ENTRY_BYTES
        } else {
            STRING_ENTRY_BYTES
        };
        Some(Self::new(header, 1 << slots, 1 << index_bytes, entry_bytes))
    }

    fn new(header: usize, slots: usize, index_bytes: usize, entry_bytes: usize) -> Self {
        let entries = slots * 2 / 3;
        Self {
            bytes: header + index_bytes + entries * entry_bytes,
            entries,
            entry_bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes are `sys.getsizeof` of a dict with one key, less the 64 bytes of the dict itself.
    #[test]
    fn the_smallest_tables_have_the_sizes_that_cpython_reports() {
        assert_eq!(DictTable::with_slots(40, 8).unwrap().bytes, 232 - 64);
        assert_eq!(
            DictTable::with_logarithms(32, [3, 3, 0]).unwrap().bytes,
            224 - 64
        );
        assert_eq!(
            DictTable::with_logarithms(32, [3, 3, 1]).unwrap().bytes,
            184 - 64
        );
    }

    #[test]
    fn other_bytes_are_no_table() {
        assert_eq!(DictTable::with_slots(40, 12), None);
        assert_eq!(DictTable::with_logarithms(32, *b"abc"), None);
        assert_eq!(DictTable::with_logarithms(32, [0; 3]), None);
    }
}
