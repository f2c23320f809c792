//! Finds what holds the objects of a class, in one pause.

mod fields;
mod paths;
mod walk;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use self::paths::{ELEMENT, Path, PathId};
use self::walk::{Class, Walk};
use super::names::{class_name, is_primitive_array};
use super::rows::Rows;
use super::tools::Tools;
use super::vm::{Frame, Jni, Jvmti, Local, Via};
use crate::model::{Chain, Holders, clip_name};
use crate::schedule::Limit;

/// Paths with the same text are joined, so the search keeps more paths than it reports.
const WAYS: usize = 40;
const CHAINS: usize = 5;

/// The search ends with what it has found after `time_limit`, or once it is cancelled.
/// It returns `None` if it was not begun.
pub(super) fn find(
    Tools { vm, jni, jvmti, .. }: Tools,
    row: u32,
    time_limit: Duration,
    limit: &Limit,
) -> Option<Holders> {
    Jvmti::with_own_tags(vm, jni, |tags, frame| {
        let search = Search {
            jni,
            tags,
            classes: tags.loaded_classes(frame)?,
        };
        let wanted = |class: Local| Rows::known(jvmti, class).is_some_and(|known| known.id == row);
        search.run(frame, wanted, time_limit, limit)
    })
}

struct Search<'a> {
    jni: Jni,
    tags: Jvmti,
    /// Each class is tagged with its index here plus one. Holding the classes keeps them loaded.
    classes: Vec<Local<'a>>,
}

impl Search<'_> {
    fn run(
        &self,
        frame: &Frame,
        wanted: impl Fn(Local) -> bool,
        time_limit: Duration,
        limit: &Limit,
    ) -> Option<Holders> {
        let classes = self.describe_classes(frame, wanted);
        let name = self.name(classes.iter().position(|class| class.wanted).unwrap_or(0) as u32);
        if limit.is_cancelled() {
            return None;
        }
        let began = Instant::now();
        let must_stop = || limit.is_cancelled() || began.elapsed() > time_limit;
        let mut walk = Walk::new(&classes, &must_stop);
        if !self.tags.follow_references(&mut |edge| walk.follow(edge)) {
            return None;
        }
        let pause_ns = began.elapsed().as_nanos() as u64;

        let mut ways = Vec::from_iter(
            (0..=PathId::MAX)
                .zip(walk.found.iter().copied())
                .filter(|way| way.1 > 0),
        );
        ways.sort_by_key(|&(_, objects)| Reverse(objects));
        let mut joined: BTreeMap<Vec<String>, u64> = BTreeMap::new();
        for &(path, objects) in ways.iter().take(WAYS) {
            *joined
                .entry(self.links(walk.paths.get(path), &name))
                .or_default() += objects;
        }
        let mut chains = Vec::from_iter(
            joined
                .into_iter()
                .map(|(links, objects)| Chain { links, objects }),
        );
        chains.sort_by_key(|chain| Reverse(chain.objects));
        chains.truncate(CHAINS);
        Some(Holders {
            collections: 0,
            pause_ns,
            objects: walk.found.iter().sum(),
            partial: walk.gave_up,
            chains,
        })
    }

    fn describe_classes(&self, frame: &Frame, wanted: impl Fn(Local) -> bool) -> Vec<Class> {
        for (tag, &class) in (1..).zip(&self.classes) {
            self.tags.set_tag(class, tag);
        }
        let signatures = Vec::from_iter(
            self.classes
                .iter()
                .map(|&class| self.tags.signature(class).unwrap_or_default()),
        );
        let named = |name: &str| {
            signatures
                .iter()
                .position(|signature| signature == name)
                .map(|at| self.classes[at])
        };
        let reference = named("Ljava/lang/ref/Reference;");
        let soft = named("Ljava/lang/ref/SoftReference;");
        let wants_text = named("[B").is_some_and(&wanted);
        let describe = |(&class, signature): (&Local, &String)| {
            let extends = |ancestor: Option<Local>| {
                ancestor.is_some_and(|ancestor| frame.extends(class, ancestor))
            };
            let weak_field = || {
                let (first, names) = self
                    .jni
                    .in_frame(|frame| fields::numbered(self.tags, frame, class))?;
                Some((first + names.iter().position(|name| name == "referent")?) as i32)
            };
            Class {
                wanted: wanted(class),
                is_leaf: is_primitive_array(signature)
                    || (signature == "Ljava/lang/String;" && !wants_text),
                is_class: signature == "Ljava/lang/Class;",
                weak_field: (extends(reference) && !extends(soft))
                    .then(weak_field)
                    .flatten(),
            }
        };
        [Class::default()]
            .into_iter()
            .chain(self.classes.iter().zip(&signatures).map(describe))
            .collect()
    }

    fn class(&self, tag: u32) -> Option<Local<'_>> {
        self.classes.get((tag as usize).checked_sub(1)?).copied()
    }

    fn name(&self, tag: u32) -> String {
        self.class(tag)
            .and_then(|class| self.tags.signature(class))
            .map_or("?".into(), |signature| class_name(&signature))
    }

    fn field(&self, tag: u32, number: i32) -> String {
        let name = self.jni.in_frame(|frame| {
            let (first, names) = fields::numbered(
                self.tags,
                frame,
                self.class(tag).filter(|_| number != ELEMENT)?,
            )?;
            names.into_iter().nth((number as usize).checked_sub(first)?)
        });
        self.name(tag) + &name.map(|name| format!(".{name}")).unwrap_or_default()
    }

    fn links(&self, path: &Path, last: &str) -> Vec<String> {
        let root = path.root.map(|(via, class)| match via {
            Via::Static(field) => format!("static {}", self.field(class, field)),
            Via::PartOfClass => format!("class {}", self.name(class)),
            Via::Local(method) => {
                let class = self
                    .jni
                    .in_frame(|jni| self.tags.signature(self.tags.declaring_class(jni, method)?));
                let method = self.tags.method_name(method).unwrap_or_default();
                format!(
                    "local in {}.{method}",
                    class_name(&class.unwrap_or_default())
                )
            }
            Via::NativeLocal | Via::NativeGlobal => "native code".into(),
            Via::Thread => "thread".into(),
            _ => "the JVM".into(),
        });
        let steps = path
            .steps()
            .iter()
            .map(|step| self.field(step.class, step.field));
        let links = root
            .into_iter()
            .chain(path.gap.then(|| "…".into()))
            .chain(steps)
            .chain([last.to_owned()]);
        links.map(|link| clip_name(&link).to_owned()).collect()
    }
}
