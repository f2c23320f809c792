//! Finds the processes that a service was asked to watch, again and again. A search only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use regex::Regex;

use super::{
    Attachment, NO_SUPERVISORS, Options, Process, attach_alone, check_spare_descriptors, dart,
    goes_by, is_address, recognise,
};
use crate::error::{Error, Result};

/// A younger process is left alone, since it may be a moment's helper or be about to run another program.
const MIN_AGE: Duration = Duration::from_secs(1);
/// A process that is no runtime may become one. It is looked at again once its age has doubled, or after this long.
const MAX_RECHECK_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) enum Choice {
    /// Each is a pid, a name or the URI of a Dart VM service. The processes under one are meant too.
    Targets(Vec<String>),
    /// Only the processes whose own command line matches are meant.
    Matching(Regex),
}

/// Tells a process from an earlier one with the same pid. A Dart VM service has the pid 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MemberKey {
    pub pid: u32,
    started: u64,
}

/// The names of these are values of a label, and so a contract.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Obstacle {
    NotARuntime,
    NoPermission,
    Refused,
    TooMany,
    Ended,
    Silent,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unwatched {
    pub obstacle: Obstacle,
    /// This is a clause.
    pub detail: String,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub key: MemberKey,
    /// This is the topmost chosen process above it, such as the master of a worker, or else itself.
    pub family: MemberKey,
    pub program: String,
    pub container: Option<String>,
    /// This is set if it is plain without an attach that the process cannot be watched.
    pub unfit: Option<Unwatched>,
    address: Option<String>,
}

pub(crate) struct Fleet {
    choice: Choice,
    with_workers: bool,
    /// A target that is a pid means the process that had it at the start.
    by_pid: BTreeMap<String, MemberKey>,
    examined: BTreeMap<MemberKey, Examined>,
}

/// Holds what one search found.
pub(crate) struct Roll {
    pub members: Vec<Member>,
    /// Each target or pattern comes with the number of processes that it means now.
    pub counts: Vec<(String, usize)>,
}

struct Examined {
    member: Member,
    command: String,
    again_at: Instant,
}

/// Holds what the kernel's list says of a running process.
#[derive(Clone, Copy)]
struct Listed {
    key: MemberKey,
    parent: u32,
}

fn listed(pid: u32) -> Option<Listed> {
    let stat = super::family::stat_of(pid)?;
    let key = MemberKey {
        pid,
        started: stat.starttime,
    };
    (stat.state != 'Z').then_some(Listed {
        key,
        parent: stat.ppid as u32,
    })
}

/// Returns the process and those above it, as far as they are listed.
fn lineage(all: &BTreeMap<u32, Listed>, pid: u32) -> impl Iterator<Item = MemberKey> {
    // The list is not read at one instant, so reused pids could close a cycle.
    let chain = std::iter::successors(all.get(&pid), |process| all.get(&process.parent));
    chain.take(all.len()).map(|process| process.key)
}

impl Fleet {
    /// Fails if a pid or a URI among the targets cannot be meant.
    pub(crate) fn new(choice: Choice, with_workers: bool) -> Result<Self> {
        let mut by_pid = BTreeMap::new();
        if let Choice::Targets(targets) = &choice {
            for target in targets {
                if is_address(target) {
                    dart::Address::parse(target)?;
                } else if let Ok(pid) = target.parse() {
                    let process = Process::open(pid)?;
                    by_pid.insert(
                        target.clone(),
                        listed(pid).ok_or_else(|| process.exited())?.key,
                    );
                }
            }
        }
        Ok(Self {
            choice,
            with_workers,
            by_pid,
            examined: BTreeMap::new(),
        })
    }

    pub(crate) fn search(&mut self) -> Roll {
        let mut all =
            BTreeMap::from_iter(Process::pids().filter_map(|pid| Some((pid, listed(pid)?))));
        // The commands that heaptop runs are never meant, whatever their names.
        let is_ours = |pid: &u32| lineage(&all, *pid).any(|above| above.pid == std::process::id());
        for pid in Vec::from_iter(all.keys().copied().filter(is_ours)) {
            all.remove(&pid);
        }
        self.examined
            .retain(|key, _| all.get(&key.pid).is_some_and(|found| found.key == *key));

        let mut roll = Roll {
            members: Vec::new(),
            counts: Vec::new(),
        };
        let mut chosen = self.chosen(&all, &mut roll);
        chosen.retain(|&key| self.examine(key).is_some());
        let takes_workers = self.with_workers && matches!(self.choice, Choice::Targets(_));
        for process in all.values() {
            let is_chosen = chosen.contains(&process.key);
            let is_family = |above: &MemberKey| {
                let is_supervisor = |found: &Examined| !NO_SUPERVISORS.contains(&&*found.command);
                chosen.contains(above)
                    && (*above == process.key
                        || self.examined.get(above).is_some_and(is_supervisor))
            };
            let family = lineage(&all, process.key.pid).filter(is_family).last();
            if let Some(family) = family.filter(|_| is_chosen || takes_workers)
                && let Some(Examined { member, .. }) = self.examine(process.key)
            {
                let is_no_runtime = member
                    .unfit
                    .as_ref()
                    .is_some_and(|unfit| unfit.obstacle == Obstacle::NotARuntime);
                if is_chosen || !is_no_runtime {
                    roll.members.push(Member {
                        family,
                        ..member.clone()
                    });
                }
            }
        }
        roll
    }

    /// Returns the processes that are meant by themselves. Dart VM services go into `roll` at once.
    fn chosen(&mut self, all: &BTreeMap<u32, Listed>, roll: &mut Roll) -> BTreeSet<MemberKey> {
        let keys = || all.values().map(|process| process.key);
        let targets = match &self.choice {
            Choice::Matching(pattern) => {
                let matching = BTreeSet::from_iter(keys().filter(|key| matches(pattern, key.pid)));
                roll.counts.push((pattern.to_string(), matching.len()));
                return matching;
            }
            Choice::Targets(targets) => targets.clone(),
        };
        let mut chosen = BTreeSet::new();
        for (target, position) in targets.into_iter().zip(0..) {
            if is_address(&target) {
                roll.members.push(Member::of_service(target, position));
                continue;
            }
            let by_pid = self.by_pid.get(&target).copied();
            let is_named = |found: &Examined| {
                found.member.unfit.is_none()
                    && goes_by(&target, &found.member.program, &found.command)
            };
            let meant = Vec::from_iter(keys().filter(|&key| match by_pid {
                Some(only) => key == only,
                None => self.examine(key).is_some_and(is_named),
            }));
            roll.counts.push((target, meant.len()));
            chosen.extend(meant);
        }
        chosen
    }

    /// Returns `None` for a process that is too young or has gone.
    fn examine(&mut self, key: MemberKey) -> Option<&Examined> {
        let is_due = |found: &Examined| found.again_at <= Instant::now();
        if self.examined.get(&key).is_none_or(is_due) {
            let process = Process::open(key.pid).ok()?;
            let age = process.age().filter(|&age| age >= MIN_AGE)?;
            let examined = Examined {
                member: Member::of_process(key, &process),
                command: process.command,
                again_at: Instant::now() + age.min(MAX_RECHECK_INTERVAL),
            };
            self.examined.insert(key, examined);
        }
        self.examined.get(&key)
    }
}

fn matches(pattern: &Regex, pid: u32) -> bool {
    let bytes = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let line = String::from_utf8_lossy(&bytes).replace('\0', " ");
    // Whatever has started heaptop, such as sudo, has the pattern among its arguments.
    let has_our_arguments = line.contains("--match") && line.contains(pattern.as_str());
    !line.is_empty() && !has_our_arguments && pattern.is_match(line.trim_end())
}

impl Member {
    pub(crate) fn of_service(address: String, position: u64) -> Self {
        let key = MemberKey {
            pid: 0,
            started: position,
        };
        Self {
            key,
            family: key,
            program: format!("Dart VM service {}", position + 1),
            container: None,
            unfit: None,
            address: Some(address),
        }
    }

    fn of_process(key: MemberKey, process: &Process) -> Self {
        let identity = recognise(process).filter(|_| process.is_worker());
        let unfit = match (&identity, process.check_access()) {
            (_, Err(error)) => Some(Unwatched::new(Obstacle::NoPermission, error.cause())),
            (None, _) => Some(Unwatched::new(
                Obstacle::NotARuntime,
                "it is no supported runtime, or only starts one",
            )),
            _ => None,
        };
        Self {
            key,
            family: key,
            program: identity
                .map_or_else(|| process.command.clone(), |(_, identity)| identity.name),
            container: process.container(),
            unfit,
            address: None,
        }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.address.is_some() || listed(self.key.pid).is_some_and(|found| found.key == self.key)
    }

    /// Attaches to this process, and to none under it.
    pub(crate) fn attach(&self, options: &Options) -> Result<Attachment> {
        check_spare_descriptors()?;
        if let Some(address) = &self.address {
            return dart::attach(&dart::Address::parse(address)?, options);
        }
        let process = Process::open(self.key.pid)?;
        // The handle is of the process that was chosen only if that still has the pid now.
        if !self.is_running() {
            return Err(process.exited());
        }
        process.check_running()?;
        let (runtime, _) = recognise(&process)
            .ok_or_else(|| Error::new("it runs another program now", "Choose that program."))?;
        attach_alone(runtime, &process, options)
    }
}

impl Unwatched {
    pub(crate) fn new(obstacle: Obstacle, detail: impl Into<String>) -> Self {
        Self {
            obstacle,
            detail: detail.into(),
        }
    }
}
