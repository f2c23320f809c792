//! Gives the holders and the classes of a walk the lines that allocated their sampled objects.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::{Samples, Site, Tally};
use crate::walk::Walked;

const MAX_SITES_OF_A_HOLDER: usize = 3;
const MAX_SITES_OF_A_CLASS: usize = 6;

pub(in crate::source) struct Finished {
    pub walked: Walked,
    /// The walk looked for these objects.
    pub samples: Samples,
    /// These are the stacks of the samples, as people are to see them.
    pub stacks: Vec<Site>,
}

impl Finished {
    /// `later` lists the samples after the walk. A handle that has another stack by then was given to
    /// another object meanwhile, and is left out.
    pub(in crate::source) fn with_sites(self, later: &Samples) -> Walked {
        let Self {
            mut walked,
            samples,
            stacks,
        } = self;
        let stacks_later =
            (later.objects.iter()).map(|object| (object.handle, object.stack as usize));
        let stacks_later = FxHashMap::from_iter(stacks_later);
        let lasting = samples.objects.iter().map(|object| {
            let stack_later = later.stacks.get(*stacks_later.get(&object.handle)?)?;
            if samples.stacks.get(object.stack as usize)? != stack_later {
                return None;
            }
            // One sample says no more than that such objects exist.
            let tally = Tally {
                objects: object.objects as u64,
                bytes: object.bytes as u64,
                error: Some(1.0),
            };
            Some((stacks.get(object.stack as usize)?, tally))
        });
        let lasting = Vec::from_iter(lasting);
        for (at, site) in by_line(&lasting, &walked.holder_of_sample) {
            let sites = &mut walked.walk.holders[at].sites;
            add_if_large(sites, site, MAX_SITES_OF_A_HOLDER);
        }
        for (at, site) in by_line(&lasting, &walked.class_of_sample) {
            add_if_large(&mut walked.classes[at].sites, site, MAX_SITES_OF_A_CLASS);
        }
        walked
    }
}

/// Adds up the samples that have one owner and one line.
fn by_line(samples: &[Option<(&Site, Tally)>], owners: &[Option<u32>]) -> Vec<(usize, Site)> {
    let mut lines: BTreeMap<(u32, &str), Site> = BTreeMap::new();
    for (&sample, &owner) in samples.iter().zip(owners) {
        if let Some(((stack, tally), owner)) = sample.zip(owner)
            && let Some(line) = stack.telling_frame()
        {
            let site = lines.entry((owner, line)).or_insert_with(|| stack.clone());
            site.live += tally;
        }
    }
    let sites = lines.into_iter();
    sites.map(|((at, _), site)| (at as usize, site)).collect()
}

fn add_if_large(sites: &mut Vec<Site>, site: Site, most: usize) {
    sites.push(site);
    sites.sort_by_key(|site| Reverse(site.live.bytes));
    sites.truncate(most);
}
