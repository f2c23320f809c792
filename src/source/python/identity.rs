//! What the names of a process's files tell of its Python.

use std::sync::LazyLock;

use regex::Regex;

use super::build::has_interpreter;
use super::{Identity, Process};
use crate::agent::python::entry::program_of;
use crate::error::{Error, Result};
use crate::source::trace::not_permitted;

static INTERPRETER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:lib|platform-)?(python|pypy)[\d.]*[dmt]*(?:-c)?(?:\.so[\d.]*)?$")
        .expect("the pattern is valid")
});
/// Matches the version in the path of the interpreter, of its library or of one of its own modules.
static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"python([23])\.(\d+)(t?)(?:[dm.][^/]*|/lib-dynload/.*)?$")
        .expect("the pattern is valid")
});

pub(super) enum Flavour {
    PyPy,
    /// The version, and whether the build is free-threaded, are known only where the file names
    /// show them.
    CPython(Option<(u8, u8, bool)>),
}

pub(super) fn is_interpreter(path: &str) -> bool {
    INTERPRETER.is_match(path.rsplit('/').next().unwrap_or_default())
}

pub(super) fn flavour(process: &Process) -> Option<Flavour> {
    let executable = process.executable()?;
    let mappings = process.mappings();
    let paths = || {
        mappings
            .iter()
            .map(|mapping| &mapping.path)
            .filter(|path| path.contains("py"))
    };
    let interpreter = paths()
        .find(|path| is_interpreter(path))
        .or(Some(&executable));
    if interpreter
        .filter(|path| is_interpreter(path))?
        .rsplit('/')
        .next()?
        .contains("pypy")
    {
        return Some(Flavour::PyPy);
    }
    let version = paths().find_map(|path| {
        let parts = VERSION.captures(path)?;
        Some((
            parts[1].parse().ok()?,
            parts[2].parse().ok()?,
            !parts[3].is_empty(),
        ))
    });
    Some(Flavour::CPython(version))
}

pub(super) fn of(process: &Process) -> Option<Identity> {
    let runtime = match flavour(process)? {
        Flavour::PyPy => "PyPy".into(),
        Flavour::CPython(None) => "CPython".into(),
        Flavour::CPython(Some((major, minor, _))) => format!("CPython {major}.{minor}"),
    };
    // With sudo, one that only lacks the permission could be watched.
    let is_refused =
        has_interpreter(process).is_err_and(|error| error != not_permitted(process.pid));
    Some(Identity {
        role: process.role(Process::is_fork_of),
        is_launcher: is_uwsgi_master(process),
        is_supported: !is_refused,
        ..Identity::new(program_of(&process.read("cmdline")), runtime)
    })
}

pub(super) fn is_uwsgi(process: &Process) -> bool {
    process.executable().is_some_and(|path| {
        path.rsplit('/')
            .next()
            .is_some_and(|name| name.starts_with("uwsgi"))
    })
}

/// A uWSGI that has not forked yet may still become a master. One that waits for requests by
/// itself will not.
fn is_uwsgi_master(process: &Process) -> bool {
    if !is_uwsgi(process)
        || Process::open(process.parent).is_ok_and(|parent| process.is_fork_of(&parent))
    {
        return false;
    }
    !process.waits_for_events()
        || process
            .children()
            .iter()
            .any(|child| child.is_fork_of(process))
}

/// That master runs no Python and need never release the GIL, so an agent in it would only wait.
pub(super) fn refuse_uwsgi_master(process: &Process) -> Result<()> {
    let is_worker = |child: &Process| is_uwsgi(process) && child.is_fork_of(process);
    let workers = Vec::from_iter(
        process
            .children()
            .into_iter()
            .filter(is_worker)
            .map(|child| child.pid),
    );
    if workers.is_empty() || !is_uwsgi_master(process) {
        return Ok(());
    }
    Err(Error::new(
        format!(
            "process {} is the master of uWSGI, which forks its workers without Python knowing",
            process.pid
        ),
        format!("Attach to one of its workers: {workers:?}."),
    ))
}
