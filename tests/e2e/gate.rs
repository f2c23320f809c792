//! `heaptop check --no-leaks -- COMMAND`, on suites of a few seconds.

use std::process::{Command, Stdio};

use crate::support::holders::line_with;
use crate::support::java::Jdk;
use crate::support::tool::Tool;
use crate::support::{heaptop, node, python};

/// Returns the gate's exit status, and all that it and the command wrote.
fn gate(command: &Command, variable: &str, options: &[&str]) -> (Option<i32>, String) {
    let mut check = heaptop(&["check", "--no-leaks"]);
    check
        .args(options)
        .arg("--")
        .arg(command.get_program())
        .args(command.get_args());
    check.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
    let output = check
        .env(variable, "1")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code(), text)
}

#[track_caller]
fn assert_decides(command: &Command, evidence: [&str; 2]) {
    for _ in 0..crate::jvm_harm::repeats(1) {
        let (status, text) = gate(command, "LEAK", &[]);
        assert!(
            status == Some(1) && evidence.iter().all(|part| text.contains(part)),
            "{status:?}: {text}"
        );
        let (status, text) = gate(command, "CLEAN", &[]);
        assert_eq!(status, Some(0), "{text}");
    }
}

pub fn pytest_passes_unless_it_leaks_or_fails(python: &Tool) {
    let pytest = |more| {
        python::command(
            python,
            &format!("-m pytest -q -p no:cacheprovider orders_suite.py{more}"),
        )
    };
    let line = line_with(include_str!("../python/orders_suite.py"), "# order");
    assert_decides(
        &pytest(""),
        [
            "FAILED: module orders_suite.SEEN is leaking",
            &format!("orders_suite.py:{line})"),
        ],
    );
    let (status, text) = gate(&pytest(" -x"), "FAIL", &[]);
    assert!(
        status == Some(3) && text.contains("exited with status 1"),
        "{text}"
    );
    // A run that is over at once shows nothing, and that is no pass.
    assert_eq!(gate(&pytest(" --collect-only"), "CLEAN", &[]).0, Some(2));
}

pub fn node_test_passes_unless_its_child_leaks(node: &Tool) {
    let suite = node::command(node, "--test orders_suite.js");
    assert_decides(
        &suite,
        [
            r#"FAILED: variable "seen" in node/orders_suite.js is leaking"#,
            "(node/orders_suite.js:",
        ],
    );
}

pub fn a_build_passes_unless_its_forked_tests_leak_more_than_the_tolerance(jdk: &Jdk) {
    let line = line_with(include_str!("../java/Suite.java"), "// order");
    assert_decides(
        &jdk.java("Suite"),
        [
            "FAILED: static Suite.SEEN is leaking",
            &format!("Suite.java:{line})"),
        ],
    );
    let (status, text) = gate(&jdk.java("Suite"), "LEAK", &["--tolerance=100MiB"]);
    assert_eq!(status, Some(0), "{text}");
}
