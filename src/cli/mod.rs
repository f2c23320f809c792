//! The command line. One file a command.

mod answer;
mod attach;
mod check;
mod demo;
mod diff;
mod export;
mod input;
mod manual;
mod options;
mod pick;
mod ps;
mod record;
mod replay;
mod report;
mod run;
mod serve;
mod stream;
mod why;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::error::{Error, Explain, Result};
use crate::source;
use crate::support::{debug, log};

const EXAMPLES: &str = "\
Examples:
  heaptop                              choose a process
  heaptop why 4182                     say what is leaking, within a minute
  heaptop 4182 --record shop.heaptop   watch a JVM, Python, Node or Dart, and record it
  heaptop run -- node app.js           start a program and watch it
  heaptop replay shop.heaptop          look at the recording later
  heaptop demo                         watch a built-in program that leaks";

macro_rules! examples {
    ($($line:literal),*) => { concat!("Examples:", $("\n  ", $line),*) };
}

/// top for garbage-collected heaps
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// A pid, the name of one attachable process, or the URI of a Dart VM service; with none, heaptop lets you choose
    target: Option<String>,
    #[command(flatten)]
    live: options::Live,
}

#[derive(Subcommand)]
enum Command {
    /// List the processes that can be watched, without touching them
    #[command(after_help = examples!("heaptop ps", "sudo heaptop ps --json"))]
    Ps(ps::Args),
    /// Say what holds the memory, and which line is leaking
    #[command(after_help = examples!("heaptop why 4182", "heaptop why 4182 --duration 5m --record shop.heaptop", "heaptop why --json shop.heaptop"))]
    Why(why::Args),
    /// Watch a running process; `heaptop TARGET` is short for this
    #[command(after_help = examples!("heaptop attach 4182", "heaptop attach app.py --exact", "heaptop attach http://127.0.0.1:8181/TOKEN=/"))]
    Attach(attach::Args),
    /// Start a program and watch it
    #[command(after_help = examples!("heaptop run -- java -jar shop.jar", "heaptop run --record shop.heaptop -- npm start"))]
    Run(run::Args),
    /// Watch the built-in runtime
    #[command(after_help = examples!("heaptop demo --workload steady"))]
    Demo(demo::Args),
    /// Record a process with no screen
    #[command(after_help = examples!("heaptop record 4182 -o shop.heaptop --max-size 100MiB", "heaptop record -o tests.heaptop -- python -m pytest"))]
    Record(record::Args),
    /// Show a recording on the screen
    #[command(after_help = format!("{}\n\n{}", examples!("heaptop replay shop.heaptop", "ssh host heaptop record 4182 -o - | heaptop replay -"), input::FORMATS))]
    Replay(replay::Args),
    /// Sum up a recording, and name its suspects
    #[command(after_help = format!("{}\n\n{}", examples!("heaptop report shop.heaptop", "heaptop report --json histogram-*.txt"), input::FORMATS))]
    Report(report::Args),
    /// Write a recording in another format
    #[command(after_help = format!("{}\n\n{}", examples!("heaptop export shop.heaptop --format csv --filter shop. -o shop.csv"), input::FORMATS))]
    Export(export::Args),
    /// Show what grew between two recordings
    #[command(after_help = format!("{}\n\n{}", examples!("heaptop diff before.heaptop after.heaptop"), input::FORMATS))]
    Diff(diff::Args),
    /// Fail if a program leaks or breaks another rule, as a gate for CI
    #[command(after_help = format!("{}\n\n{}", examples!("heaptop check --no-leaks -- pytest", "heaptop check tests.heaptop --no-leaks --max-live 'Session=10MiB'"), input::FORMATS))]
    Check(check::Args),
    /// Keep watch on many processes, and serve their metrics to Prometheus
    #[command(after_help = examples!("heaptop serve 4182 4190", "heaptop serve --match 'java .*shop' --record-dir /var/lib/heaptop"))]
    Serve(serve::Args),
    /// Write the completions for a shell
    #[command(after_help = examples!("heaptop completions bash > ~/.local/share/bash-completion/completions/heaptop"))]
    Completions { shell: clap_complete::Shell },
    /// Write the man page
    #[command(after_help = examples!("heaptop man | man -l -"))]
    Man,
    #[command(name = source::HELPER, hide = true)]
    Helper { pid: u32 },
}

/// Runs the `heaptop` command with this process's arguments.
pub fn run() -> ExitCode {
    let cli = Cli::parse_from(command_first(std::env::args_os().collect()));
    open_log()
        .and_then(|()| run_command(cli))
        .unwrap_or_else(|error| {
            if error.is_unread() {
                return ExitCode::SUCCESS;
            }
            debug!("failed: {}", error.cause());
            say(format_args!("heaptop: {error}"));
            ExitCode::from(2)
        })
}

/// The screen owns the terminal, so the log goes to the file that `HEAPTOP_LOG` names.
fn open_log() -> Result<()> {
    let Some(path) = std::env::var_os("HEAPTOP_LOG").filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    log::open(
        File::options()
            .append(true)
            .create(true)
            .open(&path)
            .explain(
                format_args!("cannot open the log {}", path.display()),
                "Set HEAPTOP_LOG to a file that you can write, or unset it.",
            )?,
    );
    debug!("heaptop {} has started", env!("CARGO_PKG_VERSION"));
    Ok(())
}

fn run_command(cli: Cli) -> Result<ExitCode> {
    match (cli.command, cli.target) {
        (None, None) => pick::run(cli.live),
        (None, Some(target)) => attach::run(attach::Args {
            target,
            live: cli.live,
        }),
        (Some(Command::Ps(args)), _) => ps::run(&args),
        (Some(Command::Why(args)), _) => why::run(&args),
        (Some(Command::Attach(args)), _) => attach::run(args),
        (Some(Command::Run(args)), _) => run::run(args),
        (Some(Command::Demo(args)), _) => demo::run(args),
        (Some(Command::Record(args)), _) => record::run(&args),
        (Some(Command::Replay(args)), _) => replay::run(args),
        (Some(Command::Report(args)), _) => report::run(&args),
        (Some(Command::Export(args)), _) => export::run(&args),
        (Some(Command::Diff(args)), _) => diff::run(args),
        (Some(Command::Check(args)), _) => check::run(&args),
        (Some(Command::Serve(args)), _) => serve::run(args),
        (Some(Command::Completions { shell }), _) => manual::completions(shell, Cli::command()),
        (Some(Command::Man), _) => manual::man(Cli::command()),
        (Some(Command::Helper { pid }), _) => {
            source::run_helper(pid);
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// Lets options come before the command, as in `heaptop --ascii demo`, where clap would take the
/// command for a process's name.
fn command_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let cli = Cli::command();
    let takes_value = |word: &OsString| {
        let long = word.to_str().and_then(|word| word.strip_prefix("--"));
        cli.get_arguments().any(|argument| {
            argument.get_long() == long && long.is_some() && argument.get_action().takes_values()
        })
    };
    let is_operand = |at: &usize| {
        !words[*at].as_encoded_bytes().starts_with(b"-") && !takes_value(&words[at - 1])
    };
    if let Some(at) = (1..words.len())
        .find(is_operand)
        .filter(|&at| cli.find_subcommand(&words[at]).is_some())
    {
        words[1..=at].rotate_right(1);
    }
    words
}

/// Writes a line to standard error. Unlike `eprintln`, it does not panic if the terminal has gone.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Writes a command's result. A reader that has had enough is no error.
fn deliver<W: Write>(
    out: W,
    write: impl FnOnce(&mut BufWriter<W>) -> io::Result<()>,
) -> Result<ExitCode> {
    let mut out = BufWriter::new(out);
    match written(write(&mut out).and_then(|()| out.flush())) {
        Err(error) if !error.is_unread() => Err(error),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn written<T>(result: io::Result<T>) -> Result<T> {
    result.map_err(|error| {
        Error::writing(
            &error,
            "cannot write the output",
            "Make room, or send it elsewhere.",
        )
    })
}
