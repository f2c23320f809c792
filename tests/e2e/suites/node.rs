//! The tests that need Node.

use libtest_mimic::Trial;

use super::{Named, all_permitted, if_installed, with_tools};
use crate::support::sandbox;
use crate::support::tool::Tool;

const WITH_NODE: &[Named<fn(&Tool)>] = &[
    named!(imports: a_v8_log_has_each_isolate, a_v8_trace_has_the_planted_objects),
    named!(node_counts:
        constructors_are_counted_at_the_attach_and_after_a_major_collection,
        a_busy_loop_has_every_collection_and_no_undercount,
        object_stats_come_on_request,
        a_build_that_fails_the_proof_has_collections_and_object_stats,
        workers_are_heaps_of_their_own,
        a_leak_in_a_server_is_named,
        the_limit_is_that_of_the_old_generation,
        functions_that_share_a_prototype_give_one_name,
    ),
    named!(node_walks:
        each_holder_has_its_name_from_the_source_and_its_size,
        leaks_get_their_holders_and_lines_and_their_twin_is_steady,
        no_tier_of_the_compiler_gives_a_wrong_line,
        a_busy_loop_is_walked_with_no_loss,
        a_worker_is_walked_and_its_classes_have_sites,
        the_profiler_stops_with_heaptop_and_that_of_the_program_is_left_alone,
    ),
    named!(sites:
        the_lines_of_a_node_have_what_was_planted,
        a_program_that_stops_the_profiler_and_shifts_sampled_arrays_is_not_harmed,
        a_worker_and_the_program_end_cleanly_while_they_are_sampled,
    ),
    named!(gate: node_test_passes_unless_its_child_leaks),
    named!(node_harm:
        a_started_program_needs_no_inspector,
        a_panic_only_detaches_the_agent,
        a_census_is_dropped_when_its_monitor_has_gone,
    ),
];
const BY_PTRACE: &[Named<fn(&Tool)>] = &[
    named!(node_harm:
        ptrace_needs_no_signal_and_no_inspector,
        killed_monitors_leave_no_thread,
        an_exit_at_any_moment_of_the_injection_keeps_its_status,
    ),
    named!(pools: the_buffers_of_three_workers_are_one_finding),
    named!(blocking: node_is_left_alone_in_a_synchronous_call),
];
/// A seccomp filter keeps heaptop from ptrace.
const BY_INSPECTOR: Named<fn(&Tool)> = named!(node_harm:
    killed_monitors_leave_no_port_and_no_thread,
    an_exit_raced_against_an_attach_keeps_its_status,
    an_inspector_of_the_user_stays_and_a_late_one_is_closed,
    the_console_stands_in_for_get_builtin_module,
    what_the_signal_would_harm_is_refused,
);
const BY_BOTH: Named<fn(&Tool)> = named!(node_harm: the_workers_of_a_cluster_open_no_inspector);

const WITH_CGROUPS: Named<fn(&Tool)> =
    named!(node_walks: a_walk_takes_no_memory_that_the_cgroup_cannot_spare);

pub fn trials() -> Vec<Trial> {
    let nodes = Tool::all("node");
    let with_filters = if_installed(&nodes, sandbox::confine().is_some());
    let mut trials = with_tools(WITH_NODE, &nodes);
    trials.extend(with_tools(&[BY_INSPECTOR], &with_filters));
    let mut traced = with_tools(BY_PTRACE, &nodes);
    traced.extend(with_tools(&[BY_BOTH], &with_filters));
    trials.extend(all_permitted(traced, sandbox::lacking_ptrace()));
    trials.extend(all_permitted(
        with_tools(&[WITH_CGROUPS], &nodes),
        sandbox::lacking_cgroups(),
    ));
    trials
}
