//! Turns messages into CBOR and back, for one monitor.

use std::sync::Arc;

use minicbor::{Decode, Encode};

use super::handshake::Greeting;
use super::stack_ids::{NumberedSites, StackIds, StackTable};
use crate::model::{Description, Message, Record};
use crate::support::log;

/// On the wire a message is a map, so that a reader skips the entries that it does not know.
#[derive(Default, Encode)]
#[cbor(map)]
struct Outgoing<'a> {
    #[n(0)]
    description: Option<&'a Description>,
    #[n(1)]
    record: Option<&'a Record>,
    #[n(2)]
    end: Option<&'a str>,
    #[n(3)]
    sites: Option<NumberedSites>,
    #[n(4)]
    log: Option<Vec<String>>,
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
    #[n(3)]
    sites: Option<NumberedSites>,
    #[n(4)]
    log: Option<Vec<String>>,
}

pub(super) struct Encoder {
    /// It is `None` for a monitor that needs the frames of each site spelled out.
    stack_ids: Option<StackIds>,
    /// This counts the lines of the log that were sent, if the monitor wants the log.
    log_lines_sent: Option<usize>,
}

impl Encoder {
    pub(super) fn for_monitor(greeting: &Greeting) -> Self {
        Self {
            stack_ids: greeting.takes_stack_ids.then(StackIds::default),
            log_lines_sent: greeting.wants_log.then_some(0),
        }
    }

    pub(super) fn encode(&mut self, message: &mut Message) -> Vec<u8> {
        let lines = self.log_lines_sent.as_mut().map(log::lines_after);
        let mut outgoing = Outgoing {
            log: lines.filter(|lines| !lines.is_empty()),
            ..Outgoing::default()
        };
        match message {
            Message::Description(description) => outgoing.description = Some(description),
            Message::Record(record) => {
                outgoing.sites = self
                    .stack_ids
                    .as_mut()
                    .and_then(|ids| ids.take_sites(record));
                outgoing.record = Some(record);
            }
            Message::End(reason) => outgoing.end = Some(reason),
        }
        minicbor::to_vec(outgoing).expect("writing to memory cannot fail")
    }
}

#[derive(Default)]
pub(super) struct Decoder {
    stacks: StackTable,
}

impl Decoder {
    /// Returns `None` for a kind of message that only a later release knows.
    pub(super) fn decode(&mut self, bytes: &[u8]) -> Result<Option<Message>, String> {
        let incoming: Incoming = minicbor::decode(bytes).map_err(|error| error.to_string())?;
        for line in incoming.log.iter().flatten() {
            log::write("target", line);
        }
        if let Some(description) = incoming.description {
            return Ok(Some(Message::Description(Arc::new(description))));
        }
        let Some(mut record) = incoming.record else {
            return Ok(incoming.end.map(Message::End));
        };
        if let Some(sites) = incoming.sites {
            self.stacks.restore_sites(sites, &mut record)?;
        }
        Ok(Some(Message::Record(Arc::new(record))))
    }
}
