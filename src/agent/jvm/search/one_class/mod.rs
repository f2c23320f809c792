//! Finds the chains to the objects of one class. This serves a monitor that cannot take in the
//! references of the whole heap: one of the first release, or one that has too little memory.

mod paths;
mod walk;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use self::paths::{Path, PathId};
use self::walk::{Class, Walk};
use super::classes::Classes;
use crate::agent::jvm::names::{class_name, is_primitive_array};
use crate::agent::jvm::rows::Rows;
use crate::agent::jvm::tools::Tools;
use crate::agent::jvm::vm::{Frame, Jvmti, Local, Via};
use crate::model::{Chain, Holders, clip_name};
use crate::schedule::Limit;

/// Paths with the same text are joined, so the search keeps more paths than it reports.
const WAYS: usize = 40;
const CHAINS: usize = 5;

/// The search ends with what it has found after `time_limit`, or once it is cancelled.
/// It returns `None` if it was not begun.
pub(in crate::agent::jvm) fn find(
    Tools { vm, jni, jvmti, .. }: Tools,
    row: u32,
    time_limit: Duration,
    limit: &Limit,
) -> Option<Holders> {
    Jvmti::with_own_tags(vm, jni, |tags, frame| {
        let classes = Classes::tag_all(jni, tags, frame)?;
        let wanted = |class: Local| Rows::known(jvmti, class).is_some_and(|known| known.id == row);
        classes.search(frame, wanted, time_limit, limit)
    })
}

impl Classes<'_> {
    fn search(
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
        let is_reference = self.extending(frame, "Ljava/lang/ref/Reference;");
        let is_soft = self.extending(frame, "Ljava/lang/ref/SoftReference;");
        let wants_text = self.with_signature("[B").is_some_and(&wanted);
        let mut classes = vec![Class::default()];
        for (&class, signature) in self.all.iter().zip(&self.signatures) {
            let tag = classes.len();
            let weak_field = || {
                let mut fields = self.fields(tag as u32).into_iter();
                Some(fields.find(|(_, field)| field.name == "referent")?.0)
            };
            classes.push(Class {
                wanted: wanted(class),
                is_leaf: is_primitive_array(signature)
                    || (signature == "Ljava/lang/String;" && !wants_text),
                is_class: signature == "Ljava/lang/Class;",
                weak_field: (is_reference[tag] && !is_soft[tag])
                    .then(weak_field)
                    .flatten(),
            });
        }
        classes
    }

    fn field(&self, tag: u32, number: i32) -> String {
        let mut fields = self.fields(tag).into_iter();
        match fields.find(|field| field.0 == number) {
            Some((_, field)) => format!("{}.{}", self.name(tag), field.name),
            None => self.name(tag),
        }
    }

    fn links(&self, path: &Path, last: &str) -> Vec<String> {
        let root = path.root.map(|(via, class)| match via {
            Via::Static(field) => format!("static {}", self.field(class, field)),
            Via::Loader | Via::PartOfClass => format!("class {}", self.name(class)),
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
