//! What the screen costs and how fast it answers, in a pseudo-terminal:
//! `cargo bench --bench monitor [WORD]`.
#![allow(clippy::unwrap_used)]

#[allow(unused)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;
#[allow(unused)]
mod twins;

use std::time::{Duration, Instant, UNIX_EPOCH};

use procfs::process::Process;
use support::crowd::{Crowd, OBJECTS, run_if_told};
use support::program::Program;
use support::pty::{Pty, text};
use support::{Recorder, until};
use twins::is_wanted;

const USUAL: Crowd = Crowd {
    classes: 2000,
    changing: 200,
    per_second: 10,
};
const LARGE: Crowd = Crowd {
    classes: 50_000,
    changing: 2000,
    per_second: 100,
};

struct Watch {
    target: Program,
    screen: Pty,
    process: Process,
    first_screen: Duration,
}

impl Watch {
    fn of(crowd: Crowd) -> Self {
        let target = crowd.start();
        let began = Instant::now();
        let screen = Pty::heaptop(&std::env::temp_dir(), &[&target.pid()]);
        screen.shows(&["All classes", "GC #1 "]);
        let first_screen = began.elapsed();
        let process = Process::new(screen.pid().parse().unwrap()).unwrap();
        Self {
            target,
            screen,
            process,
            first_screen,
        }
    }

    /// Seconds on a core, and the times that a thread has gone to sleep.
    fn work(&self) -> (f64, u64) {
        let each = self.process.tasks().unwrap().flatten().map(|task| {
            (
                task.schedstat().unwrap().sum_exec_runtime,
                task.status().unwrap().voluntary_ctxt_switches.unwrap(),
            )
        });
        each.fold((0.0, 0), |sum, (nanos, sleeps)| {
            (sum.0 + nanos as f64 / 1e9, sum.1 + sleeps)
        })
    }

    fn peak_megabytes(&self) -> u64 {
        self.process.status().unwrap().vmhwm.unwrap() * 1024 / 1_000_000
    }

    /// Waits for the next collection to be on the screen, and returns how long after its end that was.
    fn delay(&mut self) -> Duration {
        let line = self.target.line();
        let (number, micros) = line.split_once(' ').unwrap();
        let shown = |screen: &vt100::Screen| {
            text(screen)
                .split("GC #")
                .nth(1)?
                .split(' ')
                .next()?
                .parse::<u64>()
                .ok()
        };
        self.screen.until("the collection", |screen| {
            shown(screen).filter(|&latest| latest >= number.parse().unwrap())
        });
        UNIX_EPOCH
            .elapsed()
            .unwrap()
            .saturating_sub(Duration::from_micros(micros.parse().unwrap()))
    }

    /// Has it collect this often, and returns the monitor's CPU seconds for that.
    fn collect(&mut self, count: u64) -> f64 {
        let before = self.work().0;
        self.target.say(&count.to_string());
        for _ in 1..count {
            drop(self.target.line());
        }
        self.delay();
        self.work().0 - before
    }
}

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    let at = |percent: usize| times[(times.len() - 1) * percent / 100];
    format!(
        "median {:.1?}, p90 {:.1?}, p99 {:.1?} of {}",
        at(50),
        at(90),
        at(99),
        times.len()
    )
}

fn dropped(screen: &Pty) -> String {
    let shown = screen.shows(&[]);
    shown
        .split_once(" dropped")
        .and_then(|parts| parts.0.rsplit(' ').next())
        .unwrap_or("0")
        .into()
}

fn usual() {
    for changing in [USUAL.changing, USUAL.classes] {
        let mut watch = Watch::of(Crowd { changing, ..USUAL });
        println!(
            "2,000 classes, {changing} changing, 10 a second: first screen after {:.0?}",
            watch.first_screen
        );
        let before = watch.work().0;
        watch.target.say("300");
        println!(
            "  collection to pixels: {}",
            spread((0..300).map(|_| watch.delay()).collect())
        );
        println!(
            "  {:.1} % of a core, {} MB",
            (watch.work().0 - before) / 0.3,
            watch.peak_megabytes()
        );
        let before = watch.work();
        std::thread::sleep(Duration::from_secs(5));
        let seconds = watch.work().0 - before.0;
        let sleeps = watch.work().1 - before.1;
        println!(
            "  with no collections: {:.2} % of a core, {:.1} wake-ups a second",
            seconds * 20.0,
            sleeps as f64 / 5.0
        );
    }
}

fn time_keys(watch: &mut Watch) {
    let mut random = fastrand::Rng::with_seed(1);
    let line_with = |mark: &'static str| {
        move |screen: &vt100::Screen| {
            text(screen)
                .lines()
                .find(|line| line.contains(mark))
                .map(str::to_owned)
        }
    };
    for (what, start, keys, end, mark) in [
        ("a move", "", "jjjjjkkkkk", "", "Sizes"),
        ("a sort", "", "><<>II", "", "CLASS"),
        (
            "a filter",
            "/",
            "module1\x7f\x7f\x7f\x7f\x7f\x7f\x7f",
            "\r",
            " Classes ",
        ),
    ] {
        watch.screen.keys(start);
        let times = keys.chars().cycle().take(210).map(|key| {
            std::thread::sleep(Duration::from_millis(random.u64(15..35)));
            let was = watch.screen.until("a line", line_with(mark));
            let began = Instant::now();
            watch.screen.keys(&key.to_string());
            watch.screen.until("an answer", |screen| {
                line_with(mark)(screen).filter(|now| *now != was)
            });
            began.elapsed()
        });
        println!("  {what}: {}", spread(times.collect()));
        watch.screen.keys(end);
    }
}

fn large() {
    let mut watch = Watch::of(LARGE);
    println!(
        "50,000 classes, 2,000 changing, 100 a second: first screen after {:.0?}",
        watch.first_screen
    );
    println!(" between collections");
    time_keys(&mut watch);
    println!(" while they come");
    let before = watch.work().0;
    watch.target.say("3000");
    time_keys(&mut watch);
    for _ in 1..3000 {
        drop(watch.target.line());
    }
    watch.delay();
    let dropped = dropped(&watch.screen);
    println!(
        "  {:.0} % of a core, {} MB, records dropped: {dropped}",
        (watch.work().0 - before) / 0.3,
        watch.peak_megabytes()
    );

    let mut recorder = Recorder::start(&watch.target, &[]);
    watch.collect(300);
    let last = until("the last record", || {
        heaptop::Recording::open(&recorder.path)
            .ok()?
            .last()
            .filter(|record| record.collections == 3301)
    });
    recorder.stop();
    let allocated: u64 = last
        .classes
        .iter()
        .map(|class| class.allocated.unwrap().objects)
        .sum();
    println!(
        "  {allocated} objects counted of {}",
        OBJECTS * (LARGE.classes + 3300 * LARGE.changing)
    );
}

fn scaling() {
    let cost = |classes, collections| {
        let mut watch = Watch::of(Crowd {
            classes,
            changing: classes / 25,
            per_second: 50,
        });
        watch.collect(collections)
    };
    let [base, more_classes, more_collections] =
        [cost(5000, 100), cost(50_000, 100), cost(5000, 1000)];
    println!(
        "ten times the classes: {:.1}× the CPU time",
        more_classes / base
    );
    println!(
        "ten times the collections: {:.1}× the CPU time",
        more_collections / base
    );
}

fn steady() {
    let mut watch = Watch::of(Crowd {
        changing: 20,
        per_second: 8000,
        ..USUAL
    });
    for (collections, more) in [("100,000", 100_000), ("a million", 900_000)] {
        watch.collect(more);
        println!(
            "after {collections} collections of 2,000 classes: {} MB",
            watch.peak_megabytes()
        );
    }
    println!("  records dropped: {}", dropped(&watch.screen));
}

fn main() {
    run_if_told();
    let parts: [(&str, fn()); 4] = [
        ("usual", usual),
        ("large", large),
        ("scaling", scaling),
        ("steady", steady),
    ];
    for (_, part) in parts.into_iter().filter(|(name, _)| is_wanted(name)) {
        part();
    }
}
