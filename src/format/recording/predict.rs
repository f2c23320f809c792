//! What each number of a class is expected to be, from its last record and the numbers before it.
//!
//! A class has about a hundred numbers, and the laws of the model leave a handful of them free. A
//! wrong guess costs bytes and never truth. But every guess is part of the file format: a change
//! here is a new format version.

use std::num::Wrapping;
use std::ops::{Add, Sub};

use super::columns::Coder;
use crate::model::{
    AGE_BUCKETS, Ages, Class, OverAllocation, SIZE_BUCKETS, Sizes, SpaceTallies, Spaces, Tally,
};

const ELDER: usize = AGE_BUCKETS - 1;

/// Returns the part of `class` that tagged fields carry.
pub(super) fn without_numbers(class: &Class) -> Class {
    Class {
        id: 0,
        name: class.name.clone(),
        before: None,
        live: None,
        allocated: None,
        freed: None,
        spaces: None,
        sizes: None,
        dead_sizes: None,
        over_allocated: None,
        subtypes: class.subtypes.clone(),
        survival: None,
        live_ages: None,
        generations: None,
        accuracy: class.accuracy,
        sites: class.sites.clone(),
        holders: class.holders.clone(),
        live_noise: class.live_noise,
        survival_bytes: class.survival_bytes,
    }
}

/// Returns whether [`without_numbers`] would give the same for both.
pub(super) fn differ_only_in_numbers(a: &Class, b: &Class) -> bool {
    (
        &a.name,
        &a.subtypes,
        a.accuracy,
        &a.sites,
        &a.holders,
        a.live_noise,
        &a.survival_bytes,
    ) == (
        &b.name,
        &b.subtypes,
        b.accuracy,
        &b.sites,
        &b.holders,
        b.live_noise,
        &b.survival_bytes,
    )
}

/// Passes the numbers of `given` through `coder`, and sets them in `now`.
pub(super) fn numbers(
    coder: &mut impl Coder,
    collected: bool,
    was: &Class,
    given: &Class,
    now: &mut Class,
) {
    let sample = Pair::of(was.allocated.or(was.live));
    let mut walk = Walk {
        coder,
        collected,
        size: sample.1.0.checked_div(sample.0.0).unwrap_or(0),
    };
    let [before, live, allocated, freed] =
        [was.before, was.live, was.allocated, was.freed].map(Pair::of);

    // In a steady state as many are born as died last time.
    let died = Pair::of(was.before.or(was.live)) - live;
    let births = walk.either(Pair(died.0, died.0 * Wrapping(walk.size)), Pair::default());
    now.allocated = walk.tally(was.allocated, given.allocated, allocated + births);
    let born = Pair::of(now.allocated) - allocated;
    now.before = walk.tally(was.before, given.before, walk.either(live + born, before));
    let born = now
        .before
        .map_or(born, |before| Pair::of(Some(before)) - live);

    walk.ages(was, given, now, born.0);
    let more = now
        .live_ages
        .zip(was.live_ages)
        .map(|(now, was)| sum(&now) - sum(&was));
    let more = more.unwrap_or_default();
    now.live = walk.tally(
        was.live,
        given.live,
        live + Pair(more, more * Wrapping(walk.size)),
    );
    let died = live + born - Pair::of(now.live);
    now.freed = walk.tally(was.freed, given.freed, walk.either(freed + died, freed));

    let had_spaces = was.spaces.as_deref();
    let spaces = walk.optional(had_spaces, given.spaces.as_deref(), |walk, was, given| {
        walk.spaces(was, given, now, Pair::of(now.allocated) - allocated)
    });
    match (&mut now.spaces, spaces) {
        (Some(reused), Some(spaces)) => **reused = spaces,
        (place, spaces) => *place = spaces.map(Box::new),
    }
    let usual = usual_bucket(was);
    now.sizes = walk.sizes(was.sizes, given.sizes, usual, Some(Pair::of(now.live).0));
    now.dead_sizes = walk.sizes(
        was.dead_sizes,
        given.dead_sizes,
        usual,
        collected.then_some(died.0),
    );
    let had_spare = was.over_allocated.as_deref();
    let spare = given.over_allocated.as_deref();
    now.over_allocated = walk.optional(had_spare, spare, |walk, was, given| {
        let bytes = walk.coder.number(given.bytes, was.bytes);
        Box::new(OverAllocation {
            bytes,
            sizes: walk.sizes(was.sizes, given.sizes, 0, None),
        })
    });
    now.generations = walk.optional(
        was.generations.as_ref(),
        given.generations.as_ref(),
        |walk, &was, &given| walk.coder.number(given.into(), was.into()) as u32,
    );
}

/// Holds a count of objects and their bytes.
#[derive(Clone, Copy, Default)]
struct Pair(Wrapping<u64>, Wrapping<u64>);

impl Pair {
    fn of(tally: Option<Tally>) -> Self {
        tally.map_or_else(Self::default, |tally| {
            Self(Wrapping(tally.objects), Wrapping(tally.bytes))
        })
    }
}

impl Add for Pair {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl Sub for Pair {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1)
    }
}

fn sum(counts: &[u64]) -> Wrapping<u64> {
    counts.iter().copied().map(Wrapping).sum()
}

/// Returns the fullest size bucket, of living and dead objects together. The last one wins a tie.
fn usual_bucket(class: &Class) -> usize {
    let [living, dead] = [class.sizes, class.dead_sizes].map(Option::unwrap_or_default);
    (0..SIZE_BUCKETS)
        .max_by_key(|&at| living[at].wrapping_add(dead[at]))
        .unwrap_or(0)
}

struct Walk<'a, C> {
    coder: &'a mut C,
    /// Says whether the record is of a collection.
    collected: bool,
    /// This is the mean size of the class's objects.
    size: u64,
}

impl<C: Coder> Walk<'_, C> {
    fn either<T>(&self, at_a_collection: T, otherwise: T) -> T {
        if self.collected {
            at_a_collection
        } else {
            otherwise
        }
    }

    /// What is absent counts as zeros.
    fn optional<T: Default, U>(
        &mut self,
        was: Option<&T>,
        given: Option<&T>,
        walk: impl FnOnce(&mut Self, &T, &T) -> U,
    ) -> Option<U> {
        (self
            .coder
            .number(given.is_some().into(), was.is_some().into())
            != 0)
            .then(|| {
                let zeros = T::default();
                walk(self, was.unwrap_or(&zeros), given.unwrap_or(&zeros))
            })
    }

    fn tally(&mut self, was: Option<Tally>, given: Option<Tally>, expected: Pair) -> Option<Tally> {
        let shape =
            |tally: Option<Tally>| tally.map_or(0, |tally| 1 + u64::from(tally.error.is_some()));
        let shape = self.coder.number(shape(given), shape(was));
        let was = was.unwrap_or_default();
        let given = given.unwrap_or_default();
        (shape != 0).then(|| {
            let objects = self.coder.number(given.objects, expected.0.0);
            let bytes = expected.1 + (Wrapping(objects) - expected.0) * Wrapping(self.size);
            let bytes = self.coder.number(given.bytes, bytes.0);
            let error = (shape != 1).then(|| {
                let [was, given] =
                    [was, given].map(|tally| u64::from(tally.error.unwrap_or(0.0).to_bits()));
                let high = self.coder.number(given >> 16, was >> 16);
                f32::from_bits(
                    (high << 16 | self.coder.number(given & 0xFFFF, was & 0xFFFF)) as u32,
                )
            });
            Tally {
                objects,
                bytes,
                error,
            }
        })
    }

    /// Each age's survivors move up by one, and the rest of that age have died.
    fn ages(&mut self, was: &Class, given: &Class, now: &mut Class, born: Wrapping<u64>) {
        let had = was.live_ages.unwrap_or_default();
        // An age that nothing reached last time is taken to be beyond the class's lifetime.
        let moving_up = |age: usize| if had[age] > 0 { had[age - 1] } else { 0 };
        now.live_ages = self.optional(
            was.live_ages.as_ref(),
            given.live_ages.as_ref(),
            |walk, _, given| {
                std::array::from_fn(|age| {
                    let expected = match age {
                        0 | 1 => had[age],
                        ELDER => had[age].wrapping_add(moving_up(age)),
                        _ => moving_up(age),
                    };
                    walk.coder
                        .number(given[age], walk.either(expected, had[age]))
                })
            },
        );

        let has = now.live_ages.unwrap_or_default().map(Wrapping);
        now.survival = self.optional(
            was.survival.as_ref(),
            given.survival.as_ref(),
            |walk, was, given| {
                let mut survival: Ages = *was;
                let mut next = |age: usize, more: Wrapping<u64>| {
                    let more = walk.either(more.0, 0);
                    survival[age] = walk.coder.number(given[age], was[age].wrapping_add(more));
                    Wrapping(survival[age].wrapping_sub(was[age]))
                };
                let gained = has[ELDER].0.saturating_sub(had[ELDER]);
                let elders = next(
                    ELDER,
                    Wrapping(if gained > 0 { gained } else { moving_up(ELDER) }),
                );
                for age in 0..ELDER {
                    let newborn = if age == 0 { born - has[0] } else { Wrapping(0) };
                    let survivors = if age + 1 == ELDER {
                        elders
                    } else {
                        has[age + 1]
                    };
                    next(age, Wrapping(had[age]) + newborn - survivors);
                }
                survival
            },
        );
    }

    /// The spaces add up to `class`, and the old one changes only by promotion.
    fn spaces(&mut self, was: &Spaces, given: &Spaces, class: &Class, born: Pair) -> Spaces {
        let (mut new, mut old) = <(SpaceTallies, SpaceTallies)>::default();
        let of = Pair::of;
        new.allocated = self.tally(
            was.new.allocated,
            given.new.allocated,
            of(was.new.allocated) + born,
        );
        old.allocated = self.tally(
            was.old.allocated,
            given.old.allocated,
            of(class.allocated) - of(new.allocated),
        );
        let unchanged = of(was.old.live) + of(old.allocated) - of(was.old.allocated);
        old.before = self.tally(was.old.before, given.old.before, unchanged);
        new.before = self.tally(
            was.new.before,
            given.new.before,
            of(class.before) - of(old.before),
        );
        let promoted = self.tally(was.promoted, given.promoted, of(was.promoted));
        old.live = self.tally(
            was.old.live,
            given.old.live,
            unchanged + of(promoted) - of(was.promoted),
        );
        new.live = self.tally(was.new.live, given.new.live, of(class.live) - of(old.live));
        old.freed = self.tally(
            was.old.freed,
            given.old.freed,
            of(old.allocated) + of(promoted) - of(old.live),
        );
        new.freed = self.tally(
            was.new.freed,
            given.new.freed,
            of(class.freed) - of(old.freed),
        );
        Spaces { new, old, promoted }
    }

    /// The `usual` bucket comes last, and takes what the others leave of `total`.
    fn sizes(
        &mut self,
        was: Option<Sizes>,
        given: Option<Sizes>,
        usual: usize,
        total: Option<Wrapping<u64>>,
    ) -> Option<Sizes> {
        self.optional(was.as_ref(), given.as_ref(), |walk, was, given| {
            let mut sizes = [0; SIZE_BUCKETS];
            for bucket in (1..SIZE_BUCKETS).map(|step| (usual + step) % SIZE_BUCKETS) {
                sizes[bucket] = walk.coder.number(given[bucket], was[bucket]);
            }
            let expected = total.map_or(was[usual], |total| (total - sum(&sizes)).0);
            sizes[usual] = walk.coder.number(given[usual], expected);
            sizes
        })
    }
}
