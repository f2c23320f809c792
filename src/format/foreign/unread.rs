//! The kinds of file that people have and that heaptop does not read, each with what to do instead.

use regex::bytes::Regex;

use crate::error::Error;

const JVM: &str =
    "Run `heaptop why PID` on the JVM, or give a dump of `jcmd PID GC.heap_dump FILE`.";
const PYTHON: &str = "Run `heaptop why PID` on the program, or `heaptop why -- COMMAND`. Neither needs a change to it.";
const NODE: &str =
    "Run `heaptop why PID` on the program, or give a file of `v8.writeHeapSnapshot()`.";
const UNPACK: &str = "Unpack it. heaptop unpacks only gzip by itself.";

/// These are known by their first bytes.
const BINARY: [(&[u8], &str, &str); 8] = [
    (
        b"FLR\0",
        "a Java Flight Recorder file",
        "`jfr view memory-leaks-by-site FILE` shows what it has. For holders, run `heaptop why PID`.",
    ),
    (
        b"\0\x12portable heap dump",
        "a portable heap dump of OpenJ9",
        "Open it in Eclipse MAT, or give the table of `jcmd PID GC.class_histogram`.",
    ),
    (b"memray\0", "a capture of memray", PYTHON),
    (
        b"\x7fELF",
        "a program or a core dump",
        "For the core of a JVM, `jhsdb jmap --binaryheap` makes a heap dump.",
    ),
    (b"PK\x03\x04", "a zip archive", UNPACK),
    (b"\xfd7zXZ\0", "compressed with xz", UNPACK),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK),
    (b"BZh9", "compressed with bzip2", UNPACK),
];

/// These are known by a pattern, in a file that has nothing which heaptop reads.
const TEXT: [(&str, &str, &str); 6] = [
    (
        r#""selfSize"\s*:"#,
        "a sampling heap profile of V8 (.heapprofile), which has no holders",
        NODE,
    ),
    (
        r#""hitCount"\s*:|"timeDeltas"\s*:"#,
        "a CPU profile of V8",
        NODE,
    ),
    (
        r"size=[\d.]+ [KMG]?i?B\b.*count=\d|\d memory blocks: [\d.]+ [KMG]?i?B|(?s)\A.{0,24}tracemalloc.{0,8}Snapshot",
        "output of tracemalloc",
        PYTHON,
    ),
    (
        r"\d ms: (?:Scavenge|Mark-[Cc]ompact|Mark-sweep)",
        "a GC log of V8, which has no classes",
        NODE,
    ),
    (
        r"GC\(\d+\) |\[(?:Full )?GC[ (]|\[gc[ ,\]]|<verbosegc",
        "a GC log of a JVM, with no class histogram in it",
        "Run `heaptop why PID` on the JVM, or add -Xlog:classhisto*=trace for a table at each full collection.",
    ),
    (
        r"Full thread dump|java\.lang\.Thread\.State:",
        "a thread dump of a JVM",
        JVM,
    ),
];

pub(super) fn by_first_bytes(file: &str, start: &[u8]) -> Option<Error> {
    let (_, what, remedy) = BINARY.iter().find(|(magic, ..)| start.starts_with(magic))?;
    Some(refusal(file, what, remedy))
}

pub(super) fn by_text(file: &str, text: &[u8]) -> Option<Error> {
    let is_in_text = |pattern| {
        Regex::new(pattern)
            .expect("the pattern is valid")
            .is_match(text)
    };
    let (_, what, remedy) = TEXT.iter().find(|(pattern, ..)| is_in_text(pattern))?;
    Some(refusal(file, what, remedy))
}

fn refusal(file: &str, what: &str, remedy: &str) -> Error {
    Error::new(
        format!("{file} is {what}; heaptop does not read that"),
        remedy,
    )
}
