//! Which lines allocate, and the exports of their stacks.
//!
//! Each runtime has a program with the same four functions. At the request `work` they allocate the
//! amounts below. `drop` lets go of what `aged` has made, and each request ends with a full collection.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::support::holders::line_with;
use crate::support::java::Jdk;
use crate::support::program::Program;
use crate::support::pty::{DOWN, ENTER, Pty};
use crate::support::tool::Tool;
use crate::support::{Recorder, error_of, heaptop, named, node, python, stdout_of, until};

const UNIT: f64 = 40_000.0 * 1024.0;
/// This is the share of the truth that can lack a line, or be the program's own bookkeeping.
const SLACK: f64 = 0.03;

struct Planted {
    program: Program,
    recorder: Recorder,
    source: &'static str,
}

fn is_near(tally: &Value, truth: f64) -> bool {
    let [bytes, error] = ["bytes", "error"].map(|key| tally[key].as_f64().unwrap_or(0.0));
    error < 0.4 && (bytes - truth).abs() <= 4.5 * error * bytes + SLACK * truth
}

impl Planted {
    fn start(mut program: Program, source: &'static str) -> Self {
        let recorder = Recorder::start(&program, &[]);
        until("the first profile", || {
            // Node sends none before its first sample, which an idle program may never take.
            assert_eq!(program.ask("collect"), "done");
            recorder.report().get("lines").map(drop)
        });
        assert_eq!(program.ask("work"), "done");
        Self {
            program,
            recorder,
            source,
        }
    }

    /// Returns the sum of a measure over the lines of a function. Node can know a function and not its line.
    fn of(&self, report: &Value, function: &str, measure: &str) -> Value {
        let own_line = format!(":{})", line_with(self.source, &format!(" {function}(")));
        let (mut bytes, mut variance) = (0.0, 0.0);
        for line in report["lines"].as_array().unwrap() {
            let frame = line["frame"].as_str().unwrap_or_default();
            let name = frame.split('(').next().unwrap().rsplit('.').next();
            if name == Some(function) {
                assert!(
                    frame.ends_with(&own_line) || frame.ends_with(".js)"),
                    "{frame}"
                );
                let [more, error] =
                    ["bytes", "error"].map(|key| line[measure][key].as_f64().unwrap_or(0.0));
                bytes += more;
                variance += (more * error).powi(2);
            }
        }
        serde_json::json!({"bytes": bytes, "error": variance.sqrt() / bytes.max(1.0)})
    }

    /// Each truth is a function, a measure and a number of units. Returns the report that has them all.
    #[track_caller]
    fn wait_for(&self, truths: &[(&str, &str, f64)]) -> Value {
        let mut last = Vec::new();
        until("the lines to have the planted amounts", || {
            let report = self.recorder.report();
            let found = Vec::from_iter(
                truths
                    .iter()
                    .map(|&(function, measure, _)| self.of(&report, function, measure)),
            );
            if found != last {
                eprintln!(
                    "{truths:?} in units of {UNIT}: {}",
                    Value::from(found.clone())
                );
            }
            last = found;
            let mut pairs = last.iter().zip(truths);
            pairs
                .all(|(tally, truth)| is_near(tally, truth.2 * UNIT))
                .then_some(report)
        })
    }

    fn check(&mut self, has_promotions: bool) -> Value {
        for _ in 0..2 {
            assert_eq!(self.program.ask("collect"), "done");
            self.recorder.next();
        }
        self.wait_for(&[
            ("hot", "allocated", 9.0),
            ("warm", "allocated", 3.0),
            ("kept", "live", 1.0),
            ("aged", "live", 1.0),
        ]);
        assert_eq!(self.program.ask("drop"), "done");
        let report = self.wait_for(&[("aged", "died_old", 1.0), ("kept", "live", 1.0)]);
        for (function, measure) in [
            ("aged", "live"),
            ("kept", "died_old"),
            ("hot", "live"),
            ("hot", "died_old"),
        ] {
            let bytes = self.of(&report, function, measure)["bytes"]
                .as_f64()
                .unwrap();
            assert!(bytes < 0.25 * UNIT, "{function} has {bytes} {measure}");
        }
        let top = &report["lines"][0];
        assert!(top["frame"].as_str().unwrap().contains("hot("), "{top}");
        assert_eq!(top.get("promoted").is_some(), has_promotions);
        assert_eq!(
            is_near(&self.of(&report, "aged", "promoted"), UNIT),
            has_promotions
        );
        report
    }

    fn export(&self, options: &[&str]) -> Command {
        let mut export = heaptop(&["export"]);
        export.arg(&self.recorder.path).args(options);
        export
    }

    /// Returns the bytes of the collapsed stacks that have this function.
    fn collapsed(&self, function: &str, options: &[&str]) -> u64 {
        let text = stdout_of(self.export(&["--format=collapsed"]).args(options));
        let lines = text
            .lines()
            .filter(|line| line.contains(&format!("{function}(")));
        lines
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum()
    }
}

fn in_a_jvm(jdk: &Jdk, collector: &str) -> Planted {
    let program = jdk.start(&format!("-XX:+Use{collector}GC -Xmx512m -Xmn64m Hotspots"));
    Planted::start(program, include_str!("../java/Hotspots.java"))
}

pub fn the_lines_and_the_classes_of_a_jvm_have_what_was_planted(jdk: &Jdk) {
    for collector in ["G1", "Parallel"] {
        let report = in_a_jvm(jdk, collector).check(true);
        let aged = named(&report, "Hotspots$Aged");
        assert!(is_near(&aged["spaces"]["old"]["promoted"], UNIT), "{aged}");
        let sum = |key: &str| {
            aged[key]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(Value::as_f64)
                .sum::<f64>()
        };
        assert!(
            (sum("survival_bytes") / sum("survival") - 128.0).abs() < 0.1,
            "{aged}"
        );
    }
}

pub fn the_lines_of_a_python_have_what_was_planted(python: &Tool) {
    Planted::start(
        python::start(python, "hotspots.py"),
        include_str!("../python/hotspots.py"),
    )
    .check(false);
}

pub fn the_lines_of_a_node_have_what_was_planted(node: &Tool) {
    // Optimised code joins the allocations of the functions that it has inlined.
    Planted::start(
        node::start(node, "--no-opt --no-maglev hotspots.js"),
        include_str!("../node/hotspots.js"),
    )
    .check(true);
}

pub fn pprof_and_inferno_read_the_exports_and_the_screen_has_the_lines(jdk: &Jdk, go: &Tool) {
    let mut planted = in_a_jvm(jdk, "G1");
    planted.check(true);
    let worked = planted.recorder.next().time_ns;
    // A program that exits sends one last profile.
    planted.program.finish();
    let records = planted.recorder.finish();
    let report = planted.recorder.report();
    let bytes = |function, measure| {
        planted.of(&report, function, measure)["bytes"]
            .as_f64()
            .unwrap() as u64
    };

    let file = planted.recorder.path.with_extension("pb.gz");
    stdout_of(planted.export(&["--format=pprof", "-o"]).arg(&file));
    for (index, function, measure) in [
        ("alloc_space", "hot", "allocated"),
        ("inuse_space", "kept", "live"),
        ("died_old_space", "aged", "died_old"),
    ] {
        let mut pprof = go.command(&[
            "tool",
            "pprof",
            "-top",
            "-lines",
            "-unit=B",
            "-sample_index",
            index,
        ]);
        let top = stdout_of(pprof.arg(&file));
        let first = top
            .lines()
            .skip_while(|line| !line.contains("flat%"))
            .nth(1)
            .unwrap();
        let line = line_with(planted.source, &format!(" {function}("));
        assert!(
            first.ends_with(&format!("Hotspots.{function} Hotspots.java:{line}")),
            "{top}"
        );
        assert!(
            first.split_whitespace().nth(3) == Some(&format!("{}B", bytes(function, measure))),
            "{top}"
        );
    }

    assert_eq!(planted.collapsed("hot", &[]), bytes("hot", "allocated"));
    assert_eq!(
        planted.collapsed("kept", &["--measure=live"]),
        bytes("kept", "live")
    );
    assert_eq!(planted.collapsed("hot", &["--filter=warm"]), 0);
    let stacks = stdout_of(&mut planted.export(&["--format=collapsed"]));
    let mut picture = Vec::new();
    inferno::flamegraph::from_lines(&mut Default::default(), stacks.lines(), &mut picture).unwrap();
    assert!(
        String::from_utf8(picture)
            .unwrap()
            .contains("<title>Hotspots.hot(Hotspots.java:")
    );

    let after_work = format!("{}ns", worked - records[0].time_ns);
    assert_eq!(planted.collapsed("hot", &["--from", &after_work]), 0);
    assert_eq!(
        planted.collapsed("hot", &["--to", &after_work]),
        bytes("hot", "allocated")
    );
    assert!(
        error_of(&mut planted.export(&["--format=pprof", "--from=1h"]))
            .contains("no stacks were recorded in that span")
    );
    assert!(
        error_of(&mut planted.export(&["--format=csv", "--from=1s"]))
            .contains("only for --format pprof")
    );

    let folder = planted.recorder.path.parent().unwrap();
    let mut screen = Pty::heaptop(folder, &["replay", planted.recorder.path.to_str().unwrap()]);
    screen.shows(&["Sites"]);
    screen.keys("\t\t>");
    screen.shows(&["ALLOCATED ▼", "Hotspots.hot(Hotspots.java:"]);
    screen.keys(&format!("f{DOWN}"));
    screen.shows(&["▶Hotspots.main", "lines on top"]);
    screen.keys(&format!("f>>{ENTER}"));
    screen.shows(&["Hotspots$Aged", "Numbers"]);
}

/// V8 moves the start of a shifted array only while its profiler is off.
pub fn a_program_that_stops_the_profiler_and_shifts_sampled_arrays_is_not_harmed(node: &Tool) {
    let mut program = node::start(node, "planted.js");
    let recorder = Recorder::start(&program, &[]);
    until("the first profile", || {
        program.ask("kept.brief = make(1000, (at) => new Order(at))");
        recorder.report().get("lines").map(drop)
    });
    program.ask("kept.queues = make(20_000, () => make(200, (at) => at))");
    program.ask("{ const session = new (require('node:inspector').Session)(); session.connect(); session.post('HeapProfiler.stopSampling') }");
    for _ in 0..5 {
        program.ask("for (const queue of kept.queues) queue.shift(); kept.brief = make(200_000, (at) => new Order(at)); gc()");
    }
    assert_eq!(
        program.ask("answer = kept.queues.every((queue) => queue[0] === 5)"),
        "true"
    );
    assert_eq!(program.finish(), [""; 0]);
}

/// glibc is told to spoil all freed memory, so that a use of it crashes every time.
pub fn a_worker_and_the_program_end_cleanly_while_they_are_sampled(node: &Tool) {
    let mut command = node::command(node, "planted.js");
    command.env(
        "GLIBC_TUNABLES",
        "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0",
    );
    let mut program = Program::ready(&mut command);
    let code = "setInterval(() => globalThis.sink = new Array(10_000).fill(0), 10)";
    program.ask(&format!(
        "kept.worker = new (require('node:worker_threads').Worker)({code:?}, {{ eval: true }})"
    ));
    let mut recorder = Recorder::start(&program, &[]);
    until("a profile of each heap", || {
        program.ask("kept.brief = make(1000, (at) => new Order(at))");
        let records = recorder.export(&[]);
        let sampled = records
            .iter()
            .filter(|record| record.get("profile").is_some());
        let heaps = BTreeSet::from_iter(sampled.map(|record| record["heap"].as_str()));
        (heaps.len() == 2).then_some(())
    });
    program.ask("kept.worker.terminate().then(() => kept.worker = null)");
    until("the worker's end", || {
        (program.ask("answer = kept.worker === null") == "true").then_some(())
    });
    assert_eq!(program.finish(), [""; 0]);
    recorder.finish();
}
