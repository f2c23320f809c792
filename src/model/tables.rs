//! Turns tables that each stand alone into what records carry: classes with ids, where they changed.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Class, Tally, limits};

#[derive(Default)]
pub(crate) struct Tables {
    /// By name, then by what tells namesakes apart, then by how many such came before in the table.
    ids: FxHashMap<(String, String), Vec<u32>>,
    /// By id.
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
        let (mut changed, mut listed) = (Vec::new(), vec![false; self.latest.len()]);
        let mut namesakes: FxHashMap<u32, usize> = FxHashMap::default();
        for (origin, mut class) in classes {
            limits::check_class(0, &class.name)?;
            let ids = self.ids.entry((class.name.clone(), origin)).or_default();
            let nth = ids.first().map_or(0, |first| namesakes.get(first).copied().unwrap_or(0));
            if nth == ids.len() {
                limits::check_class_count(listed.len() + 1)?;
                ids.push(listed.len() as u32);
                listed.push(false);
            }
            namesakes.insert(ids[0], nth + 1);
            class.id = ids[nth];
            listed[class.id as usize] = true;
            changed.extend(self.keep(class));
        }
        for id in (0..listed.len()).filter(|&id| !listed[id]) {
            let was = &self.latest[id];
            changed.extend(self.keep(if partial { unknown(was) } else { emptied(was) }));
        }
        Ok(changed)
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

/// The same measures, all zero.
fn emptied(class: &Class) -> Class {
    let (zero, mut spaces) = (Some(Tally::default()), class.spaces.clone());
    spaces.iter_mut().for_each(|it| (it.new.live, it.old.live) = (zero, zero));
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
