//! The real executable against real runtimes, with planted truth.
//!
//! A test whose runtime is missing is ignored, or fails if `HEAPTOP_REQUIRE_RUNTIMES` is set.
//! `HEAPTOP_TEST_JDKS` lists the JDKs to test, apart by colons; by default, the one on the path.
//! `HEAPTOP_TEST_PYTHON`, `HEAPTOP_TEST_NODE` and `HEAPTOP_TEST_DART` list executables in the same way,
//! and `HEAPTOP_TEST_UNFIT_PYTHON` those that heaptop must refuse.
#![allow(clippy::unwrap_used)]

mod answers;
mod blocking;
mod c_api;
mod dart;
mod dumps;
mod errors;
mod exports;
mod faults;
mod gate;
mod imports;
mod jvm_apart;
mod jvm_counts;
mod jvm_harm;
mod jvm_kinds;
mod jvm_origins;
mod jvm_pauses;
mod jvm_sizes;
mod jvm_walks;
mod limits;
mod manual;
mod node_counts;
mod node_harm;
mod node_walks;
mod pools;
mod prometheus;
mod python_counts;
mod python_harm;
mod python_layout;
mod python_servers;
mod python_walks;
mod recordings;
mod sandboxes;
mod screen;
mod serve;
mod sites;
mod stream;
mod suites;
mod support;
mod tomcat;
mod verdicts;
mod why;

fn main() {
    support::crowd::run_if_told();
    support::sandbox::trace_if_told();
    let mut arguments = libtest_mimic::Arguments::from_args();
    arguments
        .test_threads
        .get_or_insert(suites::turns::cores() + 1);
    libtest_mimic::run(&arguments, suites::all()).exit();
}
