//! The built-in runtime: a small, precise, generational collector with a web shop running on it.
//!
//! It has a copying nursery, which reports survivors to the probe, and a mark-sweep old space,
//! which reports deaths. It uses the probe's public API alone, and is the worked example for it.

mod class;
mod evacuate;
mod mark;
mod memory;
mod old_space;
#[cfg(test)]
mod oracle;
mod shop;
mod thread;
mod vm;

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::model::Kind;
use crate::probe::{Probe, Reporting, Trigger};
pub(crate) use shop::Workload;
use shop::{Shop, WORKERS};
use thread::Thread;
use vm::{Vm, VmConfig};

const MIB: u32 = 1 << 20;
/// Workers serve their requests in batches this far apart.
const BEAT: Duration = Duration::from_millis(10);

pub(crate) struct Demo {
    vm: Vm,
    workload: Workload,
    _probe: Probe,
}

impl Demo {
    /// Once this returns, monitors can attach.
    pub(crate) fn start(workload: Workload) -> io::Result<Self> {
        let probe = Probe::new(
            &format!("shop.Server ({})", workload.name()),
            "built-in runtime",
        );
        let config = VmConfig {
            semispace_bytes: 8 * MIB,
            old_bytes: 192 * MIB,
            tenure_age: 3,
            minors_per_major: workload.minors_per_major(),
            old_reports: Reporting::Deaths,
        };
        let vm = Vm::new(&probe, config)?;
        probe.listen()?;
        Ok(Self {
            vm,
            workload,
            _probe: probe,
        })
    }

    /// Serves until `stop` is set or, as fast as it can, exactly `requests` on each worker.
    /// Then collects once more and writes the average histogram.
    pub(crate) fn run(
        self,
        requests: Option<u64>,
        stop: &AtomicBool,
        out: impl Write,
    ) -> io::Result<()> {
        let mut main = Thread::new(&self.vm, "main");
        shop::load_catalog(&mut main);
        std::thread::scope(|scope| {
            for worker in 0..WORKERS {
                let demo = &self;
                scope.spawn(move || demo.work(worker, requests, stop));
            }
        });
        main.collect(Kind::Major, Trigger::Program, "exit");
        self.vm.stats.write_average(out)
    }

    fn work(&self, worker: usize, requests: Option<u64>, stop: &AtomicBool) {
        let mut thread = Thread::new(&self.vm, &format!("http-worker-{}", worker + 1));
        let mut shop = Shop::open(&mut thread, worker, self.workload);
        if let Some(requests) = requests {
            let unstopped = (0..requests).take_while(|_| !stop.load(Ordering::Relaxed));
            return unstopped.for_each(|_| shop.serve(&mut thread));
        }
        while !stop.load(Ordering::Relaxed) {
            let began = Instant::now();
            for _ in 0..self.workload.requests_per_beat() {
                shop.serve(&mut thread);
            }
            std::thread::sleep(BEAT.saturating_sub(began.elapsed()));
        }
    }
}
