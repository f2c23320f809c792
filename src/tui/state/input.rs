//! Routes keys and the mouse to the overlay that is open, or else to a command.

use std::time::Instant;

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};

use super::{App, Effect, Overlay, Target, View};
use crate::analysis::Column;
use crate::tui::keys::{Command, Stride, command_for};

const WHEEL_ROWS: isize = 3;

impl App {
    pub(super) fn on_input(&mut self, event: Event, now: Instant) -> Option<Effect> {
        match event {
            Event::Key(key) if !key.is_release() => {
                self.refresh();
                self.notice = None;
                let control = key.modifiers.contains(KeyModifiers::CONTROL);
                let command = command_for(key);
                match self.overlay.take() {
                    // Ctrl-C at the question leaves the program alone.
                    Some(Overlay::Leaving) if control && command == Some(Command::Quit) => {
                        Some(Effect::Quit {
                            stop_program: false,
                        })
                    }
                    Some(overlay) if !control || command.is_none() => self.in_overlay(overlay, key),
                    overlay => {
                        self.overlay = overlay;
                        self.obey(command?, now)
                    }
                }
            }
            Event::Mouse(mouse) if !mouse.kind.is_moved() => {
                self.refresh();
                self.on_mouse(mouse);
                None
            }
            _ => None,
        }
    }

    /// The overlay stays open only if this puts it back.
    fn in_overlay(&mut self, overlay: Overlay, key: KeyEvent) -> Option<Effect> {
        let page = self.geometry.lines.len();
        match (overlay, key.code, command_for(key)) {
            (Overlay::Filter { before, .. }, KeyCode::Esc, _) => self.set_filter(before),
            (Overlay::Filter { hint: None, .. }, KeyCode::Enter, _) => {}
            (
                Overlay::Filter {
                    mut text, before, ..
                },
                code,
                command,
            ) => {
                match (code, key.modifiers.contains(KeyModifiers::CONTROL), command) {
                    (KeyCode::Char('u'), true, _) => text.clear(),
                    (KeyCode::Char('w'), true, _) => {
                        text.truncate(text.trim_end().rfind(' ').map_or(0, |at| at + 1))
                    }
                    (KeyCode::Backspace, ..) | (KeyCode::Char('h'), true, _) => drop(text.pop()),
                    (KeyCode::Char(character), false, _) => text.push(character),
                    (_, _, Some(Command::Move(stride, direction))) => {
                        self.move_by(stride, direction)
                    }
                    _ => {}
                }
                let hint = text.parse().map(|filter| self.set_filter(filter)).err();
                // The word before the sign was taken for a name until now, and matched nothing.
                if hint.is_some() && text.ends_with(['<', '>', '=']) {
                    let earlier = text.rsplit_once(' ').map_or("", |(earlier, _)| earlier);
                    if let Ok(filter) = earlier.parse() {
                        self.set_filter(filter);
                    }
                }
                self.overlay = Some(Overlay::Filter { text, hint, before });
            }

            (Overlay::Help { scroll }, _, Some(Command::Move(stride, direction))) => {
                let scroll = stride.apply(scroll, direction, page, self.geometry.max_scroll + 1);
                self.overlay = Some(Overlay::Help { scroll });
            }

            (Overlay::Columns { selected }, _, Some(Command::Move(stride, direction))) => {
                let selected = stride.apply(selected, direction, page, choosable().count());
                self.overlay = Some(Overlay::Columns { selected });
            }
            (Overlay::Columns { selected }, KeyCode::Char(' ' | 'x'), _) => {
                let column = choosable().nth(selected)?;
                if !self.hidden_columns.remove(&column) {
                    self.hidden_columns.insert(column);
                }
                self.overlay = Some(Overlay::Columns { selected });
            }

            (Overlay::Confirm(action), KeyCode::Char('y' | 'Y'), _) => return self.ask_for(action),
            (Overlay::Leaving, KeyCode::Char(choice @ ('s' | 'l')), _) => {
                return Some(Effect::Quit {
                    stop_program: choice == 's',
                });
            }
            _ => {}
        }
        None
    }

    fn on_mouse(&mut self, mouse: MouseEvent) {
        if !matches!(self.overlay, None | Some(Overlay::Filter { .. })) {
            return;
        }
        match mouse.kind {
            MouseEventKind::ScrollUp => self.move_by(Stride::One, -WHEEL_ROWS),
            MouseEventKind::ScrollDown => self.move_by(Stride::One, WHEEL_ROWS),
            MouseEventKind::Down(MouseButton::Left) => self.on_click(mouse.column, mouse.row),
            _ => {}
        }
    }

    fn on_click(&mut self, x: u16, y: u16) {
        let clicked = self
            .geometry
            .targets
            .iter()
            .find(|(area, _)| area.contains((x, y).into()));
        match clicked.map(|&(_, target)| target) {
            Some(Target::Tab(view)) => self.show(view),
            Some(Target::Column(column)) => {
                let again = self
                    .table
                    .as_ref()
                    .is_some_and(|table| table.sort.column == column);
                self.sort_by(column, again && !self.query.sort.inverted);
            }
            Some(Target::HolderColumn(column)) => {
                let query = &mut self.holder_query;
                query.inverted = query.sort == column && !query.inverted;
                query.sort = column;
            }
            Some(Target::SiteMeasure(measure)) => {
                let query = &mut self.sites.query;
                query.inverted = query.measure == measure && !query.inverted;
                query.measure = measure;
            }
            Some(Target::Block(at)) => self.select_block(at),
            Some(Target::ThreadColumn(column)) => {
                self.threads.inverted =
                    self.threads.sort_column() == column && !self.threads.inverted;
                self.threads.column = Some(column);
            }
            None if self.geometry.lines.contains(&y)
                && !matches!(self.view, View::Detail | View::Output) =>
            {
                self.go_to(self.geometry.first_row + usize::from(y - self.geometry.lines.start));
            }
            None => {}
        }
    }
}

/// The columns that can be hidden, as the chooser lists them.
pub(in crate::tui) fn choosable() -> impl Iterator<Item = Column> {
    Column::all().filter(|&column| column != Column::Class)
}
