//! Exact heap statistics for a runtime of your own, which `heaptop PID` can then watch.
//!
//! ```
//! use heaptop::model::{Kind, Usage};
//! use heaptop::probe::{Ageing, HeapConfig, Object, Probe, Trigger};
//!
//! let probe = Probe::new("shop.toy", "ToyVM 1.0");
//! probe.listen()?;
//! let heap = probe.heap(HeapConfig::new("main").sizes().ages(Ageing::BirthStamps));
//! let order = heap.fixed_class("shop.Order", 48);
//!
//! // In the allocator. The stamp goes in the object's header.
//! let mut thread = heap.mutator("main");
//! let stamp = heap.birth_stamp();
//! thread.alloc(order);
//! thread.alloc(order);
//!
//! // In the collector. What it does not report has died.
//! let collection = thread.begin(Kind::Major, Trigger::Allocation, "heap full");
//! collection.marker().live(Object::new(order, 48).born(stamp));
//! collection.finish(Usage::default());
//!
//! let record = heap.latest().expect("a collection has finished");
//! assert_eq!(record.classes[0].freed.map(|freed| freed.bytes), Some(48));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! No call waits for a monitor or panics on bad input: a broken rule is counted, and shown on the
//! screen. Building with `HEAPTOP_PROBE=off` in the environment turns every call into nothing.

#[cfg(feature = "capi")]
mod c;
mod collection;
mod config;
#[cfg(any(feature = "agent", test))]
pub(crate) mod counted;
mod counters;
mod heap;
mod journal;
mod misuse;
mod mutator;
mod object;
mod population;
mod process;
mod report;
#[cfg(any(feature = "agent", feature = "monitor", test))]
pub(crate) mod sampled;
mod statistics;
mod switch;

pub use collection::{Collection, Marker, Trigger};
pub use config::{Ageing, HeapConfig, Reporting};
pub use heap::Heap;
pub use mutator::{Mutator, ThreadId};
pub use object::{ClassId, Object, Space, SubtypeId};
pub use process::Probe;
pub use statistics::{Counter, Scope};

/// The most that `generations` counts to.
pub(crate) const GENERATIONS_CAP: u32 = 1000;
