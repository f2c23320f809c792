//! The classes of a heap at one measurement, with only what trends need.

use std::sync::Arc;

use super::series::Timed;

/// Holds the numbers of one class at one measurement.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Point {
    pub bytes: f32,
    pub error: f32,
    pub generations: u32,
}

/// Holds the points of all classes, by their position. Most classes do not change from one
/// measurement to the next, so snapshots share the chunks in which nothing has changed.
#[derive(Clone)]
pub(super) struct Points(Arc<[Arc<[Point]>]>);

impl Points {
    const CHUNK: usize = 128;

    pub(super) fn new(points: &[Point], earlier: Option<&Self>) -> Self {
        let chunks = points
            .chunks(Self::CHUNK)
            .enumerate()
            .map(|(index, chunk)| {
                let shared = earlier.and_then(|earlier| earlier.0.get(index));
                shared
                    .filter(|shared| ***shared == *chunk)
                    .cloned()
                    .unwrap_or_else(|| chunk.into())
            });
        Self(chunks.collect())
    }

    fn get(&self, position: usize) -> Option<&Point> {
        self.0
            .get(position / Self::CHUNK)?
            .get(position % Self::CHUNK)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Point> {
        self.0.iter().flat_map(|chunk| chunk.iter())
    }
}

#[derive(Clone)]
pub(super) struct Snapshot {
    pub time_ns: u64,
    pub measurement: u64,
    /// The runtime's own count of its collections.
    pub collections: u64,
    /// This is the runtime's own total of long-lived memory. It is the old space, or without one
    /// the heap, or without that the process.
    pub lasting_bytes: Option<u64>,
    /// The share of the heap's limit that the latest collection left in use.
    pub fullness: Option<f64>,
    /// The sum over all classes.
    pub live_bytes: f64,
    /// Returns the excess of an upper bound over the runtime's total, which is known to be garbage.
    pub known_garbage: f64,
    pub points: Points,
}

impl Snapshot {
    pub(super) fn point(&self, position: usize) -> Point {
        self.points.get(position).copied().unwrap_or_default()
    }

    /// Moves each class by the step that a census made, from `before` to `after`. The step is a
    /// correction of the count, so it must not show as a rise or a fall.
    pub(super) fn correct(&mut self, before: &[Point], after: &[Point]) {
        let corrected = after.iter().enumerate().map(|(position, after)| {
            let before = before.get(position).copied().unwrap_or_default();
            let point = self.point(position);
            let variance = point.error.powi(2) + after.error.powi(2) - before.error.powi(2);
            Point {
                bytes: point.bytes + (after.bytes - before.bytes),
                error: variance.max(0.0).sqrt(),
                generations: (point.generations.saturating_add(after.generations))
                    .saturating_sub(before.generations),
            }
        });
        self.points = Points::new(&Vec::from_iter(corrected), Some(&self.points));
        self.live_bytes = self.points.iter().map(|point| f64::from(point.bytes)).sum();
    }
}

impl Timed for Snapshot {
    fn time_ns(&self) -> u64 {
        self.time_ns
    }
}
