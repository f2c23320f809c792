use std::time::{Duration, Instant};

use super::*;
use crate::ipc::Requester;
use crate::model::{Action, Request};

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
/// One unit of work is predicted to pause for a millisecond.
const MODEL: PauseModel = PauseModel::new(Duration::ZERO, 1e6);
const REPEATED: Unasked = Unasked::Repeated {
    share: 0.01,
    min_interval: SECOND,
};

struct Scene {
    scheduler: Scheduler,
    monitor: Requester,
    now: Instant,
}

impl Scene {
    /// The monitor allows unasked pauses of 200 ms.
    fn new(unasked: Unasked) -> Self {
        let scheduler = Scheduler::new(MODEL, unasked);
        let mut scene = Self {
            scheduler,
            monitor: Requester::default(),
            now: Instant::now(),
        };
        scene.send(Request {
            max_pause_ns: Some(200_000_000),
            ..Request::new(0, Action::Census)
        });
        scene.monitor.answers.take();
        scene
    }

    fn send(&mut self, request: Request) {
        if let Some(ticket) = self.monitor.receive(request) {
            self.scheduler.submit(ticket);
        }
    }

    /// Runs the next job, if there is one, and returns its heap.
    fn run(&mut self, candidates: &[Work], outcome: Outcome) -> Option<u32> {
        let is_due = candidates
            .iter()
            .any(|work| self.scheduler.is_due(self.now, work));
        let job = self.scheduler.next(self.now, candidates);
        assert_eq!(job.is_some(), is_due);
        let heap = job.as_ref()?.heap;
        self.scheduler.finish(self.now, job?, outcome);
        Some(heap)
    }

    fn runs(&mut self, work: Work, pause: Duration) -> bool {
        self.run(&[work], Outcome::paused(pause)).is_some()
    }

    fn refusals(&self) -> Vec<Option<String>> {
        self.monitor
            .answers
            .take()
            .into_iter()
            .flatten()
            .map(|answer| answer.refusal)
            .collect()
    }
}

#[test]
fn unasked_work_waits_until_it_fits_the_limit_even_at_its_worst() {
    let mut scene = Scene::new(Unasked::Once);
    assert!(!scene.runs(Work::new(0, 201), MS));
    assert!(!scene.runs(
        Work {
            worst_pause: 201 * MS,
            ..Work::new(0, 10)
        },
        MS
    ));
    assert!(scene.runs(Work::new(0, 200), MS));
    assert!(!scene.runs(Work::new(0, 1), MS), "it is done once");
    scene.scheduler.restart(0);
    assert!(scene.runs(Work::new(0, 1), MS));
}

#[test]
fn without_a_limit_only_work_with_no_pause_runs() {
    let mut scheduler = Scheduler::new(MODEL, REPEATED);
    assert!(scheduler.next(Instant::now(), &[Work::new(0, 1)]).is_none());
    assert!(scheduler.next(Instant::now(), &[Work::new(0, 0)]).is_some());
}

#[test]
fn repeated_work_keeps_to_its_share_whatever_the_timing() {
    for (timing, expected) in [
        (Timing::Unwanted, 0),
        (Timing::Poor, 34),
        (Timing::Good, 100),
        (Timing::Urgent, 103),
    ] {
        let mut scene = Scene::new(REPEATED);
        let mut runs = 0;
        for _ in 0..1000 {
            runs += u32::from(scene.runs(
                Work {
                    timing,
                    ..Work::new(0, 100)
                },
                100 * MS,
            ));
            scene.now += SECOND;
        }
        assert_eq!(runs, expected);
    }
}

#[test]
fn cheap_work_keeps_its_interval_and_heaps_take_turns() {
    let mut scene = Scene::new(REPEATED);
    let heaps = [Work::new(0, 1), Work::new(1, 1)];
    let order = [(); 6].map(|()| {
        scene.now += 300 * MS;
        scene.run(&heaps, Outcome::paused(MS))
    });
    assert_eq!(order, [Some(0), Some(1), None, None, Some(0), Some(1)]);
}

#[test]
fn a_slow_pause_stops_unasked_work_and_raises_the_offer() {
    let mut scene = Scene::new(REPEATED);
    let work = Work::new(0, 100);
    assert!(scene.runs(work, 400 * MS));
    scene.now += 1000 * SECOND;
    assert!(!scene.runs(work, MS));
    assert_eq!(
        scene.scheduler.offer(Action::Census, 100).pause_ns,
        Some(500_000_000)
    );
    assert!(
        scene
            .scheduler
            .note(scene.now, &work)
            .unwrap()
            .contains("not being renewed")
    );
}

#[test]
fn work_that_reached_its_limit_waits_for_a_user() {
    let mut scene = Scene::new(Unasked::Once);
    let work = Work::new(0, 10);
    assert_eq!(scene.run(&[work], Outcome::StoppedEarly(MS)), Some(0));
    assert!(!scene.runs(work, MS));
    assert!(
        scene
            .scheduler
            .note(scene.now, &work)
            .unwrap()
            .contains("stopped early")
    );
    scene.send(Request::new(0, Action::Census));
    assert!(scene.runs(work, MS));
    assert_eq!(
        (scene.scheduler.note(scene.now, &work), scene.refusals()),
        (None, vec![None])
    );
}

#[test]
fn requests_ignore_the_limit_and_equal_ones_share_a_job() {
    let mut scene = Scene::new(Unasked::Never);
    for class in [7, 8, 7] {
        scene.send(Request {
            class: Some(class),
            ..Request::new(0, Action::Holders)
        });
    }
    let work = [Work {
        timing: Timing::Unwanted,
        ..Work::new(0, 5000)
    }];
    scene.run(&work, Outcome::Postponed);
    assert_eq!(scene.refusals(), []);
    scene.run(&work, Outcome::paused(SECOND));
    assert_eq!(scene.refusals(), [None, None]);
    scene.run(&work, Outcome::failed("no"));
    assert_eq!(scene.refusals(), [Some("no".into())]);
    assert_eq!(scene.run(&work, Outcome::Postponed), None);
}

#[test]
fn a_cancel_ends_the_job_drops_the_waiting_and_keeps_the_limit() {
    let mut scene = Scene::new(REPEATED);
    let large = Work::new(0, 5000);
    scene.send(Request::new(0, Action::Census));
    let job = scene.scheduler.next(scene.now, &[large]).unwrap();
    scene.send(Request::new(0, Action::Census));
    assert!(!job.limit.is_cancelled());
    scene.send(Request::new(0, Action::Cancel));
    assert!(job.limit.is_cancelled());
    assert!(!scene.runs(large, MS));
    assert!(scene.runs(Work::new(1, 200), MS));
}

#[test]
fn a_request_for_a_heap_that_ends_is_refused() {
    let mut scene = Scene::new(Unasked::Never);
    scene.send(Request::new(3, Action::Collect));
    assert_eq!(scene.run(&[Work::new(0, 1)], Outcome::Postponed), None);
    scene.scheduler.end_heap(3);
    assert_eq!(scene.refusals(), [Some("the heap has ended".into())]);
}
