//! The pauses that heaptop causes in a JVM are bounded, recorded and can be ended.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use heaptop::model::{Kind, Record};
use rustix::process::Signal;

use crate::jvm_counts::tell;
use crate::jvm_kinds::concurrent_collectors;
use crate::support::java::Jdk;
use crate::support::program::{Program, state};
use crate::support::pty::{DOWN, ENTER, Pty};
use crate::support::{Recorder, heaptop, objects, own_pause, records, stdout_of, until};

/// Returns the clock ticks that HotSpot's thread for heap walks has run for.
fn vm_thread_ticks(jvm: &Program) -> u64 {
    let process = procfs::process::Process::new(jvm.pid().parse().unwrap()).unwrap();
    let mut threads = process
        .tasks()
        .unwrap()
        .flatten()
        .filter_map(|task| task.stat().ok());
    let thread = threads.find(|thread| thread.comm == "VM Thread").unwrap();
    thread.utime + thread.stime
}

/// Calls `start`, and freezes the JVM within the heap walk that follows.
fn freeze_in_walk<T>(jvm: &Program, start: impl FnOnce() -> T) -> T {
    let idle = vm_thread_ticks(jvm);
    let started = start();
    until("the walk to begin", || {
        (vm_thread_ticks(jvm) > idle + 2).then_some(())
    });
    jvm.signal(Signal::STOP);
    started
}

fn no_agent_flag(jdk: &Jdk) -> &'static str {
    if jdk.release > 8 {
        "-XX:-EnableDynamicAgentLoading"
    } else {
        ""
    }
}

pub fn a_stopped_monitor_does_not_hold_the_jvm_in_a_histogram(jdk: &Jdk) {
    let mut jvm = jdk.start(&format!(
        "-XX:+UseSerialGC {} Chain 12000000",
        no_agent_flag(jdk)
    ));
    tell(&mut jvm, &["classes"]);
    let mut record = heaptop(&[
        "record",
        "--no-walk",
        "-o",
        "/dev/null",
        "--census",
        &jvm.pid(),
    ]);
    let monitor = freeze_in_walk(&jvm, || Program::start(&mut record));
    monitor.signal(Signal::STOP);
    until("the monitor to stop", || {
        state(&monitor.pid()).filter(|&state| state == 'T')
    });
    jvm.signal(Signal::CONT);
    tell(&mut jvm, &["gc"]);
    assert_eq!(jvm.finish(), [""; 0]);
}

pub fn a_pause_ends_when_its_monitor_is_killed(jdk: &Jdk) {
    let mut jvm = jdk.start("-XX:+UseSerialGC -Xms600m -Xmx600m Chain 16000000");
    let mut witness = Recorder::without_walks(&jvm, &[]);
    let mut record = heaptop(&[
        "record",
        "--no-walk",
        "-o",
        "/dev/null",
        "--census",
        &jvm.pid(),
    ]);
    drop(freeze_in_walk(&jvm, || Program::start(&mut record)));
    jvm.signal(Signal::CONT);
    let ended = witness.until("the census to end", |record| {
        record.own_pause.is_some() || !record.partial
    });
    assert!(ended.partial && own_pause(&ended, "census, stopped early").is_some());

    let folder = tempfile::tempdir().unwrap();
    let mut screen = screen_of_nodes(&jvm, folder.path());
    screen.keys("w");
    screen.shows(&["It stops the program for about"]);
    freeze_in_walk(&jvm, || screen.keys("y"));
    drop(screen);
    jvm.signal(Signal::CONT);
    let ended = witness.until("the search to end", is_of_search);
    assert!(own_pause(&ended, "search for holders, stopped early").is_some());
    assert_eq!(jvm.finish(), [""; 0]);
}

fn is_of_search(record: &Record) -> bool {
    (record.own_pause.as_ref()).is_some_and(|own| own.cause.starts_with("search for holders"))
}

/// Returns a screen that shows the details of the list's nodes.
fn screen_of_nodes(jvm: &Program, folder: &Path) -> Pty {
    let mut screen = Pty::heaptop(
        folder,
        &[
            &jvm.pid(),
            "--no-walk",
            "--census",
            "--filter=/chain.node$/",
        ],
    );
    screen.shows(&["Chain$Node"]);
    screen.keys(&format!("{DOWN}{ENTER}"));
    screen.shows(&["w finds what holds"]);
    screen
}

/// Presses `key`, and returns the pause that the question promises.
fn promise(screen: &mut Pty, key: &str) -> Duration {
    const WORDS: &str = "It stops the program for about ";
    screen.keys(key);
    let shown = screen.shows(&[WORDS]);
    let mut words = shown.split(WORDS).nth(1).unwrap().split_whitespace();
    let number: f64 = words.next().unwrap().parse().unwrap();
    let unit = match words.next().unwrap().trim_end_matches(['.', ',']) {
        "s" => 1.0,
        "ms" => 1e-3,
        other => panic!("{other} in {shown}"),
    };
    Duration::from_secs_f64(number * unit)
}

pub fn a_slow_search_is_recorded_and_raises_the_next_promise(jdk: &Jdk) {
    let jvm = jdk.start("-XX:+UseSerialGC Chain 1500000");
    let folder = tempfile::tempdir().unwrap();
    let mut witness = Recorder::without_walks(&jvm, &["--max-pause=1ms"]);
    let mut screen = screen_of_nodes(&jvm, folder.path());
    witness.until("the census", |record| {
        objects(record, "Chain$Node") == 1_500_000
    });
    let promised = promise(&mut screen, "w");
    freeze_in_walk(&jvm, || screen.keys("y"));
    // The sleep is the thing under test: it stands for a machine that is busy.
    std::thread::sleep(promised * 2);
    jvm.signal(Signal::CONT);
    let search = witness.until("the search", is_of_search);
    let pause = Duration::from_nanos(search.own_pause.unwrap().pause_ns);
    assert!(pause >= promised * 2);

    // What was learnt outlives the session.
    drop((screen, witness));
    jvm.wait_until_left_alone();
    let mut screen = screen_of_nodes(&jvm, folder.path());
    let next = promise(&mut screen, "w");
    assert!(next >= pause, "{next:?} after {pause:?}");
}

pub fn young_garbage_counts_in_the_promise_where_a_search_steps_over_it(jdk: &Jdk) {
    let mut jvm = jdk.start("-XX:+UseSerialGC -Xms600m -Xmx600m -Xmn500m Chain 1000");
    let folder = tempfile::tempdir().unwrap();
    let mut witness = Recorder::without_walks(&jvm, &[]);
    let mut screen = screen_of_nodes(&jvm, folder.path());
    tell(&mut jvm, &["gc", "litter"]);
    witness.until("the garbage", |record| {
        record.usage.used > Some(300_000_000)
    });
    // This monitor has each record when the witness has it, and has drawn it by the next.
    witness.next();
    let promised = promise(&mut screen, "w");
    assert_eq!(
        promised > Duration::from_millis(300),
        jdk.release < 19,
        "{promised:?}"
    );
}

pub fn no_census_is_begun_that_could_not_be_ended_in_time(jdk: &Jdk) {
    const NODES: u64 = 1_300_000;
    for (flags, _) in concurrent_collectors(jdk) {
        let log = tempfile::NamedTempFile::new().unwrap();
        let logging = format!("-Xlog:safepoint:file={}::filecount=0", log.path().display());
        let jvm = jdk.start(&format!(
            "{flags} -Xmx400m {logging} Chain {NODES} shuffled"
        ));
        let walks = || {
            fs::read_to_string(log.path())
                .unwrap()
                .contains("HeapIterateOperation")
        };
        let used = Recorder::without_walks(&jvm, &["--max-pause=1ms"])
            .next()
            .usage
            .used
            .unwrap();
        // Most heaps of this size are counted within this budget, but the worst is not.
        let budget = format!("--max-pause={}ms", 10 + used / 100_000);
        let mut recorder = Recorder::without_walks(&jvm, &[&budget]);
        let record = recorder.next();
        assert!(
            record.partial && recorder.next().partial && !walks(),
            "{flags} {budget}"
        );

        let census = Recorder::without_walks(&jvm, &["--census"])
            .until("the census", |record| !record.partial);
        assert!(objects(&census, "Chain$Node") >= NODES && census.pause_ns > Some(0));
        until("the JVM to log the walk", || walks().then_some(()));
    }
}

pub fn no_histogram_is_begun_that_could_take_too_long(jdk: &Jdk) {
    let options = format!(
        "-XX:+UseSerialGC -Xms600m -Xmx600m -Xmn500m {}",
        no_agent_flag(jdk)
    );
    let mut jvm = jdk.start(&format!("{options} Chain 1000"));
    tell(&mut jvm, &["litter"]);
    // A histogram of 20 million objects has taken from 200 ms on.
    let mut recorder = Recorder::without_walks(&jvm, &["--max-pause=450ms"]);
    recorder.next();
    for record in recorder.stop() {
        assert!(record.kind == Kind::Tick && record.partial);
        assert!(
            record.usage.used.is_none_or(|used| used > 300_000_000),
            "{:?}",
            record.usage
        );
    }
    let census =
        Recorder::without_walks(&jvm, &["--census"]).until("a histogram", |record| !record.partial);
    assert!(census.usage.used > Some(300_000_000) && census.pause_ns > Some(0));
}

pub fn a_panic_in_a_census_gives_no_counts(jdk: &Jdk) {
    let mut java = jdk.java("-Xmx64m -Xcheck:jni Chain 1000");
    let mut jvm = Program::ready(java.env("HEAPTOP_TEST_PANIC", "census"));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("r");
    let output = heaptop(&["record", "--no-walk", "--census", &jvm.pid(), "-o"])
        .arg(&path)
        .output()
        .unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        message.contains("the agent failed and detached"),
        "{message}"
    );
    assert!(records(&path).iter().all(|record| record.partial));
    jvm.wait_until_left_alone();
    tell(&mut jvm, &["gc"]);
    assert_eq!(jvm.finish(), [""; 0]);
}

pub fn a_started_jvm_writes_its_class_data_archive(jdk: &Jdk) {
    const AT_EXIT: &str = "-XX:ArchiveClassesAtExit=app.jsa";
    let folder = tempfile::tempdir().unwrap();
    let java = jdk.tool("java");
    let archive = folder.path().join("app.jsa");
    // Only classes from a jar can be archived.
    let mut jar = Command::new(jdk.tool("jar"));
    jar.args(["cf", "app.jar", "-C"])
        .arg(jdk.classes())
        .arg(".")
        .current_dir(&folder);
    stdout_of(&mut jar);
    fs::write(
        folder.path().join("arguments"),
        "-XX:VMOptionsFile=options\n",
    )
    .unwrap();
    fs::write(folder.path().join("options"), format!("\"{AT_EXIT}\"\n")).unwrap();
    let script = format!(r#"exec "$0" {AT_EXIT} "$@""#);

    let mut cases: Vec<(&[&str], &[&str], Option<&str>)> = vec![
        (&[], &[AT_EXIT], None),
        (&[], &["@arguments"], None),
        (&[], &[], Some("JAVA_TOOL_OPTIONS")),
        (&[], &[], Some("JDK_JAVA_OPTIONS")),
    ];
    let shell = ["sh", "-c", &script];
    cases.push((&shell, &[], None));
    if jdk.release >= 19 {
        cases.push((
            &[],
            &[
                "-XX:+AutoCreateSharedArchive",
                "-XX:SharedArchiveFile=app.jsa",
            ],
            None,
        ));
    }
    for (number, (wrapper, options, variable)) in cases.into_iter().enumerate() {
        let path = folder.path().join(number.to_string());
        let mut record = heaptop(&["record", "--no-walk", "-o"]);
        record
            .arg(&path)
            .arg("--")
            .args(wrapper)
            .arg(&java)
            .args(options);
        record
            .args(["-cp", "app.jar", "Hoard"])
            .envs(variable.map(|name| (name, AT_EXIT)));
        let mut record = Program::start(record.current_dir(&folder));
        assert_eq!(record.line(), "ready", "case {number}");
        until("the agent's records", || {
            records(&path)
                .into_iter()
                .find(|record| record.activity.is_some())
        });
        record.finish();

        let mut reuse = Command::new(&java);
        reuse.args([
            "-Xshare:on",
            "-XX:SharedArchiveFile=app.jsa",
            "-Xlog:class+load",
        ]);
        reuse.args(["-cp", "app.jar", "Hoard"]).current_dir(&folder);
        let loads = stdout_of(&mut reuse);
        assert!(
            loads.contains("Hoard source: shared objects file"),
            "case {number}"
        );
        fs::remove_file(&archive).unwrap();
    }
}
