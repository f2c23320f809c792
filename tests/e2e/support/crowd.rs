//! A runtime on the probe that has as many classes as it is told, and changes some at each collection.

use std::process::Command;
use std::time::{Duration, Instant, UNIX_EPOCH};

use heaptop::model::{Kind, Usage};
use heaptop::probe::{Ageing, HeapConfig, Object, Probe, Space, Trigger};

use super::program::Program;

const VARIABLE: &str = "HEAPTOP_TEST_CROWD";
/// What each class that changes allocates. One of them survives.
pub const OBJECTS: u64 = 4;

#[derive(Clone, Copy)]
pub struct Crowd {
    pub classes: u64,
    pub changing: u64,
    pub per_second: u64,
}

impl Crowd {
    /// It is this executable again, whose `main` must begin with [`run_if_told`]. For each line of
    /// input it does that many collections, and prints each one's number and when it ended.
    pub fn start(self) -> Program {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let told = format!("{} {} {}", self.classes, self.changing, self.per_second);
        Program::ready(command.env(VARIABLE, told))
    }

    fn run(self) {
        let probe = Probe::new("crowd", "test");
        let heap = probe.heap(
            HeapConfig::new("main")
                .spaces()
                .sizes()
                .ages(Ageing::BirthStamps),
        );
        let name = |at| {
            format!(
                "com.example.module{}.Class{}",
                at % 97,
                at * 7919 % self.classes
            )
        };
        let ids = Vec::from_iter((0..self.classes).map(|at| heap.class(&name(at))));
        let mut mutator = heap.mutator("main");
        let mut random = fastrand::Rng::with_seed(1);
        let mut number = 0;
        let mut collect = |changing: u64| {
            // The same classes are busy for a while.
            let first = number / 50 * changing;
            let busy = (first..first + changing).map(|at| ids[(at % self.classes) as usize]);
            let born = Vec::from_iter(busy.map(|id| (id, 16 + 8 * random.u64(..60))));
            for &(id, size) in &born {
                for _ in 0..OBJECTS {
                    mutator.alloc_sized(id, size, Space::New);
                }
            }
            let collection = mutator.begin(Kind::Minor, Trigger::Allocation, "");
            let mut marker = collection.marker();
            for &(id, size) in &born {
                marker.promoted(Object::new(id, size).born(number as u32));
            }
            drop(marker);
            collection.finish(Usage::default());
            number += 1;
            number
        };
        collect(self.classes);
        heap.latest();
        probe.listen().unwrap();
        println!("ready");
        for line in std::io::stdin().lines() {
            let began = Instant::now();
            let spacing = Duration::from_secs(1) / self.per_second as u32;
            for round in 0..line.unwrap().parse().unwrap() {
                std::thread::sleep(
                    (began + spacing * round).saturating_duration_since(Instant::now()),
                );
                println!(
                    "{} {}",
                    collect(self.changing),
                    UNIX_EPOCH.elapsed().unwrap().as_micros()
                );
            }
        }
    }
}

pub fn run_if_told() {
    if let Ok(told) = std::env::var(VARIABLE) {
        let numbers = Vec::from_iter(told.split(' ').map(|word| word.parse().unwrap()));
        Crowd {
            classes: numbers[0],
            changing: numbers[1],
            per_second: numbers[2],
        }
        .run();
        std::process::exit(0);
    }
}
