//! The tests that need CPython.

use libtest_mimic::Trial;

use super::{Named, all_permitted, if_installed, trial, with_tools};
use crate::support;
use crate::support::tool::Tool;

const WITH_PYTHON: &[Named<fn(&Tool)>] = &[
    named!(python_counts:
        a_census_and_exact_counting_make_no_error,
        estimates_are_within_their_errors,
        sizes_are_what_tracemalloc_says,
        collections_have_records_and_are_joined_by_the_hundred,
        objects_have_their_ages_lines_threads_and_spare_capacity,
        a_census_waits_to_be_asked_if_it_would_pause_too_long,
        tracemalloc_can_start_and_stop_at_any_time,
        an_object_that_holds_a_type_is_not_taken_for_one_of_that,
        a_type_at_the_address_of_a_dead_one_has_its_own_name,
        a_block_from_a_free_list_blames_no_innocent_line,
        a_slow_census_is_stopped_recorded_and_learnt_from,
        a_census_ends_when_its_monitor_is_killed,
    ),
    named!(python_walks:
        each_holder_has_its_name_from_the_source_and_its_size,
        leaks_get_their_holders_and_lines_and_their_twin_is_steady,
    ),
    named!(sites: the_lines_of_a_python_have_what_was_planted),
    named!(python_harm:
        no_wait_is_cut_short_or_drawn_out,
        killed_monitors_leave_a_busy_program_as_it_was,
        a_forked_child_is_healthy_and_silent,
        an_exit_raced_against_an_attach_keeps_its_status,
        a_change_of_user_and_a_debug_allocator_are_not_disturbed,
        a_program_can_close_every_descriptor,
        a_panic_only_detaches_the_agent,
        the_log_has_both_sides_and_the_program_prints_none_of_it,
        other_interpreters_in_the_process_go_on,
        the_allocators_of_other_interpreters_are_not_read,
        a_thread_that_holds_the_loaders_lock_is_no_deadlock,
        a_child_that_c_code_forks_does_not_inherit_our_wait_for_the_gil,
    ),
    named!(blocking: a_blocked_call_is_resumed_whole_or_left_alone),
];
/// A program that heaptop starts needs no ptrace.
const STARTED: Named<fn(&Tool)> =
    named!(python_servers: a_started_program_is_watched_from_its_first_line);
const WITH_STRACE: &[Named<fn(&Tool)>] = &[
    named!(python_harm: a_kill_at_each_step_of_the_injection_does_no_harm, what_cannot_be_traced_is_refused),
    named!(blocking:
        a_call_that_begins_as_the_thread_is_stopped_is_put_right,
        a_stopped_monitor_does_not_hold_the_thread,
    ),
];
const WITH_PACKAGES: &[Named<fn(&Tool)>] = &[
    named!(python_servers: a_leak_in_a_flask_worker_is_named),
    named!(pools: arrays_and_native_memory_of_python_have_their_rates),
    named!(gate: pytest_passes_unless_it_leaks_or_fails),
];
const WITH_CGROUPS: Named<fn(&Tool)> =
    named!(python_walks: a_walk_takes_no_memory_that_the_cgroup_cannot_spare);
const WITH_UNFIT_PYTHON: Named<fn(&Tool)> = named!(python_harm: an_unfit_interpreter_is_refused);
const WITH_HEADERS: Named<fn(&Tool)> = named!(python_layout: the_offsets_are_those_of_the_headers);

pub fn trials() -> Vec<Trial> {
    let pythons = support::python::supported();
    let has_packages = |python: &Tool| {
        python
            .command(&["-c", "import flask, gunicorn, numpy, pytest"])
            .output()
            .unwrap()
            .status
            .success()
    };
    let with_packages = Vec::from_iter(
        pythons
            .iter()
            .map(|python| python.clone().filter(has_packages)),
    );
    let mut traced = with_tools(WITH_PYTHON, &pythons);
    traced.extend(with_tools(
        WITH_STRACE,
        &if_installed(&pythons, Tool::all("strace")[0].is_some()),
    ));
    traced.extend(with_tools(WITH_PACKAGES, &with_packages));
    let uwsgi = Tool::all("uwsgi_python3").remove(0);
    let replaced = |_| crate::python_servers::the_workers_of_uwsgi_go_on_being_replaced();
    traced.push(trial(
        "python_servers::the_workers_of_uwsgi_go_on_being_replaced",
        uwsgi,
        replaced,
    ));
    let mut trials = all_permitted(traced, support::sandbox::lacking_ptrace());
    trials.extend(all_permitted(
        with_tools(&[WITH_CGROUPS], &pythons),
        support::sandbox::lacking_cgroups(),
    ));
    trials.extend(with_tools(&[STARTED], &pythons));
    let with_headers = Vec::from_iter(
        pythons
            .iter()
            .map(|python| python.clone().filter(crate::python_layout::has_headers)),
    );
    trials.extend(with_tools(&[WITH_HEADERS], &with_headers));
    trials.extend(with_tools(&[WITH_UNFIT_PYTHON], &Tool::all("unfit_python")));
    trials
}
