//! Owns the terminal, and gives it back on quit, error, panic and signal.

use std::io::{self, IsTerminal, Stdout};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::time::Duration;

use crossterm::event::{DisableMouseCapture, EnableMouseCapture};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;

use super::Theme;
use crate::archive::Stored;
use crate::error::{Error, Explain, Result};

/// When this many inputs are waiting the source waits too, and a live target drops records.
const BACKLOG: usize = 4;

static TAKEN: AtomicBool = AtomicBool::new(false);

/// The screen waits for these inputs.
pub(super) enum Input {
    Terminal(crossterm::event::Event),
    Message(Stored),
    /// A program that we started has written these lines.
    Output(Vec<String>),
    Suspend,
    /// A signal to end has come, or the terminal is gone.
    Hangup,
    /// A key is waiting.
    Look,
}

pub(crate) struct Terminal {
    /// The drop of ratatui's terminal shows the cursor, and panics if the terminal has been closed.
    /// [`give_back`] does that work instead.
    screen: ManuallyDrop<ratatui::Terminal<CrosstermBackend<Stdout>>>,
    theme: Theme,
    mouse: bool,
    sender: SyncSender<Input>,
    inputs: Receiver<Input>,
    /// These go before the records that are waiting.
    keys: Receiver<crossterm::event::Event>,
}

impl Terminal {
    /// Fails if there is no terminal to draw on. Call it before touching a target.
    pub(crate) fn check() -> Result<()> {
        if io::stdout().is_terminal() {
            return Ok(());
        }
        Err(Error::new(
            "the screen needs a terminal, and standard output is not one",
            "Use `heaptop record`, `report` or `export` in a script, and `ssh -t` from afar.",
        ))
    }

    pub(crate) fn open(theme: Theme, mouse: bool) -> Result<Self> {
        Self::check()?;
        explained(Self::try_open(theme, mouse))
    }

    fn try_open(theme: Theme, mouse: bool) -> io::Result<Self> {
        let (sender, inputs) = sync_channel(BACKLOG);
        let (typed, keys) = channel();
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP])?;
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report_panic(panic);
            // A screen whose source has died would only sit there.
            std::process::exit(101);
        }));
        let screen =
            ManuallyDrop::new(ratatui::Terminal::new(CrosstermBackend::new(io::stdout()))?);
        let terminal = Self {
            screen,
            theme,
            mouse,
            sender,
            inputs,
            keys,
        };
        terminal.take()?;

        let to_screen = terminal.sender();
        let from_signals = terminal.sender();
        std::thread::spawn(move || {
            for signal in signals.forever() {
                let _ = from_signals.send(if signal == SIGTSTP {
                    Input::Suspend
                } else {
                    Input::Hangup
                });
            }
        });
        std::thread::spawn(move || {
            while let Ok(event) = crossterm::event::read() {
                let _ = typed.send(event);
                let _ = to_screen.try_send(Input::Look);
            }
            let _ = to_screen.send(Input::Hangup);
        });
        Ok(terminal)
    }

    fn take(&self) -> io::Result<()> {
        crossterm::terminal::enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        execute!(io::stdout(), EnterAlternateScreen, cursor::Hide)?;
        if self.mouse {
            execute!(io::stdout(), EnableMouseCapture)
        } else {
            Ok(())
        }
    }

    pub(super) fn sender(&self) -> SyncSender<Input> {
        self.sender.clone()
    }

    pub(super) fn wait(&self, timeout: Option<Duration>) -> Option<Input> {
        loop {
            let next = || match timeout {
                Some(timeout) => self.inputs.recv_timeout(timeout).ok(),
                None => self.inputs.recv().ok(),
            };
            match self.keys.try_recv().map(Input::Terminal).ok().or_else(next) {
                Some(Input::Look) => {}
                input => return input,
            }
        }
    }

    pub(super) fn draw<T: Default>(&mut self, paint: impl FnOnce(&mut Frame) -> T) -> Result<T> {
        let mut painted = T::default();
        let drawn = self.screen.draw(|frame| {
            painted = paint(frame);
            self.theme.apply(frame.buffer_mut());
        });
        // A terminal that has been closed is no error: it ends the screen as a hangup does.
        if drawn.is_err() && !io::stdout().is_terminal() {
            let _ = self.sender.try_send(Input::Hangup);
        } else {
            explained(drawn)?;
        }
        Ok(painted)
    }

    /// Stops this process until the shell continues it.
    pub(super) fn suspend(&mut self) -> Result<()> {
        give_back();
        explained(signal_hook::low_level::raise(SIGSTOP).and_then(|()| self.take()))?;
        // Forgets what was on the screen. Unlike `clear`, it does not ask the terminal anything.
        let size = explained(self.screen.size())?;
        explained(self.screen.resize(size.into()))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}

fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(
            io::stdout(),
            DisableMouseCapture,
            LeaveAlternateScreen,
            cursor::Show
        );
        let _ = crossterm::terminal::disable_raw_mode();
    }
}

fn explained<T>(result: io::Result<T>) -> Result<T> {
    result.explain(
        "cannot use the terminal",
        "Run heaptop in an interactive terminal.",
    )
}
