//! What each command does, and when it applies.

use std::time::Instant;

use super::navigation::around;
use super::{App, Effect, Overlay, View};
use crate::analysis::{Baseline, Filter};
use crate::model::{Action, Offer, Request};
use crate::tui::keys::Command;

impl App {
    /// Returns whether the footer should offer `command` now.
    pub(in crate::tui) fn offers(&self, command: Command) -> bool {
        let classes = self.view == View::Classes;
        let holders = self.view == View::Holders;
        let sites = self.tab() == View::Sites;
        let present = self.playback.present();
        match command {
            Command::Back => self.can_cancel() || !classes || !self.query.filter.is_empty(),
            Command::Filter => classes || holders || sites,
            Command::Detail => {
                classes || holders || sites || self.view == View::Detail && self.has_sites()
            }
            Command::Flame => sites,
            Command::Invert => self.view == View::Flame,
            Command::Packages | Command::Columns => classes,
            Command::SortBy(_) => classes || holders || sites || self.view == View::Threads,
            Command::Baseline => self.tab() == View::Classes,
            Command::Zero => self.view == View::Threads,
            Command::Speed(_) => !self.playback.is_live(),
            Command::Record => self.target_runs() || self.recording.is_some(),
            Command::NextSuspect => self
                .findings
                .as_ref()
                .is_some_and(|findings| !findings.suspects.is_empty()),
            Command::NextHeap => present.description.heaps.len() > 1,
            Command::Census => self.offer(Action::Census).is_some(),
            Command::Collect => self.offer(Action::Collect).is_some(),
            Command::Sites => {
                (sites || self.view == View::Detail) && self.offer(Action::StartSites).is_some()
            }
            Command::Holders if holders => self
                .offer(Action::Walk)
                .or(self.offer(Action::Holders))
                .is_some(),
            Command::Holders if self.has_walks() => true,
            Command::Holders => self.offer(Action::Holders).is_some(),
            _ => true,
        }
    }

    pub(super) fn target_runs(&self) -> bool {
        self.playback.is_live() && self.playback.present().end.is_none()
    }

    /// Returns the live target's current offer for `action`, if it has one.
    pub(in crate::tui) fn offer(&self, action: Action) -> Option<&Offer> {
        let present = Some(self.playback.present()).filter(|_| self.target_runs())?;
        let offers = &present.heap(self.heap_id().ok()?)?.latest().offers;
        offers.iter().find(|offer| offer.action == Some(action))
    }

    pub(super) fn obey(&mut self, command: Command, now: Instant) -> Option<Effect> {
        let heap = self.heap_id().unwrap_or(0);
        match command {
            Command::Move(stride, direction) => self.move_by(stride, direction),
            Command::Open(open) if self.view == View::Holders => self.open_holder(Some(open)),
            Command::Detail if self.view == View::Holders => self.enter_holder(),
            Command::Open(open) if self.view == View::Classes => self.set_open(open),
            Command::Detail if self.view == View::Classes => self.show(View::Detail),
            Command::Detail if self.view == View::Detail && self.has_sites() => {
                self.go_to_line_of_class()
            }
            Command::Detail if self.view == View::Detail => self.show(View::Classes),
            Command::Detail if self.view == View::Sites => self.go_to_class_of_line(),
            Command::Detail if self.view == View::Flame => self.zoom_in(),
            Command::Open(right) if self.view == View::Flame => {
                self.move_along_flame(if right { 1 } else { -1 })
            }
            Command::Open(_) | Command::Detail => {}
            Command::Back if self.can_cancel() => return self.cancel(),
            Command::Back if self.view == View::Classes => self.set_filter(Filter::default()),
            Command::Back if self.view == View::Flame => {
                if !self.zoom_out() {
                    self.show(View::Sites);
                }
            }
            Command::Back
                if matches!(self.view, View::Holders | View::Sites)
                    && !self.filter().is_empty() =>
            {
                self.set_filter(Filter::default());
            }
            Command::Back => self.show(View::Classes),
            Command::NextView(direction) => {
                let tabs = self.tabs();
                let at = tabs.iter().position(|&tab| tab == self.tab()).unwrap_or(0);
                self.show(tabs[around(at, direction, tabs.len())]);
            }
            Command::NextHeap => self.next_heap(heap),
            Command::NextSuspect if self.view == View::Holders => self.select_next_finding(),
            Command::NextSuspect => self.select_next_suspect(),

            Command::Filter => {
                if !matches!(self.tab(), View::Holders | View::Sites) {
                    self.show(View::Classes);
                }
                let before = self.filter().clone();
                self.overlay = Some(Overlay::Filter {
                    text: before.text().into(),
                    hint: None,
                    before,
                });
            }
            Command::SortBy(direction) => self.sort_by_neighbour(direction),
            Command::Invert if self.view == View::Holders => self.holder_query.inverted ^= true,
            Command::Invert if self.view == View::Sites => self.sites.query.inverted ^= true,
            Command::Invert if self.view == View::Flame => self.turn_flame(),
            Command::Invert if self.view == View::Threads => self.threads.inverted ^= true,
            Command::Invert => self.sort_by(self.query.sort.column, !self.query.sort.inverted),
            Command::Flame if self.has_sites() => self.toggle_flame(),
            Command::Flame => {
                self.tell("A flame graph needs the stacks of samples, and there are none.")
            }
            Command::SurvivalByBytes => self.survival_by_bytes ^= true,
            Command::Packages => {
                self.query.by_package ^= true;
                self.query_changed();
            }
            Command::Columns => self.overlay = Some(Overlay::Columns { selected: 0 }),
            Command::Baseline => self.toggle_baseline(),
            Command::Zero => {
                let record = self
                    .playback
                    .shown()
                    .heap(heap)
                    .filter(|_| self.view == View::Threads);
                if !record.is_some_and(|record| self.threads.zero(record.latest())) {
                    self.tell("In Threads, select a row and sort by the count that is to start from zero.");
                }
            }

            Command::Pause => {
                self.playback.toggle(heap, now);
                self.history_changed();
            }
            Command::Step(stride, direction) => {
                if !self.playback.step(heap, stride, direction) {
                    self.tell(if direction < 0 {
                        "Nothing earlier is kept."
                    } else {
                        "This is the latest."
                    });
                }
                self.history_changed();
            }
            Command::Speed(by) if self.offers(command) => {
                self.playback.change_speed(by);
                self.tell(format!("Speed {}×", self.playback.speed()));
            }
            Command::Speed(_) => self.tell("Only a replay has a speed."),

            Command::Record if self.offers(command) => return Some(Effect::ToggleRecording),
            Command::Record => self.tell("Only a running target can be recorded."),
            Command::Census => self.confirm(
                Action::Census,
                "No census is needed: the table has the whole heap.",
            ),
            Command::Collect => {
                self.confirm(Action::Collect, "This target does not collect on request.")
            }
            Command::Sites => return self.toggle_sites(heap),
            Command::Holders if self.has_walks() && !self.searches_again() => {
                return self.who_holds(heap);
            }
            Command::Holders => self.confirm(
                Action::Holders,
                "This target cannot tell what holds an object.",
            ),
            Command::Help => self.overlay = Some(Overlay::Help { scroll: 0 }),
            Command::Suspend => return Some(Effect::Suspend),
            Command::Quit if self.program_runs => self.overlay = Some(Overlay::Leaving),
            Command::Quit => {
                return Some(Effect::Quit {
                    stop_program: false,
                });
            }
        }
        None
    }

    fn confirm(&mut self, action: Action, otherwise: &str) {
        match self.offer(action) {
            Some(_) => self.overlay = Some(Overlay::Confirm(action)),
            None if !self.target_runs() => self.tell("Only a running target can be asked."),
            None => self.tell(otherwise),
        }
    }

    fn toggle_sites(&mut self, heap: u32) -> Option<Effect> {
        let action = [Action::StartSites, Action::StopSites]
            .into_iter()
            .find(|&action| self.offer(action).is_some());
        self.tell(match action {
            Some(Action::StartSites) => {
                "Stacks are taken from now on; Enter shows them after a collection."
            }
            Some(_) => "Stacks are off.",
            None if self.target_runs() => "This target cannot tell where objects are allocated.",
            None => "Only a running target can be asked.",
        });
        Some(Effect::Request(Request::new(heap, action?)))
    }

    fn toggle_baseline(&mut self) {
        self.query_changed();
        if self.query.baseline.take().is_none() {
            self.query.baseline = self.heap().and_then(Baseline::of);
            self.tell(match self.query.baseline {
                Some(_) => "Δ BASE is the growth from now on; b clears it.",
                None => "There is nothing to measure from until live bytes are known.",
            });
        }
    }

    fn next_heap(&mut self, current: u32) {
        let heaps = &self.playback.present().description.heaps;
        let at = heaps
            .iter()
            .position(|heap| heap.id == current)
            .unwrap_or(0);
        self.heap_name = heaps
            .get(around(at, 1, heaps.len()))
            .map(|heap| heap.name.clone());
        if self.heap_id().is_ok_and(|heap| heap != current) {
            self.heap_changed();
        }
        self.history_changed();
    }
}
