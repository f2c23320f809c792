//! Keeps a walk from taking memory that the target may need.
//!
//! A limit that heaptop and its target share is one of heaptop's own, so only those are read.

use procfs::{Current, Meminfo};

use crate::error::Explain;
use crate::source::Process;
use crate::walk::Failure;

/// A walk leaves this much free, and also as much as it has taken.
const RESERVE_BYTES: u64 = 16 << 20;

pub(crate) struct Room {
    own: Option<Process>,
    resident_before: u64,
}

impl Room {
    pub(crate) fn now() -> Self {
        let own = Process::open(std::process::id()).ok();
        Self {
            resident_before: own.as_ref().and_then(Process::resident_bytes).unwrap_or(0),
            own,
        }
    }

    /// A dump is often opened on a server, beside the program that has replaced the one that crashed.
    pub(crate) fn check_for_a_dump(&self, more_bytes: u64) -> crate::error::Result<()> {
        self.check(more_bytes).explain(
            "cannot go on with the dump",
            "Open it where more memory is free.",
        )
    }

    /// Fails if the walk must not go on and take `more_bytes`.
    pub(in crate::source) fn check(&self, more_bytes: u64) -> Result<(), Failure> {
        let refuse = |why: &str| Err(Failure::Refused(why.into()));
        let Some(own) = &self.own else {
            return refuse("heaptop cannot tell how much memory is free");
        };
        let taken = own
            .resident_bytes()
            .unwrap_or(0)
            .saturating_sub(self.resident_before);
        let needed = RESERVE_BYTES + taken + 2 * more_bytes;
        if own.cgroup_memory().iter().any(|room| room.free() < needed) {
            return refuse("heaptop's cgroup has too little memory to spare");
        }
        let available = Meminfo::current()
            .ok()
            .and_then(|memory| memory.mem_available);
        if available.is_some_and(|available| available < needed) {
            return refuse("the machine has too little memory to spare");
        }
        Ok(())
    }
}

/// glibc keeps the many small blocks of a walk for itself unless it is told to give them back.
#[allow(unsafe_code)]
pub(in crate::source) fn release_free_memory() {
    // SAFETY: the call changes only memory that has been freed.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
