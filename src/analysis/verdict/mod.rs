//! What is growing, and whether it is a leak. `docs/finding-a-leak.md` gives the rules in words.

mod rise;
#[cfg(test)]
mod tests;

use self::rise::{Level, Rise, sustained};
use super::heap::Snapshot;
use super::{HeapHistory, Moment, units};
use crate::model::{Accuracy, Measure, printable};

/// Smaller rises are not worth a name.
const MIN_BYTES: f64 = 64.0 * 1024.0;
const MIN_SHARE_OF_CLASS: f64 = 0.02;
const MIN_MEASUREMENTS: usize = 8;
/// A cache that is filling looks like a leak, so major collections must find the rise this long.
const MIN_LEAK_SECONDS: f64 = 10.0;
const MIN_OUTSIDE_BYTES: f64 = 32.0 * 1024.0 * 1024.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    /// A sustained rise that major collections have not yet tested enough.
    Growing,
    /// One that they did not undo.
    Leaking,
}

impl Verdict {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Growing => "growing",
            Self::Leaking => "leaking",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Suspect {
    pub position: usize,
    pub name: String,
    pub verdict: Verdict,
    pub bytes_per_second: f64,
    /// How many collections, or ticks where none come, the rise was seen over.
    pub over: u64,
    /// The share of those that its live objects were born in, where that is known.
    spread: Option<f64>,
    /// The rate, the span, and the time to the heap's limit, in words.
    pub evidence: String,
}

impl Suspect {
    pub(crate) fn sentence(&self) -> String {
        format!("{} is {}: {}", printable(&self.name), self.verdict.word(), self.evidence)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Findings {
    /// The worst first.
    pub suspects: Vec<Suspect>,
    /// Set when resident memory climbs and the heap does not explain it.
    pub outside_heap: Option<String>,
    /// Whether there was enough history to find anything in.
    pub judged: bool,
}

impl Findings {
    pub(crate) fn of(heap: &HeapHistory) -> Self {
        let windows = Window::all(heap);
        let latest = heap.trend.items().last();
        let large =
            |&at: &usize| latest.is_some_and(|it| f64::from(it.point(at).bytes) >= MIN_BYTES);
        let mut suspects: Vec<Suspect> = (0..heap.tracks.len())
            .filter(large)
            // Of equal verdicts the last is taken, which has the longest window.
            .filter_map(|at| {
                windows.iter().filter_map(|it| it.judge(heap, at)).max_by_key(|it| it.verdict)
            })
            .collect();
        let weight = |it: &Suspect| it.bytes_per_second * (0.5 + it.spread.unwrap_or(0.5));
        suspects.sort_by(|a, b| b.verdict.cmp(&a.verdict).then(weight(b).total_cmp(&weight(a))));

        let full_in = time_to_limit(heap, suspects.iter().map(|it| it.bytes_per_second).sum());
        let unit = if heap.pauses.count() > 0 { "collections" } else { "records" };
        let exact = heap.latest().accuracy.of(Measure::Live) == Some(Accuracy::Exact);
        for suspect in &mut suspects {
            let (mark, rate) = (if exact { "" } else { "~" }, per_minute(suspect.bytes_per_second));
            suspect.evidence = format!("{mark}{rate} over {} {unit}{full_in}", suspect.over);
        }
        Self {
            suspects,
            outside_heap: outside_heap(heap.timeline.moments()),
            judged: !windows.is_empty(),
        }
    }

    /// What to say when nothing was found.
    pub(crate) fn all_clear(&self) -> &'static str {
        if self.judged {
            "No class is growing."
        } else {
            "Too few collections to tell what is growing."
        }
    }

    pub(crate) fn about(&self, positions: &[usize]) -> Option<&Suspect> {
        self.suspects.iter().find(|suspect| positions.contains(&suspect.position))
    }
}

/// The history from some moment until now.
struct Window<'a> {
    all: &'a [Snapshot],
    majors: &'a [Snapshot],
}

impl<'a> Window<'a> {
    /// Shortest first. The short ones catch a leak that began lately, the long ones a slow one.
    fn all(heap: &'a HeapHistory) -> Vec<Self> {
        let (trend, floors) = (heap.trend.items(), heap.floors.items());
        let (Some(first), Some(last)) = (trend.first(), trend.last()) else { return Vec::new() };
        let span = last.time_ns.saturating_sub(first.time_ns) as f64;
        let windows = [1.0 / 16.0, 0.25, 0.5, 0.8, 1.0].map(|share| {
            let start = last.time_ns.saturating_sub((span * share).ceil() as u64);
            let since = |all: &'a [Snapshot]| &all[all.partition_point(|it| it.time_ns < start)..];
            (share, Self { all: since(trend), majors: since(floors) })
        });
        // Many short looks at a long history would sooner or later see a rise in mere noise.
        let enough = |share: f64| if share > 0.5 { MIN_MEASUREMENTS } else { 2 * MIN_MEASUREMENTS };
        windows
            .into_iter()
            .filter(|(share, it)| it.all.len() >= enough(*share))
            .map(|(_, it)| it)
            .collect()
    }

    fn judge(&self, heap: &HeapHistory, position: usize) -> Option<Suspect> {
        let (all, majors) = (levels(self.all, position), levels(self.majors, position));
        let least = MIN_BYTES.max(MIN_SHARE_OF_CLASS * all.last()?.bytes);
        let [overall, tested] =
            [&all, &majors].map(|it| sustained(it).filter(|rise| rise.bytes >= least));
        let (first, last) = (self.all.first()?, self.all.last()?);
        let over = last.measurement - first.measurement;

        let (verdict, rise) = match (overall, tested) {
            // Garbage of the same class can hide the rise in all but the major collections.
            (_, Some(rise))
                if (overall.is_some() || majors.len() >= 7) && self.is_recent(&majors, &all) =>
            {
                let proven = self.convicts(heap, position, &majors, rise);
                (if proven { Verdict::Leaking } else { Verdict::Growing }, rise)
            }
            (Some(rise), _) if !was_undone(heap, position, &all, &majors, rise) => {
                (Verdict::Growing, rise)
            }
            _ => return None,
        };
        let births =
            last.point(position).generations.saturating_sub(first.point(position).generations);
        let counted = heap.latest().accuracy.has(Measure::Generations);
        Some(Suspect {
            position,
            name: heap.state.classes()[position].name.clone(),
            verdict,
            bytes_per_second: rise.per_second,
            over,
            spread: counted.then(|| (f64::from(births) / over as f64).min(1.0)),
            evidence: String::new(),
        })
    }

    /// Whether the major collections speak for the present: the class has not shrunk since, and
    /// has not stood still for a large part of the window.
    fn is_recent(&self, majors: &[Level], all: &[Level]) -> bool {
        let (Some(major), Some(first), Some(now)) = (majors.last(), all.first(), all.last()) else {
            return false;
        };
        let lately = now.seconds - major.seconds < (now.seconds - first.seconds) / 4.0;
        now.bytes >= major.bytes * 0.8
            && (lately || now.bytes > major.bytes * (1.0 + MIN_SHARE_OF_CLASS))
    }

    fn convicts(&self, heap: &HeapHistory, position: usize, majors: &[Level], rise: Rise) -> bool {
        let (Some(first), Some(last)) = (self.majors.first(), self.majors.last()) else {
            return false;
        };
        let long_enough =
            majors.len() >= 4 && seconds(last.time_ns) - seconds(first.time_ns) >= MIN_LEAK_SECONDS;

        // A leak's objects come from ever more collections. A set that is being replaced keeps level.
        let (then, now) = (first.point(position).generations, last.point(position).generations);
        let wanted = ((last.measurement - first.measurement) / 20).clamp(3, 20) as u32;
        let ages_agree = !heap.latest().accuracy.has(Measure::Generations)
            || now >= then.saturating_add(wanted)
            || heap.generations_cap.is_some_and(|cap| now >= cap);

        // Without a census, objects that replace uncounted ones look like growth. The runtime's own
        // total tells the two apart.
        let total = |at: &Snapshot| {
            Some(Level {
                seconds: seconds(at.time_ns),
                bytes: at.lasting_bytes? as f64,
                error: 0.0,
            })
        };
        let heap_agrees = !heap.latest().partial || {
            let totals: Vec<Level> = self.majors.iter().filter_map(total).collect();
            sustained(&totals).is_some_and(|total| total.bytes >= rise.bytes / 2.0)
        };
        long_enough && ages_agree && heap_agrees
    }
}

/// Whether major collections have shown that rises of this class are garbage.
fn was_undone(
    heap: &HeapHistory,
    position: usize,
    all: &[Level],
    majors: &[Level],
    rise: Rise,
) -> bool {
    let Some(start) = all.first() else { return false };
    let every_major = levels(heap.floors.items(), position);
    let kept_pace = |from: &Level, to: &Level| {
        to.bytes - from.bytes >= rise.per_second * (to.seconds - from.seconds) / 2.0
    };
    match (majors, &every_major[..]) {
        ([first, .., last], _) => !kept_pace(first, last),
        ([only], _) if !kept_pace(start, only) => true,
        // No two within the window, so the last two stand for it, if the class was busy then too.
        (_, [.., earlier, last]) => {
            let between = |level: &&Level| (earlier.seconds..last.seconds).contains(&level.seconds);
            let whole = levels(heap.trend.items(), position);
            let peak = whole.iter().filter(between).map(|level| level.bytes).fold(0.0, f64::max);
            !kept_pace(earlier, last) && peak - last.bytes >= rise.bytes / 2.0
        }
        _ => false,
    }
}

fn levels(snapshots: &[Snapshot], position: usize) -> Vec<Level> {
    let level = |at: &Snapshot| {
        let point = at.point(position);
        Level { seconds: seconds(at.time_ns), bytes: point.bytes.into(), error: point.error.into() }
    };
    snapshots.iter().map(level).collect()
}

fn seconds(time_ns: u64) -> f64 {
    time_ns as f64 / 1e9
}

fn per_minute(bytes_per_second: f64) -> String {
    format!("+{}/min", units::bytes((bytes_per_second * 60.0) as u64))
}

fn time_to_limit(heap: &HeapHistory, bytes_per_second: f64) -> String {
    let used = heap.timeline.moments().last().and_then(|moment| moment.after);
    let room = heap.latest().usage.limit.zip(used).map(|(limit, used)| limit.saturating_sub(used));
    room.map_or(String::new(), |room| {
        format!(
            ", heap full in ~{}",
            units::duration((room as f64 / bytes_per_second * 1e9) as u64)
        )
    })
}

fn outside_heap(moments: &[Moment]) -> Option<String> {
    let (first, last) = (moments.first()?, moments.last()?);
    [1.0, 0.5, 0.25].into_iter().find_map(|share| {
        let span = last.time_ns.saturating_sub(first.time_ns) as f64 * share;
        let start =
            moments.partition_point(|it| (last.time_ns.saturating_sub(it.time_ns) as f64) > span);
        let (earlier, window) = (&moments[..=start], &moments[start..]);
        let resident = |it: &Moment| {
            Some(Level { seconds: seconds(it.time_ns), bytes: it.resident? as f64, error: 0.0 })
        };
        let rise = sustained(&window.iter().filter_map(resident).collect::<Vec<_>>())?;

        // The heap adds to resident memory only where it writes to pages that it had never filled.
        let peak = |moments: &[Moment]| moments.iter().filter_map(|it| it.peak).max();
        let untouched = last.capacity.max(peak(window))?.saturating_sub(peak(earlier)?);
        let by_heap = untouched.min(last.allocated - window[0].allocated) as f64;
        let outside = rise.bytes - by_heap;
        (span >= MIN_LEAK_SECONDS * 1e9 && outside >= MIN_OUTSIDE_BYTES.max(rise.bytes / 2.0)).then(
            || {
                let (rate, span) = (per_minute(rise.per_second), units::duration(span as u64));
                format!("The growth is outside the heap: resident memory {rate} over {span}")
            },
        )
    })
}
