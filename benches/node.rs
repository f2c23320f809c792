//! What the agent costs Node, beside a heap snapshot: `cargo bench --bench node [WORD]`.
//! `HEAPTOP_TEST_NODE` chooses the executable.
#![allow(clippy::unwrap_used)]

#[allow(unused)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;
#[allow(unused)]
mod twins;

use std::time::{Duration, Instant};

use heaptop::model::Kind;
use support::program::Program;
use support::tool::Tool;
use support::{Recorder, node};
use twins::{Watcher, is_wanted};

/// The program's timer is late by as much as anything has stopped it.
const LONGEST_STALL: &str = "answer = Math.round(kept.stall ?? 0); kept.stall = 0; kept.last = performance.now(); \
    kept.timer ??= setInterval(() => { const now = performance.now(); kept.stall = Math.max(kept.stall, now - kept.last); kept.last = now }, 1).unref()";

fn scan(node: &Tool) {
    let mut program = node::start(node, "planted.js");
    program.ask("kept.lines = null; kept.more = make(650_000, (at) => new Order(at)); gc()");
    let mut stall = |work: &mut dyn FnMut(&mut Program)| {
        program.ask(LONGEST_STALL);
        let peak = program.peak_resident_bytes();
        work(&mut program);
        std::thread::sleep(Duration::from_millis(50));
        let longest = program.ask(LONGEST_STALL);
        let grown = program.peak_resident_bytes().saturating_sub(peak);
        println!(
            "  longest stall {longest} ms, peak memory +{} MB",
            grown / 1_000_000
        );
    };
    println!("nothing, as a control");
    stall(&mut |_| std::thread::sleep(Duration::from_secs(2)));
    stall(&mut |program| {
        let began = std::time::UNIX_EPOCH.elapsed().unwrap();
        let first = Recorder::without_walks(program, &[])
            .until("a scan", |record| record.kind == Kind::Census);
        println!(
            "attach: the first table comes after {:.0?}",
            Duration::from_nanos(first.time_ns) - began
        );
        program.wait_until_left_alone();
    });
    stall(&mut |program| {
        let began = Instant::now();
        program.ask("require('v8').writeHeapSnapshot('/dev/null')");
        println!("heap snapshot: {:.1?}", began.elapsed());
    });

    let mut recorder = Recorder::without_walks(&program, &[]);
    program.ask("gc()");
    let scan = recorder.until("a scan", |record| record.follows_major);
    let major = recorder.until("its collection", |record| {
        record.kind == Kind::Major && record.collections == scan.collections
    });
    let objects: u64 = scan
        .classes
        .iter()
        .map(|class| class.live.unwrap().objects)
        .sum();
    println!(
        "scan of {objects} objects, V8's sweep included: {} ms a million",
        (scan.time_ns - major.time_ns) / objects
    );
}

fn main() {
    let node = Tool::all("node").remove(0).expect("a Node");
    if is_wanted("server") {
        let mut twins = twins::start(
            &node::command(&node, "shop.js steady"),
            Duration::from_secs(10),
        );
        twins::compare(&mut twins, "server, no agent", &Watcher::Nobody);
        twins::compare(&mut twins, "server, heaptop", &Watcher::Heaptop(&[]));
    }
    if is_wanted("scan") {
        scan(&node);
    }
}
