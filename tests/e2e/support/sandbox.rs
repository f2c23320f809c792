//! Sandboxes, limits and permissions for the programs that a test starts.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::program::Program;
use super::{HEAPTOP, c, stdout_of, until};

const TRACE_VARIABLE: &str = "HEAPTOP_TEST_TRACE";
/// This user owns nothing. It may read everything, so that it finds the runtimes and the checkout.
/// JDK 8 looks for its files with `access`, which honours that right only with the secure bit.
pub const AS_ANOTHER_USER: &str = "setpriv --reuid=61003 --regid=61003 --clear-groups \
    --securebits=+no_setuid_fixup --inh-caps=+dac_read_search --ambient-caps=+dac_read_search";

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Reading a filter needs the same rights as making namespaces does.
pub fn lacking_root() -> Option<&'static str> {
    let script = format!("unshare -mpf {AS_ANOTHER_USER} unshare -Urmpf true");
    let is_possible = Command::new("sh")
        .args(["-c", &script])
        .output()
        .is_ok_and(|output| output.status.success());
    (!is_possible).then_some("it needs root, and permission to make namespaces")
}

/// Tries whether one of our children may trace another, as heaptop must.
pub fn lacking_ptrace() -> Option<&'static str> {
    let sibling = Program::start(&mut Command::new("cat"));
    let mut tracer = Command::new(std::env::current_exe().unwrap());
    let is_permitted = tracer
        .env(TRACE_VARIABLE, sibling.pid())
        .status()
        .unwrap()
        .success();
    (!is_permitted).then_some("it needs the permission to trace processes")
}

/// This is the tracer of [`lacking_ptrace`], with which `main` must begin.
#[allow(unsafe_code)]
pub fn trace_if_told() {
    if let Ok(pid) = std::env::var(TRACE_VARIABLE) {
        // SAFETY: the request takes no pointer, and the end of this process undoes it.
        let result = unsafe { libc::ptrace(libc::PTRACE_SEIZE, pid.parse::<i32>().unwrap(), 0, 0) };
        std::process::exit((result != 0).into());
    }
}

/// The program `tests/c/confine.c`, or `None` without a C compiler or libseccomp.
pub fn confine() -> Option<&'static Path> {
    static BUILT: OnceLock<Option<PathBuf>> = OnceLock::new();
    let build = || {
        let found = Command::new("pkg-config")
            .args(["--exists", "libseccomp"])
            .status();
        if !c::has_compiler() || !found.is_ok_and(|status| status.success()) {
            return None;
        }
        let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let folder = tempfile::tempdir_in(scratch).unwrap();
        let path = scratch.join("confine");
        let built = c::compile("tests/c/confine.c", folder.path(), &["-lseccomp".into()]);
        std::fs::rename(built, &path).unwrap();
        Some(path)
    };
    BUILT.get_or_init(build).as_deref()
}

/// The start of a command line that applies a filter. `@name` stands for one of systemd's groups.
pub fn filter(rules: &str) -> String {
    let expand = |rule: &str| match rule.split_once('=') {
        Some((action, calls)) => {
            format!(
                "{action}={}",
                calls_in(calls.split(',').collect()).join(",")
            )
        }
        None => rule.into(),
    };
    let rules = Vec::from_iter(rules.split(' ').map(expand));
    format!("'{}' {} --", confine().unwrap().display(), rules.join(" "))
}

/// A name with a minus before it is taken out again.
fn calls_in(names: Vec<&str>) -> Vec<String> {
    let mut calls = Vec::new();
    for name in names {
        if let Some(excepted) = name.strip_prefix('-') {
            let excepted = calls_in(vec![excepted]);
            calls.retain(|call| !excepted.contains(call));
        } else if name.starts_with('@') {
            let listing = stdout_of(Command::new("systemd-analyze").args(["syscall-filter", name]));
            let members = listing.lines().skip(1).map(str::trim);
            calls.extend(calls_in(
                members
                    .filter(|line| !line.is_empty() && !line.starts_with('#'))
                    .collect(),
            ));
        } else {
            calls.push(name.into());
        }
    }
    calls
}

/// `command`, started through `wrapper`, which is shell text that ends where a command can follow.
pub fn wrapped(wrapper: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    // A killed JVM that had this pid has left its socket, which one of another user cannot replace.
    let script = format!("rm -f /tmp/.java_pid$$ 2>/dev/null; exec {wrapper} \"$@\"");
    shell.args(["-c", &script, "sh"]);
    shell.arg(command.get_program()).args(command.get_args());
    if let Some(folder) = command.get_current_dir() {
        shell.current_dir(folder);
    }
    shell
}

/// heaptop as it is where ptrace is not permitted.
pub fn heaptop_without_ptrace(args: &[&str]) -> Command {
    wrapped(
        &filter("allow errno=ptrace"),
        Command::new(HEAPTOP).args(args),
    )
}

/// A cgroup under our own, which is removed at the end.
pub struct Cgroup(pub PathBuf);

impl Cgroup {
    /// Returns `None` where this user or this machine cannot make one that has the controller.
    pub fn new(controller: &str, name: &str) -> Option<Self> {
        let groups = procfs::process::Process::myself().ok()?.cgroups().ok()?.0;
        let version_1 = groups
            .iter()
            .find(|group| group.controllers.iter().any(|name| name == controller));
        let own = match version_1 {
            Some(group) => format!("/sys/fs/cgroup/{controller}{}", group.pathname),
            None => format!("/sys/fs/cgroup{}", groups.last()?.pathname),
        };
        let folder = Path::new(&own).join(name);
        std::fs::create_dir(&folder).ok()?;
        let group = Self(folder);
        group.limit_file(controller).exists().then_some(group)
    }

    pub fn limit_file(&self, controller: &str) -> PathBuf {
        let version_1 = self.0.join("memory.limit_in_bytes");
        if version_1.exists() {
            version_1
        } else {
            self.0.join(format!("{controller}.max"))
        }
    }

    /// Sets the limit on memory to this many bytes more than the processes of the cgroup have.
    pub fn leave_free(&self, bytes: u64) {
        let pids = std::fs::read_to_string(self.0.join("cgroup.procs")).unwrap();
        let anonymous_bytes = |pid: &str| {
            let process = procfs::process::Process::new(pid.parse().unwrap()).unwrap();
            process.status().unwrap().rssanon.unwrap() * 1024
        };
        let used: u64 = pids.lines().map(anonymous_bytes).sum();
        std::fs::write(self.limit_file("memory"), (used + bytes).to_string()).unwrap();
    }

    /// The start of a command line that runs the rest in this cgroup.
    pub fn wrapper(&self) -> String {
        format!(
            r#"sh -c 'echo $$ > "$0/cgroup.procs" && exec "$@"' '{}'"#,
            self.0.display()
        )
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        until("the cgroup to be empty", || {
            std::fs::remove_dir(&self.0).ok()
        });
    }
}

pub fn lacking_cgroups() -> Option<&'static str> {
    let name = format!("heaptop-test-{}", std::process::id());
    let can_make = ["memory", "pids"]
        .iter()
        .all(|controller| Cgroup::new(controller, &name).is_some());
    lacking_root().or((!can_make).then_some("it needs the permission to make cgroups"))
}
