//! What each stack has allocated, and what became of it.

use minicbor::{Decode, Encode};

use super::{Site, Tally};

/// Holds the stacks that matter most by any measure. Counts are cumulative, and all are estimates.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub(crate) struct Profile {
    /// The counts began at this time, on the clock of the record.
    #[n(0)]
    pub since_ns: u64,
    /// Says whether the runtime tells of promotions. Otherwise `promoted` is absent in all rows.
    #[n(1)]
    pub has_promotions: bool,
    #[n(2)]
    pub rows: Vec<ProfileRow>,
}

/// Stands for the objects of one class that one stack has allocated.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub(crate) struct ProfileRow {
    /// A site with no frames stands for all that no other row has.
    #[n(0)]
    pub site: Site,
    /// It is absent where the runtime does not tell the class of a sample.
    #[n(1)]
    pub class: Option<String>,
    #[n(2)]
    pub allocated: Tally,
    #[n(3)]
    pub promoted: Tally,
    /// These objects died after they were promoted, or after they had survived two collections.
    #[n(4)]
    pub died_old: Tally,
}

/// Tells what has happened to samples since the last record, where only a monitor can read their stacks.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub(crate) struct SampleEvents {
    /// These are as in [`Samples`](super::Samples).
    #[n(0)]
    pub landmarks: Vec<(String, u64)>,
    #[n(1)]
    pub code_stacks: Vec<Vec<u64>>,
    /// The samples of earlier events will not be heard of again.
    #[n(2)]
    pub restarts: bool,
    #[n(3)]
    pub births: Vec<Birth>,
    /// These three lists have the ids of samples. The first are those that survived their first collection.
    #[n(4)]
    pub survivors: Vec<u64>,
    #[n(5)]
    pub promotions: Vec<u64>,
    #[n(6)]
    pub deaths: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(crate) struct Birth {
    /// It is absent if the object is not followed.
    #[n(0)]
    pub id: Option<u64>,
    #[n(1)]
    pub size: u64,
    /// This was the mean number of bytes between samples.
    #[n(2)]
    pub interval: u32,
    /// This is an index into the code stacks, which hold until the next major collection.
    #[n(3)]
    pub code_stack: u32,
    #[n(4)]
    pub majors: u64,
}
