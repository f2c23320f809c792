//! What a reader refuses. Each limit is far above real use.

/// The most classes that one heap can have.
pub(crate) const MAX_CLASSES: usize = 1_000_000;
/// The longest name that a JVM allows.
const MAX_NAME_BYTES: usize = 65_535;
const MAX_HEAPS: usize = 4096;

/// Returns whether a class with this name can join `others`.
pub(crate) fn check_class(others: usize, name: &str) -> Result<(), &'static str> {
    if name.len() > MAX_NAME_BYTES {
        return Err("a class name is longer than the limit of 65,535 bytes");
    }
    check_class_count(others + 1)
}

pub(crate) fn check_class_count(count: usize) -> Result<(), &'static str> {
    if count > MAX_CLASSES {
        return Err("a heap has more than the limit of 1,000,000 classes");
    }
    Ok(())
}

pub(crate) fn check_heap_count(count: usize) -> Result<(), &'static str> {
    if count > MAX_HEAPS {
        return Err("there are more than the limit of 4,096 heaps");
    }
    Ok(())
}
