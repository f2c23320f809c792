//! The screen without a terminal: events in, pictures out. `cargo insta review` updates them.

use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{MouseButton, MouseEventKind};
use ratatui::style::Color;

use self::screen::Screen;
use super::Theme;
use super::keys::BINDINGS;
use super::state::Effect;
use crate::model::{Action, Class, Message, Record, Request, Tally};

mod holders;
mod origins;
mod pauses;
mod screen;
mod sites;
mod stream;

/// The keys that lead to each thing that can be on the screen.
const VIEWS: [(&str, &str); 11] = [
    ("classes", "s"),
    ("detail", "s\n"),
    ("detail_end", "/order\n↓\nG"),
    ("timeline", "\t"),
    ("threads", "\t\t"),
    ("collections", "\t\t\t"),
    ("packages", "p↓→"),
    ("filter", "/shop live>"),
    ("help", "?"),
    ("columns", "c↓ "),
    ("question", "M"),
];

#[test]
fn pictures() {
    for (name, keys) in VIEWS {
        insta::assert_snapshot!(name, Screen::exact().keys(keys).text());
    }
    insta::assert_snapshot!(
        "wide",
        Screen {
            size: (160, 30),
            ..Screen::exact()
        }
        .keys("/order\n↓→␛")
        .text()
    );
    let ascii = Theme {
        colour: false,
        ascii: true,
    };
    insta::assert_snapshot!(
        "ascii",
        Screen {
            theme: ascii,
            ..Screen::exact()
        }
        .text()
    );
    let sampled = stream::sampled();
    insta::assert_snapshot!("waiting", Screen::new(true, sampled[..3].to_vec()).text());
    insta::assert_snapshot!("estimated", Screen::new(true, sampled.clone()).text());
    insta::assert_snapshot!(
        "estimated_detail",
        Screen::new(true, sampled).keys("↓\n").text()
    );
}

#[test]
fn no_size_panics() {
    for messages in [
        stream::exact().to_vec(),
        stream::sampled()[..2].to_vec(),
        Vec::new(),
    ] {
        let mut screen = Screen::new(true, messages);
        for (_, keys) in VIEWS {
            screen.keys("␛␛␛").keys(keys);
            for width in [1, 2, 3, 7, 12, 21, 33, 49, 64, 79, 300] {
                for height in [1, 2, 3, 4, 5, 6, 9, 13, 18, 70] {
                    screen.size = (width, height);
                    screen.keys("⇟↑");
                }
            }
        }
    }
}

#[test]
fn no_number_panics() {
    let mut screen = Screen::new(false, stream::extreme());
    for (_, keys) in VIEWS {
        screen.keys("␛␛␛b").keys(keys).keys("[").picture();
    }
}

#[test]
fn every_view_is_ascii_and_colourless_when_asked() {
    for (name, keys) in VIEWS {
        let mut screen = Screen {
            theme: Theme {
                colour: false,
                ascii: true,
            },
            ..Screen::exact()
        };
        let cells = screen.keys(keys).picture().content;
        assert!(
            cells
                .iter()
                .all(|cell| cell.fg == Color::Reset && cell.symbol().is_ascii()),
            "{name}"
        );
        assert_eq!(
            screen.text().replace("? ", "").find('?'),
            None,
            "{name} has a glyph with no stand-in"
        );
    }
}

#[test]
fn hostile_names_stay_text_and_wide_ones_line_up() {
    let mut screen = Screen {
        size: (120, 30),
        ..Screen::new(true, stream::hostile())
    };
    for (_, keys) in VIEWS {
        let cells = screen.keys("␛␛␛").keys(keys).picture().content;
        assert!(
            !cells
                .iter()
                .any(|cell| cell.symbol().contains(char::is_control))
        );
    }
    screen
        .keys("␛␛␛p")
        .shows(r"evil\u{1b}[2J\n")
        .keys("\t\t")
        .shows(r"thread\u{7}")
        .keys("␛");
    let shown = screen.text();
    let column = |name| {
        shown
            .lines()
            .find(|line| line.contains(name) && line.contains("KiB"))
            .map(|line| line[..line.find("KiB").unwrap()].chars().count())
    };
    assert_eq!(column("注 文"), Some(column(" evil").unwrap()));
}

#[test]
fn the_selection_follows_its_class() {
    let mut screen = Screen::exact();
    screen.keys("/order\n↓␛").shows("Sizes · shop.Order");
    let Some(Message::Record(last)) = stream::exact().last() else {
        panic!("it ends with a record")
    };
    let huge = |id| Class {
        id,
        name: format!("Huge{id}"),
        live: Some(Tally::new(1, 1 << 30)),
        ..Class::default()
    };
    let classes = (100..140).map(|id| Arc::new(huge(id))).collect();
    screen.receive([Message::Record(Arc::new(Record {
        classes,
        dropped: 3,
        ..Record::clone(last)
    }))]);
    screen
        .shows("Sizes · shop.Order")
        .shows("\n shop.Order")
        .shows("3 dropped");
    screen.keys("<I").shows("Sizes · shop.Order");
}

#[test]
fn a_half_typed_filter_keeps_the_last_result_and_esc_goes_back() {
    let mut screen = Screen::exact();
    screen
        .keys("/shop /^(")
        .shows("close the regex with /")
        .shows("shop.Order")
        .lacks("byte[]");
    screen
        .keys("\n")
        .shows("close the regex with /")
        .keys("␛")
        .shows("byte[]");
    screen.keys("/q\n").shows("No class matches.");
    assert_eq!(screen.effects, []);
}

#[test]
fn a_pause_holds_the_picture_and_steps_go_through_the_past() {
    let (first, rest) = stream::exact().split_at(31);
    let mut screen = Screen::new(true, first.to_vec());
    let before = screen.keys(" ").text();
    screen.receive(rest.to_vec());
    screen
        .shows("GC #30 ")
        .shows("PAUSED 30/60")
        .keys("[[")
        .shows("GC #28 ")
        .keys("]]");
    assert!(screen.text().lines().skip(1).eq(before.lines().skip(1)));
    screen
        .keys("}")
        .shows("GC #36 ")
        .keys("(")
        .shows("GC #1 ")
        .keys("[")
        .shows("Nothing earlier");
    screen.keys(" ").shows("GC #60 ").shows(" LIVE\n");
}

#[test]
fn a_replay_plays_at_the_recorded_pace_times_its_speed() {
    let mut screen = Screen::new(
        false,
        stream::exact()
            .iter()
            .cloned()
            .chain([Message::End("over".into())]),
    );
    screen
        .shows("GC #60 ")
        .keys(" ")
        .wait(0.0)
        .shows("GC #2 ")
        .wait(0.6)
        .shows("GC #3 ");
    screen
        .keys("++")
        .wait(0.8)
        .shows("GC #7 ")
        .shows("4×")
        .keys(" ")
        .wait(9.0)
        .shows("GC #7 ");
    screen
        .keys("+++++ ")
        .wait(1.0)
        .shows("GC #60 ")
        .shows("Ended: over");
}

#[test]
fn the_baseline_shows_growth_since_it_was_set() {
    let mut screen = Screen::exact();
    screen
        .keys("/receipt\n")
        .shows("+100 KiB")
        .keys("{b)")
        .shows("Δ BASE")
        .shows("+600 KiB");
    screen.keys("b").shows("+100 KiB");
}

#[test]
fn nothing_is_asked_of_the_target_without_a_yes() {
    let mut screen = Screen::exact();
    screen
        .keys("M")
        .shows("stops the program for about 9.0 ms")
        .keys("\nMnC")
        .shows("No census");
    assert_eq!(screen.effects, []);
    screen.keys("My");
    assert_eq!(
        screen.effects,
        [Effect::Request(Request::new(0, Action::Collect))]
    );
}

#[test]
fn a_zero_moves_one_count_of_one_row() {
    let (first, rest) = stream::exact().split_at(60);
    let mut screen = Screen::new(true, first.to_vec());
    let counts = |screen: &Screen| {
        Vec::from_iter(
            screen
                .app
                .thread_rows()
                .iter()
                .map(|row| [0, 1].map(|at| row.counts[at].unwrap().0)),
        )
    };
    let before = counts(screen.keys("\t\t↓>"));
    assert_eq!(
        counts(screen.keys("z"))
            .iter()
            .flatten()
            .filter(|&&count| count == 0)
            .count(),
        1
    );
    screen.receive(rest.to_vec());
    let after = counts(&screen);
    let each = before[1][1] / 59;
    assert_eq!(
        (after[0][1], after.last().unwrap()[1]),
        (before[0][1] / 59 * 60, each)
    );
}

#[test]
fn the_mouse_sorts_selects_scrolls_and_changes_the_view() {
    let mut screen = Screen::exact();
    let click = MouseEventKind::Down(MouseButton::Left);
    screen
        .mouse(click, "OBJECTS")
        .shows("OBJECTS ▼")
        .mouse(click, "OBJECTS")
        .shows("OBJECTS ▲");
    screen.mouse(click, "byte[]").shows("Sizes · byte[]");
    screen
        .mouse(MouseEventKind::ScrollUp, "CLASS")
        .lacks("Sizes · byte[]");
    screen.mouse(click, "Collections").shows("Percentiles");
}

#[test]
fn the_help_and_the_manual_have_every_key() {
    let help = Screen::exact().keys("?").text();
    let manual = include_str!("../../../docs/screen.md");
    for binding in BINDINGS {
        assert!(help.contains(binding.help), "{}", binding.help);
        assert!(
            binding
                .label
                .split(' ')
                .all(|key| manual.contains(&format!("`{key}`"))),
            "{}",
            binding.label
        );
    }
}

/// Runs itself again in a pseudo-terminal, where it panics.
#[test]
fn a_panic_gives_the_terminal_back() {
    if std::env::var_os("HEAPTOP_TEST_PANIC").is_some() {
        let _terminal = super::Terminal::open(
            Theme {
                colour: true,
                ascii: false,
            },
            true,
        )
        .unwrap();
        let _ = std::thread::spawn(|| panic!("on another thread")).join();
    }
    let pty = portable_pty::native_pty_system()
        .openpty(Default::default())
        .unwrap();
    let mut command = portable_pty::CommandBuilder::new(std::env::current_exe().unwrap());
    command.args(["--nocapture", "a_panic_gives_the_terminal_back"]);
    command.env("HEAPTOP_TEST_PANIC", "1");
    let mut child = pty.slave.spawn_command(command).unwrap();
    drop(pty.slave);
    let mut output = Vec::new();
    std::io::Read::read_to_end(&mut pty.master.try_clone_reader().unwrap(), &mut output).unwrap();
    assert_eq!(child.wait().unwrap().exit_code(), 101);
    // A line feed turns into both characters only once raw mode is off.
    let output = String::from_utf8_lossy(&output);
    let places = ["\x1b[?1049h", "\x1b[?1049l", "on another thread\r\n"]
        .map(|code| output.find(code).unwrap());
    assert!(places.is_sorted());
}
