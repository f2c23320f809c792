//! What walks of CPython and Node cost and find: `cargo bench --bench holders [WORD]`.
//! `.ci/run --bench holders` installs the libraries that the programs need.
#![allow(clippy::unwrap_used)]

#[allow(unused)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;
#[allow(unused)]
mod twins;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use support::holders::Walk;
use support::program::Program;
use support::tool::Tool;
use support::{Recorder, node, python};
use twins::is_wanted;

const LONG: Duration = Duration::from_secs(600);
const WARM_UP: Duration = Duration::from_secs(30);
const WATCH: Duration = Duration::from_secs(660);
const WALKS_OF_A_PROGRAM: usize = 100;

/// Holds the lines that a program takes to start a timer, to tell how late that has been at most
/// since it last told, and to run the peer.
struct Script {
    start_timer: &'static str,
    longest_stall: &'static str,
    peer: (&'static str, &'static str),
}

const PYTHON: Script = Script {
    start_timer: r"exec('def tick():\n while True:\n  began = time.monotonic(); time.sleep(0.001); stall[0] = max(stall[0], time.monotonic() - began)'); stall = [0]; start(tick)",
    longest_stall: "time.sleep(0.1); answer = round(stall[0] * 1000); stall[0] = 0",
    peer: (
        "objgraph's find_backref_chain for one product",
        "import objgraph; objgraph.find_backref_chain(CATALOG['sku-7']['tags'], objgraph.is_proper_module)",
    ),
};

const NODE: Script = Script {
    start_timer: "globalThis.stall = 0; globalThis.last = performance.now(); \
        void setInterval(() => { stall = Math.max(stall, performance.now() - last); last = performance.now() }, 1)",
    longest_stall: "[Math.round(Math.max(stall, performance.now() - last)), stall = 0][0]",
    peer: ("heap snapshot", "v8.writeHeapSnapshot('/dev/null')"),
};

fn cost(title: &str, mut program: Program, script: &Script) {
    program.ask(script.start_timer);
    // The first seconds have the collections that follow the program's start.
    std::thread::sleep(Duration::from_secs(5));
    program.ask(script.longest_stall);
    let before = program.peak_resident_bytes();
    let mut recorder = Recorder::start(&program, &[]);
    Walk::of(&recorder, "main", 2);
    let walk = &recorder.report()["walk"];
    let number = |value: &serde_json::Value| value.as_f64().unwrap();
    let objects = number(&walk["reachable"]["objects"]);
    println!(
        "{title}: {:.2} GB in {:.1} million objects",
        number(&walk["reachable"]["bytes"]) / 1e9,
        objects / 1e6
    );
    println!(
        "  heaptop: {:.1} s, {:.0} ns of CPU an object, {} MB of its own, +{} MB in the program, longest stall {} ms",
        number(&walk["duration_ns"]) / 1e9,
        number(&walk["cpu_ns"]) / objects,
        recorder.program.peak_resident_bytes() / 1_000_000,
        program.peak_resident_bytes().saturating_sub(before) / 1_000_000,
        program.ask(script.longest_stall),
    );
    recorder.stop();
    let began = Instant::now();
    program.say(script.peer.1);
    program.line_within(LONG);
    println!(
        "  {}: {:.1?}, +{} MB in the program, longest stall {} ms",
        script.peer.0,
        began.elapsed(),
        program.peak_resident_bytes().saturating_sub(before) / 1_000_000,
        program.ask(script.longest_stall),
    );
}

/// Each walk has an attach of its own, and the programs check all their results.
fn soak(python: &Tool, node: &Tool) {
    let libraries = ["pandas", "lxml_and_pydantic", "uvloop", "gevent"];
    let command = |library| python::command(python, &format!("extensions.py {library}"));
    let commands = libraries.map(|library| (library, command(library)));
    let fastify = ("fastify", node::command(node, "fastify_app.js 1000"));
    for (name, mut command) in commands.into_iter().chain([fastify]) {
        let mut program = Program::ready_within(LONG, &mut command);
        for _ in 0..WALKS_OF_A_PROGRAM {
            Walk::of(&Recorder::start(&program, &[]), "main", 1);
        }
        let steps: u64 = program.ask("").parse().unwrap();
        program.wait_until_left_alone();
        println!("{name}: {WALKS_OF_A_PROGRAM} walks during {steps} right steps");
    }
}

fn steady(python: &Tool, node: &Tool) {
    let mut mended = [
        Program::ready_within(LONG, &mut python::command(python, "holders.py 400000")),
        Program::ready_within(LONG, &mut node::command(node, "holders.js 800000")),
    ];
    mended[0].ask("start(serve, remember, True)");
    mended[1].ask("serve(true)");
    let [of_python, of_node] = mended;
    let programs = [
        (
            "Django",
            Program::ready_within(LONG, &mut python::command(python, "django_app.py 500000")),
        ),
        (
            "Fastify",
            Program::ready_within(LONG, &mut node::command(node, "fastify_app.js 900000")),
        ),
        ("mended Python", of_python),
        ("mended Node", of_node),
    ];
    std::thread::sleep(WARM_UP);
    let recorders = programs
        .each_ref()
        .map(|(_, program)| Recorder::start(program, &[]));
    let began = Instant::now();
    let mut changes: BTreeMap<&str, Vec<(u64, String)>> = BTreeMap::new();
    while began.elapsed() < WATCH {
        for ((name, _), recorder) in programs.iter().zip(&recorders) {
            let report = recorder.report();
            let verdict = report["verdict"].as_str().unwrap();
            let changes = changes.entry(name).or_default();
            if changes.last().is_none_or(|(_, last)| last != verdict) {
                let seconds = began.elapsed().as_secs();
                changes.push((seconds, verdict.into()));
                println!("{name}, after {seconds} s: {verdict}, {}", report["reason"]);
            }
        }
        std::thread::sleep(Duration::from_secs(5));
    }
    for ((name, _), recorder) in programs.iter().zip(&recorders) {
        let report = recorder.report();
        let bytes = report["walk"]["reachable"]["bytes"].as_u64().unwrap();
        println!(
            "{name}: {} MB, {} walks, {:?}",
            bytes / 1_000_000,
            report["walks"],
            changes[name]
        );
    }
}

fn main() {
    let python = Tool::all("python").remove(0).expect("a Python");
    let node = Tool::all("node").remove(0).expect("a Node");
    if is_wanted("cost-python") {
        cost(
            "CPython",
            Program::ready_within(LONG, &mut python::command(&python, "holders.py 1700000")),
            &PYTHON,
        );
    }
    if is_wanted("cost-node") {
        cost(
            "Node",
            Program::ready_within(
                LONG,
                &mut node::command(&node, "--max-old-space-size=8000 holders.js 3600000"),
            ),
            &NODE,
        );
    }
    if is_wanted("soak") {
        soak(&python, &node);
    }
    if is_wanted("steady") {
        steady(&python, &node);
    }
}
