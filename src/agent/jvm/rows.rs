//! Gives classes their rows in the table. A tag holds a class's row, and does not keep it alive.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::names::{class_name, family, is_primitive_array};
use super::vm::{Jvmti, Local};
use crate::agent::limits::MAX_ROWS;
use crate::model::clip_name;
use crate::support::lock;

/// Classes that are generated, or loaded again and again, would otherwise use up all rows.
const MAX_IN_FAMILY: u32 = 32;
const LOCK_TIMEOUT: Duration = Duration::from_millis(5);
/// This bit is set in the tag of a primitive array's class, above the bits of the row.
const PRIMITIVE_ARRAY: i64 = 1 << 32;
const TAGGED: i64 = 1 << 33;

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub id: u32,
    pub is_primitive_array: bool,
}

pub(super) struct Rows {
    /// This lock is held while a class is given its tag.
    counts: Mutex<Counts>,
    /// These are the names of the rows that the statistics do not have yet. The lock is never held
    /// during a call to the JVM.
    names: Mutex<Vec<String>>,
}

#[derive(Default)]
struct Counts {
    last_row: u32,
    /// For each family of generated classes, this has its number of rows and its last row.
    families: FxHashMap<u64, (u32, u32)>,
}

impl Rows {
    pub(super) fn new() -> Self {
        Self {
            counts: Mutex::default(),
            names: Mutex::new(vec!["(other classes)".into()]),
        }
    }

    /// Returns `None` if the class has no row yet.
    pub(super) fn known(jvmti: Jvmti, class: Local) -> Option<Row> {
        let tag = jvmti.tag(class).filter(|&tag| tag > 0)?;
        Some(Row {
            id: tag as u32,
            is_primitive_array: tag & PRIMITIVE_ARRAY != 0,
        })
    }

    pub(super) fn of(&self, jvmti: Jvmti, class: Local) -> Option<Row> {
        Self::known(jvmti, class).or_else(|| {
            // A debugger can suspend the thread that holds it, within a call to the JVM.
            let deadline = Instant::now() + LOCK_TIMEOUT;
            let mut counts = loop {
                match self.counts.try_lock() {
                    Ok(counts) => break counts,
                    Err(_) if Instant::now() > deadline => return None,
                    Err(_) => std::thread::yield_now(),
                }
            };
            Self::known(jvmti, class).or_else(|| {
                let signature = jvmti.signature(class).unwrap_or_default();
                let id = self.place(&mut counts, &class_name(&signature));
                let flag = i64::from(is_primitive_array(&signature)) * PRIMITIVE_ARRAY;
                jvmti.set_tag(class, TAGGED | flag | i64::from(id));
                Self::known(jvmti, class)
            })
        })
    }

    fn place(&self, counts: &mut Counts, name: &str) -> u32 {
        use std::hash::BuildHasher;
        let family = family(name);
        let full = counts.last_row as usize + 1 >= MAX_ROWS;
        let key = rustc_hash::FxBuildHasher.hash_one(&family);
        match counts.families.get(&key).copied().unwrap_or_default() {
            (rows, shared) if rows > MAX_IN_FAMILY => shared,
            _ if full || name.is_empty() => 0,
            (rows, _) => {
                counts.last_row += 1;
                counts.families.insert(key, (rows + 1, counts.last_row));
                let name = if rows < MAX_IN_FAMILY {
                    name
                } else {
                    &format!("{family} (later ones)")
                };
                lock(&self.names).push(clip_name(name).to_owned());
                counts.last_row
            }
        }
    }

    /// Returns the names of the rows that were added since the last call, in order.
    pub(super) fn new_names(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.names))
    }
}
