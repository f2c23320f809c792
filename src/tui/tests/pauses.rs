//! heaptop's own pauses, cancelling them, and the caveats that go with a target's records.

use super::*;
use crate::model::{Answer, Holders, Kind, Offer, OwnPause, SpaceUsage, Usage};
use crate::report::summary::Summary;

const MIB: u64 = 1 << 20;

impl Screen {
    /// Receives a tick that follows the latest record, as `change` leaves it.
    fn next_record(&mut self, change: impl FnOnce(&mut Record)) -> &mut Self {
        let latest = self.app.heap().unwrap().latest();
        let mut record = Record {
            seq: latest.seq + 1,
            time_ns: latest.time_ns + 1_000_000_000,
            kind: Kind::Tick,
            forced: false,
            pause_ns: None,
            cause: None,
            own_pause: None,
            classes: Vec::new(),
            offers: [Action::Census, Action::Collect, Action::Holders]
                .map(|action| Offer::new(action, Some(1_000_000)))
                .into(),
            ..latest.clone()
        };
        change(&mut record);
        self.receive([Message::Record(Arc::new(record))]);
        self
    }

    fn actions(&mut self) -> Vec<Action> {
        let action = |effect| match effect {
            Effect::Request(request) => request.action,
            other => panic!("{other:?}"),
        };
        self.effects.drain(..).map(action).collect()
    }

    /// As text and as JSON.
    fn report(&self) -> (String, serde_json::Value) {
        let findings = self.app.findings.clone().unwrap();
        let target = &self.app.playback.present().description;
        let summary = Summary::of(target, self.app.heap().unwrap(), findings);
        let mut text = Vec::new();
        let mut json = Vec::new();
        summary.write_text(&mut text).unwrap();
        summary.write_json(&mut json).unwrap();
        (
            String::from_utf8(text).unwrap(),
            serde_json::from_slice(&json).unwrap(),
        )
    }
}

fn own_pause(kind: Kind, millis: u64) -> impl FnOnce(&mut Record) {
    move |record| {
        record.kind = kind;
        if kind == Kind::Tick {
            record.own_pause = Some(OwnPause::new(
                "search for holders",
                Duration::from_millis(millis),
            ));
        } else {
            record.forced = kind.is_collection();
            record.pause_ns = Some(millis * 1_000_000);
        }
    }
}

#[test]
fn every_pause_of_ours_is_marked_and_counted() {
    let mut screen = Screen::exact();
    screen
        .next_record(own_pause(Kind::Census, 40))
        .shows("heaptop's census 40 ms");
    screen
        .next_record(own_pause(Kind::Tick, 800))
        .shows("heaptop's pause 800 ms");
    screen
        .next_record(own_pause(Kind::Major, 90))
        .shows("heaptop's major 90 ms");
    screen.next_record(|record| (record.kind, record.pause_ns) = (Kind::Minor, Some(1000)));
    screen.shows("by heaptop 800 ms");
    screen.keys("\t\t\t");
    insta::assert_snapshot!("own_pauses", screen.text());

    let (text, json) = screen.report();
    assert!(text.contains("3 pauses by heaptop  max 800 ms"), "{text}");
    let expected = serde_json::json!({"count": 3, "max_ns": 800_000_000, "total_ns": 930_000_000});
    assert_eq!(json["own_pauses"], expected);
}

#[test]
fn esc_cancels_a_request_until_its_answer_has_come() {
    for (keys, action, answer) in [
        ("Cy", Action::Census, Kind::Census),
        ("My", Action::Collect, Kind::Major),
    ] {
        let mut screen = Screen::exact();
        screen.next_record(|_| {}).keys(keys).shows("Esc cancels");
        screen
            .next_record(|record| record.kind = Kind::Major)
            .wait(10.0)
            .shows("Esc cancel ");
        assert_eq!(screen.keys("␛␛").actions(), [action, Action::Cancel]);

        screen.keys(keys).next_record(own_pause(answer, 5));
        assert!(!screen.text().contains("Esc cancel"));
        assert_eq!(screen.keys("␛").actions(), [action]);
    }
}

#[test]
fn a_search_can_be_cancelled_after_its_pause_too() {
    let mut screen = Screen::exact();
    screen
        .next_record(|_| {})
        .keys("wy")
        .next_record(own_pause(Kind::Tick, 5));
    assert_eq!(
        screen.keys("␛␛").actions(),
        [Action::Holders, Action::Cancel]
    );
}

#[test]
fn a_refusal_ends_the_wait_and_is_shown_with_its_reason() {
    let mut screen = Screen::exact();
    screen.next_record(|_| {}).keys("My");
    let answer = |action| Answer {
        samples: None,
        request: Some(Request::new(0, action)),
        refusal: Some("the heap has ended".into()),
    };
    screen.next_record(|record| record.answers = Some(vec![answer(Action::Census)]));
    screen.shows("Esc cancel");
    screen.next_record(|record| record.answers = Some(vec![answer(Action::Collect)]));
    screen.shows("The request was not carried out: the heap has ended.");
    assert_eq!(screen.keys("␛").actions(), [Action::Collect]);
}

#[test]
fn the_holders_from_a_released_agent_are_an_answer_too() {
    let mut screen = Screen::exact();
    let mut class = screen
        .next_record(|_| {})
        .keys("swy")
        .app
        .selected_class()
        .unwrap()
        .clone();
    let holders = Holders {
        collections: 1,
        pause_ns: 1,
        objects: 0,
        partial: false,
        chains: vec![],
    };
    class.holders = Some(holders.into());
    screen.next_record(|record| record.classes.push(Arc::new(class)));
    assert_eq!(screen.keys("␛").actions(), [Action::Holders]);
}

#[test]
fn a_concurrent_cycle_shows_no_zero_freed_and_no_young_garbage() {
    let usage = |used_before, new: u64| Usage {
        used_before,
        used: Some(400 * MIB + new),
        new: Some(SpaceUsage::new(new, 400 * MIB)),
        ..Usage::default()
    };
    // A released agent gives the size at the cycle's first pause.
    for used_before in [None, Some(500 * MIB), Some(600 * MIB)] {
        let mut screen = Screen::exact();
        screen.next_record(|record| {
            (record.kind, record.usage) = (Kind::Minor, usage(Some(800 * MIB), 20 * MIB));
        });
        screen.next_record(|record| {
            (record.kind, record.usage) = (Kind::Major, usage(used_before, 200 * MIB));
            record.cause = Some("concurrent cycle".into());
        });
        let moments = screen.app.heap().unwrap().timeline.moments();
        assert_eq!(moments.last().unwrap().after, Some(420 * MIB));
        let shown = screen.keys("\t\t\t").text();
        let row = shown
            .lines()
            .find(|line| line.contains("concurrent"))
            .unwrap();
        assert!(row.trim_end().ends_with("600 MiB"), "{row}");
    }
}

#[test]
fn a_supervisor_has_a_caveat_that_names_its_workers() {
    let mut screen = Screen::exact();
    for _ in 0..12 {
        screen.next_record(|record| record.workers = Some(vec![4183, 4184]));
    }
    let caveat = "The heaps of some of its workers are left out: pid 4183, 4184.";
    screen.shows(caveat);
    let (text, json) = screen.report();
    assert!(text.contains(caveat), "{text}");
    assert_eq!(json["workers"], serde_json::json!([4183, 4184]));
}
