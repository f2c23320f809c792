//! The real executable in a pseudo-terminal, seen through a terminal emulator.

use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use portable_pty::{Child, ChildKiller, CommandBuilder, PtyPair, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

use super::{HEAPTOP, TIMEOUT, stdout_of, until};

pub const DOWN: &str = "\x1b[B";
pub const ENTER: &str = "\r";

pub struct Pty {
    pair: PtyPair,
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    emulator: Arc<Mutex<vt100::Parser>>,
    changed: Arc<Condvar>,
}

impl Pty {
    pub fn heaptop(folder: &Path, args: &[&str]) -> Self {
        Self::start(folder, HEAPTOP, args)
    }

    pub fn run(folder: &Path, command: &Command) -> Self {
        let args = Vec::from_iter(command.get_args().map(|arg| arg.to_str().unwrap()));
        Self::start(folder, command.get_program().to_str().unwrap(), &args)
    }

    /// At 80 by 24.
    pub fn start(folder: &Path, program: &str, args: &[&str]) -> Self {
        let pair = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut command = CommandBuilder::new(program);
        command.args(args);
        command.cwd(folder);
        command.env("TMPDIR", folder);
        command.env_remove("NO_COLOR");
        let child = pair.slave.spawn_command(command).unwrap();
        let emulator = Arc::new(Mutex::new(vt100::Parser::new(cells(24), cells(80), 0)));
        let mut output = pair.master.try_clone_reader().unwrap();
        let shared = emulator.clone();
        let changed = Arc::new(Condvar::new());
        let tell = changed.clone();
        std::thread::spawn(move || {
            let mut bytes = [0; 1 << 16];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                shared.lock().unwrap().process(&bytes[..count]);
                tell.notify_all();
            }
        });
        Self {
            keyboard: pair.master.take_writer().unwrap(),
            pair,
            child,
            emulator,
            changed,
        }
    }

    pub fn keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, cols: u16, rows: u16) {
        self.emulator
            .lock()
            .unwrap()
            .screen_mut()
            .set_size(cells(rows), cells(cols));
        self.pair
            .master
            .resize(PtySize {
                rows,
                cols,
                ..PtySize::default()
            })
            .unwrap();
    }

    #[track_caller]
    pub fn until<T>(&self, what: &str, check: impl Fn(&vt100::Screen) -> Option<T>) -> T {
        let deadline = Instant::now() + TIMEOUT;
        let mut emulator = self.emulator.lock().unwrap();
        loop {
            let screen = emulator.screen();
            if let Some(found) = check(screen) {
                return found;
            }
            assert!(
                Instant::now() < deadline,
                "timed out waiting for {what}:\n{}",
                text(screen)
            );
            emulator = self
                .changed
                .wait_timeout(emulator, Duration::from_secs(1))
                .unwrap()
                .0;
        }
    }

    /// Waits until the screen has all of `texts`, and returns it.
    #[track_caller]
    pub fn shows(&self, texts: &[&str]) -> String {
        let has_all = |shown: &String| texts.iter().all(|text| shown.contains(text));
        self.until(&format!("{texts:?}"), |screen| {
            Some(text(screen)).filter(has_all)
        })
    }

    pub fn pid(&self) -> String {
        self.child.process_id().unwrap().to_string()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(
            Pid::from_raw(self.child.process_id().unwrap() as i32).unwrap(),
            signal,
        )
        .unwrap();
    }

    pub fn is_raw(&self) -> bool {
        let terminal = self.pair.master.tty_name().unwrap();
        stdout_of(Command::new("stty").args(["-a", "-F"]).arg(terminal)).contains("-icanon")
    }

    #[track_caller]
    pub fn is_given_back(&self) {
        let no_mouse =
            |screen: &vt100::Screen| screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None;
        self.until("the normal screen", |screen| {
            (!screen.alternate_screen() && !screen.hide_cursor() && no_mouse(screen)).then_some(())
        });
        until("the terminal's normal mode", || {
            (!self.is_raw()).then_some(())
        });
    }

    /// Waits for the exit, and checks that the terminal is as it was.
    #[track_caller]
    pub fn exit_code(&mut self) -> u32 {
        let status = until("heaptop to exit", || self.child.try_wait().unwrap());
        self.is_given_back();
        status.exit_code()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

/// Runs a line of the shell, and closes the terminal once it has shown `text`. [`Pty`] cannot do
/// that, since its reader keeps the terminal open.
pub fn exit_code_once_closed(folder: &Path, line: &str, is_controlling: bool, text: &str) -> u32 {
    let PtyPair { master, slave } = native_pty_system().openpty(PtySize::default()).unwrap();
    let mut command = CommandBuilder::new("sh");
    command.args(["-c", line]);
    command.cwd(folder);
    command.set_controlling_tty(is_controlling);
    let mut child = slave.spawn_command(command).unwrap();
    drop(slave);
    let mut output = master.try_clone_reader().unwrap();
    let text = text.to_owned();
    let reader = std::thread::spawn(move || {
        let mut emulator = vt100::Parser::new(cells(24), cells(80), 0);
        let mut bytes = [0; 4096];
        while !emulator.screen().contents().contains(&text) {
            let count = output.read(&mut bytes).unwrap();
            assert!(count > 0, "no {text} in:\n{}", emulator.screen().contents());
            emulator.process(&bytes[..count]);
        }
    });
    let mut guard = KillOnDrop(Some(child.clone_killer()));
    until("the screen", || reader.is_finished().then_some(()));
    reader.join().unwrap();
    drop(master);
    let status = until("the exit", || child.try_wait().unwrap());
    guard.0 = None;
    status.exit_code()
}

struct KillOnDrop(Option<Box<dyn ChildKiller + Send + Sync>>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
        }
    }
}

fn cells(count: u16) -> std::num::NonZeroU16 {
    count.try_into().unwrap()
}

pub fn text(screen: &vt100::Screen) -> String {
    screen
        .rows(0, screen.size().1.get())
        .collect::<Vec<_>>()
        .join("\n")
}

/// The first word of each row of the class table, below its total.
pub fn class_names(screen: &vt100::Screen) -> Vec<String> {
    let rows = screen
        .rows(0, screen.size().1.get())
        .skip_while(|row| !row.starts_with(" All "))
        .skip(1);
    let rows = rows.take_while(|row| !row.starts_with('╭'));
    rows.filter_map(|row| row.split_whitespace().next().map(str::to_owned))
        .collect()
}
