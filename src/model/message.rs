//! What a target and a monitor say to each other.

use std::sync::Arc;

use minicbor::{Decode, Encode};

use super::{Description, Record};

/// One item of a stream, live or recorded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Message {
    Description(Arc<Description>),
    Record(Arc<Record>),
    /// The stream is over, and why.
    End(String),
}

/// On the wire a message is a map with one entry, so that an unknown kind reads as an empty one.
#[derive(Default, Encode)]
#[cbor(map)]
struct Outgoing<'a> {
    #[n(0)]
    description: Option<&'a Description>,
    #[n(1)]
    record: Option<&'a Record>,
    #[n(2)]
    end: Option<&'a str>,
}

#[derive(Decode)]
#[cbor(map)]
struct Incoming {
    #[n(0)]
    description: Option<Description>,
    #[n(1)]
    record: Option<Record>,
    #[n(2)]
    end: Option<String>,
}

impl Message {
    /// The most bytes that one message can take.
    pub(crate) const MAX_BYTES: usize = 64 << 20;

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut outgoing = Outgoing::default();
        match self {
            Self::Description(description) => outgoing.description = Some(description),
            Self::Record(record) => outgoing.record = Some(record),
            Self::End(reason) => outgoing.end = Some(reason),
        }
        minicbor::to_vec(outgoing).expect("writing to memory cannot fail")
    }

    /// `None` is a kind of message that only a later release knows.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Option<Self>, minicbor::decode::Error> {
        let Incoming { description, record, end } = minicbor::decode(bytes)?;
        let description = description.map(Arc::new).map(Self::Description);
        Ok(description.or(record.map(Arc::new).map(Self::Record)).or(end.map(Self::End)))
    }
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
    /// Find what holds the objects of one class.
    #[n(4)]
    Holders,
    /// End whatever this monitor has asked for that is waiting or under way. It is never offered.
    #[n(5)]
    Cancel,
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
        Self { action: Some(action), pause_ns, what: None }
    }

    pub(crate) fn described(self, what: &str) -> Self {
        Self { what: Some(what.into()), ..self }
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
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Class, Tally};

    #[test]
    fn a_record_survives_the_wire() {
        let class = Class {
            id: 7,
            name: "shop.Order".into(),
            live: Some(Tally { objects: 2, bytes: u64::MAX, error: Some(0.25) }),
            survival: Some([1, 2, 3, 4, 5, 6, 7, 8]),
            ..Class::default()
        };
        let record = Record { seq: 3, classes: vec![Arc::new(class)], ..Record::default() };
        let message = Message::Record(Arc::new(record));
        assert_eq!(Message::from_bytes(&message.to_bytes()).unwrap(), Some(message));
    }

    #[test]
    fn what_a_later_release_adds_is_skipped() {
        let unknown_kind = minicbor::to_vec(std::collections::BTreeMap::from([(99, "new")]));
        assert_eq!(Message::from_bytes(&unknown_kind.unwrap()).unwrap(), None);

        let unknown_action =
            minicbor::to_vec(((99, ()), 5, None::<&str>, "another field")).unwrap();
        let offer: Offer = minicbor::decode(&unknown_action).unwrap();
        assert_eq!(offer, Offer { action: None, pause_ns: Some(5), what: None });
    }
}
