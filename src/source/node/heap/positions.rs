//! Decodes V8's tables from offsets in code to places in the source.

use std::io::Read;

use regex::bytes::Regex;

/// The table has a row for each size of operands. Each row starts with the prefixes, and with the
/// debugger's stand-ins for the bytecodes of no to four operands.
const ROWS: &str = r"(?s-u)\x01{5}\x02\x03\x04\x05.{150,250}\x01{5}\x03\x05\x07\x09.{150,250}\x01{5}\x05\x09\x0d\x11.{250}";
const SECOND_ROW: [u8; 9] = [1, 1, 1, 1, 1, 3, 5, 7, 9];
const BLOCK_BYTES: u64 = 1 << 20;
const OVERLAP: usize = 1024;

/// Says where code came from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Position(pub u64);

impl Position {
    /// Returns the number of characters before it in its script.
    pub(super) fn offset(self) -> Option<u32> {
        let is_in_cpp = self.0 & 1 == 1;
        (self.0 as u32 >> 1 & 0x3fff_ffff)
            .checked_sub(1)
            .filter(|_| !is_in_cpp)
    }

    /// Returns which of the inlined calls it is in.
    pub(super) fn inlining(self) -> Option<u64> {
        (self.0 >> 31 & 0xffff).checked_sub(1)
    }
}

/// Each number has seven bits in a byte, the lowest first.
fn numbers(table: &[u8]) -> impl Iterator<Item = u64> {
    let number = |bytes: &[u8]| {
        bytes
            .iter()
            .rev()
            .fold(0, |high, byte| high << 7 | u64::from(byte & 0x7f))
    };
    table.split_inclusive(|byte| byte & 0x80 == 0).map(number)
}

/// Stands for the entry of a table that an offset in the code falls under.
pub(super) struct Entry {
    pub position: Position,
    /// The entry begins this many bytes before the offset.
    pub distance: u64,
    pub is_last: bool,
}

/// Each entry has the step in the code above `flag_bits` flags, and then the signed step in the source.
pub(super) fn entry_at(table: &[u8], flag_bits: u32, offset: u64) -> Option<Entry> {
    let mut numbers = numbers(table);
    // The function's entry has offset -1.
    let (mut after_entry, mut position) = (0_u64, 0_u64);
    let mut found = None;
    while let Some((in_code, in_source)) = numbers.next().zip(numbers.next()) {
        after_entry = after_entry.checked_add(in_code >> flag_bits)?;
        position = position.wrapping_add(in_source >> 1 ^ (in_source & 1).wrapping_neg());
        let Some(distance) = (offset + 1).checked_sub(after_entry) else {
            return found.map(|entry| Entry {
                is_last: false,
                ..entry
            });
        };
        found = Some(Entry {
            position: Position(position),
            distance,
            is_last: true,
        });
    }
    found
}

/// Holds the size of each bytecode, for each of the three sizes of operands.
pub(super) struct BytecodeSizes([Vec<u8>; 3]);

impl BytecodeSizes {
    /// Newer builds do not export the table, so it is looked for in their file.
    pub(super) fn find_in(mut file: impl Read) -> Option<Self> {
        let pattern = Regex::new(ROWS).expect("the pattern is valid");
        let mut block = Vec::new();
        while file
            .by_ref()
            .take(BLOCK_BYTES)
            .read_to_end(&mut block)
            .ok()?
            > 0
        {
            if let Some(rows) = pattern.find(&block).map(|found| found.as_bytes()) {
                let count = rows
                    .windows(SECOND_ROW.len())
                    .position(|row| row == SECOND_ROW)?;
                return Some(Self([0, 1, 2].map(|row| {
                    rows[row * count..].iter().take(count).copied().collect()
                })));
            }
            block.drain(..block.len().saturating_sub(OVERLAP));
        }
        None
    }

    /// Returns the offset of the bytecode whose baseline code ends at or after `return_offset`. The
    /// table has the length of the prologue, and then that of the code of each bytecode.
    pub(super) fn bytecode_of(
        &self,
        bytecodes: &[u8],
        table: &[u8],
        return_offset: u64,
    ) -> Option<u64> {
        let mut lengths = numbers(table);
        let mut end = lengths
            .next()
            .filter(|&prologue| prologue < return_offset)?;
        let (mut offset, mut found) = (0, None);
        for length in lengths {
            end = end.checked_add(length)?;
            found = found.or((end >= return_offset).then_some(offset as u64));
            // The first two bytecodes are the prefixes for wider operands.
            offset += match *bytecodes.get(offset)? {
                prefix @ 0..=1 => {
                    1 + self.0[usize::from(prefix) + 1]
                        .get(usize::from(*bytecodes.get(offset + 1)?))?
                }
                plain => *self.0[0].get(usize::from(plain))?,
            } as usize;
        }
        // With wrong sizes the two would not end together.
        found.filter(|_| offset == bytecodes.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_of_node_24_and_26_give_the_same_places() {
        let tables = [
            (1, [1, 0xa0, 4, 2, 0x38, 0x13, 4]),
            (2, [2, 0xa0, 4, 7, 0x38, 0x26, 4]),
        ];
        for (flag_bits, table) in tables {
            let place = |offset| {
                entry_at(&table, flag_bits, offset)
                    .unwrap()
                    .position
                    .offset()
            };
            assert_eq!([0, 8, 9].map(place), [149, 149, 150].map(Some));
        }
    }
}
