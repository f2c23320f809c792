//! Walks of CPython's heap, against what was planted and what the collector finds.

use crate::support::holders::{
    Walk, ask_why, assert_within_two_percent, first_finding, line_with, wait_until_steady,
};
use crate::support::python::{start, tell};
use crate::support::tool::Tool;
use crate::support::{Recorder, named};

const SOURCE: &str = include_str!("../python/holders.py");

pub fn each_holder_has_its_name_from_the_source_and_its_size(python: &Tool) {
    let mut program = start(python, "holders.py 20000");
    // No sample leads to objects that were lost before the attach, so they must lie beside others.
    tell(
        &mut program,
        "gc.disable(); [Garbage() for _ in range(3000)]; beside = [lose(Lost()) or publish(n) or Lost() for n in range(500)]",
    );
    // With no census, the class table is the walk's.
    let recorder = Recorder::start(&program, &["--max-pause=1ns"]);
    let walk = Walk::of(&recorder, "main", 1);
    let item = "__main__.Item";
    let service = "module __main__.service: __main__.Service";
    for (chain, count) in [
        (&[service, "sessions: dict → value: ", item][..], 2000),
        (&[service, "recent: collections.deque", item], 2000),
        (&[service, "ordered: collections.OrderedDict", item], 2000),
        (&[service, "waiting: _queue.SimpleQueue", item], 2000),
        (
            &[service, "slotted: __main__.Slotted → parts: set", item],
            2000,
        ),
        (&[service, "attribute: tuple", item], 2000),
        (&["class __main__.Service.registry: list", item], 2000),
        (&["lru_cache of look_up(): dict", item], 2000),
        (
            &["module __main__.recall", r#"variable "memo""#, item],
            2000,
        ),
        (&[r#"local "seen" of work(): list"#, item], 2000),
        (&["module __main__.current", item], 2000),
        (
            &[
                "module __main__.TASKS",
                "Task",
                r#"local "payload" of wait()"#,
                item,
            ],
            500,
        ),
        (&["(nothing visible)", "__main__.Lost"], 500),
    ] {
        // A stale word in a C struct can point at an object, which then has another holder.
        assert_within_two_percent(walk.holder(chain).instances, count);
    }
    // These are too large for pymalloc, and the interpreter keeps a few strings of its own.
    let lost = walk.holder(&["(nothing visible): (objects) → object: str"]);
    assert!((500_000..700_000).contains(&lost.bytes), "{}", lost.bytes);
    for text in ["secret", "sec2000ret", "sku-", "object: __main__.Garbage"] {
        walk.assert_lacks(text);
    }

    let catalog = walk.holder(&["module __main__.CATALOG: dict"]);
    let truth = program.ask("answer = owned_by(CATALOG)");
    let (objects, bytes) = truth.split_once(' ').unwrap();
    assert_within_two_percent(catalog.objects, objects.parse().unwrap());
    assert_within_two_percent(catalog.bytes, bytes.parse().unwrap());
    let items = program.ask("answer = sum(type(thing) is Item for thing in gc.get_objects())");
    let report = recorder.report();
    assert_eq!(named(&report, item)["live"]["objects"].to_string(), items);
    assert_eq!(program.children(), [""; 0]);
}

pub fn leaks_get_their_holders_and_lines_and_their_twin_is_steady(python: &Tool) {
    let serving = |arguments: &str| {
        let mut program = start(python, "holders.py 20000");
        tell(&mut program, &format!("start(serve, {arguments})"));
        program
    };
    let [cache, lost, twin] = ["remember, False", "publish, False", "remember, True"].map(serving);
    let answers = [
        ask_why(&cache, &[]),
        ask_why(&cache, &[r"--own=^serve\("]),
        ask_why(&lost, &[]),
    ];
    let healthy = Recorder::start(&twin, &[]);
    let [(finding, frame), (_, chosen), (unheld, losing)] = answers.map(first_finding);
    let at =
        |function: &str, text| format!("{function}(python/holders.py:{})", line_with(SOURCE, text));
    assert_eq!(finding["holder"]["links"][0], "module __main__.CACHE");
    assert_eq!(frame, at("remember", "CACHE[f"));
    assert_eq!(chosen, at("serve", "handle(number)"));
    assert_eq!(unheld["held_by"], "nothing visible", "{unheld}");
    assert_eq!(unheld["classes"][0], "str");
    assert_eq!(losing, at("publish", "lose(f"));
    wait_until_steady(&healthy);
}

pub fn a_walk_takes_no_memory_that_the_cgroup_cannot_spare(python: &Tool) {
    crate::support::holders::assert_waits_for_room(&crate::support::python::command(
        python,
        "holders.py 100000",
    ));
}
