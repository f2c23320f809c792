//! Where the census stands. A session takes at most one.

use std::time::Duration;

use super::census::{Census, Miss};

pub(super) enum Plan {
    Unasked,
    /// As soon as its pause is expected to fit this; `None` is now, whatever it costs.
    Due(Option<Duration>),
    /// It waits for the collections that came before it to be dealt with.
    Counted(Census),
    Entered,
    /// Only a request that insists starts another.
    Missed(Miss),
}

impl Plan {
    pub(super) fn ask(&mut self, budget: Option<Duration>) {
        if let (Self::Unasked | Self::Due(Some(_)), _) | (Self::Missed(_), None) = (&*self, budget)
        {
            *self = Self::Due(budget);
        }
    }

    /// The budget of a census that is due.
    pub(super) fn budget(&self) -> Option<Option<Duration>> {
        if let Self::Due(budget) = self { Some(*budget) } else { None }
    }

    /// The census, if it came right after one of the first `pauses_done` pauses.
    pub(super) fn take_counted(&mut self, pauses_done: u64) -> Option<Census> {
        match std::mem::replace(self, Self::Entered) {
            Self::Counted(census) if census.number - 1 <= pauses_done => Some(census),
            unchanged => {
                *self = unchanged;
                None
            }
        }
    }

    pub(super) fn note(&self) -> Option<&'static str> {
        match self {
            Self::Missed(Miss::TooSlow) => {
                Some("The census was given up, to stay within --max-pause")
            }
            Self::Missed(Miss::Refused) => Some("The JVM refused the census"),
            _ => None,
        }
    }
}
