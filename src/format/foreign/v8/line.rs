//! One line of V8's log.

use serde::{Deserialize, Serialize};

use super::stats::TypeStats;
use crate::format::foreign::labels::Labels;
use crate::model::SIZE_BUCKETS;

#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    pub isolate: String,
    pub id: u64,
    pub key: Key,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Key {
    Live,
    Dead,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Content {
    GcDescriptor {
        time: f64,
        #[serde(rename = "heaptop", skip_serializing_if = "Option::is_none")]
        labels: Option<Labels>,
        /// heaptop adds this field, which says how many lines of types follow.
        #[serde(skip_serializing_if = "Option::is_none")]
        types: Option<usize>,
    },
    BucketSizes {
        sizes: [u64; SIZE_BUCKETS],
    },
    InstanceTypeData {
        instance_type: u32,
        instance_type_name: String,
        #[serde(flatten)]
        stats: Box<TypeStats>,
    },
    #[serde(other)]
    Other,
}
