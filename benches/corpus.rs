//! The verdict on real programs that leak and that don't: `cargo bench --bench corpus [NAME]`.
//!
//! Each is recorded, and then judged after every record, by running `heaptop report` on the
//! recording up to there. It needs a JDK, a C compiler and Lua 5.4. `HEAPTOP_CORPUS` names a
//! folder in which recordings are kept and reused, for work on the rules.
#![allow(clippy::unwrap_used)]

#[allow(unused)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use heaptop::model::Kind;
use serde_json::Value;
use support::java::Jdk;
use support::program::Program;
use support::{Recorder, c, demo, heaptop, stdout_of};

const COLLECTIONS: u64 = 50;
const MIN_SECONDS: u64 = 45;

enum Start {
    Jvm(&'static str),
    Demo(&'static str),
    Lua(&'static str),
}

/// The name, how it starts, and the class that leaks.
#[rustfmt::skip]
const CORPUS: [(&str, Start, Option<&str>); 18] = {
    use Start::*;
    [
        ("fast leak, G1", Jvm("-XX:+UseG1GC -Xmx200m -Xmn24m Corpus fast-leak 200"), Some("Corpus$Receipt")),
        ("slow leak, Serial", Jvm("-XX:+UseSerialGC -Xmx16m -Xmn3m Corpus slow-leak 20"), Some("Corpus$Receipt")),
        ("bursty leak, Parallel", Jvm("-XX:+UseParallelGC -Xmx128m -Xmn24m Corpus bursty-leak 200"), Some("Corpus$Receipt")),
        ("leak under churn, G1", Jvm("-XX:+UseG1GC -Xmx700m -Xmn200m Corpus churn-leak 4000"), Some("Corpus$Receipt")),
        ("listener leak, G1", Jvm("-XX:+UseG1GC -Xmx128m -Xmn24m Corpus listener-leak 200"), Some("Corpus$Widget$Listener")),
        ("leak in 3 GB, no census, G1", Jvm("-XX:+UseG1GC -Xms3g -Xmx3g -Xmn128m Corpus big-leak 1000"), Some("Corpus$Receipt")),
        ("leak, built-in runtime", Demo("leak"), Some("shop.Receipt")),
        ("listener leak, Lua", Lua("examples/lua/leak.lua"), Some("function")),
        ("native leak, G1", Jvm("-XX:+UseG1GC -Xmx64m -Xmn24m -XX:MaxDirectMemorySize=2g Corpus native-leak 200"), None),
        ("cache that fills, G1", Jvm("-XX:+UseG1GC -Xmx128m -Xmn24m Corpus cache 200"), None),
        ("cache that fills evenly for 20 s", Jvm("-XX:+UseG1GC -Xmx200m -Xmn24m Corpus even-fill 200"), None),
        ("table at start-up, Serial", Jvm("-XX:+UseSerialGC -Xmx110m -Xmn24m Corpus table 200"), None),
        ("saw-tooth, Parallel", Jvm("-XX:+UseParallelGC -Xms128m -Xmx128m -Xmn24m Corpus saw-tooth 200"), None),
        ("saw-tooth, G1", Jvm("-XX:+UseG1GC -Xms160m -Xmx160m -Xmn24m Corpus saw-tooth 200"), None),
        ("batch job, G1", Jvm("-XX:+UseG1GC -Xmx128m -Xmn24m Corpus batch 200"), None),
        ("turnover in 3 GB, no census, G1", Jvm("-XX:+UseG1GC -Xms3g -Xmx3g -Xmn128m Corpus big-turnover 1000"), None),
        ("steady, built-in runtime", Demo("steady"), None),
        ("churn, built-in runtime", Demo("churn"), None),
    ]
};

fn record(start: &Start, path: &Path) {
    let folder = tempfile::tempdir().unwrap();
    let (program, census): (Program, bool) = match start {
        Start::Jvm(line) => (
            Jdk::all()[0].as_ref().expect("a JDK").start(line),
            !line.contains("big"),
        ),
        Start::Demo(workload) => (demo(workload), false),
        Start::Lua(script) => (
            c::start_listening(Command::new(c::compile_lua(folder.path())).arg(script)),
            false,
        ),
    };
    let mut recorder = Recorder::without_walks(&program, if census { &["--census"] } else { &[] });
    let began = Instant::now();
    let first = recorder.until("a record", |_| true).collections;
    std::thread::sleep(std::time::Duration::from_secs(MIN_SECONDS).saturating_sub(began.elapsed()));
    recorder.until("enough collections", |record| {
        record.collections >= first + COLLECTIONS
    });
    recorder.stop();
    std::fs::copy(&recorder.path, path).unwrap();
}

/// The report after each record, or after 300 of them spread evenly.
fn reports(path: &Path) -> Vec<Value> {
    let bytes = std::fs::read(path).unwrap();
    let part = path.with_extension("part");
    let frame_end = |&start: &usize| {
        Some(start + 12 + u32::from_le_bytes(*bytes.get(start + 2..)?.first_chunk()?) as usize)
    };
    let ends: Vec<usize> = std::iter::successors(Some(12), frame_end).skip(2).collect();
    let (early, late) = ends.split_at(ends.len().min(100));
    let report = |&end: &usize| {
        std::fs::write(&part, &bytes[..end]).unwrap();
        serde_json::from_str(&stdout_of(heaptop(&["report", "--json"]).arg(&part))).unwrap()
    };
    early
        .iter()
        .chain(late.iter().step_by(late.len().div_ceil(200).max(1)))
        .map(report)
        .collect()
}

fn main() {
    let only = std::env::args()
        .skip(1)
        .find(|word| !word.starts_with('-'))
        .unwrap_or_default();
    let scratch = tempfile::tempdir().unwrap();
    let folder = std::env::var_os("HEAPTOP_CORPUS").map_or(scratch.path().into(), PathBuf::from);
    for (name, start, leak) in CORPUS.iter().filter(|case| case.0.contains(&only)) {
        let path = folder.join(name);
        if !path.exists() {
            record(start, &path);
        }
        let records = support::records(&path);
        let reports = reports(&path);
        let first = |most: usize, wanted: &dyn Fn(&Value) -> bool| {
            let found = reports.iter().find(|report| {
                report["suspects"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .take(most)
                    .any(wanted)
            });
            found.map_or("never".into(), |report| {
                format!("after {}", report["collections"])
            })
        };
        let outcome = match leak {
            Some(class) => format!(
                "in the top three {}, leaking {}",
                first(3, &|suspect| suspect["name"] == *class),
                first(usize::MAX, &|suspect| suspect["name"] == *class
                    && suspect["verdict"] == "leaking"),
            ),
            None => {
                let late = &reports[reports.len() / 2..];
                let growing = late
                    .iter()
                    .filter(|report| report["suspects"][0].is_object())
                    .count();
                let steady = late
                    .iter()
                    .filter(|report| report["verdict"] == "steady")
                    .count();
                format!(
                    "called leaking {}, growing in {} % and steady in {} % of its second half",
                    first(usize::MAX, &|suspect| suspect["verdict"] == "leaking"),
                    growing * 100 / late.len(),
                    steady * 100 / late.len()
                )
            }
        };
        let passes = reports
            .iter()
            .filter(|report| report["verdict"] == "steady")
            .count();
        let outcome = match leak {
            Some(_) => format!("{outcome}, steady in {passes} of {} reports", reports.len()),
            None => outcome,
        };
        let outside = reports
            .iter()
            .find(|report| report["outside_heap"].is_string());
        let outside =
            outside.map(|outside| format!("; outside the heap after {}", outside["collections"]));
        let outcome = outcome + &outside.unwrap_or_default();
        let majors = records
            .iter()
            .filter(|record| record.kind == Kind::Major)
            .count();
        println!(
            "{name:<32} {:>4} collections, {majors:>3} major: {outcome}",
            reports.last().unwrap()["collections"].to_string()
        );
    }
}
