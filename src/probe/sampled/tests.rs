use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::*;
use crate::model::{Class, Tally};

const EVERYTHING: Reach = Reach {
    newborn: true,
    up_to_age: u8::MAX,
};

/// Handles are numbers; the test says which of them are dead.
struct Fates<F> {
    dead: F,
    released: HashSet<u64>,
}

impl<F: Fn(u64) -> bool> Watcher<u64> for Fates<F> {
    fn is_dead(&mut self, handle: &u64) -> bool {
        (self.dead)(*handle)
    }

    fn release(&mut self, handle: u64) {
        assert!(self.released.insert(handle), "released twice");
    }
}

fn fates<F: Fn(u64) -> bool>(dead: F) -> Fates<F> {
    Fates {
        dead,
        released: HashSet::new(),
    }
}

fn statistics() -> SampledStatistics<u64> {
    let mut statistics = SampledStatistics::new(fastrand::Rng::with_seed(1));
    statistics.add_class("A".into(), false);
    statistics
}

fn only_class(statistics: &mut SampledStatistics<u64>) -> Class {
    Class::clone(&statistics.take_changes(5000).classes[0])
}

fn standing_for(objects: f64, handle: u64) -> Sample<u64> {
    Sample::new(Some(handle), 0, 100, objects, objects * 100.0)
}

#[test]
fn an_object_far_larger_than_the_interval_stands_for_itself() {
    let large = Sample::<u64>::allocated(None, 0, 2 << 20, 64 << 10);
    assert!((large.objects - 1.0).abs() < 1e-9);
    let small = Sample::<u64>::allocated(None, 0, 16, 64 << 10);
    assert!((small.bytes - 65_544.0).abs() < 1.0);
}

#[test]
fn thinning_keeps_the_total_and_the_share_that_will_die() {
    let mut statistics = statistics();
    let mut nothing_dies = fates(|_| false);
    for handle in 0..400_000 {
        statistics.add(standing_for(10.0, handle));
        if handle % 10_000 == 9_999 {
            statistics.collect(EVERYTHING, &mut nothing_dies);
            statistics.stay_small(&mut nothing_dies);
            assert!(statistics.followed() <= 100_000);
        }
    }
    assert_eq!(statistics.followed() + nothing_dies.released.len(), 400_000);
    assert_eq!(only_class(&mut statistics).live.unwrap().bytes, 400_000_000);

    statistics.collect(
        EVERYTHING,
        &mut fates(|handle| handle % 3 == 0 && handle < 300_000),
    );
    let live = only_class(&mut statistics).live.unwrap();
    assert!(
        (live.bytes as f64 - 300e6).abs() < 4.0 * live.error_bytes(),
        "{live:?}"
    );
    assert!(live.error.unwrap() < 0.01);

    let followed = statistics.followed();
    let mut detaching = fates(|_| false);
    statistics.release_all(&mut detaching);
    assert_eq!(detaching.released.len(), followed);
}

#[test]
fn a_census_counts_sampled_objects_once_and_keeps_their_ages() {
    let mut statistics = statistics();
    statistics.add(standing_for(10.0, 1));
    statistics.collect(EVERYTHING, &mut fates(|_| false));
    statistics.census(
        &[(0, Tally::new(50, 5000))],
        vec![standing_for(20.0, 2), standing_for(30.0, 3)],
    );
    let class = only_class(&mut statistics);
    assert!(statistics.with_garbage());
    assert_eq!(class.live, Some(Tally::new(50, 5000)));
    assert_eq!(class.allocated.unwrap().bytes, 5000);
    assert_eq!(class.live_ages, Some([0, 10, 0, 0, 0, 0, 0, 0]));

    statistics.collect(EVERYTHING, &mut fates(|handle| handle < 3));
    let class = only_class(&mut statistics);
    assert_eq!(
        (class.live.unwrap().bytes, class.freed.unwrap().bytes),
        (3000, 2000)
    );
    assert_eq!(class.survival, Some([0, 10, 0, 0, 0, 0, 0, 0]));
    assert_eq!(class.generations, None, "what is left is of unknown age");
}

#[test]
fn a_concurrent_cycle_leaves_the_newborn_untested() {
    let mut statistics = statistics();
    statistics.add(standing_for(10.0, 1));
    statistics.collect(
        Reach {
            newborn: false,
            up_to_age: u8::MAX,
        },
        &mut fates(|_| false),
    );
    assert_eq!(only_class(&mut statistics).live.unwrap().bytes, 0);
    statistics.collect(EVERYTHING, &mut fates(|_| true));
    assert_eq!(
        only_class(&mut statistics).survival,
        Some([10, 0, 0, 0, 0, 0, 0, 0])
    );
}

#[test]
fn the_interval_falls_when_quiet_and_rises_within_a_burst() {
    let mut now = Instant::now();
    let mut rate = Rate::new(now, Duration::ZERO).with_burst(250);
    for _ in 0..3 {
        now += Duration::from_secs(1);
        rate.adapt(now, || Duration::ZERO);
    }
    assert_eq!(rate.interval(), 4096);

    // One sample every four microseconds is a gigabyte a second.
    let samples_until_change = (1..).find(|_| {
        now += Duration::from_micros(4);
        rate.count(4096.0);
        rate.adapt(now, || Duration::ZERO).is_some()
    });
    assert_eq!(samples_until_change, Some(250));
    assert!(
        (500_000..524_288).contains(&rate.interval()),
        "{}",
        rate.interval()
    );
}

#[test]
fn what_is_not_followed_widens_the_error_as_far_as_the_heap_has_room() {
    let mut statistics = statistics();
    statistics.add(standing_for(1.0, 1));
    statistics.add(Sample::new(None, 0, 9000, 1.0, 9000.0));
    statistics.collect(EVERYTHING, &mut fates(|_| false));
    let live = only_class(&mut statistics).live.unwrap();
    let unfollowed = statistics.unfollowed_bytes();
    assert_eq!(
        (live.bytes, live.error_bytes(), unfollowed),
        (100, 2450.0, 9000)
    );
}

#[test]
fn a_busy_program_gets_samples_by_its_work_and_a_rare_class_gets_all_its_stacks() {
    let start = Instant::now();
    let second = Duration::from_secs(1);
    let mut rate = Rate::new(start, Duration::ZERO);
    for class in [[0; 99].as_slice(), &[1]].concat().repeat(10) {
        rate.count(1e6);
        rate.stack_chance(class);
    }
    assert_eq!(rate.adapt(start + second, || second), Some(1_666_666));
    assert_eq!(
        [0, 1].map(|class| rate.stack_chance(class)),
        [170.0 / 990.0, 1.0]
    );
}

#[test]
fn sites_are_weighed_by_their_chance_and_small_ones_join_at_their_line() {
    let mut statistics = statistics();
    let mut add = |frames: &[&str], objects, chance| {
        let stack = Stack {
            maker_frame: None,
            frames: frames.iter().map(|&frame| frame.into()).collect(),
            own_frame: Some(1),
        };
        let mut sample = standing_for(objects, 0);
        (sample.stack, sample.stack_chance) = (Some(stack.into()), chance);
        statistics.add(sample);
    };
    add(&["copy", "line", "big"], 50.0, 0.5);
    for caller in 0..6 {
        add(&["copy", "line", "shared", &caller.to_string()], 5.0, 1.0);
    }
    add(&["copy", "tiny"], 1.0, 1.0);
    statistics.collect(EVERYTHING, &mut fates(|_| false));
    let sites = statistics.take_changes(5000).sites.remove(0).1;
    let sites = Vec::from_iter(
        sites
            .iter()
            .map(|site| (site.frames.join(" "), site.live.objects)),
    );
    assert_eq!(
        sites,
        [
            ("copy line big".into(), 100),
            ("copy line shared".into(), 30)
        ]
    );
    statistics.expect_stacks(false);
    assert_eq!(statistics.take_changes(5000).sites, [(0, Vec::new())]);
}

#[test]
fn garbage_stays_in_doubt_until_a_collection_tests_the_newborn() {
    let mut statistics = statistics();
    statistics.census(&[(0, Tally::new(1, 100))], vec![standing_for(1.0, 1)]);
    statistics.collect(
        Reach {
            newborn: false,
            ..EVERYTHING
        },
        &mut fates(|_| false),
    );
    assert!(statistics.with_garbage());
    statistics.collect(EVERYTHING, &mut fates(|_| false));
    assert!(!statistics.with_garbage());
}

#[test]
fn threads_that_exited_long_ago_count_only_in_the_total() {
    let mut statistics = statistics();
    for thread in 1..=100 {
        statistics
            .threads
            .hear(ThreadNews::Named(thread, thread.to_string()));
        let mut sample = standing_for(1.0, thread.into());
        sample.thread = thread;
        statistics.add(sample);
        statistics.threads.hear(ThreadNews::Exited(thread));
    }
    statistics.collect(EVERYTHING, &mut fates(|handle| handle % 2 == 0));
    let all = statistics.threads.all();
    let each = statistics.threads.each();
    assert_eq!(
        (all.allocated.objects, all.freed.objects, each.len()),
        (100, 50, 32)
    );
    assert!(
        each.iter()
            .all(|thread| thread.exited && thread.activity.freed.objects == (thread.id + 1) % 2)
    );
}

#[test]
fn an_object_is_seldom_looked_into() {
    let mut statistics = statistics();
    let mut looks = 0;
    statistics.add_class("List".into(), true);
    statistics.add(standing_for(1.0, 1));
    statistics.add(Sample::new(Some(2), 1, 24, 10.0, 240.0));
    for _ in 0..50 {
        statistics.collect(EVERYTHING, &mut fates(|_| false));
        statistics.measure_spare(false, |_, _| {
            looks += 1;
            Some(40)
        });
    }
    let spare = statistics
        .take_changes(0)
        .classes
        .into_iter()
        .map(|class| class.over_allocated.as_ref().map(|spare| spare.bytes));
    assert_eq!((looks, spare.collect()), (3, vec![None, Some(400)]));
}

#[test]
fn a_recount_replaces_the_last() {
    let mut statistics = statistics();
    statistics.recount(&[(0, Tally::new(1, 8)), (0, Tally::new(2, 16))]);
    assert_eq!(only_class(&mut statistics).live, Some(Tally::new(3, 24)));
    statistics.recount(&[]);
    assert_eq!(only_class(&mut statistics).live, Some(Tally::default()));
    assert_eq!([statistics.name(0), statistics.name(1)], [Some("A"), None]);
}

#[test]
fn live_estimates_are_reduced_to_fit_the_heap_and_come_back() {
    let mut statistics = statistics();
    for handle in 0..10_000 {
        statistics.add(standing_for(10.0, handle));
    }
    statistics.collect(EVERYTHING, &mut fates(|_| false));
    let estimated = only_class(&mut statistics).live.unwrap();
    assert_eq!(estimated.bytes, 10_000_000);

    statistics.keep_within(2_000_000);
    let reduced = only_class(&mut statistics);
    let live = reduced.live.unwrap();
    assert!(
        (1_950_000..=2_000_000).contains(&live.bytes) && live.error > Some(0.75),
        "{live:?}"
    );
    assert_eq!(reduced.sizes.unwrap().iter().sum::<u64>(), live.objects);
    assert_eq!(reduced.before.unwrap().bytes, live.bytes);
    assert!(statistics.reduction() > 0.79);

    statistics.keep_within(2_010_000);
    assert!(
        statistics.take_changes(0).classes.is_empty(),
        "a small change sends no class again"
    );
    statistics.keep_within(11_000_000);
    assert_eq!(only_class(&mut statistics).live, Some(estimated));
}
