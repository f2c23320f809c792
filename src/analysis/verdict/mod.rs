//! What is growing, and whether it is a leak. `docs/finding-a-leak.md` gives the rules in words.

mod outside;
mod rise;
#[cfg(test)]
mod tests;
mod window;

use self::outside::outside_heap;
use self::window::Window;
use super::{HeapHistory, names, units};
use crate::model::{Accuracy, Measure, Site, printable};

/// Smaller rises are not worth a name.
const MIN_BYTES: f64 = 4096.0;
/// A cache that is filling looks like a leak, so major collections must find the rise this long.
const MIN_LEAK_SECONDS: f64 = 10.0;

/// The end of the evidence where the time left is from the rates of several suspects.
pub(crate) const TOGETHER: &str = " with the other suspects";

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
    /// The whole rise.
    bytes: f64,
    /// False where the records have only an order, so that the rate serves only to rank by.
    pub timed: bool,
    /// How many collections, or ticks where none come, the rise was seen over.
    pub over: u64,
    /// The share of those that its live objects were born in, where that is known.
    spread: Option<f64>,
    /// The rate, the span, and for the first suspect the time to the heap's limit, in words.
    pub evidence: String,
    /// The line of code that most of its live bytes with a known stack come from.
    pub site: Option<String>,
}

impl Suspect {
    pub(crate) fn sentence(&self) -> String {
        let from =
            self.site.as_deref().map(|frame| format!(", from {}", names::without_packages(frame)));
        let sentence = format!(
            "{} is {}: {}{}",
            self.name,
            self.verdict.word(),
            self.evidence,
            from.unwrap_or_default()
        );
        printable(&sentence).into_owned()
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
    /// Whether there were major collections enough for a leak to be called one.
    pub tested: bool,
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

        // Arrays and library classes grow because a class of the program's holds them.
        let may_be_holder = |it: &Suspect| {
            it.verdict == suspects[0].verdict
                && weight(it) >= weight(&suspects[0]) / 20.0
                && !names::is_building_block(&it.name)
        };
        if let Some(holder) = suspects.iter().position(may_be_holder) {
            suspects[..=holder].rotate_right(1);
        }

        let mut full_in = time_to_limit(heap, suspects.iter().map(|it| it.bytes_per_second).sum());
        if suspects.len() > 1 && !full_in.is_empty() {
            full_in += TOGETHER;
        }
        let unit = match heap.pauses.count() {
            _ if heap.is_snapshots() => "snapshots",
            0 => "records",
            _ => "collections",
        };
        let exact = heap.latest().accuracy.of(Measure::Live) == Some(Accuracy::Exact);
        for suspect in &mut suspects {
            suspect.site = main_site(heap, suspect.position);
            let (mark, rate) = (if exact { "" } else { "~" }, per_minute(suspect.bytes_per_second));
            // Growth over snapshots counts the first of them too.
            let over = suspect.over + u64::from(heap.is_snapshots());
            suspect.evidence = match suspect.timed {
                true => format!("{mark}{rate} over {over} {unit}{}", std::mem::take(&mut full_in)),
                false => {
                    format!("{mark}+{} over {over} {unit}", units::bytes(suspect.bytes as u64))
                }
            };
        }
        Self {
            suspects,
            outside_heap: outside_heap(heap.timeline.moments()),
            judged: !windows.is_empty(),
            tested: windows.iter().any(Window::can_convict),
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

    /// `positions` are in order.
    pub(crate) fn about(&self, positions: &[usize]) -> Option<&Suspect> {
        self.suspects.iter().find(|suspect| positions.binary_search(&suspect.position).is_ok())
    }
}

/// Several stacks can share their line.
fn main_site(heap: &HeapHistory, position: usize) -> Option<String> {
    let sites = heap.state.classes()[position]
        .sites
        .as_ref()
        .filter(|_| heap.latest().accuracy.has(Measure::Sites))?;
    let bytes = |frame: &&str| {
        let sharing = sites.iter().filter(|site| site.telling_frame() == Some(frame));
        sharing.map(|site| site.live.bytes).fold(0, u64::saturating_add)
    };
    sites.iter().filter_map(Site::telling_frame).max_by_key(bytes).map(str::to_owned)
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
