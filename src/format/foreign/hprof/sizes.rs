//! A dump gives no sizes, and does not say how the JVM laid out its objects. But most objects are
//! followed at once by another, so the gaps between their addresses tell both.

use rustc_hash::FxHashMap;

use super::classes::Classes;
use super::records::{Head, Shape, primitive};

/// The layout is chosen by this many objects.
const MAX_WITNESSES: usize = 100_000;
const MAX_ALIGNMENT: u64 = 256;
/// The JVM adds fields and padding to some classes. One object proves this much of them, and several prove more.
const SMALL_EXTRA: u64 = 16;
const LARGE_EXTRA: u64 = 512;
const SEVERAL: u32 = 3;
/// With fewer matches the objects are not in the order of their addresses, and a gap proves nothing.
const MIN_SHARE_OF_MATCHES: f64 = 0.9;
/// CMS gives even the smallest object this many bytes, which are not its size.
const MIN_BLOCK_OF_CMS: u64 = 24;

/// The numbers are the bytes of an instance's header, of a reference and of an array's header. The
/// default of a heap under 32 GB comes last, since the last of equals is chosen.
const LAYOUTS: [[u64; 3]; 8] = [
    [8, 8, 12],
    [8, 4, 12],
    [16, 4, 20],
    [16, 8, 20],
    [16, 4, 24],
    [16, 8, 24],
    [12, 8, 16],
    [12, 4, 16],
];

#[derive(Default)]
pub(super) struct Gaps {
    last: Option<Head>,
    /// Each bit that any address has is set.
    address_bits: u64,
    witnesses: Vec<(Shape, u64)>,
    /// This has the smallest gap after an instance of each class, and how often that was seen.
    smallest: FxHashMap<u64, (u64, u32)>,
}

#[derive(Clone, Copy)]
struct Layout {
    header: u64,
    reference: u64,
    array_header: u64,
    alignment: u64,
}

pub(super) struct Sizes {
    layout: Layout,
    smallest: FxHashMap<u64, (u64, u32)>,
}

impl Gaps {
    #[inline]
    pub(super) fn add(&mut self, next: &Head) {
        self.address_bits |= next.id;
        let Some(last) = self.last.replace(*next) else {
            return;
        };
        let gap = next.id.wrapping_sub(last.id);
        if self.witnesses.len() < MAX_WITNESSES {
            self.witnesses.push((last.shape, gap));
        }
        if let Shape::Instance { class } = last.shape {
            let smallest = self.smallest.entry(class).or_insert((gap, 0));
            if gap < smallest.0 {
                *smallest = (gap, 0);
            }
            smallest.1 = smallest.1.saturating_add((gap == smallest.0).into());
        }
    }

    pub(super) fn sizes(self, classes: &Classes) -> Sizes {
        let alignment = 1 << (self.address_bits | MAX_ALIGNMENT).trailing_zeros();
        let layouts = LAYOUTS.map(|[header, reference, array_header]| Layout {
            header,
            reference,
            array_header,
            alignment,
        });
        let matches = |layout: &Layout| {
            let mut known = FxHashMap::default();
            let is_match = |&&(shape, gap): &&(Shape, u64)| match shape {
                Shape::Instance { class } => {
                    gap == *known
                        .entry(class)
                        .or_insert_with(|| layout.instance(classes, class))
                }
                array => gap == layout.array(array),
            };
            self.witnesses.iter().filter(is_match).count()
        };
        let layout = layouts
            .into_iter()
            .max_by_key(&matches)
            .unwrap_or(layouts[0]);
        let is_packed =
            matches(&layout) as f64 >= MIN_SHARE_OF_MATCHES * self.witnesses.len() as f64;
        Sizes {
            layout,
            smallest: if is_packed {
                self.smallest
            } else {
                FxHashMap::default()
            },
        }
    }
}

impl Layout {
    fn instance(&self, classes: &Classes, class: u64) -> u64 {
        let fields = classes
            .fields(class, 0)
            .map(|placed| placed.field.bytes(self.reference));
        (self.header + fields.sum::<u64>()).next_multiple_of(self.alignment)
    }

    #[inline]
    fn array(&self, shape: Shape) -> u64 {
        let (length, element) = match shape {
            Shape::Objects { length, .. } => (length, self.reference),
            Shape::Primitives { kind, length } => {
                (length, primitive(kind).map_or(1, |(_, bytes)| bytes))
            }
            Shape::Instance { .. } => (0, 1),
        };
        // Elements of eight bytes are aligned, and the rounding of the whole has the same effect.
        (self.array_header + length * element + self.alignment - 1) & !(self.alignment - 1)
    }
}

impl Sizes {
    pub(super) fn of_instance(&self, classes: &Classes, class: u64) -> u64 {
        let least = self.layout.instance(classes, class);
        let is_proven = |&&(gap, count): &&(u64, u32)| {
            let extra = if count >= SEVERAL {
                LARGE_EXTRA
            } else {
                SMALL_EXTRA
            };
            gap > MIN_BLOCK_OF_CMS && (least..=least + extra).contains(&gap)
        };
        self.smallest
            .get(&class)
            .filter(is_proven)
            .map_or(least, |&(gap, _)| gap)
    }

    #[inline]
    pub(super) fn of_array(&self, shape: Shape) -> u64 {
        self.layout.array(shape)
    }

    /// The static fields of a class lie at the end of its `java.lang.Class` object.
    pub(super) fn of_statics(&self, classes: &Classes, class: u64) -> u64 {
        let statics = classes
            .dumps
            .get(&class)
            .into_iter()
            .flat_map(|dump| &dump.statics);
        statics
            .map(|(field, _)| field.bytes(self.layout.reference))
            .sum::<u64>()
            .next_multiple_of(self.layout.alignment)
    }
}
