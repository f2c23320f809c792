//! The findings of a heap in one form, whether walks or class tables gave them.

use super::json::Json;
use super::{holders, verdict};
use crate::analysis::{Finding, Findings, HeapHistory, Suspect, Verdict};
use crate::model::{Class, Description, Pool};

pub(crate) struct Cause<'a> {
    /// This is the name of its heap.
    pub heap: &'a str,
    pub findings: &'a Findings,
    grower: Grower<'a>,
}

enum Grower<'a> {
    Holder(&'a Finding),
    Class(&'a Suspect, &'a Class),
}

impl<'a> Cause<'a> {
    /// Lists the holders that grow, the worst first. Without walks, it lists the classes that do.
    pub(crate) fn all(
        target: &'a Description,
        heap: &'a HeapHistory,
        findings: &'a Findings,
    ) -> Vec<Self> {
        let name = target
            .heap(heap.latest().heap)
            .map_or("", |info| &info.name);
        let cause = |grower| Self {
            heap: name,
            findings,
            grower,
        };
        if heap.walks.count > 0 || !findings.holders.is_empty() {
            return findings
                .holders
                .iter()
                .map(Grower::Holder)
                .map(cause)
                .collect();
        }
        let of_class =
            |suspect: &'a Suspect| Grower::Class(suspect, &heap.state.classes()[suspect.position]);
        findings.suspects.iter().map(of_class).map(cause).collect()
    }

    pub(crate) fn verdict(&self) -> Verdict {
        match self.grower {
            Grower::Holder(finding) => finding.verdict,
            Grower::Class(suspect, _) => suspect.verdict,
        }
    }

    pub(crate) fn bytes_per_second(&self) -> f64 {
        match self.grower {
            Grower::Holder(finding) => finding.bytes_per_second,
            Grower::Class(suspect, _) => suspect.bytes_per_second,
        }
    }

    pub(crate) fn memory(&self) -> Pool {
        match self.grower {
            Grower::Holder(finding) => finding.memory,
            Grower::Class(..) => Pool::Heap,
        }
    }

    /// Returns what a sentence calls the holder, the pool or the class.
    pub(crate) fn subject(&self) -> String {
        match self.grower {
            Grower::Holder(finding) => holders::subject(finding),
            Grower::Class(suspect, _) => suspect.name.clone(),
        }
    }

    /// Returns the links from a root to the holder. Where there is no holder, the subject is the only link.
    pub(crate) fn links(&self) -> Vec<String> {
        match self.grower {
            Grower::Holder(finding) if !finding.chain.is_empty() => holders::links(&finding.chain),
            _ => vec![self.subject()],
        }
    }

    pub(crate) fn line(&self) -> Option<String> {
        match self.grower {
            Grower::Holder(finding) => holders::line(finding),
            Grower::Class(suspect, _) => suspect.site.clone(),
        }
    }

    /// Returns false for memory that no object owns.
    pub(crate) fn can_have_a_line(&self) -> bool {
        !matches!(self.grower, Grower::Holder(finding) if finding.is_of_a_pool())
    }

    pub(crate) fn sentence(&self) -> String {
        match self.grower {
            Grower::Holder(finding) => holders::sentence(self.findings, finding),
            Grower::Class(suspect, _) => verdict::sentence(self.findings, suspect),
        }
    }
}

impl serde::Serialize for Cause<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.grower {
            Grower::Holder(finding) => Json((self.heap, finding)).serialize(serializer),
            Grower::Class(suspect, class) => {
                Json((self.heap, suspect, class)).serialize(serializer)
            }
        }
    }
}
