//! Concurrent collectors, JVMs that take no agent, and JVMs that heaptop starts.

use std::path::Path;

use heaptop::Recording;
use heaptop::model::{Accuracy, Kind, Measure, Record};

use crate::jvm_counts::tell;
use crate::support::java::Jdk;
use crate::support::program::Program;
use crate::support::{Recorder, class, heaptop, records, until};

/// Those of this build, each with what its log has once for each finished cycle.
pub fn concurrent_collectors(jdk: &Jdk) -> Vec<(String, &'static str)> {
    let mut all = vec![
        ("-XX:+UseZGC", "%)->"),
        ("-XX:+UseShenandoahGC", "Concurrent reset "),
    ];
    all.extend((jdk.release == 21).then_some(("-XX:+UseZGC -XX:+ZGenerational", "%)->")));
    let all = all
        .into_iter()
        .map(|(flags, mark)| (format!("-XX:+UnlockExperimentalVMOptions {flags}"), mark));
    all.filter(|(flags, _)| {
        jdk.java(&format!("{flags} -version"))
            .output()
            .unwrap()
            .status
            .success()
    })
    .collect()
}

pub fn cycles_in_a_row_keep_their_causes(jdk: &Jdk) {
    const CAUSES: [&str; 2] = ["System.gc()", "Diagnostic Command"];
    for (flags, _) in concurrent_collectors(jdk) {
        let mut jvm = jdk.start(&format!("{flags} -Xms400m -Xmx400m Origins"));
        let mut recorder = Recorder::without_walks(&jvm, &[]);
        tell(&mut jvm, &["gc", "jcmd"].repeat(25));
        jvm.finish();
        let records = recorder.finish();
        let majors = records.iter().filter(|record| record.kind == Kind::Major);
        let asked = majors
            .filter_map(|record| record.cause.as_deref())
            .filter(|cause| CAUSES.contains(cause));
        assert_eq!(Vec::from_iter(asked), CAUSES.repeat(25), "{flags}");
    }
}

pub fn a_concurrent_cycle_is_one_record(jdk: &Jdk) {
    let collectors = concurrent_collectors(jdk);
    assert!(!collectors.is_empty());
    for (flags, mark) in collectors {
        let log = tempfile::NamedTempFile::new().unwrap();
        let logging = format!("-Xlog:gc:file={}::filecount=0", log.path().display());
        let mut jvm = jdk.start(&format!(
            "{flags} -Xms400m -Xmx400m -Xcheck:jni {logging} Origins"
        ));
        let mut recorder = Recorder::without_walks(&jvm, &[]);
        tell(&mut jvm, &["sites", "gc"]);
        let last = recorder.until("the last cycle", |record| {
            record.cause.as_deref() == Some("System.gc()") && record.kind == Kind::Major
        });
        let counted = Recorder::without_walks(&jvm, &["--census"]).until("a census", |record| {
            !record.partial
                && record.seq > last.seq
                && class(record, "Origins$Receipt")
                    .is_some_and(|row| row.live.is_some_and(|live| live.objects > 400_000))
        });
        assert_eq!(jvm.finish(), [""; 0]);

        let log = std::fs::read_to_string(log.path()).unwrap();
        let cycles = log
            .lines()
            .filter(|line| line.contains(mark) && !line.contains("after collect"));
        let records = recorder.finish();
        let collections: Vec<&Record> = records
            .iter()
            .filter(|record| matches!(record.kind, Kind::Minor | Kind::Major))
            .collect();
        assert_eq!(
            records.last().unwrap().collections,
            cycles.count() as u64,
            "{flags}:\n{log}"
        );
        assert_eq!(
            collections.len() as u64,
            records.last().unwrap().collections - records[0].collections,
            "{flags}"
        );
        assert!(last.pause_ns.is_some_and(|pause| pause > 0) && last.usage.used.is_some());

        let receipts = class(&last, "Origins$Receipt").unwrap();
        if flags.contains("Generational") || (flags.contains("ZGC") && jdk.release >= 24) {
            assert!(
                receipts.allocated.is_some()
                    && receipts.freed.is_none()
                    && receipts.sites.is_none()
            );
            assert_eq!(
                counted.accuracy.of(Measure::Live),
                Some(Accuracy::UpperBound)
            );
            assert!(
                records
                    .iter()
                    .all(|record| record.accuracy.of(Measure::Live) != Some(Accuracy::Estimated))
            );
        } else {
            // ZGC has wider references, and these objects have none.
            let live = receipts.live.unwrap();
            assert!(
                live.objects.abs_diff(600_000) < 150_000 && receipts.sites.is_some(),
                "{flags}: {live:?}"
            );
        }
    }
}

fn check_histograms(jvm: &mut Program, why: &str) {
    jvm.say("5000");
    assert_eq!(jvm.line(), "5000");
    let mut recorder = Recorder::without_walks(jvm, &["--max-pause=5s"]);
    let first = recorder.until("a histogram", |record| record.kind == Kind::Census);
    assert!(first.notes[0].contains(why), "{:?}", first.notes);
    assert_eq!(first.accuracy.of(Measure::Live), Some(Accuracy::UpperBound));
    assert_eq!(
        class(&first, "Hoard$Item").unwrap().live.unwrap().objects,
        5000
    );
    assert_eq!(jvm.finish(), [""; 0], "no thread dump");
    recorder.finish();
}

pub fn histograms_stand_in_for_the_agent(jdk: &Jdk) {
    let folder = tempfile::tempdir().unwrap();
    let mut cases = vec![("-XX:+PerfDisableSharedMem".to_owned(), "older than JDK 11")];
    if jdk.release >= 11 {
        cases = vec![
            (
                "-XX:-EnableDynamicAgentLoading".into(),
                "EnableDynamicAgentLoading",
            ),
            ("-XX:-UsePerfData".into(), "UsePerfData"),
            (
                "-XX:+UnlockExperimentalVMOptions -XX:+UseEpsilonGC -Xlog:disable".into(),
                "its collector",
            ),
            (
                format!(
                    "-agentpath:{}",
                    jdk.agent("profiler", folder.path()).display()
                ),
                "another profiler",
            ),
        ];
    }
    if jdk.release >= 25 {
        cases.push((
            "-XX:+UseShenandoahGC -XX:ShenandoahGCMode=generational".into(),
            "its collector",
        ));
    }
    for (flags, why) in cases {
        check_histograms(&mut jdk.start(&format!("-Xmx64m {flags} Hoard")), why);
    }
}

pub fn histograms_keep_to_the_budget_and_name_the_leak(jdk: &Jdk) {
    let flags = if jdk.release > 8 {
        "-XX:-EnableDynamicAgentLoading"
    } else {
        ""
    };
    let jvm = jdk.start(&format!(
        "-XX:+UseSerialGC -Xmx200m -Xmn8m {flags} Receipts"
    ));
    let mut tight = Recorder::without_walks(&jvm, &["--max-pause=1ms"]);
    let mut recorder = Recorder::without_walks(&jvm, &["--max-pause=5s"]);
    until("the verdict", || {
        let suspects = recorder.report()["suspects"].take();
        suspects
            .as_array()?
            .iter()
            .any(|suspect| suspect["name"] == "Receipts$Receipt" && suspect["verdict"] == "growing")
            .then_some(())
    });
    assert!(
        tight
            .stop()
            .iter()
            .all(|record| record.kind == Kind::Tick && record.partial && record.classes.is_empty())
    );
    assert!(recorder.report().get("outside_heap").is_none());
    assert!(recorder.stop().last().unwrap().collections > 0);
}

pub fn a_started_jvm_has_the_agent_before_its_main(jdk: &Jdk) {
    let folder = tempfile::tempdir().unwrap();
    // Neither way of attaching later would work on it.
    let java =
        jdk.java("-Xmx200m -XX:+DisableAttachMechanism -XX:-EnableDynamicAgentLoading Origins");
    let path = folder.path().join("started");
    let mut record = heaptop(&["record", "--no-walk", "--max-pause=5s", "-o"]);
    record
        .arg(&path)
        .arg("--")
        .arg(java.get_program())
        .args(java.get_args());
    let mut record = Program::start(&mut record);
    record.say("hold sites gc");
    record.finish();
    check_origins(jdk, &path);
}

pub fn the_jvm_of_a_script_is_attached_to(jdk: &Jdk) {
    let folder = tempfile::tempdir().unwrap();
    let java = jdk.java("-Xmx200m Origins");
    let path = folder.path().join("script");
    let script = r#""$0" -version; "$0" "$@"; echo "[$JAVA_TOOL_OPTIONS]"; exit 7"#;
    let mut record = heaptop(&["record", "--no-walk", "--census", "-o"]);
    record
        .arg(&path)
        .args(["--", "sh", "-c", script])
        .arg(java.get_program());
    let mut record = Program::ready(record.args(java.get_args()).env_remove("JAVA_TOOL_OPTIONS"));
    until("the census", || {
        records(&path).into_iter().find(|record| !record.partial)
    });
    record.say("hold sites gc");
    record.close_input();
    assert_eq!(record.wait().code(), Some(7));
    let mut lines = std::iter::repeat_with(|| record.line());
    assert_eq!(lines.find(|line| line != "done").unwrap(), "[]");
    check_origins(jdk, &path);
}

fn check_origins(jdk: &Jdk, path: &Path) {
    let last = records(path).pop().unwrap();
    let target = Recording::open(path).unwrap().description().clone();
    assert!(
        target.program == "Origins" && target.runtime.contains(&format!(" {} ", jdk.release)),
        "{target:?}"
    );
    let tickets = class(&last, "Origins$Ticket").unwrap();
    assert!(
        !last.partial && tickets.survival.is_some(),
        "they were seen being born"
    );
    assert!(class(&last, "Origins$Receipt").unwrap().sites.is_some());
}
