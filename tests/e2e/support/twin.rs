//! Runs a program twice, unwatched and watched, and compares its output and its exit status.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use heaptop::model::Record;

use super::java::Jdk;
use super::program::Program;
use super::sandbox::wrapped;
use super::tool::Tool;
use super::{heaptop, records, until};

/// A small program of one runtime. It says `ready`, and answers each line with a number by allocating.
#[derive(Clone)]
pub struct Subject {
    pub runtime: Runtime,
    /// Such as `jdk25`.
    pub version: String,
    program: PathBuf,
    words: Vec<String>,
    folder: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Runtime {
    Jvm,
    Python,
    Node,
}

impl Subject {
    pub fn of_jdk(jdk: &Jdk) -> Self {
        let options =
            "-Xmx128m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:ErrorFile=/dev/null -cp . Hoard";
        Self {
            runtime: Runtime::Jvm,
            version: format!("jdk{}", jdk.release),
            program: jdk.tool("java"),
            words: options.split(' ').map(String::from).collect(),
            folder: jdk.classes().into(),
        }
    }

    pub fn of_python(python: &Tool) -> Self {
        let script = "import sys\nprint('ready', flush=True)\nfor line in sys.stdin:\n \
            kept = [bytearray(50_000) for _ in range(int(line) // 1000)]\n print(len(kept), flush=True)";
        Self::of_tool(Runtime::Python, python, &["-c", script])
    }

    pub fn of_node(node: &Tool) -> Self {
        let script = "require('readline').createInterface({input: process.stdin}).on('line', line => \
            console.log(String(Array.from({length: +line}, () => ({})).length))); console.log('ready')";
        Self::of_tool(Runtime::Node, node, &["--inspect-port=0", "-e", script])
    }

    fn of_tool(runtime: Runtime, tool: &Tool, words: &[&str]) -> Self {
        let words = words.iter().map(|&word| word.into()).collect();
        Self {
            runtime,
            version: tool.version.clone(),
            program: tool.path.clone(),
            words,
            folder: "/usr".into(),
        }
    }

    pub fn command(&self, wrapper: &str) -> Command {
        wrapped(
            wrapper,
            Command::new(&self.program)
                .args(&self.words)
                .current_dir(&self.folder),
        )
    }

    /// Returns `None` if it cannot run so.
    pub fn start(&self, wrapper: &str) -> Option<Program> {
        let mut program = Program::start(&mut self.command(wrapper));
        // A JVM may warn of its sandbox first.
        std::iter::from_fn(|| program.next_line())
            .any(|line| line == "ready")
            .then_some(program)
    }
}

/// What came of an attach.
#[derive(Debug)]
pub enum Outcome {
    /// The notes of the records say what heaptop had to do without.
    Watched {
        notes: String,
    },
    Refused {
        message: String,
        after: Duration,
    },
    /// The program does not run under these conditions, watched or not.
    CannotRun,
}

/// The conditions of one comparison.
pub struct Twins<'a> {
    pub subject: &'a Subject,
    /// The start of the program's command line.
    pub wrapper: &'a str,
    /// The start of heaptop's.
    pub monitor_wrapper: &'a str,
    /// This is given the program's pid once it is ready.
    pub tighten: &'a dyn Fn(&str),
    /// The line that the program is given. Each unit is some 50 bytes.
    pub work: &'a str,
    /// With `--census` among heaptop's options, the program gets its work after a census.
    pub options: &'a [&'a str],
}

impl<'a> Twins<'a> {
    pub fn under(subject: &'a Subject, wrapper: &'a str) -> Self {
        Self {
            subject,
            wrapper,
            monitor_wrapper: "",
            tighten: &|_| (),
            work: "1000000",
            options: &[],
        }
    }

    /// Panics if the attach makes a difference to the program.
    #[track_caller]
    pub fn compare(&self, name: &str) -> Outcome {
        let Some(unwatched) = self
            .start()
            .map(|(program, _)| exercise(program, self.work))
            .filter(|run| run.0 == Some(0))
        else {
            return Outcome::CannotRun;
        };
        let (program, pid) = self.start().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let began = Instant::now();
        let path = folder.path().join("twin.heaptop");
        let mut record = wrapped(self.monitor_wrapper, &heaptop(&["record", &pid, "-o", "-"]));
        // A walk needs nothing of the program, and would stand in for an agent that was refused.
        record.arg("--no-walk");
        record
            .args(self.options)
            .stdout(std::fs::File::create(&path).unwrap())
            .stderr(Stdio::piped());
        let mut monitor = record.spawn().unwrap();
        let is_census = |record: &Record| {
            if self.subject.runtime == Runtime::Node {
                record.heap > 0
            } else {
                !record.partial
            }
        };
        let is_table = |record: &Record| {
            !record.classes.is_empty() && (!self.options.contains(&"--census") || is_census(record))
        };
        let is_watched = until("a record or a refusal", || {
            match monitor.try_wait().unwrap() {
                Some(_) => Some(false),
                None => records(&path).iter().any(is_table).then_some(true),
            }
        });
        let after = began.elapsed();
        let watched = exercise(program, self.work);
        let output = monitor.wait_with_output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(watched, unwatched, "{name}: {said}");
        if is_watched {
            return Outcome::Watched { notes: said };
        }
        assert_eq!(
            (output.status.code(), said.lines().count()),
            (Some(2), 2),
            "{name}: {said}"
        );
        Outcome::Refused {
            message: said,
            after,
        }
    }

    fn start(&self) -> Option<(Program, String)> {
        let program = self.subject.start(self.wrapper)?;
        // A wrapper for a new pid namespace stays as the program's parent.
        let pid = program.children().pop().unwrap_or_else(|| program.pid());
        (self.tighten)(&pid);
        Some((program, pid))
    }
}

/// Gives the program its work. Returns its exit status and its output.
fn exercise(mut program: Program, work: &str) -> (Option<i32>, Vec<String>) {
    program.try_say(work);
    program.close_input();
    // What a JVM logs has the time in it.
    let lines = std::iter::from_fn(|| program.next_line())
        .filter(|line| !line.starts_with('['))
        .collect();
    (program.wait().code(), lines)
}

/// Checks outcomes against what is expected, and prints how many there were of each kind.
#[derive(Default)]
pub struct Tally {
    watched: usize,
    refused: usize,
    cannot_run: usize,
    slowest_refusal: Duration,
}

impl Tally {
    /// `cause` is what a refusal must say. Without one, the program must be watched.
    #[track_caller]
    pub fn expect(&mut self, name: &str, outcome: Outcome, cause: Option<&str>) {
        match (&outcome, cause) {
            (Outcome::Watched { .. }, None) | (Outcome::CannotRun, _) => {}
            (Outcome::Refused { message, .. }, Some(cause)) if message.contains(cause) => {}
            // A JVM falls back to class histograms, and says why.
            (Outcome::Watched { notes }, Some(cause))
                if notes.contains("histograms only") && notes.contains(cause) => {}
            _ => panic!("{name}: expected {cause:?}, got {outcome:?}"),
        }
        self.count(name, &outcome);
    }

    pub fn count(&mut self, name: &str, outcome: &Outcome) {
        match outcome {
            Outcome::Watched { .. } => self.watched += 1,
            Outcome::Refused { after, .. } => {
                self.refused += 1;
                self.slowest_refusal = self.slowest_refusal.max(*after);
            }
            Outcome::CannotRun => {
                self.cannot_run += 1;
                println!("{name}: the program does not run so");
            }
        }
    }

    /// A test must not pass because nothing ran.
    #[track_caller]
    pub fn finish(self, version: &str, what: &str) {
        let Self {
            watched,
            refused,
            cannot_run,
            slowest_refusal,
        } = self;
        println!(
            "{version}, {what}: {watched} watched, {refused} refused within {slowest_refusal:.1?}, {cannot_run} cannot run"
        );
        assert!(watched + refused > cannot_run);
    }
}
