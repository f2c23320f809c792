//! The readers against small files in each format. `tests/e2e` has the real tools' output.

use std::io::Cursor;

use serde_json::json;

use crate::analysis::{Findings, History};
use crate::error::Result;
use crate::format::files::{self, Event};
use crate::format::input::Input;
use crate::model::{Clock, Message, Record};

#[derive(Debug, PartialEq)]
pub(super) struct Outcome {
    /// With every class.
    pub records: Vec<Record>,
    pub warnings: Vec<String>,
}

pub(super) fn read_all(files: &[&[u8]]) -> Result<Outcome> {
    let mut history = History::default();
    let mut records = Vec::new();
    let mut warnings = Vec::new();
    let inputs = files
        .iter()
        .map(|bytes| Input::new("f".into(), Cursor::new(bytes.to_vec()))?.unpacked());
    files::read(inputs, &mut |event| {
        match event {
            Event::Message(message) => {
                history.apply(&message);
                if let Message::Record(record) = message {
                    let heap = history.heap(record.heap).unwrap();
                    Findings::of(heap);
                    records.push(heap.passing(None));
                }
            }
            Event::Warning(warning) => warnings.push(warning.text),
            Event::Working(_) => {}
            Event::Another(error) => return Err(error),
        }
        Ok(())
    })?;
    Ok(Outcome { records, warnings })
}

pub(super) fn read(text: &str) -> Outcome {
    read_all(&[text.as_bytes()]).unwrap()
}

pub(super) fn refusal(text: &str) -> String {
    read_all(&[text.as_bytes()]).unwrap_err().cause().into()
}

pub(super) fn rows(record: &Record) -> Vec<(&str, Option<u64>)> {
    record
        .classes
        .iter()
        .map(|class| (&*class.name, class.live.map(|live| live.bytes)))
        .collect()
}

pub(super) fn histogram(rows: &[(&str, u64)]) -> String {
    let mut text = String::from(
        "4182:\n num     #instances         #bytes  class name (module)\n-------------\n",
    );
    for (rank, (name, bytes)) in (1..).zip(rows) {
        text += &format!("{rank:4}: {:13} {bytes:14}  {name}\n", bytes / 8);
    }
    let bytes: u64 = rows.iter().map(|row| row.1).sum();
    text + &format!("Total {:13} {bytes:14}\n", bytes / 8)
}

fn histograms() -> String {
    let table = |n: u64| {
        histogram(&[
            ("[B (java.base@17.0.1)", 800),
            ("shop.Café", 80_000 * n),
            ("[[Lshop.A$B;", 16),
        ])
    };
    (1..=3)
        .map(|n| format!("Mon Jan  5 09:3{n}:12 UTC 2026\n{}", table(n)))
        .collect()
}

fn v8_types(bytes: u64) -> [(&'static str, serde_json::Value); 3] {
    let stats = |overall: u64| {
        let mut histogram = [0; 16];
        histogram[1] = overall / 32;
        json!({"overall": overall, "count": overall / 32, "over_allocated": overall / 4, "histogram": histogram, "over_allocated_histogram": histogram})
    };
    [
        ("JS_OBJECT_TYPE", stats(bytes)),
        ("MAP_TYPE", stats(64)),
        ("UNUSED_TYPE", stats(0)),
    ]
}

fn edges() -> Vec<u64> {
    (0..16).map(|at| 32 << at).collect()
}

fn v8_collection(isolate: &str, id: u64) -> String {
    let mut text = String::new();
    for (key, bytes) in [("live", 3200 * id), ("dead", 96)] {
        let start = format!(r#"{{ "isolate": "{isolate}", "id": {id}, "key": "{key}", "type":"#);
        text += &format!(
            "{start} \"gc_descriptor\", \"time\": {id}.5 }}\n{start} \"field_data\", \"tagged_fields\": 8 }}\n"
        );
        text += &format!("{start} \"bucket_sizes\", \"sizes\": {:?} }}\n", edges());
        for (at, (name, stats)) in v8_types(bytes).into_iter().enumerate() {
            let stats = &stats.to_string()[1..];
            text += &format!(
                "{start} \"instance_type_data\", \"instance_type\": {at}, \"instance_type_name\": \"{name}\", {stats}\n"
            );
        }
    }
    text
}

fn v8_log() -> String {
    (1..=3)
        .map(|id| {
            format!(
                "{{\"type\":\"request\",\"id\":{id}}}\n{{ not: 'json\n{}",
                v8_collection("0xa", id)
            )
        })
        .collect()
}

fn v8_trace() -> String {
    let event = |id: u64| {
        let dump = |bytes| {
            let types = v8_types(bytes).map(|(name, stats)| (name.to_owned(), stats));
            let types =
                serde_json::Map::from_iter(types.into_iter().chain([("END".into(), json!({}))]));
            json!({"isolate": "0xa", "id": id, "time": id as f64 + 0.5, "bucket_sizes": edges(), "type_data": types}).to_string()
        };
        json!({"name": "V8.GC_Objects_Stats", "args": {"live": dump(3200 * id), "dead": dump(96)}})
    };
    json!({"traceEvents": [{"name": "other", "args": {}}, event(1), event(2), event(3)]})
        .to_string()
        + "\n"
}

fn dart_profiles() -> String {
    let member = |id: u32, name: &str, bytes: u64| {
        json!({"type": "ClassHeapStats", "class": {"type": "@Class", "id": format!("classes/{id}"), "name": name},
               "instancesCurrent": bytes / 8, "bytesCurrent": bytes, "accumulatedSize": bytes, "_new": [0, 0, 0], "_old": [bytes / 8, bytes, 0]})
    };
    let profile = |n: u64| json!({"type": "AllocationProfile", "members": [member(1, "Café", 800 * n), member(2, "Café", 8), member(3, "None", 0)]});
    format!(
        "{}\n{:#}\n{}\n",
        profile(1),
        profile(2),
        json!({"jsonrpc": "2.0", "result": profile(3), "id": "1"})
    )
}

fn samples() -> [String; 4] {
    [histograms(), v8_log(), v8_trace(), dart_profiles()]
}

#[test]
fn histograms_have_their_dates_and_source_names() {
    let Outcome { records, warnings } = read(&histograms());
    assert_eq!(
        rows(&records[2]),
        [
            ("byte[]", Some(800)),
            ("shop.Café", Some(240_000)),
            ("shop.A$B[][]", Some(16))
        ]
    );
    assert_eq!(
        (records[2].time_ns, records[2].clock, warnings.len()),
        (1_767_605_592_000_000_000, None, 0)
    );
}

#[test]
fn namesakes_stay_apart_and_a_class_that_has_gone_has_no_objects() {
    let files = [
        histogram(&[("A", 80), ("B", 16), ("A", 8)]),
        histogram(&[("A", 88)]),
    ];
    let records = read_all(&files.each_ref().map(|text| text.as_bytes()))
        .unwrap()
        .records;
    assert_eq!(
        rows(&records[1]),
        [("A", Some(88)), ("B", Some(0)), ("A", Some(0))]
    );
    assert_eq!(records[1].clock, Some(Clock::Order));
}

#[test]
fn tables_that_head_has_cut_short_are_partial_and_what_they_omit_is_unknown() {
    let head = |rows| {
        histogram(rows)
            .lines()
            .take(4)
            .map(|line| format!("{line}\n"))
            .collect::<String>()
    };
    let Outcome { records, warnings } =
        read(&(head(&[("A", 80), ("B", 8)]) + &head(&[("B", 96), ("A", 80)])));
    assert_eq!(rows(&records[1]), [("A", None), ("B", Some(96))]);
    assert!(records[1].partial && warnings == ["f, line 2: the histogram is cut off after 1 rows"]);
}

#[test]
fn the_log_and_the_trace_of_v8_agree() {
    let records = read(&v8_log()).records;
    assert_eq!(
        rows(&records[2]),
        [("JS_OBJECT_TYPE", Some(9600)), ("MAP_TYPE", Some(64))]
    );
    assert_eq!(
        (
            records[2].classes[0].before.unwrap().bytes,
            records[2].time_ns
        ),
        (9696, 3_500_000)
    );
    assert_eq!(
        read(&v8_trace()),
        Outcome {
            records,
            warnings: Vec::new()
        }
    );
}

#[test]
fn isolates_that_write_at_once_lose_only_what_they_tore() {
    let [a, b] =
        ["0xa", "0xb"].map(|isolate| v8_collection(isolate, 1) + &v8_collection(isolate, 2));
    let mixed: String = a
        .lines()
        .zip(b.lines())
        .map(|(a, b)| format!("web-1 | {a}\nno newline{b}\n"))
        .collect();
    let heaps = |outcome: Outcome| {
        (
            Vec::from_iter(outcome.records.iter().map(|record| record.heap)),
            outcome.warnings.is_empty(),
        )
    };
    assert_eq!(heaps(read(&mixed)), (vec![0, 1, 0, 1], true));
    assert_eq!(
        heaps(read(&mixed.replacen(
            "\"MAP_TYPE\"",
            "\"MAP_{ \"isolate\": ",
            1
        ))),
        (vec![0, 1, 0], false)
    );
    // A new isolate at the address of one that has gone.
    assert_eq!(heaps(read(&a.repeat(2))), (vec![0, 0, 1, 1], true));
}

#[test]
fn dart_profiles_are_read_bare_indented_and_in_a_reply() {
    let records = read(&dart_profiles()).records;
    assert_eq!(
        (records.len(), rows(&records[2])),
        (3, vec![("Café", Some(2400)), ("Café", Some(8))])
    );
    assert_eq!(
        records[2].classes[0]
            .spaces
            .as_ref()
            .unwrap()
            .old
            .live
            .unwrap()
            .objects,
        300
    );
}

#[test]
fn the_ways_that_files_get_saved_change_nothing() {
    for text in samples() {
        let utf16 = format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let others = [
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r"),
            format!("\u{feff}{text}"),
            format!("Heap of the shop\n\n{text}"),
            format!("[shop] heap\n{text}"),
            text.replace('\n', " \n\n"),
            text.trim_end().into(),
        ];
        for (at, variant) in others
            .map(String::into_bytes)
            .into_iter()
            .chain([utf16])
            .enumerate()
        {
            assert_eq!(
                read_all(&[&variant]).unwrap(),
                read(&text),
                "variant {at} of {text}"
            );
        }
    }
}

#[test]
fn a_file_cut_anywhere_gives_whole_records_and_a_warning() {
    for text in samples() {
        let whole = read(&text).records;
        let mut warned = 0;
        for length in (0..text.trim_end().len()).step_by(3) {
            let Ok(Outcome { records, warnings }) = read_all(&[&text.as_bytes()[..length]]) else {
                assert!(length < text.len() / 2, "{}", &text[..length]);
                continue;
            };
            let partial = records.len() == 1 && records[0].partial && !warnings.is_empty();
            assert!(
                partial || whole.starts_with(&records),
                "{}",
                &text[..length]
            );
            warned += warnings.len();
        }
        // The rest of the cuts fall between records, or before one shows what it is.
        assert!(warned * 3 > text.len() / 3, "{text}");
    }
}

#[test]
fn a_round_that_failed_and_files_that_were_joined_cost_nothing_else() {
    let table = histogram(&[("A", 8)]);
    let outcome = read_all(&[
        b"",
        table.as_bytes(),
        b"No such process",
        table.as_bytes(),
        b"",
    ])
    .unwrap();
    assert_eq!((outcome.records.len(), outcome.warnings.len()), (2, 3));
    assert_eq!(
        read(&format!("\u{feff}{}", dart_profiles()).repeat(2))
            .records
            .len(),
        6
    );
    assert!(
        read(&format!("reply: {}", dart_profiles())).warnings[0]
            .contains("line 1: JSON that has text")
    );
    assert_eq!(read(&v8_log().replace("}\n", "}hello\n")), read(&v8_log()));
}

#[test]
fn a_flaw_is_named_with_its_line() {
    for (text, cause) in [
        (histograms().replacen("80000", "80,000", 1), "line 6: `2:"),
        (
            histograms().replacen("80000", "80008", 1),
            "line 8: the rows add up to",
        ),
        (
            histogram(&[(&"x".repeat(70_000), 8)]),
            "line 4: a class name is longer than the limit",
        ),
        (
            v8_log().replacen(":3200}", ":-1}", 1),
            "line 6: invalid value: integer `-1`",
        ),
        (v8_log().replacen("\"MAP_TYPE\",", "\n", 1), "line 7: EOF"),
        (
            v8_trace().replacen("bucket_sizes", "buckets", 1),
            "line 1: under `dead`: missing field `bucket_sizes`",
        ),
        (
            dart_profiles().replacen(": 1600", ": \"many\"", 2),
            "line 16: invalid type: string \"many\"",
        ),
        ("{\"traceEvents\": []}".into(), "f holds no V8 object stats"),
    ] {
        assert!(refusal(&text).contains(cause), "{}", refusal(&text));
    }
    let german = read(&histograms().replace("Mon Jan  5", "Mo 5. Jan"));
    assert!(
        german.warnings[0].contains("line 1: `Mo 5. Jan")
            && german.records[2].clock == Some(Clock::Order)
    );
    let autumn = read(&histograms().replacen("09:32", "09:30", 1));
    assert!(
        autumn.warnings[0].contains("line 11: its time is before") && autumn.records.len() == 3
    );
    let twice = read_all(&[histograms().as_bytes(); 2]);
    assert!(
        twice
            .unwrap_err()
            .cause()
            .contains("line 3: its time is before")
    );
    assert!(
        read(&histograms().replacen("4182:", "77:", 1)).warnings[0].contains("went on from 77")
    );
    let latin: Vec<u8> = histograms().chars().map(|c| c as u8).collect();
    assert!(read_all(&[&latin]).unwrap().warnings[0].contains("not valid UTF-8"));
    let mixed = read_all(&[histograms().as_bytes(), v8_log().as_bytes()]);
    assert!(mixed.unwrap_err().cause().contains("another kind"));
}

#[test]
fn no_mangled_file_makes_a_reader_panic() {
    let soak: usize = std::env::var("HEAPTOP_SOAK").map_or(1, |times| times.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(7);
    let samples = samples();
    let mut refused = 0;
    let words = [
        "18446744073709551615",
        "-1",
        "1e999",
        "\n",
        "{",
        "[[[[",
        "\"",
        "null",
        "Total",
        "é",
        "\0",
    ];
    let rounds = 2000 * soak * soak;
    for round in 0..rounds {
        let mut bytes = samples[round % samples.len()].clone().into_bytes();
        for _ in 0..random.usize(1..4) {
            let [at, from] = [(); 2].map(|()| random.usize(..bytes.len()));
            let digits = bytes[at..]
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .count();
            let insert = if random.bool() {
                words[random.usize(..words.len())].into()
            } else {
                bytes[from..bytes.len().min(from + random.usize(..300))].to_vec()
            };
            bytes.splice(at..at + digits, insert);
        }
        if let Err(error) = read_all(&[&bytes]) {
            assert!(error.cause().starts_with("f"), "{error}");
            refused += 1;
        }
    }
    assert!(
        (rounds / 20..rounds * 19 / 20).contains(&refused),
        "{refused}"
    );
}
