//! The numbers of a CPython process against planted truth.

use std::time::Duration;

use heaptop::model::{Accuracy, Class, Kind, Measure, Record};

use crate::support::program::Program;
use crate::support::python::{PROGRAMS, minor, start, tell};
use crate::support::tool::Tool;
use crate::support::{Recorder, class, heaptop, objects, own_pause, records, until};

const PLANTED: &str = "-W error planted.py";

#[track_caller]
fn planted<'a>(record: &'a Record, name: &str) -> &'a Class {
    class(record, &format!("__main__.{name}")).expect(name)
}

fn counts(class: &Class) -> [u64; 3] {
    [class.live, class.allocated, class.freed].map(|tally| tally.unwrap().objects)
}

pub fn a_census_and_exact_counting_make_no_error(python: &Tool) {
    for options in [PLANTED, "-X dev planted.py"] {
        let mut program = start(python, options);
        let mut recorder = Recorder::start(&program, &["--exact", "--census"]);
        let census = recorder.until("a census", |record| record.kind == Kind::Census);
        assert_eq!(
            counts(planted(&census, "Early")),
            [50_000, 50_000, 0],
            "frozen ones too"
        );
        assert!(
            class(&census, "str").unwrap().live.unwrap().objects > 20_000,
            "held by a local"
        );

        tell(
            &mut program,
            "keep(100_000); drop(300_000); sell(70_000); del early[5_000:], kept[:10]",
        );
        let last = recorder.next();
        assert_eq!(last.accuracy.of(Measure::Live), Some(Accuracy::Exact));
        assert_eq!(counts(planted(&last, "Early")), [5_000, 50_000, 45_000]);
        assert_eq!(counts(planted(&last, "Kept")), [99_990, 100_000, 10]);
        assert_eq!(counts(planted(&last, "Brief")), [0, 300_000, 300_000]);
        assert_eq!(counts(planted(&last, "Shop.Receipt")), [70_000, 70_000, 0]);
        assert_eq!(planted(&last, "Kept").accuracy, None);
        for name in ["list", "dict", "tuple", "float"] {
            let recycled = class(&last, name).unwrap();
            assert_eq!(
                recycled.accuracy.unwrap().of(Measure::Live),
                Some(Accuracy::Estimated)
            );
            assert!(recycled.allocated.is_none() && recycled.survival.is_none());
        }
        assert_eq!(program.finish(), [""; 0]);
        for class in recorder.finish().iter().flat_map(|record| &record.classes) {
            let (Some(allocated), Some(freed)) = (class.allocated, class.freed) else {
                continue;
            };
            let live = class.live.unwrap();
            assert_eq!(allocated.bytes - freed.bytes, live.bytes, "{class:?}");
            assert_eq!(
                class.sizes.unwrap().iter().sum::<u64>(),
                live.objects,
                "{class:?}"
            );
        }
    }
}

pub fn estimates_are_within_their_errors(python: &Tool) {
    let mut program = start(python, PLANTED);
    let mut recorder = Recorder::start(&program, &["--census"]);
    let census = recorder.until("a census", |record| record.kind == Kind::Census);
    assert_eq!(census.accuracy.of(Measure::Live), Some(Accuracy::Exact));
    assert_eq!(planted(&census, "Early").live.unwrap().objects, 50_000);

    tell(
        &mut program,
        "keep(400_000); drop(1_000_000); sell(200_000); early = early[::2]",
    );
    let last = recorder.next();
    assert_eq!(last.accuracy.of(Measure::Live), Some(Accuracy::Estimated));
    let brief = planted(&last, "Brief");
    assert_eq!(brief.live.unwrap().objects, 0);
    for (name, tally, truth) in [
        ("Kept", planted(&last, "Kept").live, 400_000.0),
        ("Receipt", planted(&last, "Shop.Receipt").live, 200_000.0),
        ("Early", planted(&last, "Early").live, 25_000.0),
        ("Brief", brief.allocated, 1_000_000.0),
    ] {
        let ratio = tally.unwrap().objects as f64 / truth;
        let error = tally.unwrap().error.unwrap();
        eprintln!("{name}: {ratio:.3} of the truth, stated error {error:.3}");
        assert!(
            (ratio - 1.0).abs() <= 4.0 * f64::from(error) && error < 0.1,
            "{name}"
        );
    }
}

pub fn sizes_are_what_tracemalloc_says(python: &Tool) {
    let mut program = start(python, PLANTED);
    // Each block is rounded up to 16 bytes, which tracemalloc leaves out.
    let asked: u64 = program
        .ask("import tracemalloc as t; t.start(); more = [Early() for _ in range(20_000)]; \
              answer = sum(-(-it.size // 16) * 16 for it in t.take_snapshot().traces if it.size < 200) // 20_000; t.stop()")
        .parse()
        .unwrap();
    let mut recorder = Recorder::start(&program, &["--exact", "--census"]);
    let census = recorder.next();
    tell(
        &mut program,
        "again = [Early() for _ in range(100_000)]; [Early() is None for _ in range(100_000)]",
    );
    let last = recorder.next();
    // In 3.10 each has a dict, with a buffer, in rows of their own.
    let others = if minor(python) == 10 { 64 + 48 } else { 0 };
    let early = planted(&last, "Early");
    for tally in [planted(&census, "Early").live, early.live, early.freed].map(Option::unwrap) {
        assert!(
            (tally.bytes / tally.objects + others).abs_diff(asked) <= 1,
            "{tally:?}, {asked}"
        );
    }
    let buffers = class(&last, "(buffer)").unwrap().live.unwrap().objects;
    assert_eq!(
        buffers > 10_000,
        minor(python) == 10,
        "attributes count once"
    );
}

pub fn collections_have_records_and_are_joined_by_the_hundred(python: &Tool) {
    let mut program = start(python, PLANTED);
    tell(&mut program, "gc.disable()");
    let mut recorder = Recorder::start(&program, &["--census"]);
    let count = "answer = sum(it['collections'] for it in gc.get_stats())";
    let before: u64 = program.ask(count).parse().unwrap();
    tell(
        &mut program,
        "gc.collect(0); gc.collect(1); gc.collect(2); keep(50_000)",
    );
    let tick = recorder.next();
    assert_eq!(
        (tick.kind, tick.collections),
        (Kind::Tick, before + 3),
        "none is forced"
    );
    assert_eq!(program.ask("answer = gc.isenabled()"), "False");
    let all = records(&recorder.path);
    let collections = all
        .iter()
        .filter_map(|record| Some((record.kind, record.cause.as_deref()?, record.pause_ns? > 0)));
    let kinds = [
        (Kind::Minor, "generation 0"),
        (Kind::Minor, "generation 1"),
        (Kind::Major, "generation 2"),
    ];
    assert_eq!(
        Vec::from_iter(collections),
        kinds.map(|(kind, cause)| (kind, cause, true))
    );

    tell(&mut program, "[gc.collect(0) for _ in range(5_000)]");
    assert_eq!(recorder.next().collections, before + 5_003);
    let all = recorder.stop();
    assert!(
        all.len() < 100
            && all.iter().any(|record| record
                .cause
                .as_ref()
                .is_some_and(|cause| cause.contains("longest of")))
    );
    assert_eq!(recorder.export(&[])[0]["age_unit"], "ticks");
}

pub fn objects_have_their_ages_lines_threads_and_spare_capacity(python: &Tool) {
    let mut program = start(python, PLANTED);
    tell(
        &mut program,
        "gc.disable(); drained = dict.fromkeys(range(100_000)); [drained.pop(at) for at in range(99_999)]",
    );
    let mut recorder = Recorder::start(&program, &["--exact", "--sites", "--census"]);
    let spare = |record: &Record, name| {
        class(record, name)
            .unwrap()
            .over_allocated
            .as_ref()
            .unwrap()
            .bytes
    };
    let before = recorder.next();
    assert!(
        (4_000_000..5_000_000).contains(&spare(&before, "dict")),
        "174,762 entries of 24 bytes"
    );

    // A list of 17 that grew one by one has room for 24, and a set of 5 for 32.
    tell(
        &mut program,
        "on('packer', keep, 200_000); lists = [[at for at in range(17)] for _ in range(100_000)]; \
         sets = [set(range(5)) for _ in range(20_000)]",
    );
    let last = recorder.next();
    for (name, truth) in [
        ("list", 100_000.0 * 7.0 * 8.0),
        ("set", 20_000.0 * 27.0 * 16.0),
    ] {
        let ratio = (spare(&last, name) - spare(&before, name)) as f64 / truth;
        assert!((0.5..1.6).contains(&ratio), "{name}: {ratio}");
    }
    let source = std::fs::read_to_string(format!("{PROGRAMS}/planted.py")).unwrap();
    let line = source
        .lines()
        .position(|line| line.ends_with("# keep"))
        .unwrap()
        + 1;
    let site = &planted(&last, "Kept").sites.as_ref().unwrap()[0];
    assert!(
        site.frames[0].starts_with("keep(")
            && site.frames[0].ends_with(&format!("planted.py:{line})"))
    );
    let packer = last
        .threads
        .iter()
        .find(|thread| thread.name == "packer")
        .unwrap();
    assert!((200_000..410_000).contains(&packer.activity.allocated.objects));

    // Each collection closes a record, and so may a tick that falls between them.
    tell(
        &mut program,
        "sell(1_000); gc.collect(0); gc.collect(0); gc.collect(0); del kept[-1_000:]",
    );
    let survival = planted(&recorder.next(), "Shop.Receipt").survival.unwrap();
    assert_eq!(survival[3] + survival[4], 1_000, "{survival:?}");
}

pub fn a_census_waits_to_be_asked_if_it_would_pause_too_long(python: &Tool) {
    let mut program = start(python, PLANTED);
    let mut recorder = Recorder::without_walks(&program, &["--max-pause=1ms"]);
    tell(&mut program, "keep(100_000)");
    let without = recorder.next();
    assert!(without.partial && class(&without, "__main__.Early").is_none());
    assert!(planted(&without, "Kept").live.unwrap().objects > 0);

    let _insisting = Recorder::start(&program, &["--census"]);
    let census = recorder.until("a census", |record| record.kind == Kind::Census);
    assert!(!census.partial);
    assert_eq!(
        ["Early", "Kept"].map(|name| counts(planted(&census, name))[0]),
        [50_000, 100_000]
    );
}

pub fn tracemalloc_can_start_and_stop_at_any_time(python: &Tool) {
    let mut program = start(python, "-W error -X tracemalloc planted.py");
    let is_tracing =
        "more = bytes(5_000_000); answer = t.get_traced_memory()[0] > 5_000_000; del more";
    let mut recorder = Recorder::start(&program, &["--exact", "--census"]);
    let mut expect_kept = |program: &mut _, code, count| {
        tell(program, code);
        let live = |record: &Record| class(record, "__main__.Kept").map(|class| counts(class)[0]);
        recorder.until(code, |record| {
            !record.partial && live(record) == Some(count)
        })
    };
    expect_kept(&mut program, "import tracemalloc as t; keep(1_000)", 1_000);
    assert_eq!(program.ask(is_tracing), "True");
    let after_stop = expect_kept(&mut program, "t.stop(); kept.clear(); keep(2_000)", 2_000);
    assert!(after_stop.notes[0].contains("tracemalloc"));
    expect_kept(&mut program, "t.start(); del kept[:500]", 1_500);

    // The hooks are now under tracemalloc's, and have to stay there.
    recorder.stop();
    program.wait_until_left_alone();
    assert_eq!(program.ask(is_tracing), "True");
    let mut recorder = Recorder::start(&program, &["--exact", "--census"]);
    tell(&mut program, "keep(100); t.stop(); keep(100)");
    let last = recorder.next();
    assert!(last.notes.is_empty() && counts(planted(&last, "Kept")) == [1_700, 1_700, 0]);
    assert_eq!(program.finish(), [""; 0]);
}

pub fn an_object_that_holds_a_type_is_not_taken_for_one_of_that(python: &Tool) {
    let mut program = start(python, "planted.py");
    let mut recorder = Recorder::start(&program, &["--exact"]);
    recorder.until("the census", |record| record.kind == Kind::Census);
    tell(
        &mut program,
        "Late = type('Late', (), {'__slots__': ('a', 'b')}); late = [Late() for _ in range(1000)]; [setattr(it, name, Early) for it in late for name in 'ab']",
    );
    let record = recorder.next();
    let counts =
        ["__main__.Late", "__main__.Early"].map(|name| crate::support::objects(&record, name));
    assert_eq!(counts, [1000, 50_000]);
}

pub fn a_type_at_the_address_of_a_dead_one_has_its_own_name(python: &Tool) {
    let mut program = start(python, PLANTED);
    let mut recorder = Recorder::start(&program, &["--exact"]);
    let reused = program.ask(
        "use = lambda kind, count: [kind() for _ in range(count)] and id(kind); \
         answer = 20 - len({use(type(f'T{at}', (), {}), at + 1) + 0 * gc.collect() for at in range(20)})",
    );
    assert_ne!(reused, "0");
    let last = recorder.next();
    for at in 0..20 {
        assert_eq!(
            counts(planted(&last, &format!("T{at}"))),
            [0, at + 1, at + 1]
        );
    }
}

pub fn a_block_from_a_free_list_blames_no_innocent_line(python: &Tool) {
    let mut program = start(python, "planted.py");
    let mut recorder = Recorder::start(&program, &["--sites"]);
    tell(
        &mut program,
        "import random; innocent = lambda: len([random.random() for _ in range(8)])",
    );
    tell(
        &mut program,
        r"exec('\ndef guilty(): kept.append([random.random() for _ in range(8)] + [Kept()])')",
    );
    tell(&mut program, "for _ in range(50_000): innocent(); guilty()");
    let record = recorder.next();
    let lines = |name| {
        let sites = class(&record, name).unwrap().sites.iter().flatten();
        Vec::from_iter(sites.map(|site| site.frames[0].to_string()))
    };
    assert!(objects(&record, "float") > 200_000);
    assert!(
        lines("float").iter().all(|line| line.ends_with(":2)")),
        "{:?}",
        lines("float")
    );
    assert_eq!(lines("__main__.Kept"), ["guilty(<string>:2)"]);
}

fn stopped_census(record: &Record) -> Option<Duration> {
    own_pause(record, "census, stopped early")
}

pub fn a_slow_census_is_stopped_recorded_and_learnt_from(python: &Tool) {
    let mut program = start(python, "planted.py");
    // Few blocks with very many references take far longer than their number suggests.
    tell(
        &mut program,
        "wide = [[None] * 1_000_000 for _ in range(40)]",
    );
    let mut recorder = Recorder::start(&program, &["--max-pause=50ms"]);
    let stopped = recorder.until("the census to stop", |record| {
        stopped_census(record).is_some()
    });
    assert!(stopped.partial && stopped_census(&stopped) >= Some(Duration::from_millis(40)));
    // The next monitor's request finds a prediction that no longer fits.
    let mut second = Recorder::start(&program, &["--max-pause=50ms"]);
    second.next();
    second.next();
    let attempts = recorder
        .stop()
        .into_iter()
        .filter(|record| stopped_census(record).is_some());
    assert_eq!(attempts.count(), 1);
}

pub fn a_census_ends_when_its_monitor_is_killed(python: &Tool) {
    let mut program = start(python, "planted.py");
    tell(
        &mut program,
        "wide = [[None] * 1_000_000 for _ in range(100)]",
    );
    let mut staying = Recorder::start(&program, &["--max-pause=1ms"]);
    let process = procfs::process::Process::new(program.pid().parse().unwrap()).unwrap();
    let cpu_ticks = || process.stat().unwrap().utime;
    let before = cpu_ticks();
    let asking = Program::start(&mut heaptop(&[
        "record",
        "--census",
        "-o",
        "/dev/null",
        &program.pid(),
    ]));
    until("the census to begin", || {
        (cpu_ticks() > before + 3).then_some(())
    });
    drop(asking);
    let ended = staying.until("its end", |record| {
        !record.partial || stopped_census(record).is_some()
    });
    assert!(ended.partial);
}
