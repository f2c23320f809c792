//! Knows the words of a program's code. A key that is not among them is data, and is never shown.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};

/// This bounds what a program that makes code without end can cost.
const MAX_WORDS: usize = 2_000_000;

#[derive(Default)]
pub(crate) struct Vocabulary(FxHashSet<u64>);

impl Vocabulary {
    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= MAX_WORDS
    }

    pub(crate) fn add(&mut self, source: &[u8]) {
        if self.is_full() {
            return;
        }
        let words = source.split(|byte| !byte.is_ascii_alphanumeric() && !b"_$".contains(byte));
        let names = words.filter(|word| word.first().is_some_and(|first| !first.is_ascii_digit()));
        self.0
            .extend(names.map(|name| FxBuildHasher.hash_one(name)));
    }

    /// A private field's name begins with `#`.
    pub(crate) fn has(&self, name: &str) -> bool {
        let name = name.trim_start_matches('#').as_bytes();
        self.0.contains(&FxBuildHasher.hash_one(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_identifiers_of_the_source_are_names() {
        let mut vocabulary = Vocabulary::default();
        vocabulary.add(b"class A { #seen = 4182; add(user) { this.by_id[user.$id] = user } }");
        let is_name = |name| vocabulary.has(name);
        assert_eq!(["#seen", "by_id", "$id"].map(is_name), [true; 3]);
        assert_eq!(["alice", "4182", "this.by_id", ""].map(is_name), [false; 4]);
    }
}
