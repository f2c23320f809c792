//! Memory outside the heap, against leaks of known rates.

use serde_json::Value;

use crate::support::holders::{line_with, own_frame};
use crate::support::java::Jdk;
use crate::support::program::Program;
use crate::support::pty::Pty;
use crate::support::tool::Tool;
use crate::support::{Recorder, node, python, until};

/// Returns the report once each of these pools has a leak, with its line if it has a holder.
fn with_leaks_in(recorder: &Recorder, pools: &[&str], is_ready: impl Fn(&Value) -> bool) -> Value {
    until("the leaks", || {
        let report = recorder.report();
        let is_whole = |leak: &Value| leak["frames"].is_array() || !leak["holder"].is_object();
        let has_all = pools
            .iter()
            .all(|pool| leak_in(&report, pool).is_some_and(is_whole));
        (has_all && is_ready(&report)).then_some(report)
    })
}

fn leak_in<'a>(report: &'a Value, pool: &str) -> Option<&'a Value> {
    let mut findings = report["findings"].as_array()?.iter();
    findings.find(|finding| finding["memory"] == pool && finding["verdict"] == "leaking")
}

fn pool<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut pools = report["pools"].as_array().unwrap().iter();
    pools.find(|pool| pool["name"] == name).expect(name)
}

#[track_caller]
fn assert_rate(of: &Value, truth: f64) {
    let rate = of["bytes_per_second"].as_f64().unwrap();
    assert!((rate / truth - 1.0).abs() < 0.25, "{truth}: {of}");
}

pub fn buffers_threads_and_native_memory_of_a_jvm_have_their_rates(jdk: &Jdk) {
    let jvm = jdk.start("-XX:+UseSerialGC -Xmx200m -Xmn8m -XX:MaxDirectMemorySize=2g Outside");
    let recorder = Recorder::start(&jvm, &[]);
    let report = with_leaks_in(&recorder, &["direct", "threads", "native"], |_| true);
    let direct = leak_in(&report, "direct").unwrap();
    assert_eq!(direct["holder"]["links"][0], "static Outside.UPLOADS");
    let line = line_with(include_str!("../java/Outside.java"), "// direct");
    assert_eq!(
        own_frame(direct).unwrap(),
        format!("Outside.main(Outside.java:{line})")
    );
    assert_rate(direct, 1e6);
    assert_rate(pool(&report, "direct"), 1e6);
    assert_eq!(pool(&report, "direct")["limit_bytes"], 2_u64 << 30);
    assert_eq!(
        leak_in(&report, "threads").unwrap()["holder"]["links"][0],
        "thread poller-*"
    );
    assert!(pool(&report, "threads")["threads"].as_u64() > Some(50));
    let native = leak_in(&report, "native").unwrap();
    assert_eq!(
        (&native["mappings"], &native["holder"]),
        (&"malloc".into(), &Value::Null)
    );
    assert_rate(native, 2.2e6);

    let mut holders = report["walk"]["holders"].as_array().unwrap().iter();
    let plugins = holders
        .find(|holder| holder["link"] == "static Outside.PLUGINS")
        .unwrap();
    let loaders = pool(&report, "metaspace")["loaders"].as_u64().unwrap();
    let each = plugins["outside"]["metaspace"].as_u64().unwrap() / loaders;
    assert!(
        loaders > 500 && (4500..6500).contains(&each),
        "{loaders} of {each}"
    );
}

pub fn arrays_and_native_memory_of_python_have_their_rates(python: &Tool) {
    let program = python::start(python, "outside.py");
    let recorder = Recorder::start(&program, &[]);
    let report = with_leaks_in(&recorder, &["external", "native"], |_| true);
    let arrays = &report["findings"][0];
    assert_eq!(arrays["holder"]["links"][0], "module __main__.HISTORY");
    let line = line_with(include_str!("../python/outside.py"), "# array");
    assert!(
        own_frame(arrays)
            .unwrap()
            .ends_with(&format!("outside.py:{line})")),
        "{arrays}"
    );
    assert_rate(arrays, 2e6);
    assert_rate(leak_in(&report, "native").unwrap(), 1e6);
}

pub fn the_buffers_of_three_workers_are_one_finding(node: &Tool) {
    let mut primary = Program::ready(node.command(&["uploads.js"]).current_dir(node::PROGRAMS));
    let mut recorder = Recorder::start(&primary, &[]);
    let has_all = |report: &Value| {
        report["findings"][0]["pids"]
            .as_array()
            .is_some_and(|pids| pids.len() == 3)
    };
    let report = with_leaks_in(&recorder, &["external"], has_all);
    // A worker that has only just started can also have modules that are growing.
    let findings = report["findings"].as_array().unwrap().iter();
    let [finding] = Vec::from_iter(findings.filter(|finding| finding["verdict"] == "leaking"))[..]
    else {
        panic!("{}", report["findings"]);
    };
    assert_eq!(
        finding["holder"]["links"][0],
        r#"variable "uploads" in node/uploads.js"#
    );
    assert!(
        own_frame(finding).unwrap().contains("uploads.js:"),
        "{finding}"
    );
    assert_rate(finding, 3e6);
    let pids = Vec::from_iter(
        finding["pids"]
            .as_array()
            .unwrap()
            .iter()
            .map(Value::to_string),
    );
    assert_eq!(pids, primary.children());
    assert_eq!(report["workers"], Value::Null);

    recorder.stop();
    let folder = tempfile::tempdir().unwrap();
    let mut screen = Pty::heaptop(folder.path(), &["replay", recorder.path.to_str().unwrap()]);
    screen.resize(160, 30);
    screen.shows(&["in 3 processes", "of 4"]);
    screen.keys("\t\t\t");
    screen.shows(&["Memory", "external", "native"]);
    assert_eq!(primary.finish(), [""; 0]);
}
