//! Series of heap dumps and heap snapshots, and the JVM's own log. The tests of walks check single files.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use crate::jvm_counts::tell;
use crate::support::java::Jdk;
use crate::support::pty::Pty;
use crate::support::tool::Tool;
use crate::support::{heaptop, json_of, named, node, stdout_of};

const HOLDER: &str = "static ResponseCache.BY_URL";
/// The time of a dump is at this offset, in milliseconds.
const TIME_OFFSET: u64 = 23;

fn in_folder(folder: &Path, words: &str) -> Command {
    let mut command = heaptop(&Vec::from_iter(words.split(' ')));
    command.current_dir(folder);
    command
}

pub fn dumps_in_order_name_the_leak_and_none_of_the_data(jdk: &Jdk) {
    let folder = tempfile::tempdir().unwrap();
    let run = |words| in_folder(folder.path(), words);
    let mut jvm = jdk.start("-XX:+UseG1GC Holders 20000");
    tell(&mut jvm, &["secret"]);
    for (name, minute) in ["a", "b", "c"].into_iter().zip(30_000_000_u64..) {
        tell(&mut jvm, &["step"]);
        let path = folder.path().join(name);
        jdk.dump(&jvm, &[], &path);
        let file = File::options().write(true).open(path).unwrap();
        file.write_all_at(&(minute * 60_000).to_be_bytes(), TIME_OFFSET)
            .unwrap();
    }

    // Each step keeps 4,000 pages of 1,520 bytes, each with its key and an entry.
    let text = stdout_of(&mut run("why a b c"));
    assert!(
        text.starts_with(&format!("▲ {HOLDER} is leaking: +6.")) && text.contains("3 dumps in 2"),
        "{text}"
    );
    assert_eq!(
        run("check --no-leaks a b c")
            .output()
            .unwrap()
            .status
            .code(),
        Some(1)
    );
    assert_eq!(
        run("check --no-leaks c").output().unwrap().status.code(),
        Some(2)
    );
    assert_eq!(
        json_of(&mut run("diff --json a b"))["holders"][0]["links"][0],
        HOLDER
    );
    let all = stdout_of(&mut run("export --format=jsonl c"));
    assert!(all.contains("local of thread importer of *") && !all.contains("alicejxqz"));
    let mut screen = Pty::heaptop(folder.path(), &["replay", "c"]);
    screen.shows(&["byte[]", "2 more dumps"]);
    screen.keys("w");
    screen.shows(&["RETAINED", HOLDER, "dump 1"]);

    let whole = fs::read(folder.path().join("c")).unwrap();
    fs::write(folder.path().join("cut"), &whole[..whole.len() * 9 / 10]).unwrap();
    let piped = run("report --json -")
        .stdin(File::open(folder.path().join("cut")).unwrap())
        .output()
        .unwrap();
    assert!(
        String::from_utf8(piped.stderr)
            .unwrap()
            .contains("is cut off after")
    );
    let report: serde_json::Value = serde_json::from_slice(&piped.stdout).unwrap();
    assert!(
        report["partial"] == true
            && named(&report, "byte[]")["live"]["bytes"].as_u64() > Some(30_000_000)
    );

    // JDK 15 added compression.
    if jdk.release >= 15 {
        jdk.dump(&jvm, &["-gz=1"], &folder.path().join("d.gz"));
        let products = |words| named(&json_of(&mut run(words)), "Holders$Product")["live"].clone();
        assert_eq!(products("report --json d.gz")["objects"], 20_000);
        assert_eq!(products("report --json d.gz"), products("report --json c"));
    }
}

pub fn the_tables_in_a_jvms_own_log_count_as_major(jdk: &Jdk) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let path = log.path().display();
    let options = match jdk.release {
        8 => format!(
            "-Xloggc:{path} -XX:+PrintGCDetails -XX:+PrintClassHistogramBeforeFullGC -XX:+PrintClassHistogramAfterFullGC"
        ),
        _ => format!("-Xlog:gc*,classhisto*=trace:file={path}::filecount=0"),
    };
    let mut jvm = jdk.start(&format!("-XX:+UseSerialGC -Xms600m {options} Holders 5000"));
    tell(&mut jvm, &["collect", "step", "collect", "step", "collect"]);
    jvm.finish();
    let output = heaptop(&["report", "--json"])
        .arg(log.path())
        .output()
        .unwrap();
    assert_eq!(String::from_utf8(output.stderr).unwrap(), "");
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!([&report["censuses"], &report["majors"]], [6, 3]);
    assert_eq!(named(&report, "Holders$Product")["live"]["objects"], 5000);
    assert_eq!(report["accuracy"]["live"], "exact");
}

pub fn snapshots_in_order_name_the_leak_and_invent_no_rate(node: &Tool) {
    let folder = tempfile::tempdir().unwrap();
    let run = |words| in_folder(folder.path(), words);
    let mut program = node::start(node, "holders.js 100");
    let names =
        [1, 2, 3].map(|step| format!("Heap.20260105.09{step}000.77.0.00{step}.heapsnapshot"));
    for (name, step) in names.iter().zip(0..) {
        let path = folder.path().join(step.to_string());
        program.ask(&format!("for (let id = 0; id < 3000; id++) remember({step} * 3000 + id); v8.writeHeapSnapshot({path:?})"));
        fs::hard_link(path, folder.path().join(name)).unwrap();
    }
    let claim = r#"variable "cache" in node/holders.js is leaking: +"#;
    let report = json_of(&mut run("why --json 0 1 2"));
    let reason = report["reason"].as_str().unwrap();
    assert!(
        reason.starts_with(claim) && reason.contains(" MiB over 3 dumps"),
        "{reason}"
    );
    assert!(
        !report.to_string().contains("per_second") && !report.to_string().contains("/products/")
    );
    let rate = json_of(run("why --json").args(names))["findings"][0]["bytes_per_second"]
        .as_f64()
        .unwrap();
    assert!(
        (rate * 600.0 / (3000.0 * 1750.0) - 1.0).abs() < 0.1,
        "{rate}"
    );
    assert_eq!(
        json_of(&mut run("diff --json 0 2"))["holders"][0]["links"][0],
        r#"variable "cache" in node/holders.js"#
    );
    stdout_of(&mut run("check --no-leaks 2 2 2"));
}
