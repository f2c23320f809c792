//! What heaptop reads of the VM service's answers and events. Names with `_` are private to the VM,
//! so each may be missing.

use serde::Deserialize;

use crate::format::foreign::dart::HeapSpace;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Vm {
    pub version: String,
    pub pid: u32,
    /// The VM's own isolates are listed separately.
    pub isolates: Vec<Isolate>,
    #[serde(rename = "_currentRSS")]
    pub resident_bytes: Option<u64>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Isolate {
    pub id: String,
    pub name: String,
    pub isolate_group_id: String,
    #[serde(default)]
    pub is_system_isolate: bool,
}

#[derive(Deserialize)]
pub(super) struct Notice {
    pub event: Event,
}

#[derive(Deserialize)]
#[serde(tag = "kind")]
pub(super) enum Event {
    #[serde(rename = "GC")]
    Collection(Collection),
    #[serde(rename = "_Echo")]
    Echo(Echo),
}

#[derive(Deserialize)]
pub(super) struct Echo {
    pub text: String,
    /// It counts milliseconds, by the clock of the VM's machine.
    pub timestamp: u64,
}

/// Each isolate of a group tells of each of its collections.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Collection {
    pub isolate: Isolate,
    pub reason: Option<String>,
    pub gc_type: Option<String>,
    pub new: HeapSpace,
    pub old: HeapSpace,
}
