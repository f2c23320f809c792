//! The Holders view.

use super::{Effect, Screen};
use crate::analysis::testing::{Planted, walk_record, walked_description};
use crate::model::{Action, Message, Request, Site, Tally};

const MB: f64 = 1e6;

/// Makes three walks of a server whose cache grows beside a much larger catalogue.
fn walks() -> Vec<Message> {
    let walk = |step: u64| {
        let cached = 9.0 * MB + step as f64 * 4.0 * MB;
        let mut entries = Planted::new("value", 3000 * (step + 1), cached * 0.9).under(3);
        entries.0.sites = vec![Site {
            frames: vec!["shop.Shop.remember(Shop.java:43)".into()],
            live: Tally::new(3000, cached as u64),
            ..Site::default()
        }];
        let holders = [
            Planted::new("static Shop.CATALOG", 1, 400.0 * MB),
            Planted::new("products", 900_000, 390.0 * MB).under(0),
            Planted::new("thread \u{1b}[2J-*", 10, MB),
            Planted::new("static Cache.BY_URL", 1, cached),
            entries,
        ];
        walk_record(step * 14, &holders)
    };
    Vec::from_iter([walked_description()].into_iter().chain((0..3).map(walk)))
}

#[test]
fn the_footer_leads_to_the_leak_and_its_line() {
    let mut screen = Screen::new(true, walks());
    screen.shows("w who holds").keys("w");
    insta::assert_snapshot!("holders", screen.text());
}

#[test]
fn arrows_go_into_a_holder_and_out_of_it() {
    let mut screen = Screen::new(true, walks());
    screen.keys("wg").lacks("products").keys("→");
    screen.shows("products").keys("→");
    screen.shows("static Shop.CATALOG → products");
    screen.keys("←←").lacks("products");
}

#[test]
fn the_filter_finds_a_holder_under_a_closed_one() {
    let mut screen = Screen::new(true, walks());
    screen.keys("w/products\n").shows("products: Item");
    screen.lacks("thread ").keys("/x\n");
    screen.shows("No holder matches.");
}

#[test]
fn a_replay_shows_holders_but_cannot_ask_for_a_walk() {
    let mut screen = Screen::new(false, walks());
    screen.keys("ww").shows("Only a running target");
    assert!(
        !screen
            .effects
            .contains(&Effect::Request(Request::new(0, Action::Walk)))
    );
}

#[test]
fn no_size_panics() {
    let mut screen = Screen::new(true, walks());
    screen.keys("w");
    for width in [1, 2, 3, 7, 12, 21, 33, 49, 64, 79, 300] {
        for height in [1, 2, 3, 4, 5, 6, 9, 13, 18, 70] {
            screen.size = (width, height);
            screen.keys("⇟↑");
        }
    }
}
