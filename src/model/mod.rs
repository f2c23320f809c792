//! What every runtime, recording and import is turned into: a [`Description`], then [`Record`]s.
//!
//! The numbers in `#[n(..)]` are the field tags of the IPC protocol and of recordings. A tag is
//! never reused, and a new field is optional, so that readers of any age skip what they don't know.
//! An enum that may grow is never `index_only`: minicbor cannot skip an unknown one of those.

mod accuracy;
mod average;
mod class;
mod description;
pub(crate) mod limits;
mod memory;
mod message;
mod naming;
mod origin;
mod profile;
mod quick_cbor;
mod record;
mod state;
mod tables;
mod text;
mod walk;

pub use accuracy::{Accuracies, Accuracy, Measure};
pub use class::{
    AGE_BUCKETS, Ages, Class, OverAllocation, SIZE_BUCKETS, Sizes, SpaceTallies, Spaces, Subtype,
    Tally,
};
pub use description::{AgeUnit, Description, FreedBy, HeapInfo};
pub use origin::{Chain, Holders, Site};
pub use record::{
    Activity, ClassInit, Clock, Kind, Misuse, OwnPause, ProcessMemory, Record, SpaceUsage, Thread,
    Usage,
};

pub(crate) use average::Average;
pub(crate) use class::{SIZE_LIMITS, size_bucket};
pub(crate) use description::Absence;
pub(crate) use limits::MAX_CLASSES;
pub(crate) use memory::{Memory, Pool};
pub(crate) use message::{Action, Answer, Message, Offer, Request};
pub(crate) use naming::Naming;
#[cfg(any(feature = "agent", test))]
pub(crate) use profile::Birth;
#[cfg(any(feature = "agent", feature = "monitor", test))]
pub(crate) use profile::ProfileRow;
pub(crate) use profile::{Profile, SampleEvents};
pub(crate) use record::{TICK, now_ns, shared_classes};
pub(crate) use state::HeapState;
pub(crate) use tables::Tables;
pub(crate) use text::{clip_name, printable};
#[cfg(any(feature = "agent", feature = "monitor", test))]
pub(crate) use walk::SampledObject;
pub(crate) use walk::{Holder, Samples, Walk};
#[cfg(feature = "monitor")]
pub(crate) use {
    description::Worker,
    memory::{MappingKind, PoolSize},
};
