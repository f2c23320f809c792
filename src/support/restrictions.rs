//! Tells whether two processes are under the same limits and sandbox.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::Read;
use std::path::Path;

/// The runtimes raise their own limit on descriptors, so that one is left out.
const LINES: [(&str, &[&str]); 3] = [
    ("status", &["Seccomp"]),
    (
        "limits",
        &["Max address space", "Max data size", "Max processes"],
    ),
    ("cgroup", &[""]),
];

/// Returns a short text that differs between processes whose limits or filters differ. `proc` is
/// the folder of a process in `/proc`.
pub(crate) fn restrictions(proc: &Path) -> String {
    let mut lines = Vec::new();
    for (file, starts) in LINES {
        let mut bytes = Vec::new();
        // Unlike `fs::read`, this makes no system call that a program's loader has not made before.
        let _ =
            File::open(proc.join(file)).and_then(|file| file.take(1 << 16).read_to_end(&mut bytes));
        let text = String::from_utf8_lossy(&bytes);
        let wanted = text
            .lines()
            .filter(|line| starts.iter().any(|start| line.starts_with(start)));
        lines.extend(wanted.map(str::to_owned));
    }
    format!("{:08x}", rustc_hash::FxBuildHasher.hash_one(lines) as u32)
}
