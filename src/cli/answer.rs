//! Watches a target with no screen until there is an answer, for `why` and `check`.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::input::HeapChoice;
use super::options::Keeping;
use super::stream::{Stream, stop_on_signals};
use crate::analysis::{Findings, History, Reason, Rules, Verdict};
use crate::error::{Error, Result};
use crate::format::{Destination, Encoder, Recorder};
use crate::model::{Action, Message, TICK};
use crate::report::verdict;
use crate::source::{Attachment, Launched, Options};

/// A slow leak needs this long to show, so `steady` ends the watch no sooner.
const MIN_STEADY_TIME: Duration = Duration::from_secs(25);

#[derive(clap::Args)]
pub(super) struct Evidence {
    /// Keep the evidence in this file
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    keeping: Keeping,
}

impl Evidence {
    fn destination(&self) -> Option<Destination> {
        self.record.clone().map(|path| Destination {
            path,
            overwrite: self.keeping.force,
        })
    }

    /// Reports every problem that can be found before a target is touched.
    pub(super) fn check(&self, is_live: bool) -> Result<()> {
        match self.destination() {
            None => Ok(()),
            Some(_) if !is_live => Err(Error::new(
                "--record is for a running target, and files were given",
                "Leave out --record.",
            )),
            Some(destination) if destination.is_stdout() => Err(Error::new(
                "--record cannot share standard output with the answer",
                "Name a file.",
            )),
            Some(destination) => Recorder::check(&destination, self.keeping.max_size),
        }
    }
}

/// Returns the target that the words name, unless they are files.
pub(super) fn target_among(words: &[PathBuf]) -> Option<String> {
    match words {
        [only] if is_target(only) => Some(only.to_string_lossy().into_owned()),
        _ => None,
    }
}

/// A word is a file if there is one of that name, or if it looks like a path.
fn is_target(word: &Path) -> bool {
    let text = word.to_string_lossy();
    let looks_like_file = text == "-" || text.ends_with(".heaptop") || text.contains('/');
    let is_file = word.metadata().is_ok_and(|found| !found.is_dir());
    text.contains("://") || !(looks_like_file || is_file)
}

pub(super) fn attach_to(program: &mut Launched, options: &Options) -> Result<Attachment> {
    let stop = stop_on_signals()?;
    let attached = program.attach(options, || stop.load(Ordering::Relaxed))?;
    attached.ok_or_else(|| {
        Error::new(
            "heaptop was stopped before it had attached",
            "Run it again.",
        )
    })
}

/// With a `duration`, the watch ends once more time would not improve the answer. Without one it
/// lasts as long as the target.
pub(super) fn watch(
    attachment: Attachment,
    duration: Option<Duration>,
    rules: Rules,
    heap: &HeapChoice,
    evidence: &Evidence,
) -> Result<History> {
    let create = |destination| Recorder::create(&destination, evidence.keeping.max_size);
    let mut recorder = evidence.destination().map(create).transpose()?;
    let mut encoder = Encoder::default();
    let style = ProgressStyle::with_template("{bar:20} {pos}/{len} s  {wide_msg}");
    let bar = duration
        .map_or_else(ProgressBar::hidden, |duration| {
            ProgressBar::new(duration.as_secs())
        })
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    let mut history = History::judged_by(rules);
    let mut judge_at = Instant::now();
    for message in Stream::open(attachment, duration)? {
        if let Some(recorder) = &mut recorder {
            recorder.write(&mut encoder, &message)?;
        }
        history.apply(&message);
        let has_walk = match &message {
            Message::End(_) => break,
            Message::Record(record) => record.walk.is_some(),
            Message::Description(_) => false,
        };
        if duration.is_some()
            && (has_walk || judge_at <= Instant::now())
            && let Ok((leading, findings)) = heap.leading(&history)
        {
            if is_final(
                &findings,
                leading.latest().offers(Action::StopSites),
                bar.elapsed(),
            ) {
                break;
            }
            bar.set_position(bar.elapsed().as_secs());
            bar.set_message(verdict::reason(&findings));
            judge_at = Instant::now() + TICK / 2;
        }
    }
    Ok(history)
}

fn is_final(findings: &Findings, takes_stacks: bool, watched: Duration) -> bool {
    let has_line = match &findings.reason {
        Reason::Holder(finding) => finding.site.is_some() || finding.is_of_a_pool(),
        Reason::Suspect(suspect) => suspect.site.is_some(),
        _ => true,
    };
    match findings.verdict() {
        Verdict::Leaking => has_line || !takes_stacks,
        Verdict::Steady => watched >= MIN_STEADY_TIME,
        Verdict::Unknown | Verdict::Growing => false,
    }
}
