//! The tests of `heaptop serve`. It knows no runtime, so the last listed version of each stands for all.

use libtest_mimic::Trial;

use super::{Named, all_permitted, trial, with_tools};
use crate::support::java::Jdk;
use crate::support::tool::Tool;
use crate::support::{python, sandbox};
use crate::{prometheus, serve};

const WITH_PYTHON: Named<fn(&Tool)> = named!(serve:
    it_follows_restarts_names_refusals_and_touches_nothing_else,
    the_workers_of_a_target_are_watched_and_their_leak_is_told_once,
);
const AS_ROOT: Named<fn(&Tool)> =
    named!(serve: the_capabilities_of_the_unit_are_enough_for_another_user);

pub fn trials() -> Vec<Trial> {
    let python = [python::supported().pop().flatten()];
    let jdk = Jdk::all().pop().flatten().filter(|jdk| jdk.release > 8);
    let no_ptrace = sandbox::lacking_ptrace();
    let mut trials = all_permitted(with_tools(&[WITH_PYTHON], &python), no_ptrace);
    trials.extend(all_permitted(
        with_tools(&[AS_ROOT], &python),
        no_ptrace.or(sandbox::lacking_root()),
    ));
    trials.extend([
        trial(
            "serve::no_client_can_command_it_or_keep_another_waiting",
            Some(()),
            |()| serve::no_client_can_command_it_or_keep_another_waiting(),
        ),
        trial(
            "prometheus::a_leak_fires_the_alert_and_fills_the_dashboard_and_its_twin_does_not",
            jdk.zip(Tool::all("prometheus").remove(0)),
            |(jdk, tool)| {
                prometheus::a_leak_fires_the_alert_and_fills_the_dashboard_and_its_twin_does_not(
                    &jdk, &tool,
                )
            },
        ),
    ]);
    trials
}
