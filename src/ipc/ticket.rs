//! Follows each request of a monitor until it has been answered.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::model::{Action, Answer, Request, Samples};
use crate::support::{debug, lock};

/// A monitor that sends requests and reads nothing cannot make the target keep more than this.
const MAX_ANSWERS: usize = 256;

/// Tells long work whether the monitor that asked for it still wants it. It is withdrawn when that
/// monitor cancels, quits or is killed.
#[derive(Clone, Default)]
pub(crate) struct Consent(Arc<AtomicBool>);

impl Consent {
    /// This is one load, so it can be asked while the program is stopped.
    pub(crate) fn is_withdrawn(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    fn withdraw(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Holds the answers for one monitor until the next record takes them along.
#[derive(Clone, Default)]
pub(crate) struct Answers(Arc<Mutex<Vec<Answer>>>);

impl Answers {
    pub(crate) fn take(&self) -> Option<Vec<Answer>> {
        Some(std::mem::take(&mut *lock(&self.0))).filter(|answers| !answers.is_empty())
    }

    fn push(&self, answer: Answer) {
        let mut answers = lock(&self.0);
        // A list of samples is large, and only the latest of each heap is of use.
        if answer.samples.is_some() {
            let same = |earlier: &&mut Answer| earlier.request == answer.request;
            for earlier in answers.iter_mut().filter(same) {
                earlier.samples = None;
            }
        }
        if answers.len() < MAX_ANSWERS {
            answers.push(answer);
        }
    }
}

/// Stands for one monitor, and turns its requests into tickets. Dropping it cancels them all.
#[derive(Default)]
pub(crate) struct Requester {
    consent: Consent,
    pub answers: Answers,
}

impl Requester {
    /// Returns `None` for a request to cancel, which takes effect at once.
    pub(crate) fn receive(&mut self, request: Request) -> Option<Ticket> {
        debug!("request: {request:?}");
        let consent = self.consent.clone();
        let answers = self.answers.clone();
        let ticket = Ticket {
            request,
            consent,
            answers,
            outcome: None,
            samples: None,
        };
        if ticket.request.action != Action::Cancel {
            return Some(ticket);
        }
        std::mem::take(&mut self.consent).withdraw();
        ticket.grant();
        None
    }

    /// Answers a request that cannot be read, as one of a later release may be.
    pub(super) fn refuse_unknown(&self) {
        let refusal = Some("the target does not know this request".into());
        self.answers.push(Answer {
            request: None,
            refusal,
            samples: None,
        });
    }
}

impl Drop for Requester {
    fn drop(&mut self) {
        self.consent.withdraw();
    }
}

/// A request that has yet to be answered. Dropping it sends the answer, so none can be forgotten.
pub(crate) struct Ticket {
    pub request: Request,
    pub consent: Consent,
    answers: Answers,
    outcome: Option<Result<(), String>>,
    samples: Option<Arc<Samples>>,
}

impl Ticket {
    /// Answers that the request has been carried out.
    pub(crate) fn grant(mut self) {
        self.outcome = Some(Ok(()));
    }

    #[cfg(any(feature = "agent", test))]
    pub(crate) fn grant_with(mut self, samples: Samples) {
        self.samples = Some(Arc::new(samples));
        self.grant();
    }

    /// Answers that it has not been. `reason` is a clause that starts in lower case.
    pub(crate) fn refuse(mut self, reason: &str) {
        self.outcome = Some(Err(reason.into()));
    }

    /// Answers that this target never takes such a request.
    pub(crate) fn refuse_as_unsupported(self) {
        self.refuse("this target does not take that request");
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let refusal = match self.outcome.take() {
            Some(outcome) => outcome.err(),
            None if self.consent.is_withdrawn() => Some("it was cancelled".into()),
            None => Some("the target was too busy for it, or the watch was ending".into()),
        };
        debug!(
            "answer to {:?}: {}",
            self.request.action,
            refusal.as_deref().unwrap_or("done")
        );
        self.answers.push(Answer {
            request: Some(self.request.clone()),
            refusal,
            samples: self.samples.take(),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ticket_is_answered_once_however_it_ends() {
        let mut requester = Requester::default();
        let [granted, refused, forgotten, cancelled] =
            [(); 4].map(|()| requester.receive(Request::new(0, Action::Collect)).unwrap());
        granted.grant();
        refused.refuse("no");
        drop(forgotten);
        assert!(requester.receive(Request::new(0, Action::Cancel)).is_none());
        drop(cancelled);
        let answers = requester.answers.take().unwrap();
        let refusals = Vec::from_iter(answers.iter().map(|answer| answer.refusal.as_deref()));
        let busy = "the target was too busy for it, or the watch was ending";
        assert_eq!(
            refusals,
            [None, Some("no"), Some(busy), None, Some("it was cancelled")]
        );
        assert_eq!(requester.answers.take(), None);
    }

    #[test]
    fn a_cancel_withdraws_earlier_requests_and_a_monitor_that_goes_withdraws_all() {
        let mut requester = Requester::default();
        let earlier = requester.receive(Request::new(0, Action::Census)).unwrap();
        requester.receive(Request::new(0, Action::Cancel));
        let later = requester.receive(Request::new(0, Action::Census)).unwrap();
        assert!(earlier.consent.is_withdrawn() && !later.consent.is_withdrawn());
        drop(requester);
        assert!(later.consent.is_withdrawn());
    }
}
