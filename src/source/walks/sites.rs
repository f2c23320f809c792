//! Gives the holders and the classes of a walk the lines that allocated their sampled objects.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::{SampledObject, Samples, Site, Tally};
use crate::walk::Walked;

const MAX_SITES_OF_A_HOLDER: usize = 3;
const MAX_SITES_OF_A_CLASS: usize = 6;

pub(in crate::source) struct Finished {
    pub walked: Walked,
    /// The walk looked for these objects.
    pub samples: Samples,
    /// These are the stacks of the samples, as people are to see them.
    pub stacks: Vec<Site>,
    /// A sample can have a second index into the stacks, of one with lines where its own has none.
    pub exact_stacks: Vec<Option<u32>>,
}

impl Finished {
    /// `later` lists the samples after the walk. A handle that has another stack by then was given to
    /// another object meanwhile, and is left out.
    pub(in crate::source) fn with_sites(self, later: &Samples) -> Walked {
        let Self {
            mut walked,
            samples,
            stacks,
            exact_stacks,
        } = self;
        let stacks_later =
            (later.objects.iter()).map(|object| (object.handle, object.stack as usize));
        let stacks_later = FxHashMap::from_iter(stacks_later);
        let lasting = samples.objects.iter().enumerate().map(|(at, object)| {
            let stack_later = later.stacks.get(*stacks_later.get(&object.handle)?)?;
            let is_same = samples.stacks.get(object.stack as usize)? == stack_later;
            is_same.then(|| (*object, exact_stacks.get(at).copied().flatten()))
        });
        let lasting = Vec::from_iter(lasting);
        let mut with_outside = lasting.clone();
        for (sample, &outside) in with_outside.iter_mut().zip(&walked.outside_of_sample) {
            if let Some((sample, _)) = sample {
                sample.bytes += sample.objects * outside as f32;
            }
        }
        for (at, site) in by_line(&with_outside, &stacks, &walked.holder_of_sample) {
            let sites = &mut walked.walk.holders[at].sites;
            add_if_large(sites, site, MAX_SITES_OF_A_HOLDER);
        }
        for (at, site) in by_line(&lasting, &stacks, &walked.class_of_sample) {
            add_if_large(&mut walked.classes[at].sites, site, MAX_SITES_OF_A_CLASS);
        }
        walked
    }
}

/// Adds up the samples that have one owner and one line. Each sample comes with its exact stack.
///
/// Where some samples of one owner and one stack have exact stacks, they stand for the others too.
fn by_line(
    samples: &[Option<(SampledObject, Option<u32>)>],
    stacks: &[Site],
    owners: &[Option<u32>],
) -> Vec<(usize, Site)> {
    let owned = samples
        .iter()
        .zip(owners)
        .filter_map(|(&sample, &owner)| sample.zip(owner));
    let mut weights: FxHashMap<(u32, u32), (f32, f32)> = FxHashMap::default();
    for ((sample, exact), owner) in owned.clone() {
        let (of_all, of_exact) = weights.entry((owner, sample.stack)).or_default();
        *of_all += sample.bytes;
        *of_exact += exact.map_or(0.0, |_| sample.bytes);
    }
    let mut lines: BTreeMap<(u32, &str), Site> = BTreeMap::new();
    for ((sample, exact), owner) in owned {
        let (stack, scale) = match (exact, weights[&(owner, sample.stack)]) {
            (_, (_, 0.0)) => (sample.stack, 1.0),
            (Some(exact), (of_all, of_exact)) => (exact, of_all / of_exact),
            (None, _) => continue,
        };
        let stack = &stacks[stack as usize];
        if let Some(line) = stack.telling_frame() {
            let site = lines.entry((owner, line)).or_insert_with(|| stack.clone());
            // One sample says no more than that such objects exist.
            site.live += Tally {
                objects: (sample.objects * scale) as u64,
                bytes: (sample.bytes * scale) as u64,
                error: Some(1.0),
            };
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
