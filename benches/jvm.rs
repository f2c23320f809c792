//! What the agent costs a JVM, beside its peers: `cargo bench --bench jvm [WORD…]`. It needs a JDK and Debian's H2.
//!
//! The twins are those of the module `twins`, with longer rounds. `HEAPTOP_TEST_JDKS` chooses the JDK.
#![allow(clippy::unwrap_used)]

#[allow(unused)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;
#[allow(unused)]
mod twins;

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use support::java::Jdk;
use support::program::Program;
use support::{heaptop, stdout_of, until};
use twins::{cpu_seconds, geometric_mean, is_wanted, on_core};

const WARM_UP: Duration = Duration::from_secs(40);
const SETTLE: Duration = Duration::from_secs(2);
const SPAN: Duration = Duration::from_secs(10);
const ROUNDS: usize = 4;
/// A burst takes about this much CPU time, and follows a rest of the same length.
const BURST: Duration = Duration::from_millis(1500);
const BURSTS_IN_A_ROUND: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Watcher {
    Nobody,
    Heaptop(&'static [&'static str]),
    /// This is `jcmd GC.class_histogram`, a second apart.
    Histograms,
    /// It has its profile settings, which sample allocations and old objects.
    FlightRecorder,
}

struct Twin {
    jvm: Program,
    log: tempfile::NamedTempFile,
}

/// Holds the CPU time in seconds, the steps of work, and the young pauses so far in milliseconds.
struct Reading(f64, u64, Vec<f64>);

impl Twin {
    fn start(jdk: &Jdk, line: &str) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let java = jdk.java(&format!(
            "-XX:+UseG1GC -Xms1g -Xmx1g -Xmn256m -Xlog:gc:file={}::filecount=0 {line}",
            log.path().display()
        ));
        let jvm = Program::start(&mut on_core(0, &java));
        Self { jvm, log }
    }

    fn steps(&mut self) -> u64 {
        self.jvm.ask("").parse().unwrap()
    }

    /// Lets it do this many more steps, and returns the step at which it will rest.
    fn allow(&mut self, steps: u64) -> u64 {
        self.jvm.ask(&steps.to_string()).parse::<u64>().unwrap() + steps
    }

    fn pin(&self, cores: &str) {
        stdout_of(Command::new("taskset").args(["-a", "-p", "-c", cores, &self.jvm.pid()]));
    }

    fn read(&mut self) -> Reading {
        let log = std::fs::read_to_string(self.log.path()).unwrap();
        let young = log.lines().filter(|line| line.contains("Pause Young"));
        let pauses =
            young.filter_map(|line| line.rsplit(' ').next()?.strip_suffix("ms")?.parse().ok());
        Reading(cpu_seconds(&self.jvm), self.steps(), pauses.collect())
    }
}

/// Without `burst_steps` the twins work all the time.
fn work(twins: &mut [Twin; 2], burst_steps: Option<u64>) {
    let Some(steps) = burst_steps else {
        return sleep(SPAN);
    };
    for _ in 0..BURSTS_IN_A_ROUND {
        sleep(BURST);
        let ends = twins.each_mut().map(|twin| twin.allow(steps));
        sleep(BURST * 3 / 2);
        for (twin, end) in twins.iter_mut().zip(ends) {
            until("the end of a burst", || (twin.steps() >= end).then_some(()));
        }
    }
}

/// Returns the CPU time of a step and the mean young pause of the watched twin over those of the
/// other, and the monitor's share of a core.
fn round(jdk: &Jdk, twins: &mut [Twin; 2], watcher: Watcher, burst_steps: Option<u64>) -> [f64; 3] {
    twins.swap(0, 1);
    let pid = twins[0].jvm.pid();
    let jcmd = jdk.tool("jcmd");
    let tell = |words: &[&str]| stdout_of(Command::new(&jcmd).arg(&pid).args(words));
    let each_second = r#"while "$0" $1 GC.class_histogram > /dev/null; do sleep 1; done"#;
    let monitor = match watcher {
        Watcher::Nobody => None,
        Watcher::Heaptop(options) => Some(on_core(
            1,
            heaptop(&["record", "-o", "/dev/null", &pid]).args(options),
        )),
        Watcher::Histograms => Some(on_core(
            1,
            Command::new("sh")
                .args(["-c", each_second])
                .arg(&jcmd)
                .arg(&pid),
        )),
        Watcher::FlightRecorder => {
            Some(tell(&["JFR.start", "name=peer", "settings=profile"])).and(None)
        }
    };
    let monitor = monitor.map(|mut command| Program::start(&mut command));
    sleep(SETTLE);
    let is_ours = matches!(watcher, Watcher::Heaptop(_));
    assert_eq!(twins[0].jvm.threads_of_ours().is_empty(), !is_ours);
    let own = || {
        monitor
            .as_ref()
            .filter(|_| is_ours)
            .map_or(0.0, cpu_seconds)
    };
    let (from, own_before, began) = (twins.each_mut().map(Twin::read), own(), Instant::now());
    work(twins, burst_steps);
    let [watched, other] = [0, 1].map(|at| {
        let (from, to) = (&from[at], twins[at].read());
        let pauses = &to.2[from.2.len()..];
        [
            (to.0 - from.0) / (to.1 - from.1) as f64,
            pauses.iter().sum::<f64>() / pauses.len() as f64,
        ]
    });
    let share = (own() - own_before) / began.elapsed().as_secs_f64();
    drop(monitor);
    if watcher == Watcher::FlightRecorder {
        tell(&["JFR.stop", "name=peer"]);
    }
    twins[0].jvm.wait_until_left_alone();
    [watched[0] / other[0], watched[1] / other[1], share]
}

fn compare(jdk: &Jdk, twins: &mut [Twin; 2], title: &str, watcher: Watcher, has_bursts: bool) {
    let burst_steps = has_bursts.then(|| {
        let from = twins[0].read();
        sleep(SETTLE);
        let to = twins[0].read();
        for twin in twins.iter_mut() {
            twin.allow(0);
        }
        ((to.1 - from.1) as f64 / (to.0 - from.0) * BURST.as_secs_f64()) as u64
    });
    // JFR's first start makes the JVM compile all anew, and its own threads want a core.
    if watcher == Watcher::FlightRecorder {
        for twin in twins.iter() {
            twin.pin("0,1");
        }
        for _ in 0..ROUNDS {
            round(jdk, twins, watcher, burst_steps);
        }
    }
    let rounds = Vec::from_iter((0..ROUNDS).map(|_| round(jdk, twins, watcher, burst_steps)));
    for twin in twins {
        twin.pin("0");
        twin.allow(u64::from(u32::MAX));
    }
    let [cpu, pause] = [0, 1].map(|of| geometric_mean(rounds.iter().map(|round| round[of])));
    let own = 100.0 * rounds.iter().map(|round| round[2]).sum::<f64>() / ROUNDS as f64;
    // Forced full collections can leave no young ones, and the mean pause is then NaN.
    println!(
        "{title:<28} CPU {cpu:.3}×, young pauses {pause:.2}×, monitor {own:.1} % of a core   {rounds:.3?}"
    );
}

fn main() {
    let jdk = Jdk::all().remove(0).expect("a JDK");
    let watchers = [
        ("no agent", Watcher::Nobody),
        ("default", Watcher::Heaptop(&[])),
        ("bare", Watcher::Heaptop(&["--no-sites", "--no-walk"])),
        ("jcmd loop", Watcher::Histograms),
        ("JFR", Watcher::FlightRecorder),
    ];
    let programs: [(&str, &str, &[&str]); 2] = [
        ("H2", "H2Load 200000", &["steady", "burst"]),
        ("churn", "Churn", &["steady"]),
    ];
    for (program, line, loads) in programs {
        let mut started = None;
        let start = || {
            let mut twins = [(); 2].map(|()| Twin::start(&jdk, line));
            assert_eq!(twins.each_mut().map(|twin| twin.jvm.line()), ["ready"; 2]);
            sleep(WARM_UP);
            twins
        };
        for (name, watcher) in watchers {
            for &load in loads {
                let title = format!("{program} {load}, {name}");
                if is_wanted(&title) {
                    compare(
                        &jdk,
                        started.get_or_insert_with(start),
                        &title,
                        watcher,
                        load == "burst",
                    );
                }
            }
        }
    }
}
