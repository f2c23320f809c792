//! Says how much of a stack the agents take.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::probe::sampled::StackBuilder;

/// The program's own code is looked for among this many frames. That gets through an ORM.
pub(super) const MAX_STACK_DEPTH: usize = 96;

/// A monitor that has its own rule for the own frame needs all frames.
static KEEPS_WHOLE_STACKS: AtomicBool = AtomicBool::new(false);

pub(super) fn keep_whole_stacks(is_wanted: bool) {
    KEEPS_WHOLE_STACKS.store(is_wanted, Ordering::Relaxed);
}

pub(super) fn stack_builder<F>() -> StackBuilder<F> {
    StackBuilder::new(KEEPS_WHOLE_STACKS.load(Ordering::Relaxed))
}
