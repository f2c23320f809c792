//! Programs in C, built against the header and the libraries that the guide describes.

use std::process::Command;

use heaptop::model::Record;
use serde_json::json;

use crate::support::Recorder;
use crate::support::c::{compile, compile_lua, libraries, start_listening};
use crate::support::program::Program;
use crate::support::pty::Pty;

pub fn lua_counts_the_same_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let mut lua =
        start_listening(Command::new(compile_lua(folder.path())).arg("tests/c/count.lua"));
    let mut recorder = Recorder::start(&lua, &[]);
    let by_lua: Vec<u64> = lua
        .finish()
        .iter()
        .map(|line| line.parse().unwrap())
        .collect();

    let records = recorder.finish();
    let live_bytes = |record: &Record| {
        record
            .classes
            .iter()
            .map(|class| class.live.unwrap().bytes)
            .sum::<u64>()
    };
    let asked = records
        .iter()
        .filter(|record| record.cause.as_deref() == Some("collectgarbage()"));
    assert_eq!(
        (by_lua.len(), asked.map(live_bytes).collect()),
        (12, by_lua)
    );
    assert!(
        records
            .iter()
            .any(|record| record.cause.as_deref() == Some("heap doubled"))
    );
    assert_eq!(
        (
            records.last().unwrap().classes.len(),
            &records.last().unwrap().misuse[..]
        ),
        (8, &[][..])
    );
}

pub fn two_heaps_are_told_apart_and_misuse_is_shown() {
    let folder = tempfile::tempdir().unwrap();
    let shared = libraries().display();
    let flags = [
        format!("-L{shared}"),
        format!("-Wl,-rpath,{shared}"),
        "-lheaptop".into(),
    ];
    let mut command = Command::new(compile("tests/c/two_heaps.c", folder.path(), &flags));
    // Cargo sets this to its own folders, which come before the program's.
    let mut program = Program::start(command.env_remove("LD_LIBRARY_PATH"));
    assert_eq!(program.line(), "0 1003 1234");
    let mut recorder = Recorder::start(&program, &[]);

    let mut pty = Pty::heaptop(folder.path(), &[&program.pid()]);
    pty.shows(&["heap main", "Pair"]);
    pty.keys("H");
    pty.shows(&[
        "heap worker",
        "Probe misuse: unknown class id ×1",
        r"\u{1b}[2J",
        "Absent: the runtime keeps no ages",
    ]);
    recorder.until("the thread's exit", |record| {
        record.heap == 0 && record.threads.iter().any(|thread| thread.exited)
    });
    program.finish();
    recorder.finish();

    let main = recorder.export(&["--heap", "main"]).pop().unwrap();
    let pair = &main["classes"][0];
    let code = &main["classes"][1];
    assert_eq!(
        [&pair["allocated"], &pair["live"]],
        [
            &json!({"objects": 1001, "bytes": 24_024}),
            &json!({"objects": 1, "bytes": 24})
        ]
    );
    assert_eq!(
        [
            &code["freed"]["bytes"],
            &code["spaces"]["old"]["promoted"]["bytes"],
            &code["over_allocated_bytes"]
        ],
        [5000, 300, 40]
    );
    assert_eq!(
        (
            &code["subtypes"][0]["name"],
            &code["subtypes"][0]["live"]["bytes"]
        ),
        (&json!("optimized"), &json!(300))
    );
    assert_eq!(
        [
            &main["usage"]["free_bytes"],
            &main["usage"]["pages"],
            &main["usage"]["old"]["capacity_bytes"]
        ],
        [0, 3, 8192]
    );
    assert_eq!(
        (
            &main["threads"][0]["exited"],
            &main["class_init"]["time_ns"]
        ),
        (&json!(true), &json!(1234))
    );
    assert!(
        main.get("misuse").is_none()
            && main["usage"].get("limit_bytes").is_none()
            && code.get("generations").is_none()
    );

    let worker = recorder.export(&["--heap", "worker"]).pop().unwrap();
    let misuse = json!([
        {"what": "unknown class id", "count": 1},
        {"what": "name too long or not UTF-8", "count": 2},
        {"what": "more freed than allocated", "count": 1},
        {"what": "collection never finished", "count": 1},
        {"what": "argument out of range", "count": 1},
    ]);
    assert_eq!(worker["misuse"], misuse);
}

pub fn the_off_switch_needs_no_library() {
    let folder = tempfile::tempdir().unwrap();
    let mut program = Program::start(&mut Command::new(compile(
        "tests/c/two_heaps.c",
        folder.path(),
        &["-DHEAPTOP_OFF".into()],
    )));
    assert_eq!(program.finish(), ["0 0 0"]);
}
