//! Knows each chosen process, and decides when its watch begins and whether it is tried again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::metrics::{Labels, Series, catalog, own_series};
use super::watch::Watch;
use super::{Service, log};
use crate::source::{Member, MemberKey, Obstacle, Roll, Unwatched};

const MAX_WATCHES: usize = 256;
/// A pattern that matches too much must not fill Prometheus with the rest.
const MAX_ENTRIES: usize = 2 * MAX_WATCHES;
/// A process is tried again after each of these waits, and then never.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(600)];
/// A watch that has lasted this long makes up for the failures before it.
const LASTING: Duration = Duration::from_secs(3600);

pub(super) struct Roster {
    service: Arc<Service>,
    entries: BTreeMap<MemberKey, Entry>,
    counts: Vec<(String, usize)>,
    attaches: u64,
}

struct Entry {
    member: Member,
    state: State,
    failures: usize,
}

enum State {
    /// The process has not been touched. Each search decides anew whether it can be watched.
    Waiting(Option<Unwatched>),
    Watching(Watch),
    Failed {
        why: Unwatched,
        retry_at: Option<Instant>,
    },
}

impl Roster {
    pub(super) fn new(service: Arc<Service>) -> Self {
        Self {
            service,
            entries: BTreeMap::new(),
            counts: Vec::new(),
            attaches: 0,
        }
    }

    pub(super) fn update(&mut self, mut roll: Roll) {
        for count @ (target, processes) in &roll.counts {
            if *processes == 0 && !self.counts.contains(count) {
                log(format_args!("No process is running for {target}."));
            }
        }
        self.counts = roll.counts;
        for entry in self.entries.values_mut() {
            entry.notice_end();
        }
        // A process that changes its title or its parent stays watched, and one that failed stays known.
        self.entries.retain(|key, entry| match entry.state {
            State::Waiting(_) => roll.members.iter().any(|member| member.key == *key),
            State::Watching(_) => true,
            State::Failed { .. } => entry.member.is_running(),
        });
        if let Some(hook) = &self.service.hook {
            let members = self
                .entries
                .values()
                .map(|entry| &entry.member)
                .chain(&roll.members);
            hook.keep_only(&members.map(|member| member.family).collect());
        }
        roll.members.sort_by_key(|member| member.unfit.is_some());
        for member in roll.members {
            self.consider(member);
        }
    }

    fn consider(&mut self, member: Member) {
        let is_listed = self.entries.contains_key(&member.key);
        let is_watching = |entry: &&Entry| matches!(entry.state, State::Watching(_));
        let is_full = self.entries.values().filter(is_watching).count() >= MAX_WATCHES;
        let too_many = || {
            Unwatched::new(
                Obstacle::TooMany,
                format!("heaptop watches at most {MAX_WATCHES} processes"),
            )
        };
        let obstacle = member.unfit.clone().or_else(|| is_full.then(too_many));
        if obstacle.is_some() && !is_listed && self.entries.len() >= MAX_ENTRIES {
            return;
        }
        let entry = self.entries.entry(member.key).or_insert_with(|| Entry {
            member: member.clone(),
            state: State::Waiting(None),
            failures: 0,
        });
        match &entry.state {
            State::Waiting(known) if obstacle.is_some() && *known == obstacle => return,
            State::Waiting(_) => {}
            State::Failed {
                retry_at: Some(time),
                ..
            } if *time <= Instant::now() => {}
            State::Failed { .. } | State::Watching(_) => return,
        }
        entry.member = member;
        entry.state = match obstacle {
            Some(why) => {
                entry.log_unwatched(&why);
                State::Waiting(Some(why))
            }
            None => {
                self.attaches += 1;
                State::Watching(Watch::start(entry.member.clone(), self.service.clone()))
            }
        };
    }

    pub(super) fn series(&self) -> Vec<Arc<Series>> {
        let mut own = own_series();
        let none = Labels::default();
        own.set(&catalog::ATTACHES, &none, self.attaches as f64);
        for (target, processes) in &self.counts {
            own.set(
                &catalog::TARGET_PROCESSES,
                &none.with("target", target),
                *processes as f64,
            );
        }
        if let Some(hook) = &self.service.hook {
            for (result, count) in hook.outcomes() {
                own.set(
                    &catalog::HOOK_RUNS,
                    &none.with("result", result),
                    count as f64,
                );
            }
        }
        let mut all = Vec::new();
        for entry in self.entries.values() {
            let series = match &entry.state {
                State::Waiting(None) => continue,
                State::Waiting(Some(why)) | State::Failed { why, .. } => Err(why.clone()),
                State::Watching(watch) => watch.series(),
            };
            match series {
                Ok(series) => all.push(series),
                Err(why) => own.set_unwatched(&entry.member, &why),
            }
        }
        all.push(Arc::new(own));
        all
    }
}

impl Entry {
    fn notice_end(&mut self) {
        let State::Watching(watch) = &mut self.state else {
            return;
        };
        let Some(why) = watch.end() else {
            return;
        };
        if watch.began.elapsed() >= LASTING {
            self.failures = 0;
        }
        self.log_unwatched(&why);
        let retry_at = RETRY_DELAYS
            .get(self.failures)
            .map(|&delay| Instant::now() + delay);
        self.failures += 1;
        self.state = State::Failed { why, retry_at };
    }

    fn log_unwatched(&self, why: &Unwatched) {
        let Member { key, program, .. } = &self.member;
        log(format_args!(
            "Not watching {} ({program}): {}.",
            key.pid, why.detail
        ));
    }
}
