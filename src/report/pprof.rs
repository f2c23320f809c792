//! Writes stacks in the format of pprof: the messages of its `profile.proto`, compressed by gzip.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use rustc_hash::FxHashMap;

use super::sites::OTHERS;
use crate::model::{ProfileRow, printable};

const COMMENT: &str =
    "Estimated from samples by heaptop. Objects older than the attach are left out.";

type Value = fn(&ProfileRow) -> u64;

/// Each has the type and the unit of a value of a sample. Only some runtimes have the last.
const VALUES: [(&str, &str, Value); 6] = [
    ("alloc_objects", "count", |row| row.allocated.objects),
    ("alloc_space", "bytes", |row| row.allocated.bytes),
    ("inuse_objects", "count", |row| row.site.live.objects),
    ("inuse_space", "bytes", |row| row.site.live.bytes),
    ("died_old_space", "bytes", |row| row.died_old.bytes),
    ("promoted_space", "bytes", |row| row.promoted.bytes),
];

/// In all messages, a text is an index into `strings`.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<Pair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

/// This is a type with its unit, a label with its text, or a function with a line.
#[derive(Message)]
struct Pair(
    #[prost(uint64, tag = "1")] u64,
    #[prost(uint64, tag = "2")] u64,
);

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Pair>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Pair>,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

#[derive(Default)]
struct Builder<'a> {
    profile: Profile,
    strings: FxHashMap<&'a str, u64>,
    functions: FxHashMap<[u64; 2], u64>,
    locations: FxHashMap<&'a str, u64>,
}

impl<'a> Builder<'a> {
    fn string(&mut self, text: &'a str) -> u64 {
        *self.strings.entry(text).or_insert_with(|| {
            self.profile.strings.push(printable(text).into());
            self.profile.strings.len() as u64 - 1
        })
    }

    fn location(&mut self, frame: &'a str) -> u64 {
        let (name, file, line) = parts_of(frame);
        let [name, file] = [name, file].map(|text| self.string(text));
        let function = *self.functions.entry([name, file]).or_insert_with(|| {
            let id = self.profile.functions.len() as u64 + 1;
            self.profile.functions.push(Function { id, name, file });
            id
        });
        *self.locations.entry(frame).or_insert_with(|| {
            let id = self.profile.locations.len() as u64 + 1;
            let lines = vec![Pair(function, line)];
            self.profile.locations.push(Location { id, lines });
            id
        })
    }
}

/// Splits `function(file:line)`. A line that is only where the function begins counts as none.
fn parts_of(frame: &str) -> (&str, &str, u64) {
    let place = frame
        .strip_suffix(')')
        .and_then(|rest| rest.split_once('('));
    let Some((name, place)) = place.filter(|(name, _)| !name.is_empty()) else {
        return (frame, "", 0);
    };
    match place.rsplit_once(':') {
        Some((file, line)) if line.starts_with(|first: char| first.is_ascii_digit()) => {
            (name, file, line.parse().unwrap_or(0))
        }
        _ => (name, place, 0),
    }
}

/// The class of a stack is its label `class`.
pub(crate) fn write<'a>(
    out: impl Write,
    rows: &'a [ProfileRow],
    has_promotions: bool,
    (start_ns, end_ns): (u64, u64),
) -> io::Result<()> {
    let values = &VALUES[..VALUES.len() - usize::from(!has_promotions)];
    let mut builder = Builder::default();
    builder.string("");
    let sample_types = values
        .iter()
        .map(|&(kind, unit, _)| Pair(builder.string(kind), builder.string(unit)))
        .collect();
    let sample = |row: &'a ProfileRow| {
        let ProfileRow { site, class, .. } = row;
        let frames = site
            .frames
            .iter()
            .map(|frame| &**frame)
            .chain(site.frames.is_empty().then_some(OTHERS));
        Sample {
            locations: frames.map(|frame| builder.location(frame)).collect(),
            values: values
                .iter()
                .map(|(.., value)| value(row).min(i64::MAX as u64))
                .collect(),
            labels: Vec::from_iter(
                class
                    .as_deref()
                    .map(|class| Pair(builder.string("class"), builder.string(class))),
            ),
        }
    };
    let profile = Profile {
        sample_types,
        samples: rows.iter().map(sample).collect(),
        time_nanos: start_ns,
        duration_nanos: end_ns.saturating_sub(start_ns),
        comments: vec![builder.string(COMMENT)],
        default_sample_type: builder.string("alloc_space"),
        ..builder.profile
    };
    let mut packed = GzEncoder::new(out, Compression::default());
    packed.write_all(&profile.encode_to_vec())?;
    packed.finish().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frames_of_each_runtime_are_split() {
        for (frame, parts) in [
            ("a.B.run(B.java:12)", ("a.B.run", "B.java", 12)),
            ("a.B.copy(Native Method)", ("a.B.copy", "Native Method", 0)),
            (
                "get(app/(shop)/page.js:7)",
                ("get", "app/(shop)/page.js", 7),
            ),
            ("serve(app.js:12+)", ("serve", "app.js", 0)),
            ("emit(node:events)", ("emit", "node:events", 0)),
            (OTHERS, (OTHERS, "", 0)),
        ] {
            assert_eq!(parts_of(frame), parts);
        }
    }
}
