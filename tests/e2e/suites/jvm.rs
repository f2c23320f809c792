//! The tests that need a JDK.

use libtest_mimic::Trial;

use super::{Named, permitted, trial};
use crate::support::java::Jdk;
use crate::support::tool::Tool;
use crate::support::{sandbox, tomcat};

const WITH_JDK: &[Named<fn(&Jdk)>] = &[
    named!(jvm_counts:
        g1_has_a_record_for_each_collection,
        parallel_and_serial_have_a_record_for_each_collection,
        estimates_are_within_their_errors,
        threads_that_come_and_go_bias_no_estimate,
        large_arrays_hide_no_leak,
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
        the_jvm_of_a_script_is_attached_to,
    ),
    named!(jvm_pauses:
        a_stopped_monitor_does_not_hold_the_jvm_in_a_histogram,
        a_pause_ends_when_its_monitor_is_killed,
        a_slow_search_is_recorded_and_raises_the_next_promise,
        young_garbage_counts_in_the_promise_where_a_search_steps_over_it,
        no_census_is_begun_that_could_not_be_ended_in_time,
        a_panic_in_a_census_gives_no_counts,
    ),
    named!(jvm_sizes:
        arrays_outside_the_tlab_do_not_upset_the_sampler,
        the_error_covers_a_sampler_that_cannot_be_corrected,
        the_first_sample_after_an_attach_adds_no_bytes_that_are_not_there,
    ),
    named!(jvm_origins:
        live_objects_have_their_lines_and_threads,
        containers_have_their_spare_capacity,
        nothing_is_kept_alive_and_the_agent_stays_small,
    ),
    named!(screen: a_jvm_is_attached_sorted_filtered_recorded_and_replayed),
    named!(jvm_walks:
        walks_stay_right_while_the_collector_moves_objects,
        a_search_finds_what_a_walk_finds,
        native_code_and_virtual_threads_hold_objects_too,
    ),
    named!(sites: the_lines_and_the_classes_of_a_jvm_have_what_was_planted),
    named!(pools: buffers_threads_and_native_memory_of_a_jvm_have_their_rates),
    named!(gate: a_build_passes_unless_its_forked_tests_leak_more_than_the_tolerance),
    named!(verdicts: a_jvm_leak_is_named),
    named!(why: a_leak_gets_its_holder_and_line_and_its_twin_is_steady, too_short_a_watch_says_that_it_needs_longer),
];

/// For JDK 8 too.
const WITH_ANY_JDK: &[Named<fn(&Jdk)>] = &[
    named!(blocking: the_blocked_calls_of_a_jvm_go_on),
    named!(dumps: the_tables_in_a_jvms_own_log_count_as_major),
    named!(imports: histograms_of_a_shell_loop_name_the_leak),
    named!(jvm_harm: no_signal_goes_to_a_jvm_that_it_would_harm, an_attach_raced_against_start_up_kills_nothing),
    named!(jvm_kinds: histograms_stand_in_for_the_agent, histograms_keep_to_the_budget_and_name_the_leak),
    named!(jvm_pauses: no_histogram_is_begun_that_could_take_too_long),
];
/// These read the memory of a JVM that may have no agent to lend it.
const WITH_PTRACE: Named<fn(&Jdk)> = named!(jvm_walks:
    a_heap_at_rest_is_counted_as_the_jvm_counts_it,
    garbage_in_the_jvms_memory_neither_crashes_nor_hangs_a_walk,
);
const WITH_FILTERS: Named<fn(&Jdk)> =
    named!(jvm_walks: a_jvm_that_takes_no_agent_is_walked_from_outside);
const WITH_FILTERS_AND_AGENT: Named<fn(&Jdk)> =
    named!(jvm_walks: the_agent_lends_the_memory_to_a_monitor_that_cannot_open_it);
const WITH_CGROUPS: Named<fn(&Jdk)> =
    named!(jvm_walks: a_walk_takes_no_memory_that_the_cgroup_cannot_spare);
const WITH_CGROUPS_AND_AGENT: Named<fn(&Jdk)> =
    named!(jvm_origins: with_little_memory_a_search_is_for_one_class);
/// JDK 13 added the archive that a JVM writes when it exits.
const FROM_JDK_13: Named<fn(&Jdk)> =
    named!(jvm_pauses: a_started_jvm_writes_its_class_data_archive);
const AS_ROOT: Named<fn(&Jdk)> = named!(jvm_apart:
    root_watches_other_users_and_containers,
    a_socket_that_another_user_has_left_is_named,
    a_stranger_is_refused_and_what_one_plants_is_not_used,
);
const WITH_TOMCAT: Named<fn(&Jdk)> =
    named!(tomcat: a_leak_in_a_servlet_is_traced_to_its_line_and_holder);

pub fn trials() -> Vec<Trial> {
    let lacking = sandbox::lacking_root();
    let has_tomcat = tomcat::is_installed();
    let has_filters = sandbox::confine().is_some();
    let no_ptrace = sandbox::lacking_ptrace();
    let no_cgroups = sandbox::lacking_cgroups();
    let mut trials = Vec::new();
    for jdk in Jdk::all() {
        let release = jdk.as_ref().map_or(0, |jdk| jdk.release);
        let mut groups = Vec::from_iter(WITH_ANY_JDK.iter().map(|&tests| (tests, true, None)));
        groups.extend([
            (WITH_PTRACE, true, no_ptrace),
            (WITH_FILTERS, has_filters, lacking),
            (WITH_CGROUPS, true, no_cgroups),
        ]);
        if release != 8 {
            groups.push((WITH_FILTERS_AND_AGENT, has_filters, lacking));
            groups.push((WITH_CGROUPS_AND_AGENT, true, no_cgroups));
            groups.extend(WITH_JDK.iter().map(|&tests| (tests, true, None)));
            groups.extend([(WITH_TOMCAT, has_tomcat, None), (AS_ROOT, true, lacking)]);
        }
        if release >= 13 {
            groups.push((FROM_JDK_13, true, None));
        }
        for (tests, is_present, lacking) in groups {
            for &(name, test) in tests {
                let jdk = jdk.clone().filter(|_| is_present);
                let trial = trial(&format!("{name}::jdk{release}"), jdk, move |jdk| test(&jdk));
                trials.push(permitted(trial, lacking));
            }
        }
    }
    let newest = Jdk::all().pop().flatten().filter(|jdk| jdk.release > 8);
    trials.push(trial(
        "sites::pprof_and_inferno_read_the_exports_and_the_screen_has_the_lines",
        newest.zip(Tool::all("go").remove(0)),
        |(jdk, go)| {
            crate::sites::pprof_and_inferno_read_the_exports_and_the_screen_has_the_lines(&jdk, &go)
        },
    ));
    trials
}
