//! The real executable against real runtimes, with planted truth.
//!
//! A test whose runtime is missing is ignored, or fails if `HEAPTOP_REQUIRE_RUNTIMES` is set.
//! `HEAPTOP_TEST_JDKS` lists the JDKs to test, apart by colons; by default, the one on the path.
//! `HEAPTOP_TEST_PYTHON`, `HEAPTOP_TEST_NODE` and `HEAPTOP_TEST_DART` list executables in the same way,
//! and `HEAPTOP_TEST_UNFIT_PYTHON` those that heaptop must refuse.
#![allow(clippy::unwrap_used)]

mod c_api;
mod dart;
mod errors;
mod exports;
mod faults;
mod imports;
mod jvm_apart;
mod jvm_counts;
mod jvm_harm;
mod jvm_kinds;
mod jvm_origins;
mod manual;
mod node_counts;
mod node_harm;
mod python_counts;
mod python_harm;
mod python_servers;
mod recordings;
mod screen;
mod stream;
mod support;
mod tomcat;
mod verdicts;

use libtest_mimic::{Arguments, Trial};
use support::java::Jdk;
use support::tool::Tool;

/// Lists functions with their names.
macro_rules! named {
    ($module:ident: $($test:ident),* $(,)?) => {
        &[$((concat!(stringify!($module), "::", stringify!($test)), $module::$test)),*]
    };
}

type Named<F> = &'static [(&'static str, F)];

const PLAIN: &[Named<fn()>] = &[
    named!(recordings:
        every_released_format_opens_whole,
        a_killed_recorder_or_target_loses_under_a_second,
        each_signal_ends_it_cleanly,
        a_full_disk_stops_the_recording_and_not_the_screen,
        a_bounded_recording_keeps_the_newest,
        a_damaged_recording_is_reported_replayed_and_not_passed,
    ),
    named!(exports:
        every_format_has_the_numbers_of_the_recording,
        a_filter_and_a_closed_pipe_are_obeyed,
        a_diff_names_what_grew,
        a_report_fits_a_screen,
    ),
    named!(errors:
        a_target_that_cannot_be_watched_is_named,
        a_process_of_another_user_is_refused,
        a_file_that_is_no_recording_is_named,
        a_screen_needs_a_terminal,
        no_file_is_lost,
    ),
    named!(stream:
        a_late_attach_sees_true_totals,
        a_stopped_monitor_loses_records_and_no_total,
        killed_and_silent_monitors_keep_nobody_out,
        a_started_program_gives_its_status,
    ),
    named!(faults:
        a_target_outlives_monitors_that_are_newer_silent_or_garbled,
        a_monitor_names_a_target_that_is_newer_or_garbled,
        either_side_can_be_killed_within_a_large_record,
        a_stopped_target_is_called_silent_and_a_closed_terminal_ends_the_monitor,
        a_lack_of_descriptors_or_of_a_tmpdir_is_named_and_passes,
    ),
    named!(manual: every_command_has_examples_completions_and_a_section_of_the_man_page),
    named!(screen:
        sort_filter_record_and_replay,
        the_last_screen_stays_when_the_target_exits,
        signals_and_suspension_give_the_terminal_back,
        the_demo_ends_with_its_monitor,
        the_picker_lists_a_target,
        a_started_program_has_its_output_shown_and_is_asked_about,
        a_pipe_is_a_live_screen,
    ),
    named!(verdicts: the_demo_leak_is_named_and_its_twin_is_cleared),
];

const WITH_JDK: &[Named<fn(&Jdk)>] = &[
    named!(jvm_counts:
        g1_has_a_record_for_each_collection,
        parallel_and_serial_have_a_record_for_each_collection,
        estimates_are_within_their_errors,
        threads_that_come_and_go_bias_no_estimate,
        large_arrays_widen_the_errors_and_hide_no_leak,
        objects_held_three_collections_land_in_survival_3,
        a_census_waits_to_be_asked_if_it_would_pause_too_long,
    ),
    named!(jvm_harm:
        a_killed_monitor_leaves_nothing_running,
        the_sampler_is_free_after_a_detach,
        a_native_thread_can_join_while_it_is_sampled,
        a_panic_only_detaches_the_agent,
        an_exit_during_the_attach_is_clean_and_named,
        huge_arrays_cause_no_full_collection,
    ),
    named!(jvm_kinds:
        a_concurrent_cycle_is_one_record,
        cycles_in_a_row_keep_their_causes,
        a_started_jvm_has_the_agent_before_its_main,
    ),
    named!(jvm_origins:
        live_objects_have_their_lines_and_threads,
        containers_have_their_spare_capacity,
        holders_are_found_on_request,
        nothing_is_kept_alive_and_the_agent_stays_small,
    ),
    named!(screen: a_jvm_is_attached_sorted_filtered_recorded_and_replayed),
    named!(verdicts: a_jvm_leak_is_named),
];

/// For JDK 8 too.
const WITH_ANY_JDK: &[Named<fn(&Jdk)>] = &[
    named!(imports: histograms_of_a_shell_loop_name_the_leak),
    named!(jvm_harm: no_signal_goes_to_a_jvm_that_it_would_harm, an_attach_raced_against_start_up_kills_nothing),
    named!(jvm_kinds: histograms_stand_in_for_the_agent, histograms_keep_to_the_budget_and_name_the_leak),
];
const AS_ROOT: Named<fn(&Jdk)> = named!(jvm_apart: root_watches_other_users_and_containers, a_stranger_is_refused_and_what_one_plants_is_not_used);
const WITH_TOMCAT: Named<fn(&Jdk)> =
    named!(tomcat: a_leak_in_a_servlet_is_traced_to_its_line_and_holder);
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
const WITH_DART: &[Named<fn(&Tool)>] = &[
    named!(imports: a_dart_profile_has_the_planted_objects),
    named!(dart:
        planted_classes_are_exact_on_request,
        a_group_is_one_heap_and_each_collection_one_record,
        a_started_program_has_its_leak_named,
        a_wrong_token_and_a_dropped_connection_are_named,
        a_compiled_program_is_refused_and_not_signalled,
    ),
];
const WITH_CC: Named<fn()> =
    named!(c_api: two_heaps_are_told_apart_and_misuse_is_shown, the_off_switch_needs_no_library);
const WITH_LUA: Named<fn()> = named!(c_api: lua_counts_the_same_bytes);

/// A test that can run only if `needs` is there.
fn trial<T: Send + 'static>(
    name: &str,
    needs: Option<T>,
    test: impl FnOnce(T) + Send + 'static,
) -> Trial {
    let ignored = needs.is_none() && std::env::var_os("HEAPTOP_REQUIRE_RUNTIMES").is_none();
    let run = move || needs.map(test).ok_or_else(|| "its runtime is not installed".into());
    Trial::test(name, run).with_ignored_flag(ignored)
}

fn main() {
    support::crowd::run_if_told();
    let mut trials = Vec::new();
    let (cc, lua) = (support::c::has_compiler(), support::c::lua_flags().is_some());
    for (tests, present) in
        PLAIN.iter().map(|&tests| (tests, true)).chain([(WITH_CC, cc), (WITH_LUA, cc && lua)])
    {
        trials.extend(
            tests.iter().map(|&(name, test)| trial(name, present.then_some(()), move |()| test())),
        );
    }
    let (apart, tomcat) = (jvm_apart::is_possible(), tomcat::is_installed());
    let reuse = |()| faults::a_reused_pid_is_another_process();
    trials.push(
        trial("faults::a_reused_pid_is_another_process", Some(()), reuse).with_ignored_flag(!apart),
    );
    for jdk in Jdk::all() {
        let release = jdk.as_ref().map_or(0, |jdk| jdk.release);
        let mut groups = Vec::from_iter(WITH_ANY_JDK.iter().map(|&tests| (tests, true)));
        if release != 8 {
            groups.extend(
                WITH_JDK
                    .iter()
                    .map(|&tests| (tests, true))
                    .chain([(WITH_TOMCAT, tomcat), (AS_ROOT, apart)]),
            );
        }
        for (tests, present) in groups {
            for &(name, test) in tests {
                let trial = trial(
                    &format!("{name}::jdk{release}"),
                    jdk.clone().filter(|_| present),
                    move |jdk| test(&jdk),
                );
                // Rights are not a runtime that can be installed.
                trials.push(if name.starts_with("jvm_apart") && !apart {
                    trial.with_ignored_flag(true)
                } else {
                    trial
                });
            }
        }
    }
    let pythons_with = |needs: &dyn Fn(&Tool) -> bool| {
        let fits = |it: &Tool| (10..=14).contains(&support::python::minor(it)) && needs(it);
        Vec::from_iter(Tool::all("python").into_iter().map(|it| it.filter(fits)))
    };
    let has_strace = Tool::all("strace")[0].is_some();
    let has_gunicorn = |python: &Tool| {
        python.command(&["-c", "import flask, gunicorn"]).output().unwrap().status.success()
    };
    let mut groups = vec![
        (WITH_STRACE, pythons_with(&|_| has_strace)),
        (WITH_GUNICORN, pythons_with(&has_gunicorn)),
        (WITH_UNFIT_PYTHON, Tool::all("unfit_python")),
    ];
    groups.extend(WITH_NODE.iter().map(|&tests| (tests, Tool::all("node"))));
    groups.extend(WITH_DART.iter().map(|&tests| (tests, Tool::all("dart"))));
    groups.extend(WITH_PYTHON.iter().map(|&tests| (tests, pythons_with(&|_| true))));
    for (tests, tools) in groups {
        for (tool, &(name, test)) in
            tools.iter().flat_map(|tool| tests.iter().map(move |it| (tool, it)))
        {
            let version = tool.as_ref().map_or("", |tool| &tool.version);
            trials
                .push(trial(&format!("{name}::{version}"), tool.clone(), move |tool| test(&tool)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
