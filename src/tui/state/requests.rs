//! The requests that the user has confirmed, for as long as they can be cancelled.

use super::{App, Effect, View};
use crate::model::{Action, Answer, Holders, Kind, Message, Record, Request};

/// This request has not been answered yet.
pub(super) struct Pending {
    request: Request,
    /// This is the result of an earlier search for the same class, which is not the answer to this
    /// one.
    earlier_holders: Option<Box<Holders>>,
}

impl Pending {
    fn answer_in<'a>(&self, record: &'a Record) -> Option<&'a Answer> {
        record
            .answers
            .iter()
            .flatten()
            .find(|answer| answer.request.as_ref() == Some(&self.request))
    }

    /// An agent of the first release sends no answers, so the result of a request counts as one too.
    fn is_answered_by(&self, record: &Record) -> bool {
        if self.answer_in(record).is_some() {
            return true;
        }
        if record.heap != self.request.heap {
            return false;
        }
        let paused_for = |work| {
            record
                .own_pause
                .as_ref()
                .is_some_and(|own| own.cause.starts_with(work))
        };
        match self.request.action {
            Action::Collect => record.forced && record.kind.is_collection(),
            // Some sources take censuses of their own accord, which pause nothing.
            Action::Census => {
                record.forced
                    || paused_for("census")
                    || (record.kind == Kind::Census && record.pause_ns.is_some())
            }
            _ => {
                let class = record
                    .classes
                    .iter()
                    .find(|class| Some(class.id) == self.request.class);
                class.is_some_and(|class| class.holders != self.earlier_holders)
            }
        }
    }
}

impl App {
    pub(super) fn ask_for(&mut self, action: Action) -> Option<Effect> {
        let heap = self.heap_id().ok()?;
        let class = self
            .selected_class()
            .map(|class| class.id)
            .filter(|_| action == Action::Holders);
        if class.is_some() {
            self.show(View::Detail);
        }
        let at_present = class.and_then(|id| self.playback.present().heap(heap)?.state.class(id));
        let earlier_holders = at_present.and_then(|class| class.holders.clone());
        let request = Request {
            class,
            ..Request::new(heap, action)
        };
        self.pending.push(Pending {
            request: request.clone(),
            earlier_holders,
        });
        self.tell(match action {
            Action::Collect => "Asked. Esc cancels, unless the collection has begun.",
            _ => "Asked. Esc cancels until the answer comes.",
        });
        Some(Effect::Request(request))
    }

    pub(in crate::tui) fn can_cancel(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Returns whether `message` has the result of a search that the user waits for.
    pub(super) fn ends_search(&self, message: &Message) -> bool {
        let is_search = |asked: &Pending| asked.request.action == Action::Holders;
        matches!(message, Message::Record(record) if record.walk.is_some())
            && self.pending.iter().any(is_search)
    }

    /// One request cancels all that this monitor has asked for.
    pub(super) fn cancel(&mut self) -> Option<Effect> {
        let heap = std::mem::take(&mut self.pending).pop()?.request.heap;
        self.tell("Asked to cancel. A collection that has begun goes on to its end.");
        Some(Effect::Request(Request::new(heap, Action::Cancel)))
    }

    pub(super) fn forget_answered(&mut self, message: &Message) {
        let could_cancel = self.can_cancel();
        let mut refusal = None;
        match message {
            Message::Record(record) => {
                refusal = self
                    .pending
                    .iter()
                    .find_map(|asked| asked.answer_in(record)?.refusal.as_ref());
                self.pending.retain(|asked| !asked.is_answered_by(record));
            }
            Message::End(_) => self.pending.clear(),
            Message::Description(_) => {}
        }
        // The notice offers Esc, which now means something else. A failure has no end, and stays.
        if could_cancel && !self.can_cancel() {
            self.notice.take_if(|(_, until)| until.is_some());
        }
        if let Some(reason) = refusal {
            self.tell(format!("The request was not carried out: {reason}."));
        }
    }
}
