//! The tests that put a program of each runtime into a sandbox, or at a limit.

use libtest_mimic::Trial;

use super::{Named, permitted, trial};
use crate::support::java::Jdk;
use crate::support::tool::Tool;
use crate::support::twin::Subject;
use crate::support::{python, sandbox};

const WITH_LIMITS: Named<fn(&Subject)> = named!(limits: each_resource_limit_is_kept_or_named);
const WITH_CGROUPS: Named<fn(&Subject)> = named!(limits:
    the_limits_of_a_cgroup_are_kept_or_named,
    the_memory_limit_is_the_targets_from_another_cgroup_namespace,
);
const WITH_NAMESPACES: Named<fn(&Subject)> =
    named!(sandboxes: namespaces_and_mounts_are_watched_through_or_named);
const WITH_FILTERS: Named<fn(&Subject)> = named!(sandboxes:
    seccomp_filters_are_judged_before_they_can_kill,
    the_calls_that_a_refusal_names_are_all_that_an_attach_makes,
    a_preloaded_agent_stays_out_of_a_wrappers_sandbox,
);
const WITH_FILTERS_AND_CGROUPS: Named<fn(&Subject)> =
    named!(sandboxes: a_filter_that_cannot_be_read_is_trusted_only_in_a_container);

pub fn trials() -> Vec<Trial> {
    let mut subjects = Vec::from_iter(
        Jdk::all()
            .iter()
            .map(|jdk| jdk.as_ref().map(Subject::of_jdk)),
    );
    subjects.extend(
        python::supported()
            .iter()
            .map(|python| python.as_ref().map(Subject::of_python)),
    );
    subjects.extend(
        Tool::all("node")
            .iter()
            .map(|node| node.as_ref().map(Subject::of_node)),
    );
    let has_filters = sandbox::confine().is_some()
        && ["systemd-analyze", "strace"]
            .iter()
            .all(|name| Tool::all(name)[0].is_some());
    let no_ptrace = sandbox::lacking_ptrace();
    let no_root = sandbox::lacking_root().or(no_ptrace);
    let no_cgroups = sandbox::lacking_cgroups().or(no_ptrace);
    let mut trials = Vec::new();
    for (tests, is_installed, lacking) in [
        (WITH_LIMITS, true, no_ptrace),
        (WITH_CGROUPS, true, no_cgroups),
        (WITH_NAMESPACES, true, no_root),
        (WITH_FILTERS, has_filters, no_root),
        (WITH_FILTERS_AND_CGROUPS, has_filters, no_cgroups),
    ] {
        for &(name, test) in tests {
            for subject in &subjects {
                let name = format!(
                    "{name}::{}",
                    subject.as_ref().map_or("", |subject| &subject.version)
                );
                let subject = subject.clone().filter(|_| is_installed);
                trials.push(permitted(
                    trial(&name, subject, move |subject| test(&subject)),
                    lacking,
                ));
            }
        }
    }
    trials
}
