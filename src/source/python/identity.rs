//! What the names of a process's files tell of its Python.

use std::sync::LazyLock;

use regex::Regex;

use super::build::{Build, not_permitted};
use super::{Identity, Process};
use crate::agent::python::entry::program_of;

/// The kernel's mark on a process that was forked and has run no other program since.
const FORKED_WITHOUT_EXEC: u32 = 0x40;

static INTERPRETER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:lib|platform-)?(python|pypy)[\d.]*[dmt]*(?:-c)?(?:\.so[\d.]*)?$")
        .expect("the pattern is valid")
});
/// In the path of the interpreter, of its library or of one of its own modules.
static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"python([23])\.(\d+)(t?)(?:[dm.][^/]*|/lib-dynload/.*)?$")
        .expect("the pattern is valid")
});

pub(super) enum Flavour {
    PyPy,
    /// With its version and whether it is free-threaded, where the names tell.
    CPython(Option<(u8, u8, bool)>),
}

pub(super) fn is_interpreter(path: &str) -> bool {
    INTERPRETER.is_match(path.rsplit('/').next().unwrap_or_default())
}

pub(super) fn flavour(process: &Process) -> Option<Flavour> {
    let (executable, mappings) = (process.executable()?, process.mappings());
    let paths = || mappings.iter().map(|it| &it.path).filter(|path| path.contains("py"));
    let interpreter = paths().find(|path| is_interpreter(path)).or(Some(&executable));
    if interpreter.filter(|path| is_interpreter(path))?.rsplit('/').next()?.contains("pypy") {
        return Some(Flavour::PyPy);
    }
    let version = paths().find_map(|path| {
        let parts = VERSION.captures(path)?;
        Some((parts[1].parse().ok()?, parts[2].parse().ok()?, !parts[3].is_empty()))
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
    let is_refused = Build::check(process).is_err_and(|it| it != not_permitted(process.pid));
    Some(Identity {
        role: role(process),
        is_supported: !is_refused,
        ..Identity::new(program_of(&process.read("cmdline")), runtime)
    })
}

/// In a server that forks its workers.
fn role(process: &Process) -> Option<String> {
    let is_fork_of = |child: &Process, parent: &Process| {
        let stat = child.read("stat");
        let flags =
            stat.rsplit(") ").next().and_then(|rest| rest.split(' ').nth(6)?.parse::<u32>().ok());
        flags.is_some_and(|it| it & FORKED_WITHOUT_EXEC != 0)
            && child.executable() == parent.executable()
    };
    if Process::open(process.parent).is_ok_and(|parent| is_fork_of(process, &parent)) {
        return Some(format!("worker of {}", process.parent));
    }
    let mut children = Process::all().filter(|other| other.parent == process.pid);
    children.any(|child| is_fork_of(&child, process)).then(|| "master".into())
}
