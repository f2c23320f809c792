//! The diagnostic log, which `HEAPTOP_LOG` turns on in a monitor.
//!
//! A target was started long before the monitor, so it cannot see that variable, and it must not
//! write to the program's output. It therefore keeps its latest lines in memory, and sends them to
//! the monitors that ask for them.

use std::collections::VecDeque;
use std::fmt::Arguments;
use std::fs::File;
use std::io::Write;
use std::sync::{Mutex, OnceLock};
use std::time::UNIX_EPOCH;

const MAX_KEPT_LINES: usize = 128;

static FILE: OnceLock<File> = OnceLock::new();
static KEPT: Mutex<Kept> = Mutex::new(Kept {
    lines: VecDeque::new(),
    total: 0,
});

struct Kept {
    lines: VecDeque<String>,
    /// This counts the lines that were dropped too.
    total: usize,
}

/// Adds a line to the log. It takes the arguments of `format!`.
macro_rules! debug {
    ($($arguments:tt)*) => { $crate::support::log::add(format_args!($($arguments)*)) };
}
pub(crate) use debug;

/// Makes this process write its lines to `file`.
#[cfg(feature = "monitor")]
pub(crate) fn open(file: File) {
    FILE.get_or_init(|| file);
}

pub(crate) fn is_open() -> bool {
    FILE.get().is_some()
}

pub(crate) fn add(text: Arguments) {
    let time = UNIX_EPOCH.elapsed().unwrap_or_default();
    let line = format!("{}.{:03} {text}", time.as_secs(), time.subsec_millis());
    if is_open() {
        return write("monitor", &line);
    }
    // A forked child can inherit the lock while it is held, so this never waits for it.
    if let Ok(mut kept) = KEPT.try_lock() {
        if kept.lines.len() == MAX_KEPT_LINES {
            kept.lines.pop_front();
        }
        kept.lines.push_back(line);
        kept.total += 1;
    }
}

/// Writes a line to the file. A line can quote a target, so its control characters are escaped.
pub(crate) fn write(side: &str, line: &str) {
    if let Some(mut file) = FILE.get() {
        let line = line.escape_debug().to_string().replace("\\'", "'");
        let _ = file.write_all(format!("{side:7} {line}\n").as_bytes());
    }
}

/// Returns the kept lines that come after the first `seen` ones, and moves `seen` past them.
pub(crate) fn lines_after(seen: &mut usize) -> Vec<String> {
    let Ok(kept) = KEPT.try_lock() else {
        return Vec::new();
    };
    let unseen = kept.total - std::mem::replace(seen, kept.total);
    kept.lines
        .iter()
        .skip(kept.lines.len().saturating_sub(unseen))
        .cloned()
        .collect()
}
