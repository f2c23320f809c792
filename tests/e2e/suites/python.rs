//! The tests that need CPython.

use libtest_mimic::Trial;

use super::{Named, with_tools};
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
    ),
    named!(python_harm:
        no_wait_is_cut_short_or_drawn_out,
        killed_monitors_leave_a_busy_program_as_it_was,
        a_forked_child_is_healthy_and_silent,
        an_exit_raced_against_an_attach_keeps_its_status,
        a_change_of_user_and_a_debug_allocator_are_not_disturbed,
        a_program_can_close_every_descriptor,
        a_panic_only_detaches_the_agent,
        other_interpreters_in_the_process_go_on,
    ),
    named!(python_servers: a_started_program_is_watched_from_its_first_line),
];
const WITH_STRACE: Named<fn(&Tool)> = named!(python_harm: a_kill_at_each_step_of_the_injection_does_no_harm, what_cannot_be_traced_is_refused);
const WITH_GUNICORN: Named<fn(&Tool)> = named!(python_servers: a_leak_in_a_flask_worker_is_named);
const WITH_UNFIT_PYTHON: Named<fn(&Tool)> = named!(python_harm: an_unfit_interpreter_is_refused);
pub fn trials() -> Vec<Trial> {
    let pythons_with = |needs: &dyn Fn(&Tool) -> bool| {
        let fits = |it: &Tool| (10..=14).contains(&support::python::minor(it)) && needs(it);
        Vec::from_iter(Tool::all("python").into_iter().map(|it| it.filter(fits)))
    };
    let has_strace = Tool::all("strace")[0].is_some();
    let has_gunicorn = |python: &Tool| {
        python.command(&["-c", "import flask, gunicorn"]).output().unwrap().status.success()
    };
    let mut trials = with_tools(WITH_PYTHON, &pythons_with(&|_| true));
    trials.extend(with_tools(&[WITH_STRACE], &pythons_with(&|_| has_strace)));
    trials.extend(with_tools(&[WITH_GUNICORN], &pythons_with(&has_gunicorn)));
    trials.extend(with_tools(&[WITH_UNFIT_PYTHON], &Tool::all("unfit_python")));
    trials
}
