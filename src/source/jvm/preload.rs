//! Has a JVM that we start load the agent before its `main`.
//!
//! A JVM does not start if it refuses its `-agentpath`, as it does with another libc or when it is
//! to write a class data archive. So the option is given only after a trial with the same `java`
//! and the same flags. A script hides both, so its JVM is attached to once it runs.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use crate::agent::jvm::TRIAL;
use crate::source::launch::Plan;
use crate::source::library::Library;

/// A JVM takes options from each of these too.
const VARIABLES: [&str; 3] = ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"];
/// An argument file can name an options file, and the JVM allows no deeper nesting.
const MAX_FILE_DEPTH: u32 = 2;

/// Where this cannot be done safely, the JVM is attached to once it runs.
pub(super) fn arrange(plan: &mut Plan) -> Option<()> {
    let (java, arguments) = plan.words.split_first()?;
    if !Path::new(java).ends_with("java") {
        return None;
    }
    let library = Library::for_started_programs(false).ok()?;
    if !takes_agent(java, &library, &flags_of(arguments)?) {
        return None;
    }
    let name = plan.waiting_socket()?;
    plan.words
        .insert(1, format!("-agentpath:{library}={name}").into());
    Some(())
}

fn takes_agent(java: &OsStr, library: &str, flags: &[String]) -> bool {
    let mut trial = Command::new(java);
    trial
        .arg(format!("-agentpath:{library}={TRIAL}"))
        .args(flags)
        .arg("-version");
    for name in VARIABLES {
        trial.env_remove(name);
    }
    trial.output().is_ok_and(|output| output.status.success())
}

/// Returns HotSpot's own flags, wherever they are given, or `None` if some cannot be read. Other
/// options stay out of the trial, because they can rotate a log or start another agent.
fn flags_of(arguments: &[OsString]) -> Option<Vec<String>> {
    let mut flags = Vec::new();
    for value in VARIABLES.into_iter().filter_map(std::env::var_os) {
        add_flags_in_text(&value.to_string_lossy(), MAX_FILE_DEPTH, &mut flags)?;
    }
    for argument in arguments {
        add_flags(&argument.to_string_lossy(), MAX_FILE_DEPTH, &mut flags)?;
    }
    Some(flags)
}

fn add_flags(word: &str, depth: u32, flags: &mut Vec<String>) -> Option<()> {
    if let Some(path) = word
        .strip_prefix('@')
        .or(word.strip_prefix("-XX:VMOptionsFile="))
    {
        // Reading a pipe would take the options away from the JVM.
        if depth == 0 || !Path::new(path).is_file() {
            return None;
        }
        let text = std::fs::read(path).ok()?;
        add_flags_in_text(&String::from_utf8_lossy(&text), depth - 1, flags)?;
    } else if word.starts_with("-XX:") || word.starts_with("-Xshare:") {
        flags.push(word.to_owned());
    }
    Some(())
}

/// A quoted value is cut at its first space. At worst, the trial then fails for nothing.
fn add_flags_in_text(text: &str, depth: u32, flags: &mut Vec<String>) -> Option<()> {
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    for word in lines.flat_map(str::split_whitespace) {
        add_flags(&word.replace(['"', '\''], ""), depth, flags)?;
    }
    Some(())
}
