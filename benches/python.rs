//! What the agent costs CPython, beside its peers: `cargo bench --bench python [WORD…]`.
//! `HEAPTOP_TEST_PYTHON` chooses the interpreter, which needs docutils, memray and objgraph.
#![allow(clippy::unwrap_used)]

#[allow(unused)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;
mod twins;

use std::time::{Duration, Instant};

use heaptop::model::Kind;
use support::tool::Tool;
use support::{Recorder, python};
use twins::{Watcher, is_wanted};

fn census(python: &Tool) {
    let mut program = python::start(python, "meter.py 3");
    for (name, options) in [
        ("heaptop", &["--census"][..]),
        ("heaptop --exact", &["--census", "--exact"]),
    ] {
        let mut pauses = Vec::from_iter((0..5).map(|_| {
            let census = Recorder::start(&program, options)
                .until("a census", |record| record.kind == Kind::Census);
            program.wait_until_left_alone();
            let objects: u64 = census
                .classes
                .iter()
                .map(|class| class.live.unwrap().objects)
                .sum();
            census.pause_ns.unwrap() / objects
        }));
        pauses.sort_unstable();
        println!(
            "census, {name:<28} {} ms a million objects   {pauses:?}",
            pauses[2]
        );
    }
    let seconds: f64 = program.ask("").parse().unwrap();
    println!(
        "census, {:<28} {:.0} ms for the million that it sees",
        "objgraph",
        seconds * 1e3
    );

    let small = python::start(python, "busy.py");
    let began = Instant::now();
    let _recorder = Recorder::start(&small, &[]);
    println!("from the command to the first record {:?}", began.elapsed());
}

fn main() {
    let python = Tool::all("python").remove(0).expect("a Python");
    let folder = tempfile::tempdir().unwrap();
    let flags = ["-shared", "-fPIC", "-O2"].map(String::from);
    let hooks = support::c::compile("tests/c/empty_hooks.c", folder.path(), &flags);
    let watchers = [
        ("no agent", Watcher::Nobody),
        ("empty hooks", Watcher::Peer(hooks.to_str().unwrap())),
        ("heaptop by default", Watcher::Heaptop(&[])),
        ("heaptop --no-sites", Watcher::Heaptop(&["--no-sites"])),
        ("heaptop --exact", Watcher::Heaptop(&["--exact"])),
        ("tracemalloc", Watcher::Peer("tracemalloc")),
        ("memray", Watcher::Peer("memray")),
        ("objgraph each second", Watcher::Peer("objgraph")),
    ];
    for work in ["ordinary", "heavy"] {
        let titled = watchers
            .iter()
            .map(|(name, watcher)| (format!("{work}, {name}"), watcher));
        let mut started = None;
        for (title, watcher) in titled.filter(|(title, _)| is_wanted(title)) {
            let start = || {
                twins::start(
                    &python::command(&python, &format!("meter.py {work}")),
                    Duration::from_secs(2),
                )
            };
            twins::compare(started.get_or_insert_with(start), &title, watcher);
        }
    }
    if is_wanted("census") {
        census(&python);
    }
}
