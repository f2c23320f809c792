//! The loaded classes, by their tags, and their fields, by the numbers that a search gives them.

use std::collections::BTreeSet;

use crate::agent::jvm::names::class_name;
use crate::agent::jvm::vm::{Frame, Jni, Jvmti, Local};

pub(super) struct Classes<'a> {
    pub jni: Jni,
    pub tags: Jvmti,
    /// Each class is tagged with its index here plus one. Holding the classes keeps them loaded.
    pub all: Vec<Local<'a>>,
    pub signatures: Vec<String>,
}

pub(super) struct DeclaredField {
    pub declared_in: String,
    pub name: String,
    pub signature: String,
}

impl<'a> Classes<'a> {
    pub(super) fn tag_all(jni: Jni, tags: Jvmti, frame: &'a Frame) -> Option<Self> {
        let all = tags.loaded_classes(frame)?;
        for (tag, &class) in (1..).zip(&all) {
            tags.set_tag(class, tag);
        }
        let signature = |&class: &Local| tags.signature(class).unwrap_or_default();
        Some(Self {
            jni,
            tags,
            signatures: all.iter().map(signature).collect(),
            all,
        })
    }

    pub(super) fn class(&self, tag: u32) -> Option<Local<'a>> {
        self.all.get((tag as usize).checked_sub(1)?).copied()
    }

    pub(super) fn with_signature(&self, signature: &str) -> Option<Local<'a>> {
        let at = self
            .signatures
            .iter()
            .position(|other| other == signature)?;
        Some(self.all[at])
    }

    pub(super) fn name(&self, tag: u32) -> String {
        let at = (tag as usize).checked_sub(1);
        at.and_then(|at| self.signatures.get(at))
            .map_or("?".into(), |signature| class_name(signature))
    }

    /// Returns for each tag whether its class extends the one with this signature.
    pub(super) fn extending(&self, frame: &Frame, signature: &str) -> Vec<bool> {
        let ancestor = self.with_signature(signature);
        let extends =
            |&class: &Local| ancestor.is_some_and(|ancestor| frame.extends(class, ancestor));
        [false]
            .into_iter()
            .chain(self.all.iter().map(extends))
            .collect()
    }

    /// JVMTI numbers the fields of all a class's interfaces first, and then those of the classes from
    /// `Object` down to it. Returns the second kind, each with its number.
    pub(super) fn fields(&self, tag: u32) -> Vec<(i32, DeclaredField)> {
        let tags = self.tags;
        let numbered = |frame: &Frame| {
            let lineage = std::iter::successors(self.class(tag), |&class| frame.superclass(class));
            let lineage = Vec::from_iter(lineage);
            let mut unvisited = lineage.clone();
            let mut seen = BTreeSet::new();
            let mut first = 0;
            while let Some(next) = unvisited.pop() {
                for interface in tags.interfaces(frame, next)? {
                    if seen.insert(tags.tag(interface)?) {
                        first += tags.fields(interface)?.len() as i32;
                        unvisited.push(interface);
                    }
                }
            }
            let mut fields = Vec::new();
            for class in lineage.into_iter().rev() {
                let declared_in = self.name(tags.tag(class)? as u32);
                for (name, signature) in tags.fields(class)? {
                    fields.push(DeclaredField {
                        declared_in: declared_in.clone(),
                        name,
                        signature,
                    });
                }
            }
            Some((first..).zip(fields).collect())
        };
        self.jni.in_frame(numbered).unwrap_or_default()
    }
}
