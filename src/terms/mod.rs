//! What the classes, fields and roots of a runtime are called. Live walks and dumps share these names.

pub(crate) mod java;
pub(crate) mod javascript;
mod vocabulary;

pub(crate) use vocabulary::Vocabulary;
