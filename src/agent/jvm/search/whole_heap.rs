//! Sends a monitor every reference of the heap, and keeps none. The monitor finds the holders.

use std::sync::mpsc::TrySendError;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::classes::{Classes, DeclaredField};
use crate::agent::jvm::names::is_primitive_array;
use crate::agent::jvm::tools::Tools;
use crate::agent::jvm::vm::{Edge, Frame, Jvmti, Onward, Via, Weak};
use crate::ipc::search::{Batches, Legend, Link, Way};
use crate::probe::sampled::SampledStatistics;
use crate::schedule::{Limit, Outcome};

const BATCH_BYTES: usize = 64 << 10;
const FULL_QUEUE_DELAY: Duration = Duration::from_micros(200);

/// Says how a reference leads to its target. The number is the tag of the class or the thread that
/// the reference belongs to.
type WayKey = (Via, u32);

/// The search is stopped after `time_limit`, or once it is cancelled. The monitor then gets no legend.
pub(in crate::agent::jvm) fn send(
    Tools { vm, jni, .. }: Tools,
    statistics: &SampledStatistics<Weak>,
    batches: Batches,
    time_limit: Duration,
    limit: &Limit,
) -> Outcome {
    let outcome = Jvmti::with_own_tags(vm, jni, |tags, frame| {
        // Samples have the negative tags, classes the first positive ones, and threads the rest.
        let mut tag = 0;
        let samples = statistics.with_stacks(|sample| {
            tag -= 1;
            frame.with_object(sample, |object| tags.set_tag(object, tag));
            tag.unsigned_abs()
        });
        let classes = Classes::tag_all(jni, tags, frame)?;
        let mut threads = FxHashMap::default();
        for (tag, thread) in (classes.all.len() as u32 + 1..).zip(tags.threads(frame)?) {
            tags.set_tag(thread, tag.into());
            threads.insert(tag, tags.thread_name(frame, thread).unwrap_or_default());
        }
        let is_leaf = classes
            .signatures
            .iter()
            .map(|text| is_primitive_array(text));
        let mut stream = Stream {
            is_leaf: [false].into_iter().chain(is_leaf).collect(),
            batches: &batches,
            batch: Vec::new(),
            ways: FxHashMap::default(),
            deadline: Instant::now() + time_limit,
            limit,
            has_addresses: true,
            is_whole: true,
        };
        let began = Instant::now();
        if limit.is_cancelled() || !tags.follow_references(&mut |edge| stream.follow(edge)) {
            return None;
        }
        let pause = began.elapsed();
        if !stream.has_addresses {
            let reason = "this JVM does not tell where its objects are".into();
            return Some(Outcome::Failed {
                reason,
                cost: pause,
            });
        }
        if !stream.is_whole {
            return Some(Outcome::StoppedEarly(pause));
        }
        let legend = Legend {
            samples,
            ..legend(&classes, frame, &threads, stream.ways)
        };
        let rest = [
            stream.batch,
            Link::LAST.into(),
            minicbor::to_vec(legend).ok()?,
        ];
        // A monitor that has gone needs no answer, and one that has stopped is soon dropped.
        let _ = batches.send(rest.concat());
        Some(Outcome::paused(pause))
    });
    outcome.unwrap_or_else(|| Outcome::failed("the JVM refused the search"))
}

struct Stream<'a> {
    /// The index is the tag of a class. The objects of a leaf class have no references.
    is_leaf: Vec<bool>,
    batches: &'a Batches,
    batch: Vec<u8>,
    ways: FxHashMap<WayKey, u32>,
    deadline: Instant,
    limit: &'a Limit,
    has_addresses: bool,
    is_whole: bool,
}

impl Stream<'_> {
    fn follow(&mut self, edge: &Edge) -> Onward {
        let Some((from, to)) = edge.addresses else {
            self.has_addresses = false;
            return Onward::Stop;
        };
        let is_class = |tag: i64| (1..self.is_leaf.len() as i64).contains(&tag);
        let key = match edge.via {
            Via::OwnClass => return Onward::Follow,
            // The agent holds every class, and that is how the monitor learns where each one is.
            Via::NativeLocal if is_class(edge.to_tag) => (Via::OwnClass, edge.to_tag),
            Via::Local(_) | Via::NativeLocal => (Via::NativeLocal, edge.thread_tag),
            Via::Thread => (edge.via, edge.to_tag),
            Via::Field(_) => (edge.via, edge.from_class),
            Via::Static(_) => (edge.via, edge.from_tag),
            Via::Element(_) => (Via::Element(0), 0),
            other => (other, 0),
        };
        let next_way = self.ways.len() as u32;
        let link = Link {
            from,
            to,
            way: *self
                .ways
                .entry((key.0, key.1.max(0) as u32))
                .or_insert(next_way),
            class: edge.to_class as u32,
            words: (edge.to_bytes / 8) as u32,
            sample: edge.to_tag.min(0).unsigned_abs() as u32,
        };
        link.write(&mut self.batch);
        if self.batch.len() >= BATCH_BYTES && !self.flush() {
            self.is_whole = false;
            Onward::Stop
        } else if self.is_leaf.get(link.class as usize) == Some(&true) {
            Onward::Skip
        } else {
            Onward::Follow
        }
    }

    /// The program stands still meanwhile, so this waits for the monitor only as long as it may.
    fn flush(&mut self) -> bool {
        let mut batch = std::mem::replace(&mut self.batch, Vec::with_capacity(BATCH_BYTES));
        while Instant::now() < self.deadline && !self.limit.is_cancelled() {
            match self.batches.try_send(batch) {
                Err(TrySendError::Full(unsent)) => batch = unsent,
                outcome => return outcome.is_ok(),
            }
            std::thread::sleep(FULL_QUEUE_DELAY);
        }
        false
    }
}

fn legend(
    classes: &Classes,
    frame: &Frame,
    threads: &FxHashMap<u32, String>,
    ways: FxHashMap<WayKey, u32>,
) -> Legend {
    let is_reference = classes.extending(frame, "Ljava/lang/ref/Reference;");
    let is_soft = classes.extending(frame, "Ljava/lang/ref/SoftReference;");
    let mut ways = Vec::from_iter(ways);
    ways.sort_unstable_by_key(|&((_, tag), _)| tag);
    let mut named = Vec::new();
    for of_one_tag in ways.chunk_by(|(a, _), (b, _)| a.1 == b.1) {
        let ((_, tag), _) = of_one_tag[0];
        let mut fields = None;
        let mut field = |number, is_static| {
            let fields = fields.get_or_insert_with(|| FxHashMap::from_iter(classes.fields(tag)));
            let field = fields.remove(&number);
            field.map_or(Way::Other, |field| {
                way_of(field, is_static, is_soft[tag as usize])
            })
        };
        let thread = || {
            threads
                .get(&tag)
                .map_or("(unnamed)", String::as_str)
                .to_owned()
        };
        for &((via, _), index) in of_one_tag {
            let way = match via {
                Via::OwnClass => Way::Mirror(tag),
                Via::Field(number) => field(number, false),
                Via::Static(number) => field(number, true),
                Via::Element(_) => Way::Element,
                Via::Loader => Way::Loader,
                Via::PartOfClass => Way::PartOfClass,
                Via::Local(_) | Via::NativeLocal => Way::Local(thread()),
                Via::NativeGlobal => Way::NativeGlobal,
                Via::Thread => Way::Thread(thread()),
                Via::OtherRoot => Way::Other,
            };
            named.push((index, way));
        }
    }
    named.sort_unstable_by_key(|&(index, _)| index);
    Legend {
        classes: (0..)
            .map(|tag| classes.name(tag))
            .zip(is_reference)
            .collect(),
        ways: named.into_iter().map(|(_, way)| way).collect(),
        ..Legend::default()
    }
}

fn way_of(field: DeclaredField, is_static: bool, is_soft: bool) -> Way {
    let DeclaredField {
        declared_in,
        name,
        signature,
    } = field;
    match (&*declared_in, &*name) {
        ("java.lang.ref.Reference", "referent") if is_soft => Way::SoftReferent,
        ("java.lang.ref.Reference", "referent" | "discovered") => Way::Weak,
        _ => Way::Field {
            declared_in,
            name,
            signature,
            is_static,
        },
    }
}
