//! Compares what an attach takes with what the limits of a process leave.

use bytesize::{ByteSize, MIB};
use procfs::process::{Limit, LimitValue, Limits, Status};
use procfs::{Current, FromRead, LoadAverage, Meminfo};

use super::Step;
use crate::error::{Error, Result};
use crate::source::Process;
use crate::source::cgroup::Room;

/// glibc reserves 64 MiB for the `malloc` arena of each new thread, beside its stack, for good.
const ADDRESS_SPACE_PER_THREAD: u64 = 72 * MIB;
/// Of that, the stack and the first part of the arena count against `RLIMIT_DATA`.
const DATA_PER_THREAD: u64 = 4 * MIB;
const MAPPINGS_PER_THREAD: u64 = 8;
/// heaptop itself takes this much, which counts where it runs in the target's cgroup.
const MONITOR_MEMORY: u64 = 48 * MIB;
/// An attach may take half of what is free. The program needs room for its own next steps.
const MARGIN: u64 = 2;

#[derive(Default)]
struct Needs {
    descriptors: u64,
    threads: u64,
    memory: u64,
}

impl Needs {
    fn of(steps: &[Step], resident: u64) -> Self {
        let mut all = Self::default();
        for step in steps {
            let (descriptors, threads, memory) = match step {
                // The agent's sockets are in a table of their own, but under the same limit.
                Step::Agent => (8, 6, 16 * MIB),
                Step::ExactCounting => (0, 0, resident / 4),
                Step::Injection => (1, 0, 0),
                Step::JvmListener => (1, 1, MIB),
                Step::JvmCommand => (2, 0, MIB),
                Step::NodeInspector => (8, 1, 4 * MIB),
                Step::NodeTracing => (6, 1, 4 * MIB),
            };
            all.descriptors += descriptors;
            all.threads += threads;
            all.memory += memory;
        }
        all
    }
}

/// Describes one limit of the process.
struct Bound {
    /// This names what is limited, in the plural.
    what: &'static str,
    name: &'static str,
    room: Room,
    needed: u64,
    is_bytes: bool,
    remedy: String,
}

pub(super) fn check(process: &Process, steps: &[Step]) -> Result<()> {
    let limits = Limits::from_read(process.read("limits").as_bytes());
    let (Some(status), Ok(limits)) = (process.status(), limits) else {
        return Err(process.exited());
    };
    let needs = Needs::of(steps, process.resident_bytes().unwrap_or(0));
    let mut bounds = resource_limits(process, &status, &limits, &needs);
    bounds.extend(shared_limits(process, &needs));
    let Some(bound) = bounds
        .into_iter()
        .find(|bound| bound.room.free() < MARGIN * bound.needed)
    else {
        return Ok(());
    };
    let [free, limit, needed] =
        [bound.room.free(), bound.room.limit, MARGIN * bound.needed].map(|amount| {
            if bound.is_bytes {
                ByteSize(amount).to_string()
            } else {
                amount.to_string()
            }
        });
    let Bound {
        what, name, remedy, ..
    } = bound;
    let pid = process.pid;
    Err(Error::new(
        format!(
            "process {pid} is short of {what}: {name} leaves {free} of {limit}, and a safe attach needs {needed}"
        ),
        remedy,
    ))
}

fn soft(limit: Limit) -> Option<u64> {
    match limit.soft_limit {
        LimitValue::Value(value) => Some(value),
        LimitValue::Unlimited => None,
    }
}

/// Returns the limits that `prlimit` sets.
fn resource_limits(
    process: &Process,
    status: &Status,
    limits: &Limits,
    needs: &Needs,
) -> Vec<Bound> {
    let bound = |what, name, option: &str, limit: Limit, used: u64, needed| {
        Some(Bound {
            what,
            name,
            room: Room {
                limit: soft(limit)?,
                used,
            },
            needed,
            is_bytes: ["as", "data"].contains(&option),
            remedy: format!(
                "Raise that limit while it runs: `prlimit --pid {} --{option}=NUMBER:`.",
                process.pid
            ),
        })
    };
    let bytes = |kibibytes: Option<u64>| 1024 * kibibytes.unwrap_or(0);
    let descriptors = std::fs::read_dir(process.proc.join("fd")).map_or(0, Iterator::count) as u64;
    let address_space = needs.threads * ADDRESS_SPACE_PER_THREAD + needs.memory;
    let data = needs.threads * DATA_PER_THREAD + needs.memory;
    let tasks = tasks_of_user(status, soft(limits.max_processes), MARGIN * needs.threads);
    let bounds = [
        bound(
            "file descriptors",
            "RLIMIT_NOFILE",
            "nofile",
            limits.max_open_files,
            descriptors,
            needs.descriptors,
        ),
        tasks.and_then(|tasks| {
            bound(
                "threads",
                "RLIMIT_NPROC",
                "nproc",
                limits.max_processes,
                tasks,
                needs.threads,
            )
        }),
        bound(
            "address space",
            "RLIMIT_AS",
            "as",
            limits.max_address_space,
            bytes(status.vmsize),
            address_space,
        ),
        bound(
            "memory",
            "RLIMIT_DATA",
            "data",
            limits.max_data_size,
            bytes(status.vmdata),
            data,
        ),
    ];
    bounds.into_iter().flatten().collect()
}

/// Counts the threads of the process's user. Returns `None` where the limit on them cannot matter.
fn tasks_of_user(status: &Status, limit: Option<u64>, needed: u64) -> Option<u64> {
    let on_machine = LoadAverage::current().map_or(0, |load| load.max.into());
    // The kernel does not hold root to this limit.
    if status.ruid == 0 || limit? >= on_machine + needed {
        return None;
    }
    let all = Process::all().filter_map(|process| process.status());
    Some(
        all.filter(|other| other.ruid == status.ruid)
            .map(|other| other.threads)
            .sum(),
    )
}

/// Returns the limits of its cgroups and of the machine.
fn shared_limits(process: &Process, needs: &Needs) -> Vec<Bound> {
    let bound = |what, name, room, needed, remedy: &str| Bound {
        what,
        name,
        room,
        needed,
        is_bytes: what == "memory",
        remedy: remedy.into(),
    };
    let mut bounds = Vec::new();
    for room in process.cgroup_tasks() {
        let remedy = "Raise pids.max: TasksMax= in systemd, --pids-limit in Docker.";
        bounds.push(bound("threads", "its cgroup", room, needs.threads, remedy));
    }
    let (monitor, remedy) = if process.shares_our_cgroup() {
        (
            MONITOR_MEMORY / MARGIN,
            "Raise the limit, or run heaptop outside that cgroup.",
        )
    } else {
        (
            0,
            "Raise the limit: MemoryMax= in systemd, `docker update --memory` in Docker.",
        )
    };
    for room in process.cgroup_memory() {
        bounds.push(bound(
            "memory",
            "its cgroup",
            room,
            needs.memory + monitor,
            remedy,
        ));
    }
    if let Ok(Meminfo {
        mem_total: limit,
        mem_available: Some(free),
        swap_free,
        ..
    }) = Meminfo::current()
    {
        let room = Room {
            limit,
            used: limit.saturating_sub(free + swap_free),
        };
        let needed = needs.memory + MONITOR_MEMORY / MARGIN;
        bounds.push(bound(
            "memory",
            "the machine",
            room,
            needed,
            "Free some memory first.",
        ));
    }
    if let Ok(limit) = procfs::sys::vm::max_map_count() {
        let room = Room {
            limit,
            used: process.read("maps").lines().count() as u64,
        };
        let needed = needs.threads * MAPPINGS_PER_THREAD;
        let remedy = "Raise that with sysctl.";
        bounds.push(bound(
            "memory mappings",
            "vm.max_map_count",
            room,
            needed,
            remedy,
        ));
    }
    bounds
}
