//! Numbers as their differences from what was expected, laid out so that like ones stand together.
//!
//! The nth number of each class goes to the nth column. Most columns are then all zeros, and cost a byte.

/// One class has fewer numbers than this.
const MAX_COLUMNS: usize = 256;

/// One walk over a class serves for writing and for reading, so that the two cannot disagree.
pub(super) trait Coder {
    fn next_class(&mut self);

    /// A writer stores `given` and returns it. A reader ignores it, and returns what was stored.
    fn number(&mut self, given: u64, expected: u64) -> u64;
}

pub(super) struct ColumnWriter {
    columns: Vec<Vec<u8>>,
    /// Counts the zeros at the end of each column. They are written only if a number follows them.
    zeros: [u32; MAX_COLUMNS],
    at: usize,
    /// How many columns have had a number.
    used: usize,
}

impl Coder for ColumnWriter {
    fn next_class(&mut self) {
        (self.used, self.at) = (self.used.max(self.at), 0);
    }

    #[inline]
    fn number(&mut self, given: u64, expected: u64) -> u64 {
        match given.wrapping_sub(expected) as i64 {
            0 => self.zeros[self.at % MAX_COLUMNS] += 1,
            difference => self.write(difference),
        }
        self.at += 1;
        given
    }
}

impl ColumnWriter {
    pub(super) fn new() -> Self {
        Self {
            columns: vec![Vec::new(); MAX_COLUMNS],
            zeros: [0; _],
            at: 0,
            used: 0,
        }
    }

    fn write(&mut self, difference: i64) {
        let column = &mut self.columns[self.at];
        column.resize(
            column.len() + std::mem::take(&mut self.zeros[self.at]) as usize,
            0,
        );
        let mut zigzag = ((difference << 1) ^ (difference >> 63)) as u64;
        while zigzag >= 0x80 {
            column.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        column.push(zigzag as u8);
    }

    /// Returns the columns without the zeros at their ends.
    pub(super) fn columns(&self) -> impl Iterator<Item = &[u8]> {
        self.columns[..self.used.max(self.at)]
            .iter()
            .map(Vec::as_slice)
    }
}

pub(super) struct ColumnReader<'a> {
    columns: [&'a [u8]; MAX_COLUMNS],
    at: usize,
}

impl<'a> ColumnReader<'a> {
    /// Returns `None` if `bytes` are too few.
    pub(super) fn new(lengths: &[u32], mut bytes: &'a [u8]) -> Option<Self> {
        let mut columns: [&[u8]; MAX_COLUMNS] = [&[]; _];
        for (column, &length) in columns.iter_mut().zip(lengths) {
            (*column, bytes) = bytes.split_at_checked(length as usize)?;
        }
        Some(Self { columns, at: 0 })
    }
}

impl Coder for ColumnReader<'_> {
    fn next_class(&mut self) {
        self.at = 0;
    }

    #[inline]
    fn number(&mut self, _: u64, expected: u64) -> u64 {
        let column = &mut self.columns[self.at % MAX_COLUMNS];
        let mut zigzag = 0u64;
        let mut shift = 0u32;
        self.at += 1;
        while let Some(&byte) = column.split_off_first() {
            zigzag |= u64::from(byte & 0x7F).wrapping_shl(shift);
            if byte < 0x80 {
                break;
            }
            shift = shift.wrapping_add(7);
        }
        expected.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg())
    }
}
