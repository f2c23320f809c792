//! The tests that need Node.

use libtest_mimic::Trial;

use super::{Named, with_tools};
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
    ),
    named!(node_harm:
        killed_monitors_leave_no_port_and_no_thread,
        an_exit_raced_against_an_attach_keeps_its_status,
        an_inspector_of_the_user_stays_and_a_late_one_is_closed,
        the_console_stands_in_for_get_builtin_module,
        what_the_signal_would_harm_is_refused,
        a_started_program_needs_no_inspector,
        a_panic_only_detaches_the_agent,
    ),
];
pub fn trials() -> Vec<Trial> {
    with_tools(WITH_NODE, &Tool::all("node"))
}
