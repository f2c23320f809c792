//! Counts the whole heap in one pause, and picks objects to follow from then on.

use std::time::{Duration, Instant};

use super::hooks::{Event, Hooks};
use super::tools::Tools;
use super::vm::{Frame, Jvmti, Weak};
use crate::agent::guard::panic_if_told;
use crate::model::Tally;
use crate::probe::sampled::Sample;

/// A census picks this many objects, each with a chance in proportion to its size.
const SAMPLES: u64 = 12_000;
/// A census also picks the k-th object of a class with a chance of this number divided by k, so
/// that every class has samples. Chances are rounded to powers of two, which keeps the tags few.
const EACH_CLASS: u64 = 2;
const LEVELS: i64 = 48;
/// A sample's tag is minus this sum: 1, its level, and `LEVELS` if it was seen as an `int[]`.
const SAMPLE_TAGS: i64 = 2 * LEVELS;

pub(super) struct Census {
    pub counts: Vec<(u32, Tally)>,
    pub samples: Vec<Sample<Weak>>,
    pub pause: Duration,
}

pub(super) enum Outcome {
    Counted(Census),
    /// It stopped the program for this long, and was ended before it had counted everything.
    StoppedEarly(Duration),
    /// It was not begun, and may be tried again.
    Postponed,
    Refused,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Role {
    #[default]
    Ordinary,
    /// The tags of `Class` objects are in use as class tags, so these objects cannot be tracked.
    /// They count as living forever.
    Mirror,
    /// Before JDK 21, the gaps in the heap look like `int[]` objects, and a new object can take a
    /// gap's place.
    IntArray,
    /// A filler object only covers a gap in the heap.
    Filler,
}

#[derive(Clone, Copy, Default)]
struct Count {
    role: Role,
    all: Tally,
    /// This is the number of objects that the samples stand for, before they are scaled to add up
    /// to `all`.
    picked_objects: f64,
    picked_bytes: f64,
}

/// It sends an [`Event::Walk`], which tells the collections that came before it from those after.
///
/// The program goes on allocating while the census is prepared. So `time_limit` is asked at the
/// last moment, and `None` from it postpones the census. `is_cancelled` is asked during the pause.
pub(super) fn take(
    tools: Tools,
    hooks: &Hooks,
    heap_used: u64,
    time_limit: impl FnOnce() -> Option<Duration>,
    is_cancelled: impl Fn() -> bool,
) -> Outcome {
    let outcome = Jvmti::with_own_tags(tools.vm, tools.jni, |tags, frame| {
        count(
            tools,
            hooks,
            frame,
            tags,
            heap_used,
            time_limit,
            is_cancelled,
        )
    });
    outcome.unwrap_or(Outcome::Refused)
}

fn count(
    Tools { jni, jvmti, .. }: Tools,
    Hooks {
        sampler, events, ..
    }: &Hooks,
    frame: &Frame,
    tags: Jvmti,
    heap_used: u64,
    time_limit: impl FnOnce() -> Option<Duration>,
    is_cancelled: impl Fn() -> bool,
) -> Option<Outcome> {
    let classes = tags.loaded_classes(frame)?;
    let mut counts = Vec::with_capacity(classes.len());
    for (tag, &class) in (1..).zip(&classes) {
        tags.set_tag(class, tag);
        let role = match tags.signature(class).unwrap_or_default().as_str() {
            "Ljava/lang/Class;" => Role::Mirror,
            "[I" => Role::IntArray,
            other if other.contains("Ljdk/internal/vm/Filler") => Role::Filler,
            _ => Role::Ordinary,
        };
        counts.push(Count {
            role,
            ..Count::default()
        });
    }

    let Some(time_limit) = time_limit().filter(|_| !is_cancelled()) else {
        return Some(Outcome::Postponed);
    };
    let began = Instant::now();
    let must_stop = || is_cancelled() || began.elapsed() > time_limit;
    let interval = sampler.follows().then_some((heap_used / SAMPLES).max(1));
    let on_stop = || {
        panic_if_told("census");
        events.send(Event::Walk(sampler.count_pause()));
    };
    if !walk(tags, &mut counts, interval, must_stop, on_stop)? {
        return Some(Outcome::StoppedEarly(began.elapsed()));
    }
    // No collection can begin during this call, so a thread that needs one stands still for it too.
    let picked = tags.tagged(frame, &Vec::from_iter(-SAMPLE_TAGS..0))?;
    let mut census = Census {
        counts: Vec::new(),
        samples: Vec::new(),
        pause: began.elapsed(),
    };

    let mut ids = vec![0; classes.len()];
    let mut present = Vec::from_iter(
        counts
            .iter()
            .enumerate()
            .filter(|(_, count)| count.all.objects > 0),
    );
    // The number of rows is limited, so a class may have none.
    present.sort_by_key(|(_, count)| std::cmp::Reverse(count.all.bytes));
    for (at, count) in present {
        ids[at] = sampler.rows.of(jvmti, classes[at]).map_or(0, |row| row.id);
        census.counts.push((ids[at], count.all));
        if count.role == Role::Mirror {
            let Tally { objects, bytes, .. } = count.all;
            let size = bytes / objects;
            let weight = bytes as f64;
            census
                .samples
                .push(Sample::new(None, ids[at], size, objects as f64, weight));
        }
    }
    for (object, tag) in picked {
        let class_tag = frame.with_class_of(object, |class| tags.tag(class));
        let Some(at) = class_tag.and_then(position) else {
            continue;
        };
        let count = &counts[at];
        let code = -tag - 1;
        if (count.role == Role::IntArray) != (code >= LEVELS) || count.picked_objects == 0.0 {
            continue;
        }
        let (Some(size), Some(weak)) = (tags.size(object), jni.weak(object)) else {
            continue;
        };
        let weight = 2f64.powi((code % LEVELS) as i32);
        let objects = weight * count.all.objects as f64 / count.picked_objects;
        let bytes = weight * size as f64 * count.all.bytes as f64 / count.picked_bytes;
        census
            .samples
            .push(Sample::new(Some(weak), ids[at], size, objects, bytes));
    }
    Some(Outcome::Counted(census))
}

/// Returns the index in the counts of the class with this tag.
fn position(class_tag: i64) -> Option<usize> {
    usize::try_from(class_tag - 1).ok()
}

/// Counts every object and with an `interval` tags the picked ones. Returns whether it got to the end.
/// `on_stop` is called once the program stands still.
fn walk(
    tags: Jvmti,
    counts: &mut [Count],
    interval: Option<u64>,
    must_stop: impl Fn() -> bool,
    on_stop: impl FnOnce(),
) -> Option<bool> {
    let mut random = fastrand::Rng::new();
    let mut visited = 0u32;
    let mut in_time = true;
    let mut on_stop = Some(on_stop);
    let walked = tags.walk_heap(&mut |class_tag, size, tag| {
        if let Some(on_stop) = on_stop.take() {
            on_stop();
        }
        visited = visited.wrapping_add(1);
        if visited.is_multiple_of(1024) {
            in_time = !must_stop();
        }
        let count = position(class_tag).and_then(|at| counts.get_mut(at));
        let Some(count) = count.filter(|count| count.role != Role::Filler) else {
            return in_time;
        };
        count.all.objects += 1;
        count.all.bytes += size;
        let Some(interval) = interval else {
            return in_time;
        };
        let one_in = (interval / size.max(1))
            .min(count.all.objects / EACH_CLASS)
            .max(1);
        let level = one_in.ilog2().min(LEVELS as u32 - 1);
        if count.role != Role::Mirror && random.u64(..).trailing_zeros() >= level {
            *tag = -(1 + i64::from(level) + i64::from(count.role == Role::IntArray) * LEVELS);
            count.picked_objects += (1u64 << level) as f64;
            count.picked_bytes += (size << level) as f64;
        }
        in_time
    });
    walked.then_some(in_time)
}
