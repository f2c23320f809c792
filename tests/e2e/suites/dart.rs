//! The tests that need Dart.

use libtest_mimic::Trial;

use super::{Named, with_tools};
use crate::support::tool::Tool;

const WITH_DART: &[Named<fn(&Tool)>] = &[
    named!(imports: a_dart_profile_has_the_planted_objects),
    named!(dart:
        planted_classes_are_exact_on_request,
        a_group_is_one_heap_and_each_collection_one_record,
        the_start_of_marking_is_part_of_its_collection,
        a_started_program_has_its_leak_named,
        a_wrong_token_and_a_dropped_connection_are_named,
        a_compiled_program_is_refused_and_not_signalled,
    ),
];
pub fn trials() -> Vec<Trial> {
    with_tools(WITH_DART, &Tool::all("dart"))
}
