//! What `heaptop serve` costs for many processes, and whether it stays level while they restart:
//! `cargo bench --bench serve`. It needs a JDK, Python and Node, and 8 GB of memory.
#![allow(clippy::unwrap_used)]

#[allow(unused)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use support::java::Jdk;
use support::program::Program;
use support::service::{Page, Service, unique_word};
use support::tool::Tool;
use support::{node, python};

const PROCESSES: usize = 50;
const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
const PHASE: Duration = Duration::from_secs(120);
const STEADY_PHASES: usize = 3;
const SOAK_PHASES: usize = 3;
const RESTARTS_BETWEEN_SCRAPES: usize = 8;

/// Starts programs that each serve 200 requests a second, and keep nothing of them.
struct Programs {
    jdk: Jdk,
    python: Tool,
    node: Tool,
    word: String,
}

impl Programs {
    fn start(&self, number: usize) -> Program {
        let word = &self.word;
        let (mut program, work) = match number % 3 {
            0 => (
                self.jdk.start(&format!(
                    "-XX:+UseG1GC -Xmx200m -Xmn100m Holders 50000 {word}"
                )),
                "serve",
            ),
            1 => (
                python::start(&self.python, &format!("holders.py 40000 {word}")),
                "start(serve, remember, True)",
            ),
            _ => (
                node::start(&self.node, &format!("holders.js 60000 {word}")),
                "serve(true)",
            ),
        };
        program.ask(work);
        program
    }
}

/// Scrapes as Prometheus would for one phase, and prints what heaptop took meanwhile.
fn measure(title: &str, service: &Service, mut between_scrapes: impl FnMut()) {
    let own = |page: &Page, name| page.value(&[name]).unwrap();
    let (began, first) = (Instant::now(), service.scrape());
    let mut least_resident = f64::MAX;
    let (page, scrape_time) = loop {
        let due = Instant::now() + SCRAPE_INTERVAL;
        between_scrapes();
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        let asked = Instant::now();
        let page = service.scrape();
        least_resident = least_resident.min(own(&page, "process_resident_memory_bytes"));
        if began.elapsed() >= PHASE {
            break (page, asked.elapsed());
        }
    };
    let cpu = own(&page, "process_cpu_seconds_total") - own(&first, "process_cpu_seconds_total");
    let sum = |parts: &[&str]| {
        page.series(parts)
            .iter()
            .map(|series| series.1)
            .sum::<f64>()
    };
    println!(
        "{title}: {} watched, {} steady, {} leaking, {} attaches, {} dropped; for each {:.2} % of a core, {:.1} MB between walks and {} series; {} descriptors, peak {} MB, a scrape {scrape_time:.0?}",
        sum(&["heaptop_process_info"]),
        sum(&["heaptop_verdict", "steady"]),
        sum(&["heaptop_verdict", "leaking"]),
        sum(&["heaptop_attaches_total"]),
        sum(&["heaptop_dropped_records_total"]),
        100.0 * cpu / began.elapsed().as_secs_f64() / PROCESSES as f64,
        least_resident / 1e6 / PROCESSES as f64,
        page.series(&["pid="]).len() / PROCESSES,
        own(&page, "process_open_fds"),
        service.program.peak_resident_bytes() / 1_000_000,
    );
}

fn main() {
    let programs = Programs {
        jdk: Jdk::all().remove(0).expect("a JDK"),
        python: Tool::all("python").remove(0).expect("a Python"),
        node: Tool::all("node").remove(0).expect("a Node"),
        word: unique_word(),
    };
    let mut running = Vec::from_iter((0..PROCESSES).map(|number| programs.start(number)));
    let folder = tempfile::tempdir().unwrap();
    let service = Service::start(
        Service::command(&["--match", &programs.word, "--record-dir"]).arg(folder.path()),
    );
    let began = Instant::now();
    for _ in 0..STEADY_PHASES {
        measure("steady", &service, || {});
    }
    let sizes = std::fs::read_dir(&folder)
        .unwrap()
        .map(|entry| entry.unwrap().metadata().unwrap().len());
    let hours = PROCESSES as f64 * began.elapsed().as_secs_f64() / 3600.0;
    println!(
        "a recording takes {:.1} MB an hour",
        sizes.sum::<u64>() as f64 / 1e6 / hours
    );
    let mut numbers = (0..PROCESSES).cycle();
    for _ in
        0..SOAK_PHASES * std::env::var("HEAPTOP_SOAK").map_or(1, |factor| factor.parse().unwrap())
    {
        measure("restarting", &service, || {
            for number in numbers.by_ref().take(RESTARTS_BETWEEN_SCRAPES) {
                running[number] = programs.start(number);
            }
        });
    }
}
