//! What a target and a monitor say to each other.

use std::sync::Arc;

use minicbor::{Decode, Encode};

use super::{Description, Record, Samples};

/// One item of a stream, live or recorded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Message {
    Description(Arc<Description>),
    Record(Arc<Record>),
    /// The stream is over, for this reason.
    End(String),
}

impl Message {
    /// The most bytes that one message can take.
    pub(crate) const MAX_BYTES: usize = 64 << 20;
}

/// Something that a monitor can ask a target to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Action {
    /// Run a major collection.
    #[n(0)]
    Collect,
    /// Count the objects that are older than the stream.
    #[n(1)]
    Census,
    /// Take the stacks of samples from now on.
    #[n(2)]
    StartSites,
    #[n(3)]
    StopSites,
    /// Search the heap for holders, in one pause.
    #[n(4)]
    Holders,
    /// End whatever this monitor has asked for that is waiting or under way. It is never offered.
    #[n(5)]
    Cancel,
    /// List the followed objects that have stacks. It is never offered.
    #[n(6)]
    Samples,
    /// Walk the heap now. The monitor does that itself, and never sends this.
    #[n(7)]
    Walk,
    /// Wait at the program's exit, and answer then. It is never offered.
    #[n(8)]
    HoldExit,
    /// Let the program exit. It is never offered.
    #[n(9)]
    ReleaseExit,
}

/// An action that a target takes, with its price.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) struct Offer {
    /// `None` is an action that only a later release knows.
    #[n(0)]
    pub action: Option<Action>,
    /// The pause that it is expected to cause.
    #[n(1)]
    pub pause_ns: Option<u64>,
    /// What it does in this runtime, as a sentence, where its name does not say all.
    #[n(2)]
    pub what: Option<String>,
}

impl Offer {
    pub(crate) fn new(action: Action, pause_ns: Option<u64>) -> Self {
        Self {
            action: Some(action),
            pause_ns,
            what: None,
        }
    }

    /// Offers to turn the taking of stacks off if it is on, and else to turn it on.
    #[cfg(any(feature = "agent", test))]
    pub(crate) fn of_sites(are_on: bool) -> Self {
        Self::new(
            if are_on {
                Action::StopSites
            } else {
                Action::StartSites
            },
            Some(0),
        )
    }

    pub(crate) fn described(self, what: &str) -> Self {
        Self {
            what: Some(what.into()),
            ..self
        }
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(map)]
pub(crate) struct Request {
    #[n(0)]
    pub heap: u32,
    #[n(1)]
    pub action: Action,
    /// Act only once the pause is expected to fit this. `None` is now, whatever it costs.
    #[n(2)]
    pub max_pause_ns: Option<u64>,
    /// The class that it is about.
    #[n(3)]
    pub class: Option<u32>,
    /// A request with no limit of its own can still give the limit for later, unasked work.
    #[n(4)]
    pub later_max_pause_ns: Option<u64>,
    /// With [`Action::StartSites`], this asks for stacks that go on past the program's own frames.
    #[n(5)]
    pub whole_stacks: Option<bool>,
}

impl Request {
    /// Makes a request that a user has confirmed, so that it has no limit on its pause.
    pub(crate) fn new(heap: u32, action: Action) -> Self {
        Self {
            heap,
            action,
            max_pause_ns: None,
            class: None,
            later_max_pause_ns: None,
            whole_stacks: None,
        }
    }
}

/// Tells a monitor what became of one of its requests.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(map)]
pub(crate) struct Answer {
    /// It is `None` if the target could not read the request.
    #[n(0)]
    pub request: Option<Request>,
    /// It says why the request was not carried out, and is `None` if it was.
    #[n(1)]
    pub refusal: Option<String>,
    #[n(2)]
    #[cbor(with = "super::record::shared", has_nil)]
    pub samples: Option<Arc<Samples>>,
}

impl Answer {
    /// A target gives this refusal for a heap that will have no more records.
    pub(crate) const HEAP_HAS_ENDED: &str = "the heap has ended";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_action_of_a_later_release_is_skipped() {
        let unknown_action =
            minicbor::to_vec(((99, ()), 5, None::<&str>, "another field")).unwrap();
        let offer: Offer = minicbor::decode(&unknown_action).unwrap();
        assert_eq!(
            offer,
            Offer {
                action: None,
                pause_ns: Some(5),
                what: None
            }
        );
    }
}
