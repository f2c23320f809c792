//! Carries requests to a source that drives its target from outside, and so has no agent to take them.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use rustix::event::{EventfdFlags, eventfd};

use super::Remote;
use crate::error::{Error, Explain, Result};
use crate::ipc::{Answers, Requester, Ticket};
use crate::model::Request;
use crate::support::lock;

/// The source's end.
pub(super) struct Requests {
    tickets: Receiver<Ticket>,
    /// The source adds these to its next record.
    pub answers: Answers,
    eventfd: Arc<OwnedFd>,
}

struct LocalRemote {
    requester: Mutex<Requester>,
    tickets: Sender<Ticket>,
    eventfd: Arc<OwnedFd>,
}

impl Requests {
    pub(super) fn open() -> Result<(Self, Arc<dyn Remote>)> {
        let eventfd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .explain("cannot open an eventfd", "Raise the limit on open files.")?;
        let eventfd = Arc::new(eventfd);
        let (sender, tickets) = channel();
        let requester = Requester::default();
        let requests = Self {
            tickets,
            answers: requester.answers.clone(),
            eventfd: eventfd.clone(),
        };
        let remote = LocalRemote {
            requester: Mutex::new(requester),
            tickets: sender,
            eventfd,
        };
        Ok((requests, Arc::new(remote)))
    }

    /// This descriptor is readable while a request is waiting.
    pub(super) fn readiness(&self) -> BorrowedFd<'_> {
        self.eventfd.as_fd()
    }

    pub(super) fn take(&self) -> Vec<Ticket> {
        let _ = rustix::io::read(&self.eventfd, &mut [0; 8]);
        self.tickets.try_iter().collect()
    }
}

impl Remote for LocalRemote {
    fn request(&self, request: &Request) -> Result<()> {
        let Some(ticket) = lock(&self.requester).receive(request.clone()) else {
            return Ok(());
        };
        self.tickets
            .send(ticket)
            .map_err(|_| Error::new("the watch has ended", "Attach again."))?;
        // The write fails only if the counter is full, and then the descriptor is readable already.
        let _ = rustix::io::write(&self.eventfd, &1u64.to_ne_bytes());
        Ok(())
    }
}
