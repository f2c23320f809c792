//! Turns tables that each stand alone into what records carry: classes with ids, where they changed.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Class, Tally, limits};

#[derive(Default)]
pub(crate) struct Tables {
    /// The key is a name and the text that tells namesakes apart. The value is the first id with it.
    first_ids: FxHashMap<(Box<str>, Box<str>), u32>,
    /// A table can have one key several times. This has the later ids, by the first.
    later_ids: FxHashMap<u32, Vec<u32>>,
    /// The index is the id.
    latest: Vec<Arc<Class>>,
}

impl Tables {
    /// The text tells apart classes that have one name. A class that the table leaves out has no
    /// objects, unless the table is `partial`.
    pub(crate) fn changes(
        &mut self,
        classes: impl IntoIterator<Item = (String, Class)>,
        partial: bool,
    ) -> Result<Vec<Arc<Class>>, &'static str> {
        let mut changed = Vec::new();
        // This counts how often the key of each first id has come, and marks every other id that has.
        let mut seen = vec![0u32; self.latest.len()];
        for (origin, mut class) in classes {
            limits::check_class(0, &class.name)?;
            class.id = self.id_for((class.name.as_str().into(), origin.into()), &mut seen)?;
            changed.extend(self.keep(class));
        }
        for id in (0..seen.len()).filter(|&id| seen[id] == 0) {
            let was = &self.latest[id];
            changed.extend(self.keep(if partial { unknown(was) } else { emptied(was) }));
        }
        Ok(changed)
    }

    fn id_for(
        &mut self,
        key: (Box<str>, Box<str>),
        seen: &mut Vec<u32>,
    ) -> Result<u32, &'static str> {
        let new_id = || limits::check_class_count(seen.len() + 1).map(|()| seen.len() as u32);
        let first = match self.first_ids.entry(key) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => *entry.insert(new_id()?),
        };
        let mut id = first;
        if let Some(&earlier @ 1..) = seen.get(first as usize) {
            let later = self.later_ids.entry(first).or_default();
            if later.len() < earlier as usize {
                later.push(new_id()?);
            }
            id = later[earlier as usize - 1];
        }
        seen.resize(seen.len().max(id as usize + 1), 0);
        seen[id as usize] = seen[id as usize].max(u32::from(id != first));
        seen[first as usize] += 1;
        Ok(id)
    }

    /// Returns `class` if it is new or has changed.
    fn keep(&mut self, class: Class) -> Option<Arc<Class>> {
        let at = class.id as usize;
        match self.latest.get_mut(at) {
            Some(was) if **was == class => return None,
            Some(was) => *was = Arc::new(class),
            None => self.latest.push(Arc::new(class)),
        }
        Some(self.latest[at].clone())
    }
}

fn unknown(class: &Class) -> Class {
    Class {
        id: class.id,
        name: class.name.clone(),
        accuracy: Some(Default::default()),
        ..Class::default()
    }
}

/// Returns the same measures, all zero.
fn emptied(class: &Class) -> Class {
    let zero = Some(Tally::default());
    let mut spaces = class.spaces.clone();
    if let Some(spaces) = &mut spaces {
        (spaces.new.live, spaces.old.live) = (zero, zero);
    }
    Class {
        before: class.before.and(zero),
        live: zero,
        spaces,
        sizes: class.sizes.map(|_| Default::default()),
        dead_sizes: class.dead_sizes.map(|_| Default::default()),
        over_allocated: class.over_allocated.as_ref().map(|_| Default::default()),
        accuracy: None,
        ..unknown(class)
    }
}
