//! The verdict on real programs. `cargo bench --bench corpus` runs many more.

use heaptop::model::Kind;
use serde_json::Value;

use crate::support::java::Jdk;
use crate::support::{Recorder, demo, heaptop, records, until};

fn leaking(report: &Value) -> Vec<&str> {
    let suspects = report["suspects"].as_array().unwrap().iter().take(3);
    suspects
        .filter(|suspect| suspect["verdict"] == "leaking")
        .map(|suspect| suspect["name"].as_str().unwrap())
        .collect()
}

pub fn the_demo_leak_is_named_and_its_twin_is_cleared() {
    let targets = [demo("leak"), demo("steady")];
    let [leak, steady] = targets
        .each_ref()
        .map(|target| Recorder::start(target, &[]));
    until("the leak to be named", || {
        assert_eq!(leaking(&steady.report()), [""; 0]);
        let majors = records(&steady.path)
            .iter()
            .filter(|record| record.kind == Kind::Major)
            .count();
        (leaking(&leak.report()).first() == Some(&"shop.Receipt") && majors >= 7).then_some(())
    });
    let check = |recorder: &Recorder, rule| {
        heaptop(&["check", rule])
            .arg(&recorder.path)
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(check(&leak, "--no-leaks"), Some(1));
    until("its twin to pass", || {
        (check(&steady, "--no-leaks") == Some(0)).then_some(())
    });
    assert_eq!(
        [
            check(&leak, "--max-live=receipt=1MiB"),
            check(&leak, "--max-live=no.Such=1")
        ],
        [Some(1), Some(2)]
    );
}

pub fn a_jvm_leak_is_named(jdk: &Jdk) {
    let jvm = jdk.start("-XX:+UseSerialGC -Xms100m -Xmx100m -Xmn16m Receipts");
    let recorder = Recorder::start(&jvm, &["--census"]);
    until("the leak to be named", || {
        leaking(&recorder.report())
            .contains(&"Receipts$Receipt")
            .then_some(())
    });
}
