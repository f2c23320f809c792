//! Keeps the statistics of one class.

use crate::model::{
    Accuracies, Ages, Class, Kind, Measure, OverAllocation, Sizes, SpaceTallies, Spaces, Subtype,
    Tally,
};
use crate::probe::misuse::{Fault, Faults};
use crate::probe::population::{ELDER, NEWBORN, Population, add_counts};
use crate::probe::report::{Event, Report};
use crate::probe::{Ageing, GENERATIONS_CAP, HeapConfig, Reporting, Space};

/// Holds what the statistics of each class need to know of one collection.
pub(super) struct Closing<'a> {
    /// This is `None` if the collection was never finished, so that it proves nothing dead.
    pub kind: Option<Kind>,
    /// Objects with this birth stamp reach the last age bucket in this collection.
    pub elder_stamp: u32,
    pub config: &'a HeapConfig,
    pub report: &'a Report,
    pub faults: &'a Faults,
}

impl Closing<'_> {
    fn tests(&self, space: Space) -> bool {
        self.kind
            .is_some_and(|kind| kind == Kind::Major || space == Space::New)
    }

    fn ages(&self, space: Space) -> bool {
        self.config
            .ageing
            .is_some_and(|how| how == Ageing::BirthStamps || self.tests(space))
    }

    fn reports_survivors(&self, space: Space) -> bool {
        self.config.reporting[space as usize] == Reporting::Survivors
    }
}

#[derive(Default)]
pub(super) struct ClassStatistics {
    pub id: u32,
    pub name: String,
    pub fixed_size: Option<u64>,
    spaces: [SpaceStatistics; 2],
    promoted: Tally,
    survival: Ages,
    dead_sizes: Sizes,
    /// The bytes that the last collection found dead.
    pub dead_bytes: u64,
    subtypes: Vec<SubtypeStatistics>,
}

#[derive(Default)]
struct SpaceStatistics {
    live: Population,
    before: Tally,
    allocated: Tally,
    freed: Tally,
    spare: Sighting,
}

struct SubtypeStatistics {
    id: u32,
    axis: String,
    name: String,
    spaces: [Sighting; 2],
}

/// Holds what markers saw in a space, which stands until a collection tests that space again.
#[derive(Default)]
struct Sighting {
    tally: Tally,
    sizes: Sizes,
}

impl Sighting {
    fn update(&mut self, closing: &Closing, event: Event, space: Space, id: u32) {
        if closing.tests(space) {
            *self = Self::default();
        }
        if let Some(row) = closing.report.get(event, space, id) {
            self.tally += row.tally();
            add_counts(&mut self.sizes, &row.sizes);
        }
    }
}

impl ClassStatistics {
    pub(super) fn new(id: u32, name: String, fixed_size: Option<u64>) -> Self {
        Self {
            id,
            name,
            fixed_size,
            ..Self::default()
        }
    }

    pub(super) fn add_subtype(&mut self, id: u32, axis: String, name: String) {
        self.subtypes.push(SubtypeStatistics {
            id,
            axis,
            name,
            spaces: Default::default(),
        });
    }

    pub(super) fn live(&self) -> Tally {
        self.total(|space| space.live.tally())
    }

    /// Returns whether a minor collection that reports nothing of this class could still change it.
    pub(super) fn has_new_objects(&self) -> bool {
        !self.spaces[Space::New as usize].live.is_empty()
    }

    /// Enters what happened since the last collection, which makes the `before` of the next.
    pub(super) fn catch_up(&mut self, report: &Report, faults: &Faults) {
        self.gain(report);
        for space in &mut self.spaces {
            space.live.admit_newborns();
        }
        self.lose(report, faults);
        for space in &mut self.spaces {
            space.before = space.live.tally();
        }
        (self.dead_sizes, self.dead_bytes) = Default::default();
    }

    /// Enters a collection. Returns the objects that died unreported, which are those that did not
    /// survive.
    pub(super) fn close(&mut self, closing: &Closing) -> Tally {
        let mut unreported = Tally::default();
        for space in Space::BOTH {
            if closing.tests(space) && closing.reports_survivors(space) {
                unreported += self.keep_survivors(space, closing);
            }
        }
        self.gain(closing.report);
        self.promote(closing);
        self.lose(closing.report, closing.faults);

        for space in Space::BOTH {
            let stats = &mut self.spaces[space as usize];
            if closing.ages(space) {
                // Where deaths are reported, every stamp is kept: any of them may be the last.
                let full = stats.live.elders.len() >= GENERATIONS_CAP as usize
                    && closing.reports_survivors(space);
                let stamped = closing.config.ageing == Some(Ageing::BirthStamps) && !full;
                self.survival[ELDER] += stats
                    .live
                    .grow_older(stamped.then_some(closing.elder_stamp));
            }
            stats.live.admit_newborns();
            stats.spare.update(closing, Event::Spare, space, self.id);
            for subtype in &mut self.subtypes {
                subtype.spaces[space as usize].update(closing, Event::Subtype, space, subtype.id);
            }
        }
        unreported
    }

    fn keep_survivors(&mut self, space: Space, closing: &Closing) -> Tally {
        let mut survivors = Population::default();
        for event in [Event::Survived, Event::Promoted] {
            if let Some(r) = closing.report.get(event, space, self.id) {
                survivors.add(r);
            }
        }
        let stats = &mut self.spaces[space as usize];
        let dead = stats.live.beyond(&survivors);
        let uncounted = survivors.beyond(&stats.live);
        if !uncounted.is_empty() {
            // The marker saw them, so it is the allocations that were missed.
            closing.faults.count(Fault::OverReported);
            stats.allocated += uncounted.tally();
        }
        stats.live = survivors;
        self.bury(space, &dead);
        dead.tally()
    }

    fn gain(&mut self, report: &Report) {
        for (space, stats) in Space::BOTH.into_iter().zip(&mut self.spaces) {
            let rows = [Event::Allocated, Event::Gained].map(|e| report.get(e, space, self.id));
            for row in rows.into_iter().flatten() {
                stats.live.add(row);
                stats.allocated += row.tally();
            }
        }
    }

    fn promote(&mut self, closing: &Closing) {
        let Some(row) = closing.report.get(Event::Promoted, Space::New, self.id) else {
            return;
        };
        let mut moved = self.take(Space::New, row, closing.faults);
        moved.elders.clone_from(&row.elders);
        self.promoted += moved.tally();
        if closing.ages(Space::New) && !closing.ages(Space::Old) {
            self.survival[ELDER] += moved.grow_older(None);
        }
        self.spaces[Space::Old as usize].live.add(&moved);
    }

    fn lose(&mut self, report: &Report, faults: &Faults) {
        for space in Space::BOTH {
            if let Some(row) = report.get(Event::Lost, space, self.id) {
                let lost = self.take(space, row, faults);
                self.spaces[space as usize].freed += lost.tally();
            }
            if let Some(row) = report.get(Event::Died, space, self.id) {
                let dead = self.take(space, row, faults);
                self.bury(space, &dead);
            }
        }
    }

    fn take(&mut self, space: Space, wanted: &Population, faults: &Faults) -> Population {
        let (taken, whole) = self.spaces[space as usize].live.remove(wanted);
        if !whole {
            faults.count(Fault::OverFreed);
        }
        taken
    }

    fn bury(&mut self, space: Space, dead: &Population) {
        self.spaces[space as usize].freed += dead.tally();
        self.dead_bytes = self.dead_bytes.saturating_add(dead.bytes);
        add_counts(&mut self.dead_sizes, &dead.sizes);
        // The oldest objects were counted when they reached the last age bucket.
        add_counts(&mut self.survival, &dead.ages[..ELDER]);
        add_counts(&mut self.survival, &dead.ages[NEWBORN..]);
    }

    fn total(&self, of: impl Fn(&SpaceStatistics) -> Tally) -> Tally {
        of(&self.spaces[0]) + of(&self.spaces[1])
    }

    /// Returns the class as a record shows it, or `None` if it has never had an object.
    pub(super) fn to_class(&self, accuracy: &Accuracies) -> Option<Class> {
        let allocated = Some(self.total(|space| space.allocated));
        let [new, old] = &self.spaces;
        let live_ages = both(new.live.live_ages(), &old.live.live_ages());
        let has = |measure| accuracy.has(measure);
        let tallies = |space: &SpaceStatistics| SpaceTallies {
            before: Some(space.before),
            live: Some(space.live.tally()),
            allocated: Some(space.allocated),
            freed: Some(space.freed),
        };
        (allocated != Some(Tally::default())).then(|| Class {
            id: self.id,
            name: self.name.clone(),
            before: Some(self.total(|space| space.before)),
            live: Some(self.live()),
            allocated,
            freed: Some(self.total(|space| space.freed)),
            spaces: has(Measure::Spaces).then(|| {
                let promoted = Some(self.promoted);
                Box::new(Spaces {
                    new: tallies(new),
                    old: tallies(old),
                    promoted,
                })
            }),
            sizes: has(Measure::Sizes).then(|| both(new.live.sizes, &old.live.sizes)),
            dead_sizes: has(Measure::DeadSizes).then_some(self.dead_sizes),
            over_allocated: has(Measure::OverAllocated).then(|| {
                let bytes = self.total(|space| space.spare.tally).bytes;
                let sizes = Some(both(new.spare.sizes, &old.spare.sizes));
                Box::new(OverAllocation { bytes, sizes })
            }),
            subtypes: has(Measure::Subtypes).then(|| {
                self.subtypes
                    .iter()
                    .map(|stats| stats.to_subtype(has(Measure::Sizes)))
                    .collect()
            }),
            survival: has(Measure::Survival).then_some(self.survival),
            live_ages: has(Measure::LiveAges).then_some(live_ages),
            generations: has(Measure::Generations).then(|| {
                let new = &new.live.elders;
                let old = &old.live.elders;
                let young = live_ages[..ELDER]
                    .iter()
                    .filter(|&&objects| objects > 0)
                    .count();
                let elders = old.len() + new.keys().filter(|at| !old.contains_key(at)).count();
                (young + elders).min(GENERATIONS_CAP as usize) as u32
            }),
            ..Class::default()
        })
    }
}

impl SubtypeStatistics {
    fn to_subtype(&self, with_sizes: bool) -> Subtype {
        let [new, old] = &self.spaces;
        Subtype {
            axis: self.axis.clone(),
            name: self.name.clone(),
            live: new.tally + old.tally,
            sizes: with_sizes.then(|| both(new.sizes, &old.sizes)),
        }
    }
}

fn both<const N: usize>(mut new: [u64; N], old: &[u64; N]) -> [u64; N] {
    add_counts(&mut new, old);
    new
}
