//! The walk of a JVM's heap, against planted holders and the JVM's own count.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use crate::jvm_counts::tell;
use crate::jvm_harm::repeats;
use crate::jvm_kinds::concurrent_collectors;
use crate::support::java::Jdk;
use crate::support::program::Program;
use crate::support::pty::Pty;
use crate::support::sandbox::{Cgroup, filter, wrapped};
use crate::support::{Recorder, heaptop, json_of, named, stdout_of, until};

const BLOCK: f64 = 100_016.0;
const SOFT: &str = "static Holders.SOFT";
/// Each planted holder comes with a link of its chain, and the blocks that it retains.
const PLANTED: [(&str, f64); 6] = [
    ("static Holders.RECENT", 20.0),
    (SOFT, 40.0),
    ("ThreadLocal Holders.TRAIL", 50.0),
    ("class loader", 60.0),
    ("static Holders.TREE", 70.0),
    ("local of thread importer", 160.0),
];
/// With these options G1 marks all the time, and each marking is followed by mixed collections.
const MIXED: &str = "-XX:+UseG1GC -XX:MaxTenuringThreshold=1 -XX:InitiatingHeapOccupancyPercent=10 \
    -XX:-G1UseAdaptiveIHOP -XX:G1HeapWastePercent=1";

/// Returns the report once it has this many walks.
fn after_walks(recorder: &Recorder, count: u64) -> Value {
    until("the walks", || {
        Some(recorder.report()).filter(|report| report["walks"].as_u64() >= Some(count))
    })
}

/// Returns the largest holder with this link in a report or a record.
#[track_caller]
fn holder<'a>(within: &'a Value, link: &str) -> &'a Value {
    let mut holders = within["walk"]["holders"].as_array().unwrap().iter();
    holders.find(|holder| holder["link"] == link).expect(link)
}

#[track_caller]
fn assert_retains(within: &Value, link: &str, blocks: f64) {
    let bytes = holder(within, link)["retained"]["bytes"].as_f64().unwrap();
    assert!(
        (bytes / (blocks * BLOCK) - 1.0).abs() < 0.01,
        "{link}: {bytes}"
    );
}

#[track_caller]
fn assert_planted(within: &Value) {
    for (link, blocks) in PLANTED {
        assert_retains(within, link, blocks);
    }
}

fn objects_by_name(report: &Value) -> BTreeMap<&str, u64> {
    let mut counts = BTreeMap::new();
    for class in report["classes"].as_array().unwrap() {
        let count = counts.entry(class["name"].as_str().unwrap()).or_default();
        *count += class["live"]["objects"].as_u64().unwrap();
    }
    counts
}

fn layouts(jdk: &Jdk) -> Vec<&'static str> {
    let all = [
        (8, "-XX:+UseParallelGC"),
        (
            8,
            "-XX:+UseSerialGC -XX:-UseCompressedOops -XX:-UseCompressedClassPointers",
        ),
        (11, "-XX:+UseG1GC -XX:ObjectAlignmentInBytes=16 -Xmx40g"),
        (17, "-XX:+UseShenandoahGC"),
        (17, "-XX:+UseZGC -Xmx400m"),
        (25, "-XX:+UseG1GC -XX:+UseCompactObjectHeaders"),
    ];
    let possible = all.into_iter().filter(|&(since, _)| jdk.release >= since);
    let cms = (jdk.release == 8).then_some("-XX:+UseConcMarkSweepGC");
    possible.map(|(_, options)| options).chain(cms).collect()
}

pub fn a_heap_at_rest_is_counted_as_the_jvm_counts_it(jdk: &Jdk) {
    let quiet = if jdk.release > 8 { "-Xlog:disable" } else { "" };
    for options in layouts(jdk) {
        let mut jvm = jdk.start(&format!("{quiet} {options} Holders 50000"));
        // The histogram's collection clears soft references under Shenandoah.
        let has_soft = !options.contains("Shenandoah");
        let histogram = tempfile::NamedTempFile::new().unwrap();
        let mut jcmd = Command::new(jdk.tool("jcmd"));
        std::fs::write(
            &histogram,
            stdout_of(jcmd.args([&jvm.pid(), "GC.class_histogram"])),
        )
        .unwrap();
        let folder = tempfile::tempdir().unwrap();
        let dump = folder.path().join("heap.hprof");
        jdk.dump(&jvm, &[], &dump);
        let of_dump = json_of(heaptop(&["report", "--json"]).arg(dump));
        tell(&mut jvm, &["garbage"]);
        let report = after_walks(&Recorder::start(&jvm, &[]), 1);
        for (link, blocks) in PLANTED {
            if has_soft || link != SOFT {
                assert_retains(&report, link, blocks);
                assert_retains(&of_dump, link, blocks);
            }
        }
        for link in ["static Holders.CATALOG", "static Holders.JOBS"] {
            let [walked, dumped] =
                [&report, &of_dump].map(|report| &holder(report, link)["retained"]["bytes"]);
            assert_eq!(walked, dumped, "{options}: {link}");
        }

        let truth = json_of(heaptop(&["report", "--json"]).arg(histogram.path()));
        let counts = [&report, &of_dump].map(objects_by_name);
        for (name, objects) in objects_by_name(&truth) {
            let found = counts
                .each_ref()
                .map(|counts| counts.get(name).copied().unwrap_or(0));
            // The JVM holds some objects of the JDK's classes for itself, by no root that it exports.
            let tolerance = if name.starts_with("Holders") && !name.contains("Lambda") {
                0
            } else {
                9000
            };
            assert!(
                found
                    .iter()
                    .all(|found| found.abs_diff(objects) <= tolerance),
                "{options}: {found:?} {name} of {objects}"
            );
        }
        // The blocks that only a weak reference holds would add 9 MB.
        let bytes = |report| named(report, "byte[]")["live"]["bytes"].as_f64().unwrap();
        assert!((bytes(&report) - bytes(&truth)).abs() < 1e6, "{options}");

        let retainers = report["retainers"].as_array().unwrap();
        assert_eq!(retainers[0]["links"][0], "static Holders.CATALOG");
        let with_link = |link: &str| {
            let has_link =
                |retainer: &&Value| retainer["links"].as_array().unwrap().contains(&link.into());
            retainers.iter().find(has_link).expect(link)
        };
        assert_eq!(
            with_link("static Plugin.STATE")["links"][0],
            "static ApplicationShutdownHooks.hooks"
        );
        assert_eq!(
            with_link("ThreadLocal Holders.TRAIL")["links"][0],
            "thread worker-*"
        );
        assert!(!has_soft || with_link(SOFT)["soft"] == true);
        assert_eq!(with_link("Holders$Store.blocks")["shared"], true);
        assert_eq!(jvm.finish(), [""; 0]);
    }
}

pub fn a_search_finds_what_a_walk_finds(jdk: &Jdk) {
    let concurrent = concurrent_collectors(jdk)
        .into_iter()
        .map(|(flags, _)| flags.to_string());
    for flags in concurrent.chain(["-XX:+UseG1GC".into()]) {
        let mut jvm = jdk.start(&format!("-Xlog:disable -Xmx400m {flags} Holders 50000"));
        let folder = tempfile::tempdir().unwrap();
        let mut screen = Pty::heaptop(folder.path(), &[&jvm.pid(), "--no-walk", "--record=r"]);
        screen.shows(&["who holds"]);
        screen.keys("w");
        screen.shows(&["It stops the program for about"]);
        screen.keys("y");
        screen.shows(&["static Holders.CATALOG: HashMap", "w search again"]);
        screen.keys("q");
        assert_eq!(screen.exit_code(), 0);

        let report = json_of(heaptop(&["report", "--json", "r"]).current_dir(&folder));
        assert_planted(&report);
        assert_eq!(report["walk"]["paused"], true);
        assert_eq!(holder(&report, "value")["instances"], 50_000);
        assert_ne!(report["verdict"], "steady", "one search shows no trend");
        assert_eq!(jvm.finish(), [""; 0]);
    }
}

pub fn walks_stay_right_while_the_collector_moves_objects(jdk: &Jdk) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let options = format!(
        "-Xlog:disable -Xmx160m -Xmn8m -Xlog:gc:file={}::filecount=0",
        log.path().display()
    );
    let mut collectors = vec![(MIXED, "(Mixed)"), ("-XX:+UseParallelGC", "Pause Young")];
    if jdk.release >= 17 {
        collectors.push(("-XX:+UseZGC -Xmx300m", " Collection"));
    }
    let soak = collectors.repeat(repeats(1) as usize);
    for (collector, collection) in soak {
        let mut jvm = jdk.start(&format!("{options} {collector} Holders 100000"));
        tell(&mut jvm, &["churn"]);
        let has_collected = || std::fs::read_to_string(&log).unwrap().contains(collection);
        until("its collections", || has_collected().then_some(()));
        let mut recorder = Recorder::start(&jvm, &[]);
        after_walks(&recorder, 2);
        recorder.stop();
        for record in recorder
            .export(&[])
            .iter()
            .filter(|record| record["walk"].is_object())
        {
            // A collector that is short of memory clears the soft reference.
            for (link, blocks) in PLANTED.into_iter().filter(|&(link, _)| link != SOFT) {
                assert_retains(record, link, blocks);
            }
            let live = &named(record, "Holders$Product")["live"];
            let miss = (live["objects"].as_f64().unwrap() / 100_000.0 - 1.0).abs();
            assert!(
                miss < 0.01 && miss <= live["error"].as_f64().unwrap(),
                "{collector}: {live}"
            );
        }
    }
}

pub fn native_code_and_virtual_threads_hold_objects_too(jdk: &Jdk) {
    let mut jvm = jdk.start("-XX:+UseG1GC Holders 1");
    let folder = tempfile::tempdir().unwrap();
    let mut jcmd = Command::new(jdk.tool("jcmd"));
    jcmd.args([&jvm.pid(), "JVMTI.agent_load"]);
    stdout_of(jcmd.arg(jdk.agent("globals", folder.path())));
    assert_retains(
        &after_walks(&Recorder::start(&jvm, &[]), 1),
        "JNI global reference",
        45.0,
    );
    if jdk.release >= 21 {
        // A collection changes how the frames of a parked thread are written.
        for command in ["virtual", "collect"] {
            tell(&mut jvm, &[command]);
            assert_retains(
                &after_walks(&Recorder::start(&jvm, &[]), 1),
                "local variable",
                35.0,
            );
        }
    }
}

pub fn a_jvm_that_takes_no_agent_is_walked_from_outside(jdk: &Jdk) {
    for (wrapper, options, cause) in [
        (
            String::new(),
            "-XX:+DisableAttachMechanism -XX:-UsePerfData",
            "attaching disabled",
        ),
        (filter("allow kill=listen"), "", "would kill it"),
    ] {
        let java = jdk.java(&format!("-XX:+UseSerialGC -Xmx200m {options} Holders 1"));
        let mut jvm = Program::ready(&mut wrapped(&wrapper, &java));
        let report = after_walks(&Recorder::start(&jvm, &[]), 1);
        assert_planted(&report);
        assert!(
            report["notes"][0].as_str().unwrap().contains(cause),
            "{}",
            report["notes"]
        );
        assert!(report["usage"]["limit_bytes"].as_u64() > Some(190 << 20));
        assert_eq!(jvm.finish(), [""; 0]);
    }
}

pub fn the_agent_lends_the_memory_to_a_monitor_that_cannot_open_it(jdk: &Jdk) {
    let jvm = jdk.start("Holders 1");
    // Yama refuses both ways to the memory. A socket stands in for the file, since nobody can open one.
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("socket");
    let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    let wrapper = format!(
        r#"unshare -m sh -c 'mount --bind "$0" /proc/{}/mem && exec "$@"' '{}' {}"#,
        jvm.pid(),
        socket.display(),
        filter("allow errno=ptrace,process_vm_readv")
    );
    let recorder = Recorder::run(&mut wrapped(&wrapper, &heaptop(&["record", &jvm.pid()])));
    assert_planted(&after_walks(&recorder, 1));
}

pub fn a_walk_takes_no_memory_that_the_cgroup_cannot_spare(jdk: &Jdk) {
    let group = Cgroup::new("memory", &format!("heaptop-test-{}", fastrand::u64(..))).unwrap();
    let java = jdk.java("-XX:+UseSerialGC -XX:+DisableAttachMechanism Holders 200000");
    let mut jvm = Program::ready(&mut wrapped(&group.wrapper(), &java));
    group.leave_free(16 << 20);
    let mut recorder = Recorder::run(&mut wrapped(
        &group.wrapper(),
        &heaptop(&["record", &jvm.pid()]),
    ));
    recorder.until("the refusal", |record| {
        record
            .notes
            .iter()
            .any(|note| note.contains("too little memory to spare"))
    });
    let report = recorder.report();
    assert_eq!(
        (&report["walks"], &report["verdict"]),
        (&0.into(), &"unknown".into())
    );
    group.leave_free(200 << 20);
    assert_planted(&after_walks(&recorder, 1));
    assert_eq!(jvm.finish(), [""; 0]);
}

pub fn garbage_in_the_jvms_memory_neither_crashes_nor_hangs_a_walk(jdk: &Jdk) {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..repeats(1) {
        let jvm = jdk.start("-XX:+UseSerialGC -XX:+DisableAttachMechanism -Xmx100m Holders 20000");
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut record = heaptop(&["record", &jvm.pid()]);
        let mut recorder = Recorder::run(record.env("HEAPTOP_LOG", log.path()));
        // The JVM must not run again, since it would crash.
        jvm.signal(Signal::STOP);
        let process = procfs::process::Process::new(jvm.pid().parse().unwrap()).unwrap();
        let memory = std::fs::File::options()
            .write(true)
            .read(true)
            .open(format!("/proc/{}/mem", jvm.pid()))
            .unwrap();
        let walks_ended = || {
            let text = std::fs::read_to_string(&log).unwrap();
            text.matches(" walked ").count() + text.matches("a walk failed").count()
        };
        // First one word in many is spoiled, and then one in few.
        for spacing in [4000 >> (round % 4), 40] {
            let writable = procfs::process::MMPermissions::WRITE;
            for mapping in process
                .maps()
                .unwrap()
                .iter()
                .filter(|mapping| mapping.perms.contains(writable))
            {
                let (start, end) = mapping.address;
                let mut bytes = vec![0; (end - start) as usize];
                if memory.read_exact_at(&mut bytes, start).is_err()
                    || !matches!(
                        mapping.pathname,
                        procfs::process::MMapPath::Anonymous | procfs::process::MMapPath::Heap
                    )
                {
                    continue;
                }
                for _ in 0..bytes.len() / 8 / spacing {
                    let [to, from] = [(); 2].map(|()| random.usize(..bytes.len() / 8) * 8);
                    match random.u8(..3) {
                        0 => bytes.copy_within(from..from + 8, to),
                        1 => random.fill(&mut bytes[to..to + 8]),
                        _ => bytes[to + random.usize(..8)] ^= 1 << random.u8(..8),
                    }
                }
                memory.write_all_at(&bytes, start).unwrap();
            }
            let before = walks_ended();
            until("another walk to end", || {
                assert!(recorder.program.is_running());
                (walks_ended() > before).then_some(())
            });
        }
        recorder.stop();
    }
}
