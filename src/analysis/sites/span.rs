//! Finds what each stack has done between two profiles.

use rustc_hash::FxHashMap;

use super::key_of;
use crate::model::{Profile, ProfileRow};

/// The live objects are those at the end. The errors of the differences are left out.
pub(crate) fn between(earlier: Option<&Profile>, later: &Profile) -> Vec<ProfileRow> {
    let earlier = earlier.filter(|earlier| earlier.since_ns == later.since_ns);
    let mut before: FxHashMap<u64, Vec<&ProfileRow>> = FxHashMap::default();
    for row in earlier.iter().flat_map(|profile| profile.rows.iter().rev()) {
        before.entry(key_of(row)).or_default().push(row);
    }
    let since = |row: &ProfileRow| match before.get_mut(&key_of(row)).and_then(Vec::pop) {
        Some(then) => ProfileRow {
            allocated: row.allocated.since(then.allocated),
            promoted: row.promoted.since(then.promoted),
            died_old: row.died_old.since(then.died_old),
            ..row.clone()
        },
        None => row.clone(),
    };
    later.rows.iter().map(since).collect()
}
