//! Reading the files that a command is given.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::say;
use crate::analysis::{Findings, HeapHistory, History, Rules};
use crate::error::{Error, Result};
use crate::format::{Event, Files, Warning};
use crate::model::{Message, printable};
use crate::source::Room;

/// Work that ends sooner than this shows no progress bar.
const PROGRESS_BAR_DELAY: Duration = Duration::from_millis(500);

pub(super) const FORMATS: &str = "\
A file is a recording, or what one of these wrote:
  jcmd PID GC.heap_dump FILE, or -XX:+HeapDumpOnOutOfMemoryError
  v8.writeHeapSnapshot(), or node --heapsnapshot-near-heap-limit=1
  jcmd PID GC.class_histogram, or jmap -histo PID; many can be in one file, each after a `date` line
  java -Xlog:classhisto*=trace
  node --trace-gc-object-stats app.js
  node --trace-event-categories disabled-by-default-v8.gc_stats app.js
  getAllocationProfile of the Dart VM service";

#[derive(clap::Args)]
pub(super) struct Input {
    /// A recording or its parts, or the output of other tools, in order; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl Input {
    pub(super) fn find(&self) -> Result<Files> {
        Files::find(&self.files)
    }
}

#[derive(clap::Args)]
pub(super) struct HeapChoice {
    /// Take this heap, of several
    #[arg(long = "heap", value_name = "NAME")]
    pub name: Option<String>,
}

impl HeapChoice {
    /// Warns if there are other heaps, and none was chosen.
    pub(super) fn of<'a>(&self, history: &'a History) -> Result<&'a HeapHistory> {
        if let (None, [first, others @ ..]) = (&self.name, &history.description.heaps[..])
            && !others.is_empty()
        {
            warn(&format!(
                "this is of heap {} alone; --heap chooses among {}",
                first.name,
                others.len() + 1
            ));
        }
        self.find(history)
    }

    pub(super) fn find<'a>(&self, history: &'a History) -> Result<&'a HeapHistory> {
        let heap = history.heap(history.description.choose_heap(self.name.as_deref())?);
        // The first process can have ended before its first record.
        let any = || history.heap(history.heap_ids().next().filter(|_| self.name.is_none())?);
        heap.or_else(any).ok_or_else(|| {
            Error::new(
                "the recording ends before the heap's first record",
                "Record for longer.",
            )
        })
    }

    /// Unless a heap was chosen, this takes that of the worst finding, or else that of the largest process.
    pub(super) fn leading<'a>(&self, history: &'a History) -> Result<(&'a HeapHistory, Findings)> {
        let main = self.find(history)?;
        let findings = self.findings(history, main);
        let workers = history
            .description
            .heaps
            .iter()
            .filter(|info| info.worker.is_some() && self.name.is_none());
        let bytes = |heap: &&HeapHistory| heap.walks.latest.as_ref().map(|tree| tree.bytes);
        let largest = workers
            .filter_map(|info| history.heap(info.id))
            .chain([main])
            .max_by_key(bytes);
        let of_finding = findings
            .holders
            .first()
            .and_then(|first| history.heap(first.heaps.first()?.id));
        Ok(
            match of_finding
                .or(largest)
                .filter(|heap| !std::ptr::eq(*heap, main))
            {
                Some(heap) => (heap, self.findings(history, heap)),
                None => (main, findings),
            },
        )
    }

    /// Unless a heap was chosen, the verdict is on all of them.
    pub(super) fn findings(&self, history: &History, heap: &HeapHistory) -> Findings {
        match self.name {
            Some(_) => Findings::of(heap),
            None => Findings::of_target(history, heap),
        }
    }
}

/// Gives `sink` all of `files`. Long work has a bar, if `with_bar` and standard error is a terminal.
/// The warnings are said at the end, and returned.
pub(super) fn read(
    files: &Files,
    with_bar: bool,
    mut sink: impl FnMut(Event) -> Result<()>,
) -> Result<Vec<Warning>> {
    let template = if files.size.is_some() {
        "{wide_bar} {bytes} of {total_bytes} read{msg}"
    } else {
        "{bytes} read{msg}"
    };
    let bar = ProgressBar::with_draw_target(files.size, ProgressDrawTarget::hidden())
        .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    let mut show_at = with_bar.then(|| Instant::now() + PROGRESS_BAR_DELAY);
    let mut warnings = Vec::new();
    let room = Room::now();
    files.read(&mut |event| {
        if show_at.take_if(|at| *at <= Instant::now()).is_some() {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.set_position(files.progress.load(Ordering::Relaxed));
        match &event {
            Event::Warning(warning) => warnings.push(warning.clone()),
            Event::Working(work) => {
                room.check_for_a_dump(work.more_bytes)?;
                let walked = work
                    .walked
                    .map(|share| format!(", {:.0} % walked", 100.0 * share));
                bar.set_message(walked.unwrap_or_default());
            }
            Event::Message(_) | Event::Another(_) => {}
        }
        sink(event)
    })?;
    drop(bar);
    for warning in &warnings {
        warn(&warning.text);
    }
    Ok(warnings)
}

pub(super) fn warn(warning: &str) {
    say(format_args!("heaptop: warning: {}", printable(warning)));
}

/// Gives `apply` each message of files that must be of one watch.
pub(super) fn read_one_watch(
    files: &Files,
    mut apply: impl FnMut(&Message),
) -> Result<Vec<Warning>> {
    read(files, true, |event| {
        match event {
            Event::Message(message) => apply(&message),
            Event::Warning(_) | Event::Working(_) => {}
            Event::Another(error) => return Err(error),
        }
        Ok(())
    })
}

pub(super) fn history(files: &Files, rules: Rules) -> Result<(History, Vec<Warning>)> {
    let mut history = History::judged_by(rules);
    let warnings = read_one_watch(files, |message| history.apply(message))?;
    Ok((history, warnings))
}
