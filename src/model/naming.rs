//! What a source knows about the names of its runtime's classes.

/// It follows from the name of the runtime, so it is neither sent nor recorded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Naming {
    /// Says whether a class is the runtime's own, as strings and maps are. Such a class mostly grows
    /// because one of the program's classes holds it.
    pub is_built_in: fn(&str) -> bool,
    /// For a generated class, this gives the name that it shares with its siblings.
    pub family: fn(&str) -> Option<String>,
}

impl Default for Naming {
    fn default() -> Self {
        Self {
            is_built_in: |_| false,
            family: |_| None,
        }
    }
}

/// It adds nothing to a description, so it makes no two descriptions differ.
impl PartialEq for Naming {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
