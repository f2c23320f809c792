//! Finds out what the seccomp filters of a process would do at the system calls of an attach.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::bpf::{self, Outcome};
use super::calls::{self, Call};
use super::{Step, trial};
use crate::error::{Error, Result};
use crate::source::process::field;
use crate::source::{Process, trace};

/// Docker, containerd, CRI-O and Podman name a container's cgroup for its id.
static CONTAINER_ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[0-9a-f]{64}").expect("the pattern is valid"));

pub(super) fn check(process: &Process, steps: &[Step]) -> Result<()> {
    // Each thread has filters of its own, and the agent's hooks run on all of the threads.
    let count_in = |thread: &u32| filter_count(&process.read(&format!("task/{thread}/status")));
    let mut threads = process.threads();
    let count = threads.iter().map(count_in).max().unwrap_or(0);
    if count == 0 {
        return Ok(());
    }
    threads.retain(|thread| count_in(thread) == count);

    let pid = process.pid;
    let own_count = filter_count(&std::fs::read_to_string("/proc/self/status").unwrap_or_default());
    let filters = (own_count == 0)
        .then(|| trace::seccomp_filters(process, &threads))
        .flatten();
    let outcome: &dyn Fn(&Call) -> Outcome = match &filters {
        Some(filters) => &|call| {
            filters
                .iter()
                .map(|filter| bpf::outcome(filter, call))
                .max()
                .unwrap_or(Outcome::Kills)
        },
        // heaptop runs in the same container or service, and has inherited the same filters.
        None if count == own_count && process.shares_our_cgroup() => &|call| {
            if trial::kills(call) {
                Outcome::Kills
            } else {
                Outcome::Allowed
            }
        },
        // The one filter of a container is its runtime's, and the default of each only returns errors.
        None if count == 1 && CONTAINER_ID.is_match(&process.read("cgroup")) => return Ok(()),
        None => {
            return Err(Error::new(
                format!(
                    "process {pid} has a seccomp filter that heaptop cannot read, and that could kill it at an attach"
                ),
                "Run heaptop with sudo, outside any container: reading a filter needs CAP_SYS_ADMIN.",
            ));
        }
    };
    let mut killing = BTreeSet::new();
    let mut failing = BTreeSet::new();
    for call in steps.iter().flat_map(|&step| calls::of(step)) {
        let name = call.name.trim_start_matches("SYS_");
        match outcome(&call) {
            Outcome::Kills => _ = killing.insert(name),
            Outcome::Fails if call.is_required => _ = failing.insert(name),
            _ => {}
        }
    }
    let (what, names) = if killing.is_empty() {
        ("forbids", failing)
    } else {
        ("would kill it at", killing)
    };
    if names.is_empty() {
        return Ok(());
    }
    let names = Vec::from_iter(names).join(" ");
    Err(Error::new(
        format!(
            "the seccomp filter of process {pid} {what} system calls that an attach makes: {names}"
        ),
        "Allow them in its sandbox, such as SystemCallFilter= in systemd, and restart it.",
    ))
}

/// Before Linux 5.9 the kernel tells only whether there are any.
fn filter_count(status: &str) -> u32 {
    let number = |name| field(status, name)?.parse::<u32>().ok();
    let has_any = number("Seccomp").unwrap_or(0).min(1);
    number("Seccomp_filters").unwrap_or(0).max(has_any)
}
