//! One moment of one heap.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use minicbor::{Decode, Encode};

use super::{Accuracies, Action, Answer, Class, Offer, Profile, SampleEvents, Tally, Walk};

/// How long a source goes without a record before it sends a tick.
pub(crate) const TICK: Duration = Duration::from_secs(1);

/// What a record was made for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
#[non_exhaustive]
pub enum Kind {
    /// A collection that tested only part of the heap.
    #[n(0)]
    Minor,
    /// A major collection tests the whole heap. It is a full collection, or a finished concurrent
    /// marking cycle.
    #[n(1)]
    Major,
    /// A second with no collection.
    #[n(2)]
    #[default]
    Tick,
    /// A count of objects that were not seen being allocated.
    #[n(3)]
    Census,
}

impl Kind {
    pub(crate) fn is_collection(self) -> bool {
        matches!(self, Self::Minor | Self::Major)
    }
}

/// What stands in for wall-clock time in a file that has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[non_exhaustive]
pub enum Clock {
    /// The time since the heap was made.
    #[n(0)]
    Elapsed,
    /// Even steps, which tell only the order of the records.
    #[n(1)]
    Order,
}

/// The state of a heap after a collection, a tick or a census. Counts are cumulative.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
#[non_exhaustive]
pub struct Record {
    /// The [`HeapInfo::id`](super::HeapInfo::id) of its heap.
    #[n(0)]
    pub heap: u32,
    /// Counts the heap's records from 1, dropped ones included.
    #[n(1)]
    pub seq: u64,
    /// Nanoseconds since the Unix epoch, unless there is a [`clock`](Self::clock).
    #[n(2)]
    pub time_ns: u64,
    /// What it was made for.
    #[n(3)]
    pub kind: Kind,
    /// How many collections the heap has had, this one included.
    #[n(4)]
    pub collections: u64,
    /// Why the collection ran, in the runtime's words.
    #[n(5)]
    pub cause: Option<String>,
    /// Says whether heaptop asked for the collection.
    #[n(6)]
    pub forced: bool,
    /// How long the program stood still.
    #[n(7)]
    pub pause_ns: Option<u64>,
    /// How many records this stream has lost so far, to a slow reader or a damaged file.
    #[n(8)]
    pub dropped: u64,
    /// The measures that are present in this record.
    #[n(9)]
    pub accuracy: Accuracies,
    /// The heap as a whole.
    #[n(10)]
    pub usage: Usage,
    /// The process as a whole.
    #[n(11)]
    pub process: Option<ProcessMemory>,
    /// What all threads have done, exited ones included.
    #[n(12)]
    pub activity: Option<Activity>,
    /// The running threads, and those that exited last.
    #[n(13)]
    pub threads: Vec<Thread>,
    /// Class initialisation on all threads.
    #[n(14)]
    pub class_init: Option<ClassInit>,
    /// Says whether objects are left out. Without a census, those are the objects older than the
    /// stream. In a table from another tool, they are the classes that were cut off.
    #[n(15)]
    pub partial: bool,
    /// What the source wants its reader to know about these numbers.
    #[n(16)]
    pub notes: Vec<String>,
    /// Calls to the probe that broke its rules.
    #[n(17)]
    pub misuse: Vec<Misuse>,
    /// The requests that the target takes now.
    #[n(18)]
    pub(crate) offers: Vec<Offer>,
    /// The classes. In transit these are only the ones that changed; a reader gives all of them.
    #[n(19)]
    #[cbor(with = "shared_classes")]
    pub classes: Vec<Arc<Class>>,
    /// Set where [`time_ns`](Self::time_ns) is not wall-clock time.
    #[n(20)]
    pub clock: Option<Clock>,
    /// Of a census: whether it counts what a major collection has just left.
    #[n(21)]
    #[cbor(default)]
    pub follows_major: bool,
    /// The pids of the supported runtimes under the target, such as a server's workers, whose heaps
    /// are not in this stream.
    #[n(22)]
    pub workers: Option<Vec<u32>>,
    /// A pause that heaptop caused since the last record, which was no collection and gave no census.
    #[n(23)]
    pub own_pause: Option<OwnPause>,
    /// The answers to the requests of the monitor that gets this record. Recordings leave them out.
    #[n(24)]
    pub(crate) answers: Option<Vec<Answer>>,
    /// This is the walk of the heap that has ended since the last record.
    #[n(25)]
    #[cbor(with = "shared", has_nil)]
    pub(crate) walk: Option<Arc<Walk>>,
    /// Says whether the live objects are as the latest walk found them.
    #[n(26)]
    #[cbor(default)]
    pub(crate) live_by_walk: bool,
    /// One record in every few seconds has this, while stacks are taken.
    #[n(27)]
    #[cbor(with = "shared", has_nil)]
    pub(crate) profile: Option<Arc<Profile>>,
    /// The monitor makes a profile of these. Recordings leave them out.
    #[n(28)]
    #[cbor(with = "shared", has_nil)]
    pub(crate) sample_events: Option<Arc<SampleEvents>>,
}

/// A time for which heaptop held the program still.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct OwnPause {
    /// What heaptop was doing, such as `search for holders`.
    #[n(0)]
    pub cause: String,
    /// How long the program stood still.
    #[n(1)]
    pub pause_ns: u64,
}

#[cfg(any(feature = "monitor", feature = "agent"))]
impl OwnPause {
    pub(crate) fn new(cause: &str, pause: Duration) -> Self {
        Self {
            cause: cause.into(),
            pause_ns: pause.as_nanos() as u64,
        }
    }
}

#[cfg(feature = "monitor")]
impl Record {
    /// Returns whether its live objects have all been tested, by the collector or by a walk.
    pub(crate) fn leaves_out_garbage(&self) -> bool {
        self.kind == Kind::Major || self.follows_major || self.walk.is_some()
    }

    /// Returns whether the target took this request when it made the record.
    pub(crate) fn offers(&self, action: Action) -> bool {
        self.offers.iter().any(|offer| offer.action == Some(action))
    }

    /// Returns what a partial record lacks, as a clause.
    pub(crate) fn left_out(&self) -> Option<&'static str> {
        self.partial.then_some(if self.lacks_classes() {
            "some classes are left out"
        } else {
            "objects older than the attach are left out"
        })
    }

    /// Returns whether it is of a table that was cut short or filtered. A live census never is.
    pub(crate) fn lacks_classes(&self) -> bool {
        self.partial && (self.kind == Kind::Census || self.clock.is_some())
    }
}

/// The size of a heap, in bytes. The runtime's own figures are exact.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
#[non_exhaustive]
pub struct Usage {
    /// The runtime's own total of what is in the heap now.
    #[n(0)]
    pub used: Option<u64>,
    /// This was the total when the collection began.
    #[n(1)]
    pub used_before: Option<u64>,
    /// What the heap can hold without growing.
    #[n(2)]
    pub capacity: Option<u64>,
    /// What it may grow to.
    #[n(3)]
    pub limit: Option<u64>,
    /// These bytes are in the objects that the collection left.
    #[n(4)]
    pub live: Option<u64>,
    /// These bytes are in the objects that the collection found dead.
    #[n(5)]
    pub dead: Option<u64>,
    /// These bytes are ready to be allocated.
    #[n(6)]
    pub free: Option<u64>,
    /// How many pages the heap has, whatever their size.
    #[n(7)]
    pub pages: Option<u64>,
    /// The new space.
    #[n(8)]
    pub new: Option<SpaceUsage>,
    /// The old space.
    #[n(9)]
    pub old: Option<SpaceUsage>,
}

/// The size of one space, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct SpaceUsage {
    /// What is in it.
    #[n(0)]
    pub used: u64,
    /// What it can hold without growing.
    #[n(1)]
    pub capacity: u64,
}

impl SpaceUsage {
    /// A space with `used` of its `capacity` taken.
    pub fn new(used: u64, capacity: u64) -> Self {
        Self { used, capacity }
    }
}

/// The kernel's view of the target, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct ProcessMemory {
    /// Resident memory.
    #[n(0)]
    pub resident: u64,
    /// The limit of its cgroup, where there is one.
    #[n(1)]
    pub limit: Option<u64>,
}

/// What one thread, or all of them, have done to a heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct Activity {
    /// Counts all that was ever allocated.
    #[n(0)]
    pub allocated: Tally,
    /// Counts all that was ever freed. See [`HeapInfo::freed_by`](super::HeapInfo::freed_by).
    #[n(1)]
    pub freed: Tally,
    /// Collections that an allocation set off.
    #[n(2)]
    pub triggered: Option<u64>,
}

/// One thread of the target.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct Thread {
    /// An id is never reused within a heap.
    #[n(0)]
    pub id: u64,
    /// It comes from the target and can hold any character.
    #[n(1)]
    pub name: String,
    /// What it has done.
    #[n(2)]
    pub activity: Activity,
    /// Says whether it has exited.
    #[n(3)]
    pub exited: bool,
    /// The classes that it initialised.
    #[n(4)]
    pub class_init: Option<ClassInit>,
}

/// Classes initialised, or on a JVM loaded, and the time that took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct ClassInit {
    /// This is the number of classes.
    #[n(0)]
    pub count: u64,
    /// This is the time that they took together.
    #[n(1)]
    pub time_ns: u64,
}

/// One way in which a runtime broke the probe's rules.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct Misuse {
    /// What it did, such as `unknown class id`.
    #[n(0)]
    pub what: String,
    /// This is the number of such calls.
    #[n(1)]
    pub count: u64,
}

pub(crate) fn now_ns() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_nanos() as u64)
}

/// minicbor cannot encode an `Arc` by itself.
pub(super) mod shared {
    use minicbor::{Decode, Decoder, Encode, Encoder};

    use super::Arc;

    pub(crate) fn encode<C, T: Encode<C>, W: minicbor::encode::Write>(
        value: &Option<Arc<T>>,
        encoder: &mut Encoder<W>,
        context: &mut C,
    ) -> Result<(), minicbor::encode::Error<W::Error>> {
        value.as_deref().encode(encoder, context)
    }

    pub(crate) fn decode<'b, C, T: Decode<'b, C>>(
        decoder: &mut Decoder<'b>,
        context: &mut C,
    ) -> Result<Option<Arc<T>>, minicbor::decode::Error> {
        Ok(Option::<T>::decode(decoder, context)?.map(Arc::new))
    }

    pub(crate) fn nil<T>() -> Option<Option<Arc<T>>> {
        Some(None)
    }

    pub(crate) fn is_nil<T>(value: &Option<Arc<T>>) -> bool {
        value.is_none()
    }
}

/// Does the same for the classes of a record, and refuses more than the limit.
pub(crate) mod shared_classes {
    use minicbor::{Decoder, Encoder};

    use super::{Arc, Class};
    use crate::model::limits;

    pub(crate) fn encode<C, W: minicbor::encode::Write>(
        classes: &[Arc<Class>],
        encoder: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), minicbor::encode::Error<W::Error>> {
        encoder.array(classes.len() as u64)?;
        classes
            .iter()
            .try_for_each(|class| encoder.encode(&**class).map(drop))
    }

    pub(crate) fn decode<C>(
        decoder: &mut Decoder<'_>,
        _: &mut C,
    ) -> Result<Vec<Arc<Class>>, minicbor::decode::Error> {
        let mut classes = Vec::new();
        for class in decoder.array_iter()? {
            let class: Class = class?;
            limits::check_class(classes.len(), &class.name)
                .map_err(minicbor::decode::Error::message)?;
            classes.push(Arc::new(class));
        }
        Ok(classes)
    }
}
