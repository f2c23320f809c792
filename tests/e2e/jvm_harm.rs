//! The JVM goes on as if nothing had happened.

use std::process::{Command, Stdio};
use std::time::Duration;

use heaptop::model::Kind;
use rustix::process::Signal;

use crate::jvm_counts::{logged_run, tell};
use crate::support::java::Jdk;
use crate::support::program::{Program, state};
use crate::support::{Recorder, class, error_of, heaptop, stdout_of, until};

/// `HEAPTOP_SOAK` multiplies the repeats.
pub fn repeats(usual: u64) -> u64 {
    usual * std::env::var("HEAPTOP_SOAK").map_or(1, |times| times.parse().unwrap())
}

fn record_briefly(jvm: &Program) -> Command {
    heaptop(&[
        "record",
        "-o",
        "/dev/null",
        "--duration",
        "10ms",
        &jvm.pid(),
    ])
}

pub fn a_killed_monitor_leaves_nothing_running(jdk: &Jdk) {
    // The checks print on standard output, where `tell` and `finish` would see them. The rest keeps
    // the JVM's own memory level.
    let options = "-XX:+UseSerialGC -Xms64m -Xmx64m -Xmn8m -XX:+AlwaysPreTouch -XX:TieredStopAtLevel=1 -Xcheck:jni";
    let mut java = jdk.java(&format!("{options} Planted"));
    // Each arena of `malloc` keeps what a census has freed in it, and chance picks a thread's arena.
    let mut jvm = Program::ready(java.env("MALLOC_ARENA_MAX", "1"));
    tell(&mut jvm, &["serve"]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut descriptors = None;
    let mut resident = Vec::new();
    for round in 0..repeats(20) {
        if round % 5 == 0 {
            let mut recorder = Recorder::start(&jvm, &["--census"]);
            recorder.until("a collection", |record| {
                record.kind == Kind::Minor
                    && !record.partial
                    && class(record, "Planted$Brief").is_some()
            });
            assert!(!jvm.threads_of_ours().is_empty());
            recorder.program.signal(Signal::KILL);
        } else {
            let monitor = Program::start(&mut heaptop(&[
                "record",
                "-o",
                "/dev/null",
                "--census",
                &jvm.pid(),
            ]));
            // The sleep is the thing under test: it picks the moment of the kill.
            std::thread::sleep(Duration::from_micros(random.u64(1..1000).pow(2) / 5));
            monitor.signal(Signal::KILL);
            continue;
        }
        until("the agent to leave", || {
            jvm.threads_of_ours().is_empty().then_some(())
        });
        // The JVM itself opens files for a moment now and then.
        let first = *descriptors.get_or_insert(jvm.descriptors());
        until("its descriptors to be closed", || {
            (jvm.descriptors() <= first).then_some(())
        });
        resident.push(jvm.peak_resident_bytes());
    }
    // malloc and the JVM keep what the first sessions freed, for the later ones to use. Only the
    // long run gets past that.
    let [start, middle, end] = [0, resident.len() / 2, resident.len() - 1].map(|at| resident[at]);
    println!(
        "resident MB: {:?}",
        Vec::from_iter(resident.iter().map(|bytes| bytes / 1_000_000))
    );
    assert!(end < start + 20_000_000 && (resident.len() < 40 || end < middle + 6_000_000));
    let mut recorder = Recorder::start(&jvm, &[]);
    assert_eq!(
        jvm.finish(),
        [""; 0],
        "it exits normally while attached, and has printed nothing"
    );
    recorder.finish();
}

pub fn the_sampler_is_free_after_a_detach(jdk: &Jdk) {
    let jvm = jdk.start("Planted");
    let folder = tempfile::tempdir().unwrap();
    let profiler = jdk.agent("profiler", folder.path());
    let load = || {
        stdout_of(
            Command::new(jdk.tool("jcmd"))
                .args([&jvm.pid(), "JVMTI.agent_load"])
                .arg(&profiler),
        )
    };
    let mut recorder = Recorder::start(&jvm, &[]);
    assert!(load().contains("return code: 98"));
    recorder.stop();
    until("the agent to leave", || {
        jvm.threads_of_ours().is_empty().then_some(())
    });
    assert!(load().contains("return code: 0"));
}

/// So does `main` at the JVM's exit. Each join allocates, before the thread has an object.
pub fn a_native_thread_can_join_while_it_is_sampled(jdk: &Jdk) {
    let mut jvm = jdk.start("Planted");
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = Recorder::start(&jvm, &[]);
    let mut jcmd = Command::new(jdk.tool("jcmd"));
    jcmd.args([&jvm.pid(), "JVMTI.agent_load"])
        .arg(jdk.agent("visitor", folder.path()));
    assert!(stdout_of(&mut jcmd).contains("return code: 0"));
    assert_eq!(jvm.finish(), [""; 0]);
    let notes = recorder.finish().pop().unwrap().notes;
    assert!(
        notes
            .iter()
            .any(|note| note.contains("upset the JVM's sampler")),
        "{notes:?}"
    );
}

pub fn a_panic_only_detaches_the_agent(jdk: &Jdk) {
    for place in ["sample", "pause", "collection"] {
        let mut jvm = Program::ready(
            jdk.java("-Xmx64m -Xmn8m -Xcheck:jni Planted")
                .env("HEAPTOP_TEST_PANIC", place),
        );
        let monitor = heaptop(&["record", "-o", "/dev/null", &jvm.pid()])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        tell(&mut jvm, &["serve"]);
        let said = String::from_utf8(monitor.wait_with_output().unwrap().stderr).unwrap();
        // One that comes before the monitor has connected leaves it nothing to hear.
        let names_panic = said.contains("the agent failed and detached: it panicked at src/agent/");
        assert!(names_panic || place != "collection", "{said}");
        until("the agent to leave", || {
            jvm.threads_of_ours().is_empty().then_some(())
        });
        tell(&mut jvm, &["gc"]);
        assert_eq!(jvm.finish(), [""; 0], "{place}");
    }
}

pub fn no_signal_goes_to_a_jvm_that_it_would_harm(jdk: &Jdk) {
    let disabled = "-XX:+DisableAttachMechanism";
    for (options, refusal) in [
        ("-Xrs", None),
        ("-XX:+PerfDisableSharedMem", None),
        (disabled, Some("has attaching disabled")),
        (&format!("-Xrs {disabled}"), Some("has attaching disabled")),
        (
            &format!("-Xrs {disabled} -XX:+PerfDisableSharedMem"),
            Some("has attaching disabled"),
        ),
        (
            &format!("{disabled} -XX:-UsePerfData"),
            Some("has attaching disabled"),
        ),
    ] {
        let mut jvm = jdk.start(&format!("{options} Planted"));
        match refusal {
            None => assert!(
                record_briefly(&jvm).status().unwrap().success(),
                "{options}"
            ),
            Some(cause) => {
                assert!(
                    error_of(record_briefly(&jvm).arg("--no-walk")).contains(cause),
                    "{options}"
                )
            }
        }
        tell(&mut jvm, &["ping"]);
        assert_eq!(jvm.finish(), [""; 0], "{options}: no thread dump");
    }

    // With -Xrs and its socket cleaned away, only the signal is left, and that would kill it.
    let mut jvm = jdk.start("-Xrs Planted");
    until("its socket", || {
        std::fs::remove_file(format!("/tmp/.java_pid{}", jvm.pid())).ok()
    });
    assert!(error_of(record_briefly(&jvm).arg("--no-walk")).contains("not ready for the signal"));
    jvm.signal(Signal::STOP);
    until("it to stop", || {
        state(&jvm.pid()).filter(|&state| state == 'T')
    });
    assert!(error_of(&mut record_briefly(&jvm)).contains("is stopped"));
    jvm.signal(Signal::CONT);
    tell(&mut jvm, &["ping"]);
}

pub fn an_attach_raced_against_start_up_kills_nothing(jdk: &Jdk) {
    let mut attached = 0;
    for round in 0..repeats(25) {
        let mut jvm =
            Program::start(&mut jdk.java(["Planted", "-Xshare:off Planted"][round as usize % 2]));
        // The sleep is the thing under test: it picks the moment of the start-up.
        std::thread::sleep(Duration::from_millis(round % 25 * 3));
        let output = record_briefly(&jvm).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        // Until the launcher has loaded HotSpot, it is no JVM.
        assert!(
            output.status.success() || message.contains("not a supported runtime"),
            "{message}"
        );
        attached += u32::from(output.status.success());
        assert_eq!(jvm.finish(), ["ready"]);
    }
    assert!(attached > 0);
}

pub fn an_exit_during_the_attach_is_clean_and_named(jdk: &Jdk) {
    for _ in 0..repeats(8) {
        let mut jvm = jdk.start("-Xcheck:jni Planted");
        let mut record = heaptop(&["record", "-o", "/dev/null", &jvm.pid()]);
        let mut monitor = record.stderr(Stdio::piped()).spawn().unwrap();
        // The agent starts within milliseconds, which `until` would sleep through.
        while jvm.threads_of_ours().is_empty() && monitor.try_wait().unwrap().is_none() {}
        assert_eq!(jvm.finish(), [""; 0]);
        let said = String::from_utf8(monitor.wait_with_output().unwrap().stderr).unwrap();
        assert!(said.contains("has exited"), "{said}");
    }
}

pub fn huge_arrays_cause_no_full_collection(jdk: &Jdk) {
    let options = "-XX:+UseG1GC -Xms512m -Xmx512m -Xmn12m -XX:G1HeapRegionSize=1m";
    let (pauses, records) = logged_run(jdk, options, &["huge"]);
    let majors = |line: &&String| line.contains("Pause Full") || line.contains("Remark");
    assert_eq!(
        pauses.iter().find(majors),
        None,
        "G1 frees them at young collections, as it does unwatched"
    );
    let last = records.last().unwrap();
    assert!(class(last, "byte[]").unwrap().allocated.unwrap().bytes > 600 * (4 << 20));
    assert!(last.notes[0].contains("huge arrays"));
}
