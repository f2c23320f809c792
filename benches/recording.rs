//! The size of a long recording, and how fast it opens and steps: `cargo bench --bench recording [COUNT]`.
//!
//! This process is the runtime. Each of its 200 classes changes in every collection, by chance, with
//! every measure that the probe has for sized objects. `HEAPTOP_RECORDING` names a file to keep and reuse.
#![allow(clippy::unwrap_used)]

#[allow(unused)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use heaptop::model::{Kind, Usage};
use heaptop::probe::{Ageing, HeapConfig, Object, Probe, Space, Trigger};
use rustix::process::Signal;
use support::program::Program;
use support::pty::{Pty, text};
use support::{heaptop, json_of, stdout_of, until};

const CLASSES: usize = 200;
const TENURE: u32 = 3;

fn record(path: &Path, collections: u32) {
    let probe = Probe::new("bench", "bench");
    let heap = probe.heap(
        HeapConfig::new("main")
            .spaces()
            .sizes()
            .ages(Ageing::BirthStamps),
    );
    let ids: Vec<_> = (0..CLASSES)
        .map(|at| heap.class(&format!("com.example.module{}.Class{at}", at % 9)))
        .collect();
    let mut mutator = heap.mutator("main");
    probe.listen().unwrap();
    let mut recorder =
        Program::start(heaptop(&["record", &std::process::id().to_string(), "-o"]).arg(path));
    until("the recorder", || {
        heaptop::Recording::open(path).ok()?.next()
    });

    let mut random = fastrand::Rng::with_seed(1);
    // Each has its size, its birth, and the last collection that it survives.
    let mut objects: Vec<(usize, u64, u32, u32)> = Vec::new();
    for round in 0..collections {
        for (class, &id) in ids.iter().enumerate() {
            let usual = 4 + 2000 / (class + 1);
            for _ in 0..random.usize(usual / 2..usual * 3 / 2) {
                // One class in ten is of arrays, and one in four has objects that outlive a collection.
                let size = if class % 10 == 0 {
                    16 + 8 * random.u64(..60)
                } else {
                    16 + 8 * (class as u64 % 12)
                };
                mutator.alloc_sized(id, size, Space::New);
                if class % 4 == 0 && random.u8(..8) == 0 {
                    objects.push((class, size, round, round + random.u32(..6)));
                }
            }
        }
        let kind = if round % 20 == 19 {
            Kind::Major
        } else {
            Kind::Minor
        };
        let collection = mutator.begin(kind, Trigger::Allocation, "nursery full");
        let mut marker = collection.marker();
        objects.retain(|&(class, size, born, last)| {
            let object = Object::new(ids[class], size).born(born);
            let age = round - born;
            match age {
                _ if age > TENURE && kind == Kind::Minor => return true,
                _ if round > last => return false,
                ..TENURE => marker.live(object),
                TENURE => marker.promoted(object),
                _ => marker.live(object.in_space(Space::Old)),
            }
            true
        });
        drop(marker);
        collection.finish(Usage::default());
        // Unpaced, it would outrun the recorder and drop records.
        std::thread::sleep(Duration::from_micros(900));
    }
    std::thread::sleep(Duration::from_secs(1));
    recorder.signal(Signal::INT);
    recorder.wait();
}

/// Every class differs in each of three class histograms, which is the worst case.
fn histograms(folder: &Path) {
    let mut text = String::new();
    for table in 1..=3 {
        text += " num     #instances         #bytes  class name\n";
        for rank in 1..=100_000 {
            text += &format!(
                "{rank}: {table} {} com.example.module{}.Class{rank}\n",
                table * 24,
                rank % 97
            );
        }
        text += &format!("Total {} {}\n", table * 100_000, table * 2_400_000);
    }
    let path = folder.join("histograms.txt");
    std::fs::write(&path, text).unwrap();
    let began = Instant::now();
    stdout_of(heaptop(&["report"]).arg(&path));
    println!(
        "report on three histograms of 100,000 classes: {:.1?}, {} MB",
        began.elapsed(),
        peak_of_children() / 1_000_000
    );
}

/// Returns the peak resident bytes of the largest child that has ended so far.
#[allow(unsafe_code)]
fn peak_of_children() -> i64 {
    // SAFETY: the struct is plain numbers, and the call only fills it.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage.ru_maxrss * 1024
    }
}

fn main() {
    let collections = std::env::args()
        .find_map(|word| word.parse().ok())
        .unwrap_or(100_000);
    let scratch = tempfile::tempdir().unwrap();
    histograms(scratch.path());
    let path =
        std::env::var_os("HEAPTOP_RECORDING").map_or(scratch.path().join("r"), PathBuf::from);
    if !path.exists() {
        record(&path, collections);
    }
    let began = Instant::now();
    let report = json_of(heaptop(&["report", "--json"]).arg(&path));
    let recorded = report["collections"].as_u64().unwrap();
    let bytes = path.metadata().unwrap().len();
    println!(
        "{recorded} collections, {} bytes each; report takes {:.1?}",
        bytes / recorded,
        began.elapsed()
    );

    let began = Instant::now();
    let mut screen = Pty::heaptop(scratch.path(), &["replay", path.to_str().unwrap()]);
    screen.shows(&["REPLAY", "All classes"]);
    println!("the first screen comes after {:.2?}", began.elapsed());
    let title = |screen: &vt100::Screen| text(screen).lines().next().unwrap().to_owned();
    for (what, keys) in [
        ("a step", "[".repeat(150) + &"]".repeat(100)),
        ("a jump", "{{{{{{{{{}}}}}}}}()".repeat(3)),
    ] {
        let mut times = Vec::from_iter(keys.chars().map(|key| {
            let before = screen.until("a title", |shown| Some(title(shown)));
            let began = Instant::now();
            screen.keys(&key.to_string());
            screen.until("another moment", |shown| {
                (title(shown) != before).then_some(())
            });
            began.elapsed()
        }));
        times.sort();
        println!(
            "{what} takes {:.0?} at the median and {:.0?} at most",
            times[times.len() / 2],
            times[times.len() - 1]
        );
    }
    let status = std::fs::read_to_string(format!("/proc/{}/status", screen.pid())).unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    println!("its resident memory peaks at {}", peak.trim());
}
