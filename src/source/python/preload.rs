//! Has an interpreter that we start load the agent before the program's first line.

use std::ffi::OsString;
use std::io::Read;
use std::path::Path;

use super::Process;
use crate::agent::python::entry::{EXACT, VARIABLE, changes_allocator};
use crate::source::launch::{Plan, is_awaited_by_us};
use crate::source::library::Library;

/// If the agent is not preloaded, heaptop attaches once the interpreter runs.
pub(super) fn arrange(plan: &mut Plan) -> Option<()> {
    // A program built with a sanitizer, for one, refuses to start with a preloaded library.
    let names_python = plan
        .words
        .iter()
        .any(|word| word.to_string_lossy().contains("python"));
    if !names_python && !is_script(Path::new(plan.words.first()?)) {
        return None;
    }
    let mut libraries = OsString::from(Library::for_started_programs(true).ok()?);
    if let Some(own) = std::env::var_os("LD_PRELOAD") {
        libraries.extend([":".into(), own]);
    }
    let value = plan.waiting_socket()? + if plan.exact { EXACT } else { "" };
    plan.environment
        .extend([("LD_PRELOAD", libraries), (VARIABLE, value.into())]);
    Some(())
}

fn is_script(program: &Path) -> bool {
    let path = std::env::var_os("PATH")
        .filter(|_| program.iter().count() == 1)
        .unwrap_or_default();
    let file = std::env::split_paths(&path)
        .find_map(|split_path| std::fs::File::open(split_path.join(program)).ok());
    let mut start = [0; 2];
    file.is_some_and(|mut file| file.read_exact(&mut start).is_ok() && start == *b"#!")
}

pub(super) fn was_arranged_for(process: &Process) -> bool {
    let words = process.read("cmdline");
    let environment = process.read("environ");
    is_awaited_by_us(process)
        && environment.contains(VARIABLE)
        && !changes_allocator(words.as_bytes(), environment.as_bytes())
}
