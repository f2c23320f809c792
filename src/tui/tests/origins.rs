//! Sites and holders on the screen.

use super::{Effect, Screen, stream};
use crate::model::{Action, Request};

#[test]
fn the_verdict_and_the_detail_name_the_line_and_the_holder() {
    let mut screen = Screen::new(true, stream::with_origins());
    screen.shows("from Shop.checkout(Shop.java:20)").keys("s\n");
    insta::assert_snapshot!(screen.text());
    for width in [20, 45, 200] {
        screen.size = (width, 12);
        assert!(!screen.text().contains(['\x1b', '\x07']));
    }
}

#[test]
fn holders_are_asked_for_only_after_a_yes() {
    let mut screen = Screen::new(true, stream::with_origins());
    screen.keys("w").shows("for about 100 ms").keys("n");
    assert_eq!(screen.effects, []);
    screen.keys("swyS");
    let request = |action, class| {
        Effect::Request(Request {
            class,
            ..Request::new(0, action)
        })
    };
    let class = screen.app.selected_class().map(|class| class.id);
    assert!(class.is_some());
    assert_eq!(
        screen.effects,
        [
            request(Action::Holders, class),
            request(Action::StopSites, None)
        ]
    );
}
