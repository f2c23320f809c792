//! The list of processes to choose from.

use std::time::Duration;

use crossterm::event::Event;

use super::draw::draw_picker;
use super::keys::{Command, command_for};
use super::terminal::{Input, Terminal};
use crate::error::{Error, Result};
use crate::source::{self, Candidate};

const REFRESH: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pick {
    Process(u32),
    Demo,
}

pub(super) struct Picker {
    pub candidates: Vec<Candidate>,
    /// It stays on its process when the list changes, so that Enter never meets another.
    pub selected: Pick,
    pub problem: Option<Error>,
    pub attaching: bool,
}

impl Picker {
    fn picks(&self) -> Vec<Pick> {
        self.candidates
            .iter()
            .map(|candidate| Pick::Process(candidate.pid))
            .chain([Pick::Demo])
            .collect()
    }

    pub(super) fn index(&self) -> usize {
        self.picks()
            .iter()
            .position(|&pick| pick == self.selected)
            .unwrap_or(self.candidates.len())
    }
}

/// Lets the user choose until `open` succeeds. `None` is a quit.
pub(crate) fn pick<T>(
    terminal: &mut Terminal,
    mut open: impl FnMut(Pick) -> Result<T>,
) -> Result<Option<T>> {
    let candidates = source::candidates();
    let mut picker = Picker {
        candidates,
        selected: Pick::Demo,
        problem: None,
        attaching: false,
    };
    picker.selected = picker.picks()[0];
    loop {
        let page = terminal.draw(|frame| draw_picker(frame, &picker))?;
        if std::mem::take(&mut picker.attaching) {
            match open(picker.selected) {
                Ok(opened) => return Ok(Some(opened)),
                Err(problem) => picker.problem = Some(problem),
            }
            continue;
        }
        let command = match terminal.wait(Some(REFRESH)) {
            Some(Input::Terminal(Event::Key(key))) => command_for(key),
            Some(Input::Suspend) => Some(Command::Suspend),
            Some(Input::Hangup) => Some(Command::Quit),
            Some(_) => None,
            None => {
                picker.candidates = source::candidates();
                picker.selected = picker.picks()[picker.index()];
                None
            }
        };
        match command {
            Some(Command::Move(stride, direction)) => {
                let picks = picker.picks();
                picker.selected = picks[stride.apply(picker.index(), direction, page, picks.len())];
            }
            Some(Command::Detail) => (picker.attaching, picker.problem) = (true, None),
            Some(Command::Suspend) => terminal.suspend()?,
            Some(Command::Quit | Command::Back) => return Ok(None),
            _ => {}
        }
    }
}
