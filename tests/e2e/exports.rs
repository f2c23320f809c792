//! What `export`, `diff` and `report` make of a recording.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::program::Program;
use crate::support::{
    HEAPTOP, error_of, heaptop, json_lines_of, json_of, live_total, named, stdout_of,
};

const EXACT: &str = "tests/recordings/v1-exact.heaptop";
const SAMPLED: &str = "tests/recordings/v1-sampled.heaptop";

fn jsonl(path: impl AsRef<Path>) -> Vec<Value> {
    json_lines_of(heaptop(&["export", "--format=jsonl"]).arg(path.as_ref()))
}

pub fn every_format_has_the_numbers_of_the_recording() {
    for (source, class, accuracy) in [
        (EXACT, "shop.Receipt", "exact"),
        (SAMPLED, "Corpus$Receipt", "estimated"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let records = jsonl(source);
        let exported = |format: &str| {
            let path = folder.path().join(format);
            stdout_of(heaptop(&["export", source, "--format", format, "-o"]).arg(&path));
            path
        };
        let live = |record: &Value| {
            (
                live_total(record),
                named(record, class)["live"].clone(),
                record["accuracy"]["live"].clone(),
            )
        };

        let collections = records
            .iter()
            .filter(|line| line["kind"] == "minor" || line["kind"] == "major");
        let again = jsonl(exported("v8"));
        assert_eq!(
            Vec::from_iter(again.iter().map(live_total)),
            Vec::from_iter(collections.clone().map(live_total))
        );
        assert!(
            again
                .iter()
                .map(|line| &line["kind"])
                .eq(collections.clone().map(|line| &line["kind"]))
        );
        let ours = collections.clone().next_back().unwrap();
        let theirs = again.last().unwrap();
        assert_eq!(
            (&theirs["size_limits"], &theirs["accuracy"]["live"]),
            (&ours["size_limits"], &accuracy.into())
        );
        assert_eq!(named(theirs, class)["sizes"], named(ours, class)["sizes"]);

        let [profile] = &jsonl(exported("dart"))[..] else {
            panic!("one profile")
        };
        assert_eq!(live(profile), live(records.last().unwrap()));

        let mut table = csv::Reader::from_path(exported("csv")).unwrap();
        let rows: Vec<std::collections::HashMap<String, String>> =
            table.deserialize().map(Result::unwrap).collect();
        assert_eq!(
            rows.len(),
            records
                .iter()
                .map(|line| line["classes"].as_array().unwrap().len())
                .sum::<usize>()
        );
        let row = rows.iter().rfind(|row| row["class"] == class).unwrap();
        let bytes = named(records.last().unwrap(), class)["live"]["bytes"].to_string();
        assert_eq!(
            (&row["live_bytes"], &*row["live_accuracy"]),
            (&bytes, accuracy)
        );
        assert_eq!(row["old_bytes"].is_empty(), source == SAMPLED);
    }
}

pub fn a_filter_and_a_closed_pipe_are_obeyed() {
    for format in ["jsonl", "csv", "v8", "dart"] {
        let export = |options: &[&str]| {
            let mut command = heaptop(&["export", EXACT, "--format", format]);
            command.args(options);
            command
        };
        let text = stdout_of(&mut export(&["--filter", "receipt|order !line live>0"]));
        assert!(
            text.contains("shop.Receipt") && !text.contains("shop.Product"),
            "{format}"
        );
        assert!(error_of(&mut export(&["--heap", "other"])).contains("no heap is named other"));
        assert!(error_of(&mut export(&["-o", "/dev/full"])).contains("No space left"));

        let mut child = export(&[])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), &output.stderr[..]),
            (Some(0), &b""[..]),
            "{format}"
        );
    }
}

pub fn a_diff_names_what_grew() {
    let folder = tempfile::tempdir().unwrap();
    for (source, class, accuracy) in [
        (EXACT, "shop.Receipt", "exact"),
        (SAMPLED, "Corpus$Receipt", "estimated"),
    ] {
        let early = folder.path().join("early");
        let bytes = std::fs::read(source).unwrap();
        std::fs::write(&early, &bytes[..bytes.len() / 2]).unwrap();
        let live = |records: Vec<Value>| {
            named(records.last().unwrap(), class)["live"]["bytes"]
                .as_i64()
                .unwrap()
        };
        let growth = live(jsonl(source)) - live(jsonl(&early));
        let diff = json_of(heaptop(&["diff", "--json"]).arg(&early).arg(source));
        let found = &named(&diff, class)["growth"];
        assert!(
            growth > 0 && found["bytes"] == growth && found["accuracy"] == accuracy,
            "{found}"
        );
        assert_eq!(found["error_bytes"].is_u64(), source == SAMPLED);
        let backwards = stdout_of(heaptop(&["diff", "--filter=receipt", source]).arg(&early));
        assert!(
            backwards
                .lines()
                .any(|line| line.ends_with(class) && line.contains('−')),
            "{backwards}"
        );
    }
    assert!(stdout_of(&mut heaptop(&["diff", EXACT, EXACT])).ends_with("No class changed.\n"));
    assert!(error_of(&mut heaptop(&["report", EXACT, SAMPLED])).contains("not parts of one watch"));
    assert_eq!(
        json_lines_of(&mut heaptop(&["export", "--format=jsonl", EXACT, SAMPLED])).len(),
        jsonl(EXACT).len() + jsonl(SAMPLED).len()
    );
}

pub fn a_report_fits_a_screen() {
    for (source, suspect) in [(EXACT, "shop.Receipt is "), (SAMPLED, "Corpus$Receipt is ")] {
        let text = stdout_of(&mut heaptop(&["report", source]));
        assert!(text.lines().count() < 24, "{text}");
        for part in [
            "minor pauses",
            "major pauses",
            "p99",
            "All classes",
            "AVERAGE",
            suspect,
        ] {
            assert!(text.contains(part), "{part}:\n{text}");
        }
    }
}

pub fn no_json_has_a_raw_control_character() {
    let folder = tempfile::tempdir().unwrap();
    let name = "Evil\u{9b}2J\u{202e}";
    let table = format!(
        " num     #instances         #bytes  class name\n-----\n   1: 2 48  {name}\nTotal 2 48\n"
    );
    std::fs::write(folder.path().join("table"), table).unwrap();
    // A process is named after the file that it was started by.
    std::os::unix::fs::symlink(HEAPTOP, folder.path().join(name)).unwrap();
    let mut target =
        Program::start(Command::new(folder.path().join(name)).args(["demo", "--headless"]));
    target.line();
    for words in [
        "report --json table",
        "diff --json table table",
        "export --format=jsonl table",
        "export --format=v8 table",
        "export --format=dart table",
        "ps --json",
    ] {
        let json = stdout_of(heaptop(&[]).args(words.split(' ')).current_dir(&folder));
        assert!(json.contains(r"Evil\u009b2J\u202e"), "{words}: {json}");
        assert!(!json.contains(['\u{9b}', '\u{202e}']), "{words}: {json}");
    }
}
