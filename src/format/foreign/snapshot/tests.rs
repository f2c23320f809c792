//! The reader against a small snapshot that the test writes. `tests/e2e` has those of Node.

use serde_json::json;

use crate::format::foreign::tests::read_all;
use crate::model::{Record, Tally};

const NODE_TYPES: [&str; 6] = ["synthetic", "object", "closure", "code", "string", "native"];
const EDGE_TYPES: [&str; 5] = ["element", "internal", "context", "property", "weak"];
const ORDERS: u64 = 40;

type Edge = (&'static str, &'static str, usize);

/// A variable holds an object, which has orders under a key that is a name and under one that is data.
fn snapshot() -> String {
    let orders = |kind, key| {
        (0..ORDERS as usize / 2)
            .map(move |at| (kind, key, 12 + 2 * at + usize::from(key == "open")))
    };
    let mut nodes: Vec<(&str, &str, u64, Vec<Edge>)> = vec![
        (
            "synthetic",
            "",
            0,
            vec![("element", "", 1), ("weak", "dead", 11)],
        ),
        (
            "closure",
            "Order",
            64,
            vec![("internal", "shared", 2), ("internal", "context", 6)],
        ),
        (
            "code",
            "Order",
            48,
            vec![("internal", "script", 3), ("internal", "constants", 4)],
        ),
        ("code", "/srv/shop/app.js?secret", 96, vec![]),
        ("code", "(constant pool)", 24, vec![("element", "", 5)]),
        ("string", "open", 24, vec![]),
        (
            "object",
            "system / Context",
            40,
            vec![("context", "orders", 7)],
        ),
        (
            "object",
            "Object",
            32,
            vec![("property", "open", 8), ("property", "secret", 9)],
        ),
        ("object", "Object", 32, orders("element", "open").collect()),
        (
            "object",
            "Object",
            32,
            orders("element", "")
                .chain([("internal", "backing_store", 10)])
                .collect(),
        ),
        ("native", "<div id=secret>", 1_000_000, vec![]),
        ("object", "Order", 10_000, vec![]),
    ];
    nodes.extend((0..ORDERS).map(|_| ("object", "Order", 10_000, vec![])));
    // The optimising compiler is at work on a function that uses the variable.
    let compiler = nodes.len();
    nodes.push(("synthetic", "(Strong roots)", 0, vec![("element", "", 7)]));
    nodes[0].3.push(("element", "", compiler));
    let mut strings = Vec::new();
    let mut string = |text| {
        strings
            .iter()
            .position(|&known| known == text)
            .unwrap_or_else(|| {
                strings.push(text);
                strings.len() - 1
            })
    };
    let index = |types: &[&str], kind| types.iter().position(|&known| known == kind).unwrap();
    let (mut node_rows, mut edge_rows) = (Vec::new(), Vec::new());
    for (kind, name, bytes, edges) in nodes {
        node_rows.push([
            index(&NODE_TYPES, kind),
            string(name),
            bytes as usize,
            edges.len(),
        ]);
        edge_rows.extend(
            edges
                .iter()
                .map(|&(kind, name, to)| [index(&EDGE_TYPES, kind), string(name), 4 * to]),
        );
    }
    let meta = json!({
        "node_fields": ["type", "name", "self_size", "edge_count"], "node_types": [NODE_TYPES],
        "edge_fields": ["type", "name_or_index", "to_node"], "edge_types": [EDGE_TYPES],
    });
    format!(
        "{{\"snapshot\":{{\"meta\":{meta},\"node_count\":{},\"edge_count\":{}}},\n\"nodes\":{:?},\n\"edges\":{:?},\n\"samples\":[],\n\"strings\":{}}}\n",
        node_rows.len(),
        edge_rows.len(),
        node_rows.concat(),
        edge_rows.concat(),
        json!(strings)
    )
}

fn live(record: &Record, name: &str) -> Option<Tally> {
    record.classes.iter().find(|class| class.name == name)?.live
}

#[test]
fn holders_have_the_names_of_the_code_and_none_of_the_data() {
    let outcome = read_all(&[snapshot().as_bytes()]).unwrap();
    let record = &outcome.records[0];
    assert_eq!(
        live(record, "Order"),
        Some(Tally::new(ORDERS, ORDERS * 10_000))
    );
    let holders = &record.walk.as_ref().unwrap().holders;
    let retained = |link| {
        Some(
            holders
                .iter()
                .find(|holder| holder.link == link)?
                .retained
                .bytes,
        )
    };
    assert_eq!(
        [r#"variable "orders" in shop/app.js"#, "open", "property"].map(retained),
        [1_400_096, 200_032, 1_200_032].map(Some)
    );
    assert!(!format!("{outcome:?}").contains("secret"));
    let as_saved = format!(
        "\u{feff}Written by the shop\r\n{}",
        snapshot().replace('\n', "\r\n")
    );
    assert_eq!(read_all(&[as_saved.as_bytes()]).unwrap(), outcome);
}

#[test]
fn a_snapshot_cut_anywhere_has_a_warning_and_one_past_the_limit_is_refused() {
    let whole = snapshot();
    let first_node = whole.find("\"nodes\"").unwrap() + 50;
    for length in (first_node..whole.len() - 2).step_by(5) {
        let outcome = read_all(&[&whole.as_bytes()[..length]]).unwrap();
        assert!(
            outcome.records[0].partial && outcome.warnings[0].contains("is cut off"),
            "{outcome:?}"
        );
    }
    let huge = whole.replace("\"node_count\":", "\"node_count\":900000000");
    assert!(
        read_all(&[huge.as_bytes()])
            .unwrap_err()
            .cause()
            .contains("past the limit")
    );
}

#[test]
fn no_mangled_snapshot_makes_the_reader_panic_or_quote_it() {
    let soak: usize = std::env::var("HEAPTOP_SOAK").map_or(1, |times| times.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(21);
    let sample = snapshot();
    let numbers = Vec::from_iter(
        regex::Regex::new(r"\d+")
            .unwrap()
            .find_iter(&sample)
            .map(|found| found.range()),
    );
    let (rounds, mut whole) = (500 * soak * soak, 0);
    for _ in 0..rounds {
        let mut text = sample.clone();
        let mut places =
            Vec::from_iter((0..random.usize(1..6)).map(|_| random.usize(..numbers.len())));
        places.sort_unstable();
        places.dedup();
        for place in places.into_iter().rev() {
            let word = match random.usize(..20) {
                rare @ ..4 => {
                    ["\"hidden\"", "-1", "9223372036854775807", "4294967295"][rare].into()
                }
                _ => random.u32(..6).saturating_mul(random.u32(1..5)).to_string(),
            };
            text.replace_range(numbers[place].clone(), &word);
        }
        let outcome = read_all(&[text.as_bytes()]);
        assert!(!format!("{outcome:?}").contains("hidden"), "{text}");
        whole += usize::from(outcome.is_ok_and(|outcome| outcome.warnings.is_empty()));
    }
    assert!((rounds / 20..rounds * 19 / 20).contains(&whole), "{whole}");
}
