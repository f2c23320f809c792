//! What a walk of the heap has found, and the samples that tie its holders to lines of code.

use minicbor::{Decode, Encode};

use super::{Memory, Pool, Site, Tally};

/// Holds the result of following all references from the roots once.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub(crate) struct Walk {
    /// This is the middle of the walk, on the clock of its record.
    #[n(0)]
    pub time_ns: u64,
    /// The program ran during this time.
    #[n(1)]
    pub duration_ns: u64,
    #[n(2)]
    pub reachable: Tally,
    /// A holder comes after its parent.
    #[n(3)]
    pub holders: Vec<Holder>,
    /// A holder that is not listed retains at most this many bytes.
    #[n(4)]
    pub largest_left_out: u64,
    /// heaptop spent this much CPU time on the walk.
    #[n(5)]
    pub cpu_ns: u64,

    /// Says whether the program stood still for it. Such a walk is made only when a user asks.
    #[n(7)]
    #[cbor(default)]
    pub is_paused: bool,
    /// Of several heaps in one process, only the main one has this.
    #[n(8)]
    pub memory: Option<Memory>,
    /// Says whether it went through a file. It then has no duration and no cost.
    #[n(9)]
    #[cbor(default)]
    pub is_of_a_dump: bool,
    /// A service rests for long between walks on purpose, and says here how long it means to.
    #[n(10)]
    pub next_in_ns: Option<u64>,
}

#[cfg(feature = "monitor")]
impl Walk {
    /// Returns the bytes that the reachable objects own in a pool outside the heap.
    pub(crate) fn owned_in(&self, pool: Pool) -> u64 {
        let top_level = self.holders.iter().filter(|holder| holder.parent.is_none());
        let owned = top_level
            .flat_map(|holder| &holder.outside)
            .filter(|owned| owned.0 == pool);
        owned.map(|&(_, bytes)| bytes).fold(0, u64::saturating_add)
    }

    /// Returns the bytes of the reachable objects, with those that they own outside the heap.
    pub(crate) fn retained_bytes(&self) -> u64 {
        let owned = Pool::OWNED.into_iter().map(|pool| self.owned_in(pool));
        owned.fold(self.reachable.bytes, u64::saturating_add)
    }
}

/// Stands for the objects of one class that one field leads to from the objects of another holder.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub(crate) struct Holder {
    /// This is an index into the walk's holders. It is `None` at the top level.
    #[n(0)]
    pub parent: Option<u32>,
    /// This names the root or the field, as in `static Cache.BY_URL` or `value`.
    #[n(1)]
    pub link: String,
    /// This class declares the field.
    #[n(2)]
    pub declared_in: Option<String>,
    #[n(3)]
    pub class: String,
    #[n(4)]
    pub instances: u64,
    /// These objects would be freed without the holder's own. The error is the share of them that
    /// was new during the walk.
    #[n(5)]
    pub retained: Tally,
    /// Says whether the link is a name by itself, as that of a root is.
    #[n(6)]
    pub is_named: bool,
    /// Says whether other fields lead to the objects too, so that clearing this one frees nothing.
    #[n(7)]
    pub is_shared: bool,
    /// Says whether the link is a soft reference.
    #[n(8)]
    pub is_soft: bool,
    /// Says whether it has objects that stay until the collector finds another object dead.
    #[n(9)]
    pub awaits_collector: bool,
    /// For a shared holder at the top level, these are the links of one chain from a root.
    #[n(10)]
    pub reached_by: Vec<String>,
    /// These lines allocated the holder's objects, and those of its holders that are not listed.
    #[n(11)]
    pub sites: Vec<Site>,
    /// These classes make up its own objects and their parts, each with its bytes, the largest first.
    #[n(12)]
    pub made_of: Vec<(String, u64)>,
    /// Says whether the link is a word that only looks like a reference, as on a thread's stack.
    #[n(13)]
    #[cbor(default)]
    pub is_guess: bool,
    /// Says whether its objects are alive although the walk found no reference to them.
    #[n(14)]
    #[cbor(default)]
    pub is_unheld: bool,
    /// This many of the retained bytes lie in each pool outside the heap, the largest first.
    #[n(15)]
    #[cbor(default)]
    pub outside: Vec<(Pool, u64)>,
}

/// Lists the objects that an agent follows and has stacks for.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub(crate) struct Samples {
    /// The tallies of these sites are zero.
    #[n(0)]
    pub stacks: Vec<Site>,
    #[n(1)]
    pub objects: Vec<SampledObject>,
    /// These are the addresses from which the runtime's reader finds the rest, each with its name.
    #[n(2)]
    #[cbor(default)]
    pub landmarks: Vec<(String, u64)>,
    /// Where stacks have only functions, the runtime's reader finds the lines from these addresses.
    #[n(3)]
    #[cbor(default)]
    pub code_stacks: Vec<Vec<u64>>,
}

#[cfg(feature = "monitor")]
impl Samples {
    pub(crate) fn landmarks(&self, name: &str) -> impl Iterator<Item = u64> {
        let named = self
            .landmarks
            .iter()
            .filter(move |(other, _)| other == name);
        named.map(|&(_, address)| address)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(crate) struct SampledObject {
    /// The runtime's reader finds the object by this. It can go to another object once this one dies.
    #[n(0)]
    pub handle: u64,
    /// This is an index into the stacks.
    #[n(1)]
    pub stack: u32,
    /// The sample stands for this many objects and bytes.
    #[n(2)]
    pub objects: f32,
    #[n(3)]
    pub bytes: f32,
    /// This is an index into the code stacks.
    #[n(4)]
    pub code_stack: Option<u32>,
}
