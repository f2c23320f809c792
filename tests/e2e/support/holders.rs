//! Reads the holders and the findings of a recording.

use std::process::Command;

use serde_json::Value;

use super::program::Program;
use super::sandbox::{Cgroup, wrapped};
use super::{Recorder, heaptop, until};

/// Holds a holder of a walk, with the links from the top level down to it.
pub struct Holder {
    pub chain: String,
    pub instances: u64,
    pub objects: u64,
    pub bytes: u64,
    /// These are the own frames of its sites.
    pub lines: Vec<String>,
}

pub struct Walk(pub Vec<Holder>);

impl Walk {
    /// Waits until the heap has had `count` walks, and returns the last.
    pub fn of(recorder: &Recorder, heap: &str, count: usize) -> Self {
        let walk = until("a walk", || {
            let mut export = heaptop(&["export", "--format=jsonl", "--heap", heap]);
            let lines = export.arg(&recorder.path).output().unwrap().stdout;
            let records = serde_json::Deserializer::from_slice(&lines).into_iter::<Value>();
            let walks = records.filter_map(|record| record.ok()?.get("walk").cloned());
            walks.skip(count - 1).last()
        });
        Self::from_json(&walk)
    }

    pub fn from_json(walk: &Value) -> Self {
        let mut all: Vec<Holder> = Vec::new();
        for holder in walk["holders"].as_array().unwrap() {
            let [link, class] = ["link", "class"].map(|key| holder[key].as_str().unwrap());
            let above = holder["parent"].as_u64().map(|at| &all[at as usize].chain);
            let above = above.map_or(String::new(), |chain| format!("{chain} → "));
            all.push(Holder {
                chain: format!("{above}{link}: {class}"),
                instances: holder["instances"].as_u64().unwrap(),
                objects: holder["retained"]["objects"].as_u64().unwrap(),
                bytes: holder["retained"]["bytes"].as_u64().unwrap(),
                lines: holder["sites"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(own_frame)
                    .collect(),
            });
        }
        Self(all)
    }

    /// Returns the largest holder whose chain has these parts in order, and ends with the last.
    #[track_caller]
    pub fn holder(&self, parts: &[&str]) -> &Holder {
        let has_parts = |holder: &&Holder| {
            let after = |rest: &'_ str, part: &&str| Some(rest.find(part)? + part.len());
            let chain = &holder.chain;
            let end = (parts.iter()).try_fold(0, |at, part| Some(at + after(&chain[at..], part)?));
            end.is_some() && chain.ends_with(parts[parts.len() - 1])
        };
        self.0.iter().find(has_parts).unwrap_or_else(|| {
            let chains = Vec::from_iter(self.0.iter().take(80).map(|holder| &holder.chain));
            panic!("no holder has {parts:?}: {chains:#?}")
        })
    }

    #[track_caller]
    pub fn assert_lacks(&self, text: &str) {
        let chain = self
            .0
            .iter()
            .map(|holder| &holder.chain)
            .find(|chain| chain.contains(text));
        assert_eq!(chain, None);
    }
}

#[track_caller]
pub fn assert_within_two_percent(measured: u64, truth: u64) {
    assert!(
        measured.abs_diff(truth) <= truth / 50,
        "{measured} for {truth}"
    );
}

/// Starts `heaptop why --json`, whose answer [`first_finding`] reads.
pub fn ask_why(program: &Program, options: &[&str]) -> Program {
    Program::start(heaptop(&["why", "--json", "--duration=80s", &program.pid()]).args(options))
}

/// Returns the finding, which must be a leak, and its own frame.
#[track_caller]
pub fn first_finding(mut why: Program) -> (Value, String) {
    let report = why.line_within(std::time::Duration::from_secs(100));
    let report: Value = serde_json::from_str(&report).unwrap();
    let finding = report["findings"][0].clone();
    assert_eq!(finding["verdict"], "leaking", "{}", report["reason"]);
    let frame = own_frame(&finding).unwrap_or_else(|| panic!("{finding}"));
    (finding, frame)
}

pub fn own_frame(site: &Value) -> Option<String> {
    Some(
        site["frames"][site["own_frame"].as_u64()? as usize]
            .as_str()?
            .into(),
    )
}

pub fn wait_until_steady(recorder: &Recorder) {
    until("a steady verdict", || {
        let report = recorder.report();
        assert_ne!(report["verdict"], "leaking", "{}", report["findings"]);
        (report["verdict"] == "steady").then_some(())
    });
}

/// Returns the number of the first line that has `text`.
pub fn line_with(source: &str, text: &str) -> usize {
    1 + source.lines().position(|line| line.contains(text)).unwrap()
}

/// Starts the program and heaptop in one cgroup, which at first has no room for a walk.
pub fn assert_waits_for_room(command: &Command) {
    let group = Cgroup::new("memory", &format!("heaptop-test-{}", fastrand::u64(..))).unwrap();
    let mut program = Program::ready(&mut wrapped(&group.wrapper(), command));
    let mut recorder = Recorder::run(&mut wrapped(
        &group.wrapper(),
        &heaptop(&["record", &program.pid()]),
    ));
    group.leave_free(14 << 20);
    recorder.until("the refusal", |record| {
        record
            .notes
            .iter()
            .any(|note| note.contains("too little memory to spare"))
    });
    let walks = recorder.report()["walks"].as_u64().unwrap();
    group.leave_free(200 << 20);
    Walk::of(&recorder, "main", walks as usize + 1);
    assert_eq!(program.finish(), [""; 0]);
}
