//! The Sites view and its flame graph.

use std::sync::Arc;

use super::Screen;
use crate::analysis::testing::{Planted, walk_record, walked_description};
use crate::model::{Message, Profile, ProfileRow, Site, Tally};

/// The numbers are the megabytes a second that are allocated, that stay, and that die old.
const STACKS: [(&[&str], &str, [u64; 3]); 5] = [
    (
        &[
            "java.lang.String.split(String.java:9)",
            "shop.Shop.render(Shop.java:55)",
            "shop.Shop.get(Shop.java:37)",
        ],
        "byte[]",
        [40, 0, 0],
    ),
    (
        &[
            "java.lang.String.split(String.java:9)",
            "shop.Shop.render(Shop.java:55)",
            "shop.Mail.send(Mail.java:8)",
        ],
        "byte[]",
        [10, 0, 0],
    ),
    (
        &[
            "java.util.List.of(List.java:3)",
            "shop.Shop.remember(Shop.java:43)",
            "shop.Shop.get(Shop.java:35)",
        ],
        "shop.Item",
        [20, 2, 0],
    ),
    (
        &[
            "java.util.List.of(List.java:3)",
            "shop.\u{1b}[2J.queue(Shop.java:60)",
        ],
        "byte[]",
        [5, 0, 3],
    ),
    (&[], "", [1, 0, 0]),
];

fn screen() -> Screen {
    let record = |seconds: u64| {
        let row = |&(frames, class, rates): &(&[&str], &str, [u64; 3])| {
            let [allocated, live, died_old] = rates.map(|rate| Tally {
                error: Some(0.02),
                ..Tally::new(rate * seconds, (rate * seconds) << 20)
            });
            ProfileRow {
                site: Site {
                    frames: frames.iter().map(|&frame| frame.into()).collect(),
                    own_frame: frames.get(1).map(|_| 1),
                    live,
                },
                class: frames.first().map(|_| class.into()),
                allocated,
                promoted: live + died_old,
                died_old,
            }
        };
        let mut message = walk_record(seconds, &[Planted::new("static Shop.CATALOG", 1, 4e8)]);
        if let Message::Record(record) = &mut message {
            Arc::make_mut(record).profile = Some(Arc::new(Profile {
                since_ns: 0,
                has_promotions: true,
                rows: STACKS.iter().map(row).collect(),
            }));
        }
        message
    };
    let mut screen = Screen::new(true, vec![walked_description(), record(10), record(20)]);
    screen.keys("\t\t");
    screen
}

#[test]
fn the_table_adds_stacks_up_by_their_line() {
    insta::assert_snapshot!("sites", screen().text());
}

#[test]
fn the_graph_has_the_lines_on_top_and_can_be_turned() {
    let mut screen = screen();
    screen.keys("f");
    insta::assert_snapshot!("flame", screen.text());
    screen.keys("I");
    insta::assert_snapshot!("flame_from_callers", screen.text());
}

#[test]
fn keys_move_zoom_and_choose_the_measure_in_the_graph() {
    let mut screen = screen();
    screen
        .keys("fj→")
        .shows(" shop.Mail.send(Mail.java:8)")
        .shows("~10.0 MiB allocated a second, 13 % of all");
    screen.keys("→").shows(" shop.Shop.get(Shop.java:35)");
    screen.keys("k\n").lacks("render").keys("␛").shows("render");
    screen
        .keys("<")
        .shows("~+120 MiB more live a minute, 100 % of all")
        .lacks("render");
}

#[test]
fn enter_leads_from_a_line_to_its_class_and_back() {
    let mut screen = screen();
    screen
        .keys("/item\n")
        .lacks("render")
        .keys("\n")
        .shows("Numbers");
    screen
        .keys("\n")
        .shows("╭ shop.Shop.remember(Shop.java:43)")
        .shows("render");
}
