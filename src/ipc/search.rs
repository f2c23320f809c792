//! What the agent for HotSpot sends during a search: every reference of the heap, and then their names.
//!
//! The stream has a connection of its own, since it is about as large as the heap's objects are.

use minicbor::{Decode, Encode};

use crate::model::Samples;

/// A target that knows no searches answers with a greeting, which never starts with these bytes.
pub(super) const READY: [u8; 2] = [0; 2];

#[cfg(any(feature = "agent", test))]
pub(crate) type Batches = std::sync::mpsc::SyncSender<Vec<u8>>;

/// Runs the target's side. The connection is valid only on this thread, so others send through it.
#[cfg(any(feature = "agent", test))]
pub(super) fn forward(
    mut connection: &std::os::unix::net::UnixStream,
    keep: impl FnOnce(Batches),
) -> std::io::Result<()> {
    use std::io::Write;
    const QUEUED_BATCHES: usize = 8;
    let (sender, batches) = std::sync::mpsc::sync_channel(QUEUED_BATCHES);
    keep(sender);
    connection.set_write_timeout(Some(super::handshake::READ_TIMEOUT))?;
    connection.write_all(&READY)?;
    for batch in batches {
        connection.write_all(&batch)?;
    }
    Ok(())
}

/// Stands for one reference. Those of one object come in a row, though roots can come between them.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Link {
    /// This is the address of the object that has the reference, or 0 for a root.
    pub from: u64,
    pub to: u64,
    /// This is an index into [`Legend::ways`].
    pub way: u32,
    /// This is the target's class, as an index into [`Legend::classes`].
    pub class: u32,
    /// This is the target's size, in units of 8 bytes.
    pub words: u32,
    /// This is 0, or one more than the target's index among the objects of [`Legend::samples`].
    pub sample: u32,
}

impl Link {
    pub(crate) const BYTES: usize = 32;
    /// The legend follows this link, and lasts until the connection ends.
    pub(crate) const LAST: [u8; Self::BYTES] = [0; Self::BYTES];

    #[cfg(any(feature = "agent", test))]
    pub(crate) fn write(self, batch: &mut Vec<u8>) {
        batch.extend([self.from, self.to].map(u64::to_le_bytes).as_flattened());
        let rest = [self.way, self.class, self.words, self.sample];
        batch.extend(rest.map(u32::to_le_bytes).as_flattened());
    }

    #[cfg(feature = "monitor")]
    pub(crate) fn read(bytes: &[u8; Self::BYTES]) -> Self {
        let long = |at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]);
        let short = |at: usize| u32::from_le_bytes(bytes.as_chunks().0[at]);
        Self {
            from: long(0),
            to: long(1),
            way: short(4),
            class: short(5),
            words: short(6),
            sample: short(7),
        }
    }
}

#[derive(Default, Encode, Decode)]
#[cbor(map)]
pub(crate) struct Legend {
    /// Each name comes with whether the class extends `java.lang.ref.Reference`.
    #[n(0)]
    pub classes: Vec<(String, bool)>,
    #[n(1)]
    pub ways: Vec<Way>,
    #[n(2)]
    pub samples: Samples,
}

/// Says how a reference leads to its target.
#[derive(Encode, Decode)]
pub(crate) enum Way {
    #[n(0)]
    Field {
        #[n(0)]
        declared_in: String,
        #[n(1)]
        name: String,
        #[n(2)]
        signature: String,
        #[n(3)]
        is_static: bool,
    },
    #[n(1)]
    Element,
    #[n(2)]
    SoftReferent,
    /// The reference keeps nothing alive.
    #[n(3)]
    Weak,
    /// The target is the loader of a class.
    #[n(4)]
    Loader,
    /// The target is a constant of a class, or its superclass, or the like.
    #[n(5)]
    PartOfClass,
    /// The target is the object of the class with this index. It need not be alive.
    #[n(6)]
    Mirror(#[n(0)] u32),
    /// The target is the thread of this name.
    #[n(7)]
    Thread(#[n(0)] String),
    /// The target is a local variable in the thread of this name.
    #[n(8)]
    Local(#[n(0)] String),
    #[n(9)]
    NativeGlobal,
    #[n(10)]
    Other,
}
