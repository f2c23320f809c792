//! `heaptop why`, and the holders in everything that reads its recording.

use std::path::Path;
use std::process::Stdio;

use serde_json::Value;

use crate::jvm_counts::tell;
use crate::support::holders::{line_with, wait_until_steady};
use crate::support::java::Jdk;
use crate::support::program::Program;
use crate::support::pty::{ENTER, Pty};
use crate::support::{Recorder, error_of, heaptop, json_of, stdout_of};

/// This heap collects about every 20 s, and its harmless data has the classes of the leak.
const SHOP: &str = "-XX:+UseG1GC -Xms500m -Xmx500m -Xmn300m -XX:+AlwaysPreTouch";
const HOLDER: &str = "static ResponseCache.BY_URL";

fn leaking_line() -> String {
    let line = line_with(include_str!("../java/Holders.java"), "BY_URL.put(");
    format!("Holders.remember(Holders.java:{line})")
}

fn assert_only_its_own_safepoints(log: &Path) {
    let log = std::fs::read_to_string(log).unwrap();
    let by_tools = [
        "HeapIterate",
        "HeapWalk",
        "HeapInspection",
        "HeapDumper",
        "G1CollectFull",
    ];
    assert_eq!(by_tools.iter().find(|name| log.contains(**name)), None);
}

pub fn a_leak_gets_its_holder_and_line_and_its_twin_is_steady(jdk: &Jdk) {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("safepoints");
    let in_folder = |args: &[&str]| {
        let mut command = heaptop(args);
        command.current_dir(&folder);
        command
    };
    let mut leak = jdk.start(&format!(
        "{SHOP} -Xlog:safepoint:file={} Holders 100000",
        log.display()
    ));
    let mut twin = jdk.start(&format!("{SHOP} Holders 100000"));
    tell(&mut leak, &["serve", "leak"]);
    tell(&mut twin, &["serve"]);
    let healthy = Recorder::start(&twin, &[]);

    let text = stdout_of(&mut in_folder(&[
        "why",
        &leak.pid(),
        "--record=leak",
        "--duration=80s",
    ]));
    let lines = Vec::from_iter(text.lines());
    assert!(
        lines[0].starts_with(&format!("▲ {HOLDER} is leaking: +")),
        "{text}"
    );
    assert!(
        lines[0].contains("of byte[] and String, heap full in ~"),
        "{text}"
    );
    assert_eq!(lines[1], format!("  allocated at {}", leaking_line()));
    assert!(
        text.contains("%  static Holders.CATALOG: HashMap"),
        "{text}"
    );
    assert_only_its_own_safepoints(&log);

    let report = json_of(&mut in_folder(&["why", "--json", "leak"]));
    assert_eq!(
        report,
        json_of(&mut in_folder(&["report", "--json", "leak"]))
    );
    let [finding] = &report["findings"].as_array().unwrap()[..] else {
        panic!("{}", report["findings"]);
    };
    assert_eq!(
        finding["holder"]["links"],
        Value::from([HOLDER, "ConcurrentHashMap"])
    );
    assert_eq!(
        finding["frames"][finding["own_frame"].as_u64().unwrap() as usize],
        leaking_line()
    );
    // Each of 200 requests a second keeps a page of 1,520 bytes, its key and an entry.
    let rate = finding["bytes_per_second"].as_f64().unwrap();
    assert!((rate / (200.0 * 1630.0) - 1.0).abs() < 0.25, "{rate}");
    let gate = in_folder(&["check", "--no-leaks", "leak"])
        .output()
        .unwrap();
    assert_eq!(gate.status.code(), Some(1));
    assert!(String::from_utf8(gate.stdout).unwrap().contains(HOLDER));

    wait_until_steady(&healthy);
    let difference = json_of(
        in_folder(&["diff", "--json"])
            .arg(&healthy.path)
            .arg("leak"),
    );
    assert_eq!(difference["holders"][0]["links"][0], HOLDER);

    let mut screen = Pty::heaptop(folder.path(), &["replay", "leak"]);
    screen.shows(&[&format!("{HOLDER} is leaking"), "w who holds"]);
    screen.keys("w");
    screen.shows(&["RETAINED", "value: byte[]", "key: String", &leaking_line()]);
    screen.keys(&format!("j{ENTER}"));
    screen.shows(&["from a root", "static Holders.CATALOG"]);
}

pub fn too_short_a_watch_says_that_it_needs_longer(jdk: &Jdk) {
    let java = jdk.java("-XX:+UseSerialGC Holders 1000");
    let mut why = heaptop(&["why", "--duration=1500ms", "--"]);
    why.arg(java.get_program()).args(java.get_args());
    // The JVM has the input of heaptop, and ends when that is closed.
    let mut why = Program::start(why.stderr(Stdio::null()));
    assert!(why.line().starts_with("No verdict: it takes "));
    assert!(why.line().starts_with("Watch for longer"));
    assert!(why.wait().success());
    assert!(error_of(&mut heaptop(&["why", "missing.heaptop"])).contains("cannot open"));
}
