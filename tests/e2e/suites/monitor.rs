//! The tests of the monitor. Most need no runtime but the built-in one or a program in C.

use libtest_mimic::Trial;

use super::{Named, permitted, trial, with_tools};
use crate::support::java::Jdk;
use crate::support::sandbox;
use crate::support::tool::Tool;
use crate::{answers, faults, support};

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
        no_json_has_a_raw_control_character,
    ),
    named!(errors:
        a_target_that_cannot_be_watched_is_named,
        a_process_of_another_user_is_refused,
        a_file_that_is_no_recording_is_named,
        a_screen_needs_a_terminal,
        no_file_is_lost,
        a_forced_write_that_fails_keeps_the_old_file,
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
        a_closed_terminal_is_a_clean_exit,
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
    named!(answers: a_recording_from_the_screen_starts_with_its_history),
    named!(verdicts: the_demo_leak_is_named_and_its_twin_is_cleared),
];

const WITH_CC: Named<fn()> =
    named!(c_api: two_heaps_are_told_apart_and_misuse_is_shown, the_off_switch_needs_no_library);
const WITH_LUA: Named<fn()> = named!(c_api: lua_counts_the_same_bytes);

const WITH_JDK: Named<fn(&Jdk)> = named!(answers: a_healthy_jvm_passes_once_there_is_evidence, a_census_of_a_jvm_keeps_its_findings);
const DUMPS: Named<fn(&Jdk)> = named!(dumps: dumps_in_order_name_the_leak_and_none_of_the_data);
const SNAPSHOTS: Named<fn(&Tool)> =
    named!(dumps: snapshots_in_order_name_the_leak_and_invent_no_rate);
const WITH_NODE: Named<fn(&Tool)> = named!(answers: a_healthy_node_passes_once_there_is_evidence);
const WITH_PYTHON: Named<fn(&Tool)> = named!(answers:
    a_healthy_python_passes_with_no_collection,
    a_python_with_no_major_collection_leaks_through_a_census,
);

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    let cc = support::c::has_compiler();
    let lua = support::c::lua_flags().is_some();
    for (tests, present) in PLAIN
        .iter()
        .map(|&tests| (tests, true))
        .chain([(WITH_CC, cc), (WITH_LUA, cc && lua)])
    {
        trials.extend(
            tests
                .iter()
                .map(|&(name, test)| trial(name, present.then_some(()), move |()| test())),
        );
    }
    let reuse = |()| faults::a_reused_pid_is_another_process();
    let reuse = trial("faults::a_reused_pid_is_another_process", Some(()), reuse);
    trials.push(permitted(reuse, sandbox::lacking_root()));
    trials.extend(verdict_trials());
    trials
}

/// The verdict knows no runtime, so the last listed version of each stands for all.
fn verdict_trials() -> Vec<Trial> {
    let last = |name| Tool::all(name).pop().flatten();
    let python =
        last("python").filter(|python| (10..=14).contains(&support::python::minor(python)));
    let mut trials = with_tools(&[WITH_PYTHON], &[python]);
    trials.extend(with_tools(&[WITH_NODE, SNAPSHOTS], &[last("node")]));
    let jdk = Jdk::all().pop().flatten().filter(|jdk| jdk.release > 8);
    for &(name, test) in WITH_JDK.iter().chain(DUMPS) {
        trials.push(trial(name, jdk.clone(), move |jdk| test(&jdk)));
    }
    let folder = answers::shared_recordings();
    let lacking = folder
        .is_none()
        .then_some("../shared/cases/recordings is not there");
    let recorded = trial("answers::no_recorded_leak_passes", folder, |folder| {
        answers::no_recorded_leak_passes(&folder)
    });
    trials.push(permitted(recorded, lacking));
    trials
}
