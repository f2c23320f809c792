//! Walks of Node's heaps, against what was planted and what a heap snapshot has.

use heaptop::model::Record;
use serde_json::Value;

use crate::support::holders::{
    Walk, ask_why, assert_within_two_percent, first_finding, line_with, wait_until_steady,
};
use crate::support::node::start;
use crate::support::program::Program;
use crate::support::pty::Pty;
use crate::support::tool::Tool;
use crate::support::{Recorder, heaptop, json_of, named, until};

const SOURCE: &str = include_str!("../node/holders.js");

fn variable(name: &str) -> String {
    format!(r#"variable "{name}" in node/holders.js"#)
}

#[track_caller]
fn assert_planted(walk: &Walk) {
    let service = variable("service");
    for chain in [
        &[&service, "#sessions: Map → value: Item"][..],
        &[&service, "notes: WeakMap → value: Item"],
        &[&service, "property: Array → element: Item"],
        &["global.registry: Set → element: Item"],
        &[&variable("recall"), &variable("memo"), "Item"],
        &[
            &variable("bus"),
            r#"listeners of "change""#,
            &variable("item"),
            "Item",
        ],
        &["timers: Timeout", &variable("item"), "Item"],
        &["local of wait(): Array → element: Item"],
        &[
            "native handle: TCP",
            "Socket → session: Array → element: Item",
        ],
        &[r#"export "routes" of node/exports.mjs: Array → element: {route}"#],
    ] {
        assert_within_two_percent(walk.holder(chain).instances, 2000);
    }
    for text in ["secret", "sec2000ret", ": Dead"] {
        walk.assert_lacks(text);
    }
    let products = walk.holder(&[&variable("catalog"), "value: {id, name, tags}"]);
    assert_eq!(products.instances, 20_000);
}

pub fn each_holder_has_its_name_from_the_source_and_its_size(node: &Tool) {
    let mut program = start(node, "holders.js 20000");
    let mut recorder = Recorder::start(&program, &[]);
    let walk = Walk::of(&recorder, "main", 1);
    assert_planted(&walk);
    let report = recorder.report();
    let folder = tempfile::tempdir().unwrap();
    let mut screen = Pty::heaptop(folder.path(), &[&program.pid()]);
    screen.shows(&["{id, name, tags}", "w who holds"]);
    screen.keys("j");
    screen.shows(&["Holders · from a root"]);
    assert!(recorder.stop().iter().all(|record| !record.forced));
    assert_eq!(program.children(), [""; 0]);

    let truth = program.ask(&format!("snapshot({:?})", folder.path().join("snapshot")));
    let truth: Value = serde_json::from_str(&truth).unwrap();
    let of_file = json_of(heaptop(&["report", "--json"]).arg(folder.path().join("snapshot")));
    assert_planted(&Walk::from_json(&of_file["walk"]));
    assert!(!of_file.to_string().contains("item 1"));
    for report in [report, of_file] {
        let walk = Walk::from_json(&report["walk"]);
        let catalog = walk.holder(&[&variable("catalog"), ": Map"]);
        assert_within_two_percent(catalog.objects, truth["objects"].as_u64().unwrap());
        assert_within_two_percent(catalog.bytes, truth["bytes"].as_u64().unwrap());
        for (class, count) in truth["counts"].as_object().unwrap() {
            let counted = &named(&report, class)["live"]["objects"];
            assert_within_two_percent(counted.as_u64().unwrap(), count.as_u64().unwrap());
        }
    }
}

pub fn leaks_get_their_holders_and_lines_and_their_twin_is_steady(node: &Tool) {
    let serving = |call: &str| {
        let mut program = start(node, "holders.js 20000");
        assert_eq!(program.ask(call), "done");
        program
    };
    let calls = [
        "serve(false)",
        "void require('./compiled.js').poll()",
        "serve(true)",
    ];
    let [cache, compiled, twin] = calls.map(serving);
    let answers = [ask_why(&cache, &[]), ask_why(&compiled, &[])];
    let healthy = Recorder::start(&twin, &[]);
    let [(finding, frame), (of_compiled, mapped)] = answers.map(first_finding);
    assert_eq!(finding["holder"]["links"][0], variable("cache"));
    let at = |function, text, mark| {
        format!(
            "{function}(node/holders.js:{}{mark})",
            line_with(SOURCE, text)
        )
    };
    // Maglev keeps no lines, and can inline the function that allocates into its caller.
    let lines = [
        at("product", "JSON.parse(JSON.stringify({ id,", ""),
        at("remember", "cache.set(", ""),
        at("product", "const product", "+"),
        at("remember", "function remember", "+"),
        at("<anonymous>", "setInterval(() => {", "+"),
    ];
    assert!(lines.contains(&frame), "{frame}");
    let links = of_compiled["holder"]["links"].as_array().unwrap();
    assert!(links.contains(&"local of poll()".into()), "{links:?}");
    assert!(
        ["poll(src/feed.ts:43)", "poll(src/feed.ts:41+)"].contains(&&*mapped),
        "{mapped}"
    );
    wait_until_steady(&healthy);
}

pub fn no_tier_of_the_compiler_gives_a_wrong_line(node: &Tool) {
    const LINES: &str = include_str!("../node/lines.js");
    // Each tier comes with the variables that must get their lines in it.
    let tiers: [(&str, &[&str]); 4] = [
        ("--max-opt=0", &["texts", "parsed"]),
        (
            "--max-opt=1",
            &[
                "texts",
                "parsed",
                "objects",
                "arrays",
                "instances",
                "inlined",
            ],
        ),
        ("--max-opt=2", &[]),
        ("--max-opt=999", &["parsed"]),
    ];
    for (tier, with_lines) in tiers {
        let program = start(node, &format!("{tier} lines.js"));
        let walk = Walk::of(&Recorder::start(&program, &[]), "main", 2);
        let mut exact = Vec::new();
        for holder in &walk.0 {
            let name = holder
                .chain
                .split('"')
                .nth(1)
                .filter(|_| holder.chain.contains("lines.js"));
            let lines = holder.lines.iter().filter(|line| !line.ends_with("+)"));
            for (name, line) in name.into_iter().cycle().zip(lines) {
                let truth = line_with(LINES, &format!("// {name}"));
                assert!(
                    line.ends_with(&format!(":{truth})")),
                    "{tier}: {line} for {name}"
                );
                exact.push(name);
            }
        }
        assert!(
            with_lines.iter().all(|name| exact.contains(name)),
            "{tier}: {exact:?}"
        );
    }
}

/// The program scavenges many times during each walk, and its event loop never turns.
pub fn a_busy_loop_is_walked_with_no_loss(node: &Tool) {
    let mut program = start(node, "planted.js");
    let folder = tempfile::tempdir().unwrap();
    let stop = folder.path().join("stop");
    assert_eq!(program.ask(&format!("spinUntil({stop:?})")), "spinning");
    let recorder = Recorder::start(&program, &[]);
    let walk = Walk::of(&recorder, "main", 2);
    assert_eq!(
        walk.holder(&["orders: Array → element: Order"]).instances,
        200_000
    );
    std::fs::write(stop, "").unwrap();
    assert_eq!(program.line(), "done");
}

pub fn a_worker_is_walked_and_its_classes_have_sites(node: &Tool) {
    let mut program = start(node, "holders.js 0");
    let script = "class Job { steps = Array(100).fill(0) }; globalThis.jobs = []; \
        setInterval(function addJobs() { for (let n = 0; n < 20; n++) jobs.push(new Job()) }, 10)";
    program.ask(&format!(
        "void new (require('node:worker_threads').Worker)({script:?}, {{ eval: true }}).unref()"
    ));
    let recorder = Recorder::start(&program, &[]);
    let walk = Walk::of(&recorder, "worker-1", 1);
    assert!(
        walk.holder(&["global.jobs: Array → element: Job"])
            .instances
            > 0
    );
    until("the line of the arrays", || {
        let records = recorder.export(&["--heap=worker-1"]);
        let classes = records
            .iter()
            .filter_map(|record| record["classes"].as_array());
        let mut sites = classes.flatten().map(|class| class["sites"].to_string());
        sites.any(|sites| sites.contains("addJobs(")).then_some(())
    });
    assert_eq!(program.finish(), [""; 0]);
}

pub fn the_profiler_stops_with_heaptop_and_that_of_the_program_is_left_alone(node: &Tool) {
    let mut program = start(node, "holders.js 0");
    let is_taken = |record: &Record| record.notes.iter().any(|note| note.starts_with("No sites"));
    let profiler = |program: &mut Program, method: &str| {
        program.ask(&format!(
            "{{ let said; session.post('HeapProfiler.{method}', (error) => said = error ? 'off' : 'on'); said }}"
        ))
    };
    program.ask("void (globalThis.session = new (require('node:inspector').Session)()).connect()");
    let killed = Recorder::start(&program, &[]);
    until("the profiler to run", || {
        (profiler(&mut program, "getSamplingProfile") == "on").then_some(())
    });
    drop(killed);
    program.wait_until_left_alone();
    until("the profiler to stop", || {
        (profiler(&mut program, "getSamplingProfile") == "off").then_some(())
    });

    profiler(&mut program, "startSampling");
    Recorder::start(&program, &[]).until("the note", is_taken);
    program.wait_until_left_alone();
    assert_eq!(profiler(&mut program, "stopSampling"), "on");
}

pub fn a_walk_takes_no_memory_that_the_cgroup_cannot_spare(node: &Tool) {
    crate::support::holders::assert_waits_for_room(&crate::support::node::command(
        node,
        "holders.js 100000",
    ));
}
