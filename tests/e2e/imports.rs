//! What the tools of real runtimes write, read back.

use std::process::Command;

use serde_json::Value;

use crate::support::java::Jdk;
use crate::support::pty::Pty;
use crate::support::tool::Tool;
use crate::support::{error_of, heaptop, json_lines_of, json_of, live_total, named, stdout_of};

pub fn histograms_of_a_shell_loop_name_the_leak(jdk: &Jdk) {
    let mut target = jdk.start("Hoard");
    let folder = tempfile::tempdir().unwrap();
    let mut log = String::new();
    let mut files = Vec::new();
    let pid = target.pid();
    for (tool, args) in [
        ("jcmd", [&*pid, "GC.class_histogram"]),
        ("jmap", ["-histo", &pid]),
        ("jmap", ["-histo:live", &pid]),
    ] {
        target.say("5000");
        target.line();
        let histogram = stdout_of(Command::new(jdk.tool(tool)).args(args));
        log += &(stdout_of(Command::new("date").arg("--iso-8601=ns")) + &histogram);
        files.push(folder.path().join(files.len().to_string()));
        std::fs::write(files.last().unwrap(), histogram).unwrap();
    }
    let path = folder.path().join("log");
    std::fs::write(&path, &log).unwrap();

    let totals = log.lines().filter_map(|line| line.strip_prefix("Total"));
    let totals: Vec<Vec<u64>> = totals
        .map(|line| {
            line.split_whitespace()
                .map(|word| word.parse().unwrap())
                .collect()
        })
        .collect();
    for (files, dated) in [(vec![path.clone()], true), (files, false)] {
        let records = json_lines_of(heaptop(&["export", "--format=jsonl"]).args(&files));
        assert_eq!(
            Vec::from_iter(records.iter().map(|record| live_total(record).to_vec())),
            totals
        );
        for (record, count) in records.iter().zip([5000, 10_000, 15_000]) {
            assert_eq!(named(record, "Hoard$Item")["live"]["objects"], count);
            assert_eq!(
                (record["time"].is_string(), &record["accuracy"]["live"]),
                (dated, &"upper_bound".into())
            );
            assert!(named(record, "java.lang.Object[]").is_object());
        }
        let report = json_of(heaptop(&["report", "--json"]).args(&files));
        assert_eq!(report["suspects"][0]["name"], "Hoard$Item");
        assert_eq!(report["suspects"][0]["bytes_per_second"].is_u64(), dated);
    }
    stdout_of(heaptop(&["check", "--max-live=Hoard$Item=1GB"]).arg(&path));
    assert!(
        error_of(heaptop(&["check", "--max-live=Hoard$Item=1kB"]).arg(&path)).contains("garbage")
    );
    assert!(error_of(heaptop(&["check", "--max-pause=1s"]).arg(&path)).contains("no pause"));
    let mut screen = Pty::heaptop(folder.path(), &["replay", "log"]);
    screen.shows(&["Hoard$Item is growing", "snapshot #3", "≤"]);
    screen.keys("[");
    screen.shows(&["PAUSED 2/3"]);
}

const DATES: &str = "globalThis.kept = Array.from({length: 7000}, () => new Date()); gc();";

pub fn a_v8_log_has_each_isolate(node: &Tool) {
    let worker = format!("{:?}", DATES.replace("7000", "300"));
    let script = format!(
        "console.log({{a: 1}}); {DATES} console.log('{{\"id\": 1}}'); new (require('worker_threads').Worker)({worker}, {{eval: true}})"
    );
    // Not a pipe: `console.log` would make it non-blocking, and V8 drops what does not fit then.
    let file = tempfile::NamedTempFile::new().unwrap();
    let options = [
        "--expose-gc",
        "--trace-gc",
        "--trace-gc-object-stats",
        "-e",
        &script,
    ];
    stdout_of(node.command(&options).stdout(file.reopen().unwrap()));
    let log = std::fs::read_to_string(&file).unwrap();

    let lines: Vec<Value> = log
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect();
    let records = json_lines_of(heaptop(&["export", "--format=jsonl"]).arg(file.path()));
    for record in &records {
        let own = lines.iter().filter(|line| {
            (&line["isolate"], &line["id"]) == (&record["heap"], &record["collections"])
                && line["key"] == "live"
        });
        let total = |key: &str| {
            own.clone()
                .filter_map(|line| line[key].as_u64())
                .sum::<u64>()
        };
        assert_eq!(live_total(record), [total("count"), total("overall")]);
    }
    let dates = |heap: &str| {
        named(
            &json_of(heaptop(&["report", "--json", "--heap", heap]).arg(file.path())),
            "JS_DATE_TYPE",
        )["live"]["objects"]
            .clone()
    };
    assert_eq!(
        [
            dates("main"),
            dates(records.last().unwrap()["heap"].as_str().unwrap())
        ],
        [7000, 300]
    );
}

pub fn a_v8_trace_has_the_planted_objects(node: &Tool) {
    let folder = tempfile::tempdir().unwrap();
    let categories = "--trace-event-categories=disabled-by-default-v8.gc_stats,node";
    stdout_of(
        node.command(&["--expose-gc", categories, "-e", DATES])
            .current_dir(&folder),
    );
    let path = folder.path().join("node_trace.1.log");
    let report = json_of(heaptop(&["report", "--json"]).arg(&path));
    assert_eq!(named(&report, "JS_DATE_TYPE")["live"]["objects"], 7000);

    let trace: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let live = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .find_map(|event| event["args"]["live"].as_str());
    let live: Value = serde_json::from_str(live.unwrap()).unwrap();
    let total = |key: &str| {
        live["type_data"]
            .as_object()
            .unwrap()
            .values()
            .filter_map(|entry| entry[key].as_u64())
            .sum::<u64>()
    };
    assert_eq!(live_total(&report), [total("count"), total("overall")]);
}

pub fn a_dart_profile_has_the_planted_objects(dart: &Tool) {
    let reply = stdout_of(&mut dart.command(&["tests/dart/profile.dart"]));
    let reply = reply.lines().find(|line| line.starts_with('{')).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let profile = serde_json::from_str::<Value>(reply).unwrap()["result"].take();
    let total = |key: &str| {
        profile["members"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry[key].as_u64().unwrap())
            .sum::<u64>()
    };
    for text in [reply.to_owned(), format!("{profile:#}")] {
        std::fs::write(&file, text).unwrap();
        let report = json_of(heaptop(&["report", "--json"]).arg(file.path()));
        assert_eq!(
            live_total(&report),
            [total("instancesCurrent"), total("bytesCurrent")]
        );
        assert_eq!(named(&report, "Session")["live"]["objects"], 4321);
        assert!(named(&report, "Session").get("allocated").is_none());
    }
}
