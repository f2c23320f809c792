//! Which moment the screen shows: the present, or one that is held or being played.

use std::time::{Duration, Instant};

use crate::analysis::History;
use crate::archive::{Archive, Stored};
use crate::tui::keys::Stride;

/// A replay shortens a longer silence to this.
const LONGEST_GAP: Duration = Duration::from_secs(1);
/// At most this many messages are played between two frames.
const MAX_CATCH_UP: usize = 500;

pub(in crate::tui) struct Playback {
    archive: Archive,
    held: Option<Held>,
    live: bool,
    /// The speed is two to the power of this.
    speed: i8,
}

struct Held {
    position: usize,
    history: History,
    /// While the replay plays, the next message is due at this time.
    due: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::tui) enum Motion {
    Following,
    Paused,
    Playing,
}

impl Playback {
    pub(super) fn new(archive: Archive, live: bool) -> Self {
        Self {
            archive,
            held: None,
            live,
            speed: 0,
        }
    }

    pub(in crate::tui) fn present(&self) -> &History {
        &self.archive.present
    }

    pub(in crate::tui) fn shown(&self) -> &History {
        self.held
            .as_ref()
            .map_or(self.present(), |held| &held.history)
    }

    pub(in crate::tui) fn archive(&self) -> &Archive {
        &self.archive
    }

    pub(in crate::tui) fn is_live(&self) -> bool {
        self.live
    }

    pub(in crate::tui) fn motion(&self) -> Motion {
        match &self.held {
            None => Motion::Following,
            Some(Held { due: None, .. }) => Motion::Paused,
            Some(_) => Motion::Playing,
        }
    }

    pub(in crate::tui) fn speed(&self) -> f64 {
        2f64.powi(self.speed.into())
    }

    pub(super) fn change_speed(&mut self, by: i8) {
        self.speed = (self.speed + by).clamp(-3, 8);
    }

    pub(super) fn push(&mut self, message: &Stored) {
        self.archive.push_stored(message);
    }

    /// Live, this holds the picture or returns to the present. A replay plays on from where it is,
    /// or from the start if that is the end.
    pub(super) fn toggle(&mut self, heap: u32, now: Instant) {
        match self.motion() {
            Motion::Paused if self.live => self.held = None,
            Motion::Following if self.live || self.present().end.is_none() => {
                let position = self.archive.end();
                let history = self.present().clone();
                self.held = Some(Held {
                    position,
                    history,
                    due: None,
                });
            }
            motion => {
                if motion == Motion::Following {
                    self.step(heap, Stride::End, -1);
                }
                if let Some(held) = &mut self.held {
                    held.due = (motion != Motion::Playing).then_some(now);
                }
            }
        }
    }

    /// Returns whether there was anywhere to go.
    pub(super) fn step(&mut self, heap: u32, stride: Stride, direction: isize) -> bool {
        let stops = self.archive.stops(heap);
        let position = self
            .held
            .as_ref()
            .map_or(self.archive.end(), |held| held.position);
        let current = stops
            .partition_point(|&stop| stop <= position)
            .saturating_sub(1);
        let next = stride.apply(current, direction, stops.len() / 10, stops.len());
        if direction > 0 && (stride == Stride::End || (next == current && !self.live)) {
            return self.held.take().is_some();
        }
        let Some(&target) = stops.get(next) else {
            return false;
        };
        self.held = Some(Held {
            position: target,
            history: self.archive.seek(target),
            due: None,
        });
        target != position
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.held.as_ref()?.due
    }

    /// Plays what is due. Returns whether anything was.
    pub(super) fn advance(&mut self, now: Instant) -> bool {
        let speed = self.speed();
        for played in 0..MAX_CATCH_UP {
            let Some(Held {
                position,
                history,
                due: Some(due),
            }) = &mut self.held
            else {
                return played > 0;
            };
            if *due > now {
                return played > 0;
            }
            self.archive.apply(*position, history);
            let times = self
                .archive
                .time_at(*position)
                .zip(self.archive.time_at(*position + 1));
            let gap =
                Duration::from_nanos(times.map_or(0, |(this, next)| next.saturating_sub(this)));
            *due = (*due).max(now.checked_sub(LONGEST_GAP).unwrap_or(now))
                + gap.div_f64(speed).min(LONGEST_GAP);
            *position += 1;
            if *position >= self.archive.end() {
                self.held = None;
            }
        }
        true
    }
}
