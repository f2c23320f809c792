//! Runs the screen with no terminal.

use std::time::{Duration, Instant};

use crossterm::event::{
    Event as Input, KeyCode, KeyEvent, KeyModifiers, MouseEvent, MouseEventKind,
};
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use unicode_width::UnicodeWidthStr;

use super::stream;
use crate::archive::Archive;
use crate::model::Message;
use crate::tui::Theme;
use crate::tui::draw::draw;
use crate::tui::state::{App, Effect, Event, Settings};

pub(super) struct Screen {
    pub app: App,
    pub size: (u16, u16),
    pub theme: Theme,
    pub now: Instant,
    pub effects: Vec<Effect>,
}

impl Screen {
    pub(super) fn new(live: bool, messages: impl IntoIterator<Item = Message>) -> Self {
        let app = App::new(Settings::default(), Archive::live(), live, false);
        let theme = Theme {
            colour: true,
            ascii: false,
        };
        let mut screen = Self {
            app,
            size: (80, 24),
            theme,
            now: Instant::now(),
            effects: Vec::new(),
        };
        screen.receive(messages);
        screen
    }

    pub(super) fn exact() -> Self {
        Self::new(true, stream::exact().iter().cloned())
    }

    pub(super) fn receive(&mut self, messages: impl IntoIterator<Item = Message>) {
        for message in messages {
            let stored = self.app.playback.archive().intake().store(message);
            self.send(Event::Message(stored));
        }
        self.app.renew_table();
        self.app.renew_findings();
    }

    pub(super) fn send(&mut self, event: Event) {
        self.effects.extend(self.app.update(event, self.now));
    }

    pub(super) fn wait(&mut self, seconds: f64) -> &mut Self {
        self.now += Duration::from_secs_f64(seconds);
        self.send(Event::Time);
        self
    }

    /// `↓`, `↑`, `→` and `←` are the arrows, `⇟` is Page Down and `␛` is Esc.
    pub(super) fn keys(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let code = match key {
                '↓' => KeyCode::Down,
                '↑' => KeyCode::Up,
                '→' => KeyCode::Right,
                '←' => KeyCode::Left,
                '⇟' => KeyCode::PageDown,
                '␛' => KeyCode::Esc,
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                other => KeyCode::Char(other),
            };
            self.picture();
            self.send(Event::Terminal(Input::Key(KeyEvent::from(code))));
        }
        self
    }

    /// Over the first place that shows `text`.
    pub(super) fn mouse(&mut self, kind: MouseEventKind, text: &str) -> &mut Self {
        let shown = self.text();
        let place = |(row, line): (&str, u16)| Some((row[..row.find(text)?].width() as u16, line));
        let (column, row) = shown.lines().zip(0..).find_map(place).unwrap();
        let modifiers = KeyModifiers::NONE;
        self.send(Event::Terminal(Input::Mouse(MouseEvent {
            kind,
            column,
            row,
            modifiers,
        })));
        self
    }

    pub(super) fn picture(&mut self) -> Buffer {
        let mut terminal =
            ratatui::Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        self.app.refresh();
        let painted = terminal.draw(|frame| {
            self.app.geometry = draw(frame, &self.app);
            self.theme.apply(frame.buffer_mut());
        });
        painted.unwrap().buffer.clone()
    }

    /// A wide character is followed by the blank cell that it covers.
    pub(super) fn text(&mut self) -> String {
        let picture = self.picture();
        let line = |cells: &[ratatui::buffer::Cell]| {
            cells.iter().map(|cell| cell.symbol()).collect::<String>()
        };
        picture
            .content
            .chunks(self.size.0.into())
            .map(|cells| line(cells).trim_end().to_owned() + "\n")
            .collect()
    }

    #[track_caller]
    pub(super) fn shows(&mut self, wanted: &str) -> &mut Self {
        let shown = self.text();
        assert!(shown.contains(wanted), "no {wanted:?} in:\n{shown}");
        self
    }

    #[track_caller]
    pub(super) fn lacks(&mut self, unwanted: &str) -> &mut Self {
        let shown = self.text();
        assert!(!shown.contains(unwanted), "{unwanted:?} in:\n{shown}");
        self
    }
}
