//! What it takes to open a heap dump and a heap snapshot: `cargo bench --bench dumps [WORD]`.
//! It needs a JDK, Node, memlab on `NODE_PATH`, and for the larger files 16 GB of memory and 12 GB of disk.
#![allow(clippy::unwrap_used)]

#[allow(unused)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;
#[allow(unused)]
mod twins;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use support::holders::Walk;
use support::java::Jdk;
use support::program::Program;
use support::tool::Tool;
use support::{heaptop, node, stdout_of};
use twins::is_wanted;

const LONG: Duration = Duration::from_secs(1800);
/// This prints what the largest `Map` retains.
const MEMLAB: &str = "require('@memlab/heap-analysis').getFullHeapFromFile(process.argv[1]).then((heap) => {
    let most = 0;
    heap.nodes.forEach((node) => { if (node.name === 'Map') most = Math.max(most, node.retainedSize) });
    console.log(most) })";

/// Runs a command, and returns its output with its time and its peak memory in words.
fn measured(command: &Command) -> (String, String) {
    let figures = tempfile::NamedTempFile::new().unwrap();
    let mut time = Command::new("/usr/bin/time");
    time.args(["-f", "%e %M", "-o"])
        .arg(figures.path())
        .arg(command.get_program())
        .args(command.get_args());
    let output = stdout_of(&mut time);
    let figures = std::fs::read_to_string(figures).unwrap();
    let (seconds, kibibytes) = figures.trim().split_once(' ').unwrap();
    (
        output,
        format!(
            "{seconds} s and {:.0} MB",
            kibibytes.parse::<f64>().unwrap() * 1024.0 / 1e6
        ),
    )
}

fn open(path: &Path, catalogue: &[&str]) {
    let (report, cost) = measured(heaptop(&["why", "--json"]).arg(path));
    let walk = &serde_json::from_str::<serde_json::Value>(&report).unwrap()["walk"];
    println!(
        "{} MB with {} objects: heaptop takes {cost}, and the catalogue retains {}",
        path.metadata().unwrap().len() / 1_000_000,
        walk["reachable"]["objects"],
        Walk::from_json(walk).holder(catalogue).bytes
    );
}

fn main() {
    let jdk = Jdk::all().remove(0).expect("a JDK");
    let node = Tool::all("node").remove(0).expect("a Node");
    for times in [1_u64, 10] {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        if is_wanted(&format!("hprof-x{times:02}")) {
            let path = folder.path().join("heap.hprof");
            let options = format!(
                "-XX:+UseParallelGC -Xmn200m -Xmx{}m Holders {}",
                times * 1000 + 500,
                times * 2_000_000
            );
            jdk.dump(
                &Program::ready_within(LONG, &mut jdk.java(&options)),
                &[],
                &path,
            );
            open(&path, &["static Holders.CATALOG: java.util.HashMap"]);
        }
        if is_wanted(&format!("snapshot-x{times:02}")) {
            let path = folder.path().join("heap.heapsnapshot");
            let mut program = Program::ready_within(
                LONG,
                &mut node::command(
                    &node,
                    &format!("--max-old-space-size=8000 holders.js {}", times * 200_000),
                ),
            );
            program.say(&format!("v8.writeHeapSnapshot({path:?})"));
            program.line_within(LONG);
            drop(program);
            open(&path, &[r#"variable "catalog""#, ": Map"]);
            let (output, cost) = measured(
                node.command(&["--max-old-space-size=16000", "-e", MEMLAB])
                    .arg(&path),
            );
            println!(
                "  memlab takes {cost}, and the catalogue retains {}",
                output.lines().last().unwrap()
            );
        }
    }
}
