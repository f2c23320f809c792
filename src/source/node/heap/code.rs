//! Finds the functions and the places in the source that one frame of a stack stands for.

use rustc_hash::FxHashMap;

use super::constants::Constants;
use super::memory::Memory;
use super::positions::{BytecodeSizes, Entry, Position, entry_at};
use crate::layouts::v8::{Words, is_pointer, small_integer};
use crate::source::walks::PAGE_BYTES;

/// These are indices of words.
const FUNCTIONS_OF_SCRIPT: u64 = 11;
const FUNCTION_DATA: u64 = 1;
const CODE_OF_STREAM: u64 = 1;
const STREAM_OF_CODE: u64 = 4;
const INSTRUCTION_START: u64 = 5;
const FIRST_ITEM: u64 = 2;
const WEAK_BIT: u64 = 2;
const KIND_MASK: u8 = 15;
/// An entry that begins further before the return address than this may be of another instruction.
const MAX_BYTES_OF_AN_ALLOCATION: u64 = 13;
const MAX_BYTES_OF_A_STUB_CALL: u64 = 48;
/// These bound the loops over what may be garbage.
const MAX_LENGTH: u64 = 1 << 22;
const MAX_INLINING_DEPTH: usize = 64;

/// Says what differs between the versions of Node.
struct Version {
    /// Baseline code has its bytecode in this word, and optimised code its data for deoptimising. The
    /// table of positions follows.
    code_data: u64,
    positions_of_bytecode: u64,
    flag_bits: u32,
}

/// Stands for a function, by its `SharedFunctionInfo`, and the offset in its script if that is known.
pub(super) type Call = (u64, Option<u32>);

pub(super) struct Code<'a, 'b> {
    pub memory: &'a mut Memory<'b>,
    constants: &'a Constants,
    sizes: Option<&'a BytecodeSizes>,
    version: Version,
    /// This maps a bytecode array to its function.
    functions: FxHashMap<u64, u64>,
}

impl<'a, 'b> Code<'a, 'b> {
    pub(super) fn new(
        memory: &'a mut Memory<'b>,
        constants: &'a Constants,
        sizes: Option<&'a BytecodeSizes>,
        version: u64,
        scripts: &[u64],
    ) -> Self {
        let version = Version {
            code_data: if version == 20 { 2 } else { 1 },
            positions_of_bytecode: if version == 20 { 4 } else { 3 },
            flag_bits: if version < 26 { 1 } else { 2 },
        };
        let mut code = Self {
            memory,
            constants,
            sizes,
            version,
            functions: FxHashMap::default(),
        };
        for &script in scripts {
            code.learn_functions(script);
        }
        code
    }

    fn learn_functions(&mut self, script: u64) -> Option<()> {
        let list = self.memory.word(script, FUNCTIONS_OF_SCRIPT)?;
        for index in 0..self.length(list)? {
            let function = self.item(list, index);
            if let Some((bytecode, function)) = function
                .and_then(|function| self.bytecode_of(function))
                .zip(function)
            {
                self.functions.insert(bytecode, function);
            }
        }
        Some(())
    }

    fn bytecode_of(&mut self, function: u64) -> Option<u64> {
        self.of_type(function, self.constants.shared_info)?;
        let mut data = self.memory.word(function, FUNCTION_DATA)?;
        if self.memory.type_of(data)? == self.constants.code.code {
            data = self.memory.word(data, self.version.code_data)?;
        }
        self.of_type(data, self.constants.code.bytecode)
    }

    fn of_type(&mut self, object: u64, instance_type: u64) -> Option<u64> {
        (self.memory.type_of(object)? == instance_type).then_some(object)
    }

    fn length(&mut self, array: u64) -> Option<u64> {
        Some(small_integer(self.memory.word(array, 1)?)).filter(|&length| length <= MAX_LENGTH)
    }

    fn item(&mut self, array: u64, index: u64) -> Option<u64> {
        self.length(array).filter(|&length| index < length)?;
        Some(self.memory.word(array, FIRST_ITEM + index)? & !WEAK_BIT)
            .filter(|&item| is_pointer(item))
    }

    fn bytes(&mut self, array: u64, header_bytes: u64) -> Option<Vec<u8>> {
        let length = self.length(array)?;
        Some(
            self.memory
                .cache
                .bytes(array - 1 + header_bytes, length as usize),
        )
    }

    fn table(&mut self, object: u64, index: u64) -> Option<Vec<u8>> {
        let array = self.memory.word(object, index)?;
        let is_bytes = self
            .constants
            .code
            .byte_arrays
            .contains(&self.memory.type_of(array));
        is_bytes.then(|| self.bytes(array, 8 * FIRST_ITEM))?
    }

    /// Returns the calls of a frame, the innermost inlined one first. V8's own code has none.
    pub(super) fn calls(
        &mut self,
        [address, bytecode, offset]: [u64; 3],
        runtime_depth: u64,
    ) -> Option<Vec<Call>> {
        let Some(code) = self.code_at(address) else {
            let offset = (offset + 1).checked_sub(self.constants.code.bytecode_header);
            // The handler of a bytecode does not save its offset when it allocates by itself.
            let offset = offset.filter(|_| runtime_depth != 2);
            return Some(vec![self.call_in_bytecode(bytecode, offset)?]);
        };
        let offset = address.checked_sub(self.memory.word(code, INSTRUCTION_START)?)?;
        let data = self.memory.word(code, self.version.code_data)?;
        let table = self
            .table(code, self.version.code_data + 1)
            .unwrap_or_default();
        if self.functions.contains_key(&data) {
            let bytecodes = self.bytes(data, self.constants.code.bytecode_header)?;
            let offset = self
                .sizes
                .and_then(|sizes| sizes.bytecode_of(&bytecodes, &table, offset));
            return Some(vec![self.call_in_bytecode(data, offset)?]);
        }
        let outermost = self.function_in(data, self.constants.code.function_of_data)?;
        let entry = entry_at(&table, self.version.flag_bits, offset.checked_sub(1)?);
        let flags = (code - 1).wrapping_add(self.constants.code.flags_offset);
        let is_of_maglev =
            u64::from(self.memory.cache.byte(flags) & KIND_MASK) == self.constants.code.maglev;
        // Code that only allocates can lack an entry, and then falls under that of other code.
        let is_own = |entry: &Entry| match runtime_depth {
            0 => true,
            _ if is_of_maglev => !entry.is_last && entry.distance <= MAX_BYTES_OF_A_STUB_CALL,
            1 => entry.distance <= MAX_BYTES_OF_AN_ALLOCATION,
            _ => entry.distance <= MAX_BYTES_OF_A_STUB_CALL,
        };
        let calls = entry
            .filter(is_own)
            .and_then(|entry| self.inlined_calls(data, entry.position, outermost));
        Some(calls.unwrap_or_else(|| vec![(outermost, None)]))
    }

    /// Compiled code follows the header of its instruction stream.
    fn code_at(&mut self, address: u64) -> Option<u64> {
        let page = address / PAGE_BYTES * PAGE_BYTES;
        self.memory.address(address / 8 * 8 + 1)?;
        (page / 8..address / 8).rev().find_map(|index| {
            let stream = self.of_type(index * 8 + 1, self.constants.code.stream)?;
            let code = self.memory.word(stream, CODE_OF_STREAM)?;
            (self.memory.word(code, STREAM_OF_CODE)? == stream).then_some(code)
        })
    }

    fn call_in_bytecode(&mut self, bytecode: u64, offset: Option<u64>) -> Option<Call> {
        let function = *self.functions.get(&bytecode)?;
        let offset = offset.filter(|&offset| Some(offset) < self.length(bytecode));
        let table = self
            .table(bytecode, self.version.positions_of_bytecode)
            .unwrap_or_default();
        let entry = offset.and_then(|offset| entry_at(&table, self.version.flag_bits, offset));
        Some((function, entry.and_then(|entry| entry.position.offset())))
    }

    /// Newer versions have a wrapper around the function.
    fn function_in(&mut self, array: u64, index: u64) -> Option<u64> {
        let item = self.item(array, index)?;
        self.of_type(item, self.constants.shared_info).or_else(|| {
            let wrapped = self.memory.word(item, 1)?;
            self.of_type(wrapped, self.constants.shared_info)
        })
    }

    /// Each inlined call has the position of the call, and the index of the function that it calls.
    fn inlined_calls(
        &mut self,
        data: u64,
        mut position: Position,
        outermost: u64,
    ) -> Option<Vec<Call>> {
        let mut calls = Vec::new();
        for _ in 0..MAX_INLINING_DEPTH {
            let offset = Some(position.offset()?);
            let Some(inlining) = position.inlining() else {
                calls.push((outermost, offset));
                return Some(calls);
            };
            let inlinings = self.item(data, self.constants.code.inlinings_of_data)?;
            self.length(inlinings)
                .filter(|&bytes| 16 * inlining < bytes)?;
            position = Position(self.memory.word(inlinings, FIRST_ITEM + 2 * inlining)?);
            let literals = self.item(data, self.constants.code.literals_of_data)?;
            let function = match u64::try_from(
                self.memory.word(inlinings, FIRST_ITEM + 2 * inlining + 1)? as i32,
            ) {
                Ok(index) => self.function_in(literals, index)?,
                Err(_) => outermost,
            };
            calls.push((function, offset));
        }
        None
    }
}
