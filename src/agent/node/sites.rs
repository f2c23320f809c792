//! Turns V8's profile into the samples for a walk, and keeps the cost of the profiler level.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::entry::{FRAME_SEPARATOR, is_constructor, landmark};
use super::vm::{Function, Profile};
use crate::agent::frames::stack_builder;
use crate::model::{SampledObject, Samples, clip_name};
use crate::probe::sampled::Author;

const INTERVALS: (u64, u64) = (32 << 10, 4 << 20);
const SAMPLES_PER_SECOND: f64 = 300.0;
/// A new interval costs all samples so far. So it goes up only by this factor or more, and down only
/// once it has been too long by the next factor for this time.
const MIN_RISE: u64 = 4;
const MIN_FALL: u64 = 8;
const CALM_TIME: Duration = Duration::from_secs(60);
const WINDOW: Duration = Duration::from_secs(1);
/// Listing the samples stops the thread, so they are kept to about this many.
const MAX_SAMPLES: usize = 60_000;

/// Chooses the mean number of bytes between samples.
pub(super) struct Interval {
    pub bytes: u64,
    /// A large heap raises this, so that its samples stay few.
    least: u64,
    window: (Instant, u64),
    /// The interval was last needed at this time.
    needed: Instant,
}

impl Interval {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            bytes: INTERVALS.0,
            least: INTERVALS.0,
            window: (now, 0),
            needed: now,
        }
    }

    /// Counts allocated bytes.
    pub(super) fn count(&mut self, now: Instant, bytes: u64) {
        self.window.1 += bytes;
        let (since, allocated) = self.window;
        let elapsed = now.duration_since(since);
        if elapsed < WINDOW {
            return;
        }
        self.window = (now, 0);
        let wanted = allocated as f64 / elapsed.as_secs_f64() / SAMPLES_PER_SECOND;
        let wanted = (wanted as u64).clamp(self.least, INTERVALS.1);
        if wanted * MIN_FALL > self.bytes {
            self.needed = now;
        }
        if wanted >= self.bytes * MIN_RISE || now.duration_since(self.needed) >= CALM_TIME {
            self.bytes = wanted;
            self.needed = now;
        }
    }

    pub(super) fn note_samples(&mut self, count: usize) {
        if count > MAX_SAMPLES {
            self.least = (self.bytes * MIN_RISE).min(INTERVALS.1);
            self.bytes = self.least;
        }
    }
}

fn author(function: &Function) -> Author {
    if function.file.is_empty() || function.file.starts_with("node:") {
        Author::Runtime
    } else if function.file.contains("/node_modules/") {
        Author::Library
    } else if is_constructor(&function.name) {
        Author::Constructor
    } else {
        Author::Program
    }
}

/// The monitor applies the source maps, and so makes the text of each frame.
pub(super) fn samples_of(profile: &Profile) -> Samples {
    let frame = |function: &Function| {
        let place = [function.line, function.column].map(|number| number.to_string());
        let parts = [
            clip_name(&function.name),
            &function.file,
            &place[0],
            &place[1],
        ];
        let text: Arc<str> = parts.join(&FRAME_SEPARATOR.to_string()).into();
        (text, author(function))
    };
    let frames = Vec::from_iter(profile.functions.iter().map(frame));
    let counts = [
        (landmark::MAJORS_SO_FAR, profile.majors),
        (landmark::PROFILER_RUN, profile.run),
    ];
    let mut list = Samples {
        landmarks: counts.map(|(name, count)| (name.into(), count)).into(),
        ..Samples::default()
    };
    let mut code_indices = FxHashMap::default();
    let mut stack_of_node = FxHashMap::default();
    let mut indices = FxHashMap::default();
    for (sample, code_stack) in profile.samples.iter().zip(&profile.code_stacks) {
        // V8 gives what no script has allocated to a made-up function, such as `(EXTERNAL)`.
        let is_made_up = |&(function, _): &(usize, _)| {
            let Function { name, file, .. } = &profile.functions[function];
            file.is_empty() && name.starts_with('(')
        };
        let node = profile.nodes.get(&sample.node);
        if node.is_some_and(|node| {
            is_made_up(node) && profile.nodes.get(&node.1).is_none_or(is_made_up)
        }) {
            continue;
        }
        let code_stack = code_stack.as_ref().map(|words| {
            *code_indices.entry(words.as_ptr()).or_insert_with(|| {
                list.code_stacks.push(words.to_vec());
                list.code_stacks.len() as u32 - 1
            })
        });
        let stack = *stack_of_node.entry(sample.node).or_insert_with(|| {
            let mut builder = stack_builder();
            // A sample can name a node that is not in the tree.
            let mut node = profile.nodes.get(&sample.node);
            while let Some(&(function, caller)) = node.filter(|_| !builder.is_complete()) {
                builder.push(function, frames[function].1);
                node = profile.nodes.get(&caller);
            }
            let stack = builder.finish(|function| frames[function].0.clone());
            *indices.entry(stack.frames.clone()).or_insert_with(|| {
                list.stacks.push(stack.for_holders());
                list.stacks.len() as u32 - 1
            })
        });
        list.objects.push(SampledObject {
            handle: sample.id,
            stack,
            objects: sample.count as f32,
            bytes: sample.count as f32 * sample.size as f32,
            code_stack,
        });
    }
    list
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_follows_a_burst_at_once_and_comes_down_only_after_a_calm() {
        let start = Instant::now();
        let mut interval = Interval::new(start);
        let mut after = |seconds: std::ops::Range<u64>, bytes_per_second| {
            for second in seconds {
                interval.count(start + Duration::from_secs(second), bytes_per_second);
            }
            interval.bytes
        };
        assert_eq!(after(1..10, 30 << 20), 32 << 10);
        assert_eq!(after(10..11, 300 << 20), 1 << 20);
        assert_eq!(after(11..200, 60 << 20), 1 << 20);
        assert_eq!(after(200..250, 1 << 20), 1 << 20);
        assert_eq!(after(250..270, 1 << 20), 32 << 10);
    }
}
