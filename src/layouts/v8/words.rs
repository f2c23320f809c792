//! Reads the names in V8's objects, from any source of words.

use super::layout::THIN;
use super::{FIRST_NON_STRING, Layout, ONE_BYTE, instance_type, small_integer};

/// These are indices of words in a map, and one of its flags.
pub(crate) mod map {
    pub const FLAGS: u64 = 2;
    pub const PROTOTYPE: u64 = 3;
    pub const CONSTRUCTOR_OR_PARENT: u64 = 4;
    pub const IS_OF_A_PROTOTYPE: u64 = 1 << 20;
    /// V8 gives an object with more properties than this a map with no parent.
    pub const MAX_ANCESTORS: usize = 1024;
}

/// A scope with this many variables has their names in a table.
pub(crate) const INLINED_NAMES: u64 = 75;
pub(crate) const ANONYMOUS: &str = "(anonymous)";
const MAX_LETTERS: u64 = 200;

pub(crate) trait Words {
    /// Returns the word at `index` of the object that `pointer` points to.
    fn word(&mut self, pointer: u64, index: u64) -> Option<u64>;

    fn type_of(&mut self, object: u64) -> Option<u64> {
        let map = self.word(object, 0)?;
        self.word(map, 1).map(instance_type)
    }

    /// Returns `None` unless the object is a flat string that is not empty.
    fn text(&mut self, mut string: u64) -> Option<String> {
        if self.type_of(string)? & !0x78 == THIN {
            string = self.word(string, 2)?;
        }
        let kind = self
            .type_of(string)
            .filter(|kind| *kind < FIRST_NON_STRING && kind & 7 == 0)?;
        let letters = small_integer(self.word(string, 1)?).min(MAX_LETTERS);
        let bits = if kind & ONE_BYTE == 0 { 16 } else { 8 };
        let unit = |at| {
            let word = self.word(string, 2 + at * bits / 64)?;
            Some(((word >> (at * bits % 64)) & ((1 << bits) - 1)) as u16)
        };
        let units = (0..letters).map(unit).collect::<Option<Vec<u16>>>()?;
        (letters > 0).then(|| String::from_utf16_lossy(&units))
    }

    /// Reads the name of a function from its `SharedFunctionInfo`. Once a function is compiled, its
    /// name and the one that V8 inferred follow its scope's variables.
    fn function_name(&mut self, layout: &Layout, shared: u64) -> Option<String> {
        let held = self.word(shared, layout.shared_name)?;
        if self.type_of(held)? != layout.scope_info {
            return self.text(held);
        }
        let variables = small_integer(self.word(held, 3)?);
        let names = if variables < INLINED_NAMES {
            variables
        } else {
            1
        };
        let after = layout.scope_variables + names + variables;
        [after, after + 2].into_iter().find_map(|at| {
            let name = self.word(held, at)?;
            self.text(name)
        })
    }
}
