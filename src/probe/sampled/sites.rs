//! The live samples of a class, added up by the stacks that allocated them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::sample::{Estimate, Sample};
use crate::model::Site;

const MAX_SITES: usize = 6;
/// A stack with this share of the bytes that have a stack gets its own row. A site with less than
/// the next constant is left out.
const OWN_ROW: f64 = 0.1;
const SMALLEST: f64 = 0.01;

/// See [`Site`].
#[derive(Default)]
pub(crate) struct Stack {
    pub frames: Vec<Arc<str>>,
    pub own_frame: Option<u32>,
    /// What a constructor allocates belongs to its object. So a holder's line is this one, which
    /// made that object.
    pub maker_frame: Option<u32>,
}

impl Stack {
    pub(super) fn as_site(&self) -> Site {
        Site {
            frames: self.frames.clone(),
            own_frame: self.own_frame,
            ..Site::default()
        }
    }

    /// Returns the stack as a list of [samples](crate::model::Samples) has it.
    pub(crate) fn for_holders(&self) -> Site {
        Site {
            own_frame: self.maker_frame,
            ..self.as_site()
        }
    }
}

#[derive(Default)]
pub(super) struct Sites<'a>(FxHashMap<*const Stack, (&'a Stack, Estimate)>);

impl<'a> Sites<'a> {
    pub(super) fn add<H>(&mut self, sample: &'a Sample<H>) {
        if let Some(stack) = sample.stack_of_object() {
            let (_, live) = self
                .0
                .entry(Arc::as_ptr(stack))
                .or_insert((stack, Estimate::default()));
            live.add_drawn_again(sample, sample.stack_chance.into());
        }
    }

    /// Returns the sites, largest first. One line of code that many callers reach would be lost
    /// among its stacks. So small stacks that agree up to that line are joined, and keep the frames
    /// that they share.
    pub(super) fn largest(&self) -> Vec<Site> {
        let all: f64 = self.0.values().map(|(_, live)| live.bytes).sum();
        let mut joined: BTreeMap<_, (&Stack, usize, Estimate)> = BTreeMap::new();
        for &(stack, live) in self.0.values() {
            let alone = live.bytes >= all * OWN_ROW;
            let line = stack
                .frames
                .len()
                .min(stack.own_frame.unwrap_or(0) as usize + 1);
            let key = (
                alone,
                if alone {
                    &stack.frames[..]
                } else {
                    &stack.frames[..line]
                },
            );
            let (first, shared, sum) =
                joined
                    .entry(key)
                    .or_insert((stack, usize::MAX, Estimate::default()));
            *shared = first
                .frames
                .iter()
                .zip(&stack.frames)
                .take(*shared)
                .take_while(|(a, b)| a == b)
                .count();
            *sum = sum.plus(live);
        }
        let large = joined
            .into_values()
            .filter(|(.., live)| live.bytes >= all * SMALLEST);
        let mut sites = Vec::from_iter(large.map(|(stack, shared, live)| Site {
            frames: stack.frames[..shared].to_vec(),
            own_frame: stack.own_frame,
            live: live.tally(),
        }));
        sites.sort_by_key(|site| Reverse(site.live.bytes));
        sites.truncate(MAX_SITES);
        sites.shrink_to_fit();
        sites
    }
}
