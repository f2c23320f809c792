//! Has a JVM that we start load the agent before its `main`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::source::launch::Plan;
use crate::source::library::Library;

const VARIABLE: &str = "JAVA_TOOL_OPTIONS";

/// Where this cannot be done safely, the JVM is attached to once it runs.
pub(super) fn arrange(plan: &mut Plan) -> Option<()> {
    let program = PathBuf::from(plan.words.first()?);
    let is_java = program.ends_with("java");
    let library = Library::for_started_programs(!is_java).ok()?;
    let home = std::env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin/java"));
    if refuses(&if is_java { program } else { home.unwrap_or_else(|| "java".into()) }, &library) {
        return None;
    }
    let name = plan.waiting_socket()?;
    let mut option = OsString::from(format!("-agentpath:{library}={name}"));
    if is_java {
        plan.words.insert(1, option);
    } else {
        // This reaches through any script, at the price of a line on the JVM's standard error.
        std::env::var_os(VARIABLE).into_iter().for_each(|own| option.extend([" ".into(), own]));
        plan.environment.push((VARIABLE, option));
    }
    Some(())
}

/// A JVM does not start if it cannot load its agent, as with another libc. So it is tried first.
fn refuses(java: &Path, library: &str) -> bool {
    let mut trial = Command::new(java);
    trial.args([&format!("-agentpath:{library}"), "-XX:-UsePerfData", "-Xmx32m", "-version"]);
    [VARIABLE, "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS"]
        .into_iter()
        .for_each(|name| _ = trial.env_remove(name));
    trial.output().is_ok_and(|output| !output.status.success())
}
