//! What the agent costs a JVM, beside its peers: `cargo bench --bench jvm [NAME]`. It needs a JDK and Debian's H2.
//!
//! Two warmed-up twins run at once on one core, so that they share whatever noise there is. One is
//! watched, and their CPU time for a step of work is compared; then they swap. The monitor runs on
//! another core. `HEAPTOP_TEST_JDKS` chooses the JDK.
#![allow(clippy::unwrap_used)]

#[allow(unused)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::process::Command;
use std::time::Duration;

use support::java::Jdk;
use support::program::Program;
use support::{HEAPTOP, stdout_of};

const WARM_UP: Duration = Duration::from_secs(40);
const SETTLE: Duration = Duration::from_secs(2);
const SPAN: Duration = Duration::from_secs(10);
const ROUNDS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Watcher {
    Nobody,
    Heaptop(&'static [&'static str]),
    /// `jcmd GC.class_histogram`, a second apart.
    Histograms,
    /// With its profile settings, which sample allocations and old objects.
    FlightRecorder,
}

struct Twin {
    jvm: Program,
    log: tempfile::NamedTempFile,
}

/// CPU time in clock ticks, steps of work, and the young pauses so far in milliseconds.
struct Reading(u64, u64, Vec<f64>);

impl Twin {
    fn start(jdk: &Jdk, line: &str) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let java = jdk.java(&format!(
            "-XX:+UseG1GC -Xms1g -Xmx1g -Xmn256m -Xlog:gc:file={}::filecount=0 {line}",
            log.path().display()
        ));
        let jvm = Program::start(
            Command::new("taskset")
                .args(["-c", "0"])
                .arg(java.get_program())
                .args(java.get_args()),
        );
        Self { jvm, log }
    }

    fn read(&mut self) -> Reading {
        self.jvm.say("");
        let steps = self.jvm.line().parse().unwrap();
        let stat = procfs::process::Process::new(self.jvm.pid().parse().unwrap())
            .unwrap()
            .stat()
            .unwrap();
        let log = std::fs::read_to_string(self.log.path()).unwrap();
        let young = log.lines().filter(|line| line.contains("Pause Young"));
        let pauses =
            young.filter_map(|line| line.rsplit(' ').next()?.strip_suffix("ms")?.parse().ok());
        Reading(stat.utime + stat.stime, steps, pauses.collect())
    }
}

/// The CPU time of a step, and the mean young pause, of the first over those of the second.
fn ratios(jdk: &Jdk, twins: [&mut Twin; 2], watcher: Watcher) -> [f64; 2] {
    let pid = twins[0].jvm.pid();
    let jcmd = jdk.tool("jcmd");
    let tell = |words: &[&str]| stdout_of(Command::new(&jcmd).arg(&pid).args(words));
    let mut monitor = Command::new("taskset");
    monitor.args(["-c", "1"]);
    let monitor = match watcher {
        Watcher::Nobody => None,
        Watcher::Heaptop(options) => Some(
            monitor
                .args([HEAPTOP, "record", "-o", "/dev/null", &pid])
                .args(options),
        ),
        Watcher::Histograms => {
            let each_second = r#"while "$0" $1 GC.class_histogram > /dev/null; do sleep 1; done"#;
            Some(monitor.args(["sh", "-c", each_second]).arg(&jcmd).arg(&pid))
        }
        Watcher::FlightRecorder => {
            Some(tell(&["JFR.start", "name=peer", "settings=profile"])).and(None)
        }
    };
    let monitor = monitor.map(Program::start);
    std::thread::sleep(SETTLE);
    let mut twins = twins.map(|twin| (twin.read(), twin));
    assert_eq!(
        twins[0].1.jvm.threads_of_ours().is_empty(),
        !matches!(watcher, Watcher::Heaptop(_))
    );
    std::thread::sleep(SPAN);
    let [watched, other] = twins.each_mut().map(|(from, twin)| {
        let to = twin.read();
        let pauses = &to.2[from.2.len()..];
        [
            (to.0 - from.0) as f64 / (to.1 - from.1) as f64,
            pauses.iter().sum::<f64>() / pauses.len() as f64,
        ]
    });
    drop(monitor);
    if watcher == Watcher::FlightRecorder {
        tell(&["JFR.stop", "name=peer"]);
    }
    twins[0].1.jvm.wait_until_left_alone();
    [watched[0] / other[0], watched[1] / other[1]]
}

fn main() {
    let only = std::env::args()
        .skip(1)
        .find(|word| !word.starts_with('-'))
        .unwrap_or_default();
    let jdk = Jdk::all().remove(0).expect("a JDK");
    for (name, line) in [("H2", "H2Load 200000"), ("churn", "Churn")]
        .into_iter()
        .filter(|case| case.0.contains(&only))
    {
        let mut a = Twin::start(&jdk, line);
        let mut b = Twin::start(&jdk, line);
        assert_eq!([a.jvm.line(), b.jvm.line()], ["ready"; 2]);
        std::thread::sleep(WARM_UP);
        for (mode, watcher) in [
            ("no agent", Watcher::Nobody),
            ("watched", Watcher::Heaptop(&[])),
            ("bare", Watcher::Heaptop(&["--no-sites", "--no-walk"])),
            ("jcmd loop", Watcher::Histograms),
            ("JFR", Watcher::FlightRecorder),
        ] {
            let round = |at: usize| {
                ratios(
                    &jdk,
                    if at.is_multiple_of(2) {
                        [&mut a, &mut b]
                    } else {
                        [&mut b, &mut a]
                    },
                    watcher,
                )
            };
            let rounds: Vec<[f64; 2]> = (0..ROUNDS).map(round).collect();
            let [cpu, pause] = [0, 1].map(|of| {
                rounds
                    .iter()
                    .map(|round| round[of])
                    .product::<f64>()
                    .powf(1.0 / ROUNDS as f64)
            });
            // Forced full collections can leave no young ones.
            let pause = if pause.is_nan() {
                "none".into()
            } else {
                format!("{pause:.2}×")
            };
            println!("{name:<6}{mode:<11} CPU {cpu:.3}×, young pauses {pause}   {rounds:.3?}");
        }
    }
}
