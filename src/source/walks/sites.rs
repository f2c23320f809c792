//! Gives the holders of a walk the lines that allocated their sampled objects.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::walker::Finished;
use crate::model::{Samples, Site, Tally};

const MAX_SITES: usize = 3;

/// `later` lists the samples after the walk. A handle that has another stack by then was given to
/// another object meanwhile, and is left out.
pub(super) fn tie(finished: &mut Finished, later: &Samples) {
    let Finished { walked, samples } = finished;
    let stacks_later = (later.objects.iter()).map(|object| (object.handle, object.stack as usize));
    let stacks_later = FxHashMap::from_iter(stacks_later);
    let mut lines: BTreeMap<(u32, &str), Site> = BTreeMap::new();
    for (object, &holder) in samples.objects.iter().zip(&walked.holder_of_sample) {
        let (Some(holder), Some(stack)) = (holder, samples.stacks.get(object.stack as usize))
        else {
            continue;
        };
        let stack_later = stacks_later
            .get(&object.handle)
            .and_then(|&at| later.stacks.get(at));
        let Some(line) = stack.telling_frame().filter(|_| stack_later == Some(stack)) else {
            continue;
        };
        let site = lines.entry((holder, line)).or_insert_with(|| stack.clone());
        // One sample says no more than that such objects exist.
        site.live += Tally {
            objects: object.objects as u64,
            bytes: object.bytes as u64,
            error: Some(1.0),
        };
    }
    for ((holder, _), site) in lines {
        let sites = &mut walked.walk.holders[holder as usize].sites;
        sites.push(site);
        sites.sort_by_key(|site| Reverse(site.live.bytes));
        sites.truncate(MAX_SITES);
    }
}
