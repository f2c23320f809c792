//! Sends each frame and each stack to a monitor once, and names it by a number from then on.
//!
//! The numbers belong to one connection. So a monitor that joins late, or loses records, still has
//! the definition of every number that it gets.

use std::sync::Arc;

use minicbor::{Decode, Encode};
use rustc_hash::FxHashMap;

use crate::model::{Record, Site, Tally};

/// Past this many frames or stacks, both sides forget them all and number anew.
const MAX_IDS: usize = 8192;
/// A monitor refuses a target that defines more than this without starting anew.
const MAX_IDS_ACCEPTED: usize = 1 << 20;

/// The sites of one record, with the frames and stacks that are new in it.
#[derive(Default, Encode, Decode)]
#[cbor(map)]
pub(super) struct NumberedSites {
    /// Says whether the numbers start again at 0.
    #[n(0)]
    restarts: bool,
    /// Each gets the next number for a frame.
    #[n(1)]
    frames: Vec<String>,
    /// Each gets the next number for a stack.
    #[n(2)]
    stacks: Vec<NumberedStack>,
    /// Each has the index of a class in the record, and the sites of that class.
    #[n(3)]
    classes: Vec<(u32, Vec<NumberedSite>)>,
}

/// A stack can have any depth.
#[derive(Clone, PartialEq, Eq, Hash, Encode, Decode)]
struct NumberedStack {
    #[n(0)]
    frames: Vec<u32>,
    #[n(1)]
    own_frame: Option<u32>,
}

/// This is a map, so that more measures of a stack, such as its allocated bytes, can join `live`.
#[derive(Encode, Decode)]
#[cbor(map)]
struct NumberedSite {
    #[n(0)]
    stack: u32,
    #[n(1)]
    live: Tally,
}

/// The target's table of what one monitor has been sent.
#[derive(Default)]
pub(super) struct StackIds {
    /// The keys are copies. An agent frees a frame once nothing shares its text any more.
    frames: FxHashMap<Box<str>, u32>,
    stacks: FxHashMap<NumberedStack, u32>,
}

impl StackIds {
    /// Moves the sites out of the classes of `record`. Returns `None` if it has none.
    pub(super) fn take_sites(&mut self, record: &mut Arc<Record>) -> Option<NumberedSites> {
        if record.classes.iter().all(|class| class.sites.is_none()) {
            return None;
        }
        let restarts = self.frames.len().max(self.stacks.len()) >= MAX_IDS;
        if restarts {
            *self = Self::default();
        }
        let mut numbered = NumberedSites {
            restarts,
            ..NumberedSites::default()
        };
        for (index, class) in (0..).zip(&mut Arc::make_mut(record).classes) {
            if class.sites.is_some() {
                let sites = Arc::make_mut(class).sites.take().into_iter().flatten();
                let sites = sites
                    .map(|site| self.number(&site, &mut numbered))
                    .collect();
                numbered.classes.push((index, sites));
            }
        }
        Some(numbered)
    }

    fn number(&mut self, site: &Site, new: &mut NumberedSites) -> NumberedSite {
        let mut frames = Vec::with_capacity(site.frames.len());
        for frame in &site.frames {
            if !self.frames.contains_key(&**frame) {
                self.frames
                    .insert((**frame).into(), self.frames.len() as u32);
                new.frames.push(frame.to_string());
            }
            frames.push(self.frames[&**frame]);
        }
        let next = self.stacks.len() as u32;
        let entry = self.stacks.entry(NumberedStack {
            frames,
            own_frame: site.own_frame,
        });
        let stack = *entry.or_insert_with_key(|stack| {
            new.stacks.push(stack.clone());
            next
        });
        NumberedSite {
            stack,
            live: site.live,
        }
    }
}

/// The monitor's table of what it has been sent.
#[derive(Default)]
pub(super) struct StackTable {
    frames: Vec<Arc<str>>,
    stacks: Vec<NumberedStack>,
}

impl StackTable {
    /// Puts the sites back into the classes of `record`.
    pub(super) fn restore_sites(
        &mut self,
        numbered: NumberedSites,
        record: &mut Record,
    ) -> Result<(), &'static str> {
        const UNDEFINED: &str = "a site names a class, a stack or a frame that was not sent";
        if numbered.restarts {
            *self = Self::default();
        }
        self.frames
            .extend(numbered.frames.into_iter().map(Arc::from));
        self.stacks.extend(numbered.stacks);
        if self.frames.len().max(self.stacks.len()) > MAX_IDS_ACCEPTED {
            return Err("there are more than the limit of 1,048,576 frames or stacks");
        }
        for (index, sites) in numbered.classes {
            let sites: Option<Vec<Site>> = sites.iter().map(|site| self.site(site)).collect();
            let class = record.classes.get_mut(index as usize).ok_or(UNDEFINED)?;
            Arc::make_mut(class).sites = Some(sites.ok_or(UNDEFINED)?);
        }
        Ok(())
    }

    fn site(&self, site: &NumberedSite) -> Option<Site> {
        let stack = self.stacks.get(site.stack as usize)?;
        let frames = stack
            .frames
            .iter()
            .map(|&frame| self.frames.get(frame as usize).cloned());
        let frames = frames.collect::<Option<_>>()?;
        Some(Site {
            frames,
            own_frame: stack.own_frame,
            live: site.live,
        })
    }
}
