//! Measures the verdict on reported leaks, on their mended versions and on healthy servers:
//! `.ci/run --bench corpus`. With `cargo bench --bench corpus WORD…`, only the titles that have all
//! of the words are run. `HEAPTOP_CORPUS` names a folder that keeps the recordings.
#![allow(clippy::unwrap_used)]

mod case;
#[allow(unused)]
#[path = "../../tests/e2e/support/mod.rs"]
mod support;
#[allow(unused)]
#[path = "../twins/mod.rs"]
mod twins;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use case::{Leak, Running};
use regex::Regex;
use serde_json::Value;
use support::holders::own_frame;
use support::program::Program;
use support::{heaptop, json_of};

const TARGET: Duration = Duration::from_secs(60);
const LONGEST_SEARCH: Duration = Duration::from_secs(120);
const WARM_UP: Duration = Duration::from_secs(60);
const WATCH: Duration = Duration::from_secs(180);
const LEAKS_AT_ONCE: usize = 3;
const HEALTHY_AT_ONCE: usize = 7;

/// No rule may be tuned on every third case.
fn titled<'a, T>(kind: &str, cases: &'a [T], name: fn(&T) -> &str) -> Vec<(String, &'a T)> {
    let title = |(index, case): (usize, &'a T)| {
        let part = if index % 3 == 2 { "set-aside" } else { "tuned" };
        (format!("{kind} {part} {}", name(case)), case)
    };
    let all = cases.iter().enumerate().map(title);
    all.filter(|(title, _)| twins::is_wanted(title)).collect()
}

/// Prints the outcome of each case, and then how many of each part were right.
fn run<T: Sync>(
    cases: Vec<(String, &T)>,
    at_once: usize,
    judge: impl Fn(&str, &T) -> Outcome + Sync,
) {
    let (waiting, right) = (Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..at_once {
            scope.spawn(|| {
                while let Some((title, case)) = next() {
                    let Outcome { is_right, text } = judge(title, case);
                    println!("{title}: {}{text}", if is_right { "" } else { "MISSED: " });
                    right.lock().unwrap().extend(is_right.then_some(title));
                }
            });
        }
    });
    for part in ["tuned", "set-aside"] {
        let all = cases
            .iter()
            .filter(|(title, _)| title.contains(part))
            .count();
        let right = right
            .lock()
            .unwrap()
            .iter()
            .filter(|title| title.contains(part))
            .count();
        if all > 0 {
            println!("{part}: {right} of {all} right");
        }
    }
}

struct Outcome {
    is_right: bool,
    text: String,
}

struct Watch {
    _recorder: Program,
    path: PathBuf,
    began: Instant,
}

impl Watch {
    fn start(running: &Running, path: PathBuf) -> Self {
        let mut record = heaptop(&["record", "--force", &running.program.pid(), "-o"]);
        let _ = std::fs::remove_file(&path);
        let began = Instant::now();
        let recorder = Program::start(record.arg(&path));
        support::until("a first record", || {
            heaptop::Recording::open(&path).ok()?.next()
        });
        Self {
            _recorder: recorder,
            path,
            began,
        }
    }

    /// Returns a report every `pause`, with its time since the attach, until that is `end`.
    fn reports(&self, pause: Duration, end: Duration) -> impl Iterator<Item = (Duration, Value)> {
        let report = move || {
            std::thread::sleep(pause);
            (
                self.began.elapsed(),
                json_of(heaptop(&["report", "--json"]).arg(&self.path)),
            )
        };
        std::iter::repeat_with(report).take_while(move |(time, _)| *time <= end)
    }
}

fn megabytes(report: &Value) -> u64 {
    report["walk"]["reachable"]["bytes"].as_u64().unwrap_or(0) / 1_000_000
}

fn find(leak: &Leak, path: PathBuf) -> Outcome {
    let [holder, line] = [&leak.holder, &leak.line].map(|pattern| Regex::new(pattern).unwrap());
    let running = leak.start(false);
    let mut outcome = Outcome {
        is_right: false,
        text: String::new(),
    };
    for (time, report) in
        Watch::start(&running, path).reports(Duration::from_secs(2), LONGEST_SEARCH)
    {
        let finding = &report["findings"][0];
        let chain = ["links", "reached_by"]
            .map(|key| finding["holder"][key].to_string())
            .concat();
        let frame = own_frame(finding).unwrap_or_default();
        let (seconds, reason) = (time.as_secs(), &report["reason"]);
        outcome.text = format!(
            "{seconds} s, {} MB: {reason} at {frame}",
            megabytes(&report)
        );
        if finding["verdict"] == "leaking"
            && holder.is_match(&format!("{reason} {chain}"))
            && line.is_match(&frame)
        {
            outcome.is_right = time <= TARGET;
            break;
        }
    }
    outcome
}

fn watch_healthy(running: &Running, path: PathBuf) -> Outcome {
    std::thread::sleep(WARM_UP);
    let (mut last, mut changes, mut is_right) = (Value::Null, Vec::new(), true);
    for (time, report) in Watch::start(running, path).reports(Duration::from_secs(5), WATCH) {
        is_right &= report["verdict"] != "leaking";
        if report["verdict"] != last["verdict"] {
            let shown = if report["findings"][0].is_object() {
                "reason"
            } else {
                "verdict"
            };
            changes.push(format!("{} s {}", time.as_secs(), report[shown]));
        }
        last = report;
    }
    let text = format!("{} MB: {}", megabytes(&last), changes.join(", "));
    Outcome { is_right, text }
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = std::env::var_os("HEAPTOP_CORPUS").map_or(scratch.path().into(), PathBuf::from);
    let path = |title: &str| Path::new(&folder).join(format!("{title}.heaptop"));
    let (leaks, servers) = case::all();
    run(
        titled("leak", &leaks, |leak| &leak.name),
        LEAKS_AT_ONCE,
        |title, leak| find(leak, path(title)),
    );
    run(
        titled("mended", &leaks, |leak| &leak.name),
        HEALTHY_AT_ONCE,
        |title, leak| watch_healthy(&leak.start(true), path(title)),
    );
    run(
        titled("server", &servers, |server| &server.name),
        HEALTHY_AT_ONCE,
        |title, server| watch_healthy(&server.start(), path(title)),
    );
}
