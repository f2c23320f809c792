//! Two warmed-up twins run at once on one core, so that they share whatever noise there is. One is
//! watched, and their CPU time for a step of work is compared; then they swap. The monitor runs on
//! another core. A twin answers each line of input with its steps and its CPU seconds so far.

use std::process::Command;
use std::time::Duration;

use crate::support::HEAPTOP;
use crate::support::program::Program;

const SETTLE: Duration = Duration::from_millis(1500);
const ROUNDS: usize = 4;
const SPAN: Duration = Duration::from_secs(4);

pub enum Watcher<'a> {
    Nobody,
    Heaptop(&'a [&'a str]),
    /// One that the twin turns on when it is told this name.
    Peer(&'a str),
}

pub fn on_core(core: u8, command: &Command) -> Command {
    let mut pinned = Command::new("taskset");
    pinned
        .args(["-c", &core.to_string()])
        .arg(command.get_program())
        .args(command.get_args());
    command
        .get_current_dir()
        .map(|folder| pinned.current_dir(folder));
    pinned
}

pub fn start(command: &Command, warm_up: Duration) -> [Program; 2] {
    let mut twins = [(); 2].map(|()| Program::start(&mut on_core(0, command)));
    for twin in twins.iter_mut() {
        assert_eq!(twin.line(), "ready");
    }
    std::thread::sleep(warm_up);
    twins
}

fn read(twin: &mut Program) -> (f64, f64) {
    let line = twin.ask("");
    let (steps, seconds) = line.split_once(' ').expect(&line);
    (steps.parse().unwrap(), seconds.parse().unwrap())
}

/// Returns the CPU time of all threads of a program that has lost none.
pub fn cpu_seconds(program: &Program) -> f64 {
    let process = procfs::process::Process::new(program.pid().parse().unwrap()).unwrap();
    let tasks = process
        .tasks()
        .unwrap()
        .filter_map(|task| task.ok()?.schedstat().ok());
    tasks.map(|times| times.sum_exec_runtime as f64 / 1e9).sum()
}

pub fn geometric_mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.product::<f64>().powf(1.0 / count)
}

/// Each round gives the CPU time of a step with the watcher over that without, and the monitor's share of a core.
fn rounds(twins: &mut [Program; 2], watcher: &Watcher) -> Vec<[f64; 2]> {
    let round = |_| {
        twins.swap(0, 1);
        let monitor = match watcher {
            Watcher::Nobody => None,
            Watcher::Peer(name) => Some(twins[0].ask(name)).and(None),
            Watcher::Heaptop(options) => {
                let mut record = Command::new(HEAPTOP);
                record
                    .args(["record", "-o", "/dev/null", &twins[0].pid()])
                    .args(*options);
                Some(Program::start(&mut on_core(1, &record)))
            }
        };
        std::thread::sleep(SETTLE);
        let from = twins.each_mut().map(read);
        assert_eq!(twins[0].threads_of_ours().is_empty(), monitor.is_none());
        let own = || monitor.as_ref().map_or(0.0, cpu_seconds);
        let own_before = own();
        std::thread::sleep(SPAN);
        let share = (own() - own_before) / SPAN.as_secs_f64();
        let to = twins.each_mut().map(read);
        drop(monitor);
        twins[0].ask("stop");
        twins[0].wait_until_left_alone();
        let [watched, other] = [0, 1].map(|at| (to[at].1 - from[at].1) / (to[at].0 - from[at].0));
        [watched / other, share]
    };
    (0..ROUNDS).map(round).collect()
}

pub fn compare(twins: &mut [Program; 2], title: &str, watcher: &Watcher) {
    let rounds = rounds(twins, watcher);
    let mean = geometric_mean(rounds.iter().map(|round| round[0]));
    let own = 100.0 * rounds.iter().map(|round| round[1]).sum::<f64>() / rounds.len() as f64;
    println!("{title:<36} CPU {mean:.3}×, monitor {own:.1} % of a core   {rounds:.3?}");
}

/// The word after `cargo bench --`, which picks the lines that have it.
pub fn is_wanted(title: &str) -> bool {
    std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .all(|word| title.contains(&word))
}
