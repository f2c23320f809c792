//! Runs the screen: feeds it events, draws it, and carries out what it asks for.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use super::draw::draw;
use super::state::{App, Effect, Event, Recording, Settings};
use super::terminal::{Input, Terminal};
use crate::archive::Archive;
use crate::error::Result;
use crate::format::{Destination, Recorder};
use crate::model::{Message, now_ns};
use crate::report::units;
use crate::schedule::Budget;
use crate::source::{self, Launched, Remote, Source};

/// Records that come faster than this share a frame. A key press is drawn at once.
const FRAME: Duration = Duration::from_millis(30);
/// Sorting and judging the rows may take this share of the time as records come. The numbers in the
/// rows of single classes are always the latest.
const TABLE_SHARE: f64 = 0.02;
const VERDICT_SHARE: f64 = 0.003;
/// After this long with no record, the stale table is rebuilt and drawn.
const LULL: Duration = Duration::from_millis(250);
/// A program says goodbye a moment before it exits.
const EXITING: Duration = Duration::from_millis(300);
const OUTPUT_POLL: Duration = Duration::from_millis(200);
const READER_NICENESS: i32 = 7;
const MAX_LINE_BYTES: u64 = 4096;

pub(crate) struct Session<'a> {
    /// Holds the messages that have come already, and their source.
    pub archive: Archive,
    pub source: Option<Box<dyn Source>>,
    /// This is `None` in a replay.
    pub remote: Option<Arc<dyn Remote>>,
    pub recorder: Option<Recorder>,
    /// A program that we started, and the file that it writes to.
    pub program: Option<(&'a mut Launched, File)>,
}

#[derive(Default)]
pub(crate) struct Ending {
    /// These are printed once the terminal is restored.
    pub notes: Vec<String>,
    pub stop_program: bool,
}

struct Shell<'a> {
    app: App,
    remote: Option<Arc<dyn Remote>>,
    program: Option<&'a mut Launched>,
    ending: Ending,
    table_budget: Budget,
    verdict_budget: Budget,
}

pub(crate) fn watch(
    mut terminal: Terminal,
    session: Session,
    settings: Settings,
) -> Result<Ending> {
    let Session {
        archive,
        source,
        remote,
        recorder,
        program,
    } = session;
    let (program, output) = program.unzip();
    let intake = archive.intake();
    let mut app = App::new(settings, archive, remote.is_some(), output.is_some());
    if let Some(recorder) = recorder {
        app.recording = Some(Recording {
            bytes: app.playback.archive().start_recording(recorder)?,
        });
    }
    if let Some(source) = source {
        let inputs = terminal.sender();
        let gives_way = Once::new();
        source::pump(source, move |message| {
            // On busy cores a key is answered first. Linux takes this for one thread.
            gives_way.call_once(|| _ = rustix::process::nice(READER_NICENESS));
            inputs.send(Input::Message(intake.store(message))).is_ok()
        });
    }
    if let Some(output) = output {
        let inputs = terminal.sender();
        std::thread::spawn(move || follow(output, &inputs));
    }
    let table_budget = Budget::new(TABLE_SHARE);
    let verdict_budget = Budget::new(VERDICT_SHARE);
    let ending = Ending::default();
    let mut shell = Shell {
        app,
        remote,
        program,
        ending,
        table_budget,
        verdict_budget,
    };
    shell.run(&mut terminal)?;
    shell.stop_recording();
    Ok(shell.ending)
}

impl Shell<'_> {
    fn run(&mut self, terminal: &mut Terminal) -> Result<()> {
        let mut draw_at = Some(Instant::now());
        let mut answers_key = false;
        loop {
            if draw_at.take_if(|at| *at <= Instant::now()).is_some() {
                if !std::mem::take(&mut answers_key) {
                    self.renew();
                }
                self.draw(terminal)?;
                draw_at = self.next_renewal();
            }
            let next = draw_at.into_iter().chain(self.app.wake_at()).min();
            let input = terminal.wait(next.map(|at| at.saturating_duration_since(Instant::now())));
            let now = Instant::now();
            let mut due = self.app.drawn_at.map_or(now, |drawn| drawn + FRAME);
            let event = match input {
                Some(Input::Terminal(event)) => {
                    if !event
                        .as_mouse_event()
                        .is_some_and(|mouse| mouse.kind.is_moved())
                    {
                        (due, answers_key) = (now, true);
                    }
                    self.app.program_runs = self
                        .program
                        .as_mut()
                        .is_some_and(|program| program.exit_status().is_none());
                    Event::Terminal(event)
                }
                Some(Input::Message(message)) => {
                    self.follow_recording(message.recording.as_ref());
                    if let (Message::End(_), Some(program)) = (&message.message, &mut self.program)
                    {
                        self.app.program_status = program.exit_code_by(now + EXITING);
                    }
                    Event::Message(message)
                }
                Some(Input::Output(lines)) => Event::Output(lines),
                Some(Input::Suspend) => Event::Suspend,
                Some(Input::Hangup) => return Ok(()),
                Some(Input::Look) | None => Event::Time,
            };
            draw_at = Some(draw_at.map_or(due, |at| at.min(due)));
            match self.app.update(event, now) {
                Some(Effect::Quit { stop_program }) => {
                    self.ending.stop_program = stop_program;
                    return Ok(());
                }
                Some(Effect::Suspend) => terminal.suspend()?,
                Some(Effect::ToggleRecording) if self.app.recording.is_some() => {
                    self.stop_recording()
                }
                Some(Effect::ToggleRecording) => self.start_recording(),
                Some(Effect::Request(request)) => {
                    if let Some(Err(error)) =
                        self.remote.as_ref().map(|remote| remote.request(&request))
                    {
                        self.app.warn(&error);
                    }
                }
                None => {}
            }
        }
    }

    fn renew(&mut self) {
        if self.app.is_table_stale {
            within(&mut self.table_budget, || self.app.renew_table());
        }
        if self.app.are_findings_stale {
            within(&mut self.verdict_budget, || self.app.renew_findings());
        }
    }

    /// Returns when to renew what is stale, if no more records come.
    fn next_renewal(&self) -> Option<Instant> {
        let now = Instant::now();
        let table = self.app.is_table_stale.then(|| self.table_budget.debt(now));
        let verdict = self
            .app
            .are_findings_stale
            .then(|| self.verdict_budget.debt(now));
        table
            .into_iter()
            .chain(verdict)
            .min()
            .map(|wait| now + wait.max(LULL))
    }

    fn draw(&mut self, terminal: &mut Terminal) -> Result<()> {
        self.app.refresh();
        self.app.geometry = terminal.draw(|frame| draw(frame, &self.app))?;
        self.app.drawn_at = Some(Instant::now());
        Ok(())
    }

    /// A recording that fails stops, and the screen goes on.
    fn follow_recording(&mut self, progress: Option<&Result<u64>>) {
        match (progress, &mut self.app.recording) {
            (Some(Ok(bytes)), Some(recording)) => recording.bytes = *bytes,
            (Some(Err(error)), _) => {
                self.app.recording = None;
                self.app.warn(error);
                self.ending.notes.push(error.to_string());
            }
            _ => {}
        }
    }

    fn start_recording(&mut self) {
        let history = self.app.playback.present();
        let time = units::timestamp(now_ns()).replace([':', '-', '.'], "");
        let path = format!(
            "heaptop-{}-{time}.heaptop",
            history.description.pid.unwrap_or(0)
        );
        let destination = Destination {
            path: path.clone().into(),
            overwrite: false,
        };
        // People press the key when they have seen something, so the file needs what led to that.
        let archive = self.app.playback.archive();
        match Recorder::create(&destination, None)
            .and_then(|recorder| archive.start_recording(recorder))
        {
            Ok(bytes) => {
                self.app.recording = Some(Recording { bytes });
                self.app.tell(format!("Recording to {path}"));
            }
            Err(error) => self.app.warn(&error),
        }
    }

    fn stop_recording(&mut self) {
        self.app.recording = None;
        if let Some(recorder) = self.app.playback.archive().stop_recording() {
            let size = units::bytes(recorder.bytes());
            let path = recorder.path().display();
            let note = format!("Recorded {size} to {path}");
            self.app.tell(&note);
            self.ending.notes.push(note);
        }
    }
}

/// Runs `work` if the budget allows it, and charges the budget for its time.
fn within(budget: &mut Budget, work: impl FnOnce()) {
    let began = Instant::now();
    if budget.allows(began) {
        work();
        budget.spend(Instant::now(), began.elapsed());
    }
}

/// Follows the file as `tail -f` does. The program writes to a file so that it never waits for us.
fn follow(output: File, inputs: &SyncSender<Input>) {
    let mut reader = BufReader::new(output);
    let mut line = Vec::new();
    let mut lines = Vec::new();
    loop {
        let read = reader
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)
            .unwrap_or(0);
        if line.ends_with(b"\n")
            || line.len() as u64 >= MAX_LINE_BYTES
            || (read == 0 && lines.is_empty() && !line.is_empty())
        {
            lines.push(String::from_utf8_lossy(line.trim_ascii_end()).into_owned());
            line.clear();
        }
        if read == 0 || lines.len() >= 1000 {
            if !lines.is_empty()
                && inputs
                    .send(Input::Output(std::mem::take(&mut lines)))
                    .is_err()
            {
                return;
            }
            if read == 0 {
                std::thread::sleep(OUTPUT_POLL);
            }
        }
    }
}
