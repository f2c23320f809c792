//! `heaptop demo`

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::options::Live;
use super::{deliver, stream};
use crate::demo::{Demo, Workload};
use crate::error::{Error, Explain, Result};
use crate::source::{Attachment, Launched, Options};

const START_UP: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(super) struct Args {
    /// What the built-in program does
    #[arg(long, value_enum, default_value = "leak")]
    workload: Workload,
    /// Run the runtime alone, to be attached by pid; at the end it prints its average histogram
    #[arg(long, conflicts_with = "record")]
    headless: bool,
    /// Serve this many requests on each thread, as fast as it can, and exit
    #[arg(long, value_name = "COUNT", requires = "headless")]
    requests: Option<u64>,
    /// Exit when standard input closes
    #[arg(long, hide = true)]
    tied: bool,
    #[command(flatten)]
    live: Live,
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    if args.headless {
        return headless(&args);
    }
    args.live.check()?;
    let (attachment, _demo) = start(args.workload, &args.live.watch.options())?;
    let terminal = args.live.screen.open()?;
    args.live
        .show(terminal, attachment, None)
        .map(|_| ExitCode::SUCCESS)
}

/// Runs the demo in a child process, which ends whenever heaptop ends.
pub(super) struct Child(Launched);

impl Drop for Child {
    fn drop(&mut self) {
        self.0.terminate();
        self.0.exit_code_by(Instant::now() + START_UP);
    }
}

pub(super) fn start(workload: Workload, options: &Options) -> Result<(Attachment, Child)> {
    let own = std::env::current_exe().explain("cannot find heaptop itself", "Mount /proc.")?;
    let mut command = Command::new(own);
    command.args([
        "demo",
        "--headless",
        "--tied",
        "--workload",
        workload.name(),
    ]);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0);
    let mut child = Child(Launched::start(&mut command)?);
    let deadline = Instant::now() + START_UP;
    match child.0.attach(options, || Instant::now() > deadline) {
        Ok(Some(attachment)) => Ok((attachment, child)),
        Err(error) if child.0.exit_status().is_none() => Err(error),
        _ => Err(Error::new(
            "the built-in runtime did not start",
            "`heaptop demo --headless` says why.",
        )),
    }
}

fn headless(args: &Args) -> Result<ExitCode> {
    let stop = stream::stop_on_signals()?;
    if args.tied {
        let stop = Arc::clone(&stop);
        std::thread::spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            stop.store(true, Ordering::Relaxed);
        });
    }
    let demo = Demo::start(args.workload).explain(
        "the built-in runtime cannot start",
        "It needs a writable /tmp.",
    )?;
    deliver(io::stdout(), |out| {
        writeln!(
            out,
            "The built-in runtime is running. Watch it with: heaptop {}",
            std::process::id()
        )?;
        out.flush()?;
        demo.run(args.requests, &stop, out)
    })
}
