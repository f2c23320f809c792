//! The metrics of a process that does all it can to have many series.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{ProcessMetrics, encode};
use crate::analysis::testing::{Planted, walk_record};
use crate::analysis::{Findings, History};
use crate::model::{
    Accuracies, Class, Description, HeapInfo, Memory, Message, Pool, PoolSize, Tally,
};
use crate::report::cause::Cause;
use crate::source::Member;

const HEAPS: u32 = 12;

fn crowded_history() -> History {
    let mut history = History::default();
    let heap = |id| HeapInfo {
        id,
        ..HeapInfo::new(&format!("heap {id}"), Accuracies::default(), |_| None)
    };
    history.apply(&Message::Description(Arc::new(Description {
        heaps: (0..HEAPS).map(heap).collect(),
        ..Description::new("shop", "HotSpot 21 G1").with_naming()
    })));
    // Every second name differs from the others only past the length of a label.
    let name = |number: u32| {
        format!(
            "static \"A\"\n\\{}{number}",
            "x".repeat(300 * (number as usize % 2))
        )
    };
    let class = |id| {
        Arc::new(Class {
            id,
            name: name(id),
            live: Some(Tally::new(1, 5000 - u64::from(id))),
            ..Class::default()
        })
    };
    let pools = [
        Pool::Heap,
        Pool::Mapped,
        Pool::Code,
        Pool::Files,
        Pool::Native,
    ]
    .into_iter()
    .chain(Pool::OWNED);
    let pools = Vec::from_iter(pools.map(|pool| {
        PoolSize::new(pool, 9)
            .limited(Some(1 << 40))
            .counting("a", 1)
            .counting("b", 1)
            .counting("c", 1)
    }));
    for (step, heap) in (1..5).flat_map(|step| (0..HEAPS).map(move |heap| (step, heap))) {
        let holders =
            Vec::from_iter((0..40).map(|number| Planted::new(&name(number), 1, 5e6 * step as f64)));
        let mut message = walk_record(step * 14, &holders);
        if let Message::Record(record) = &mut message {
            let record = Arc::make_mut(record);
            record.heap = heap;
            record.classes = (0..1000).map(class).collect();
            Arc::make_mut(record.walk.as_mut().unwrap()).memory = Some(Memory::of(pools.clone()));
        }
        history.apply(&message);
    }
    history
}

#[test]
fn no_process_has_over_500_series_or_one_twice_and_names_stay_text() {
    let history = crowded_history();
    let heaps = history.heap_ids().map(|id| history.heap(id).unwrap());
    let judged = Vec::from_iter(heaps.map(|heap| (heap, Findings::of(heap))));
    let causes = Vec::from_iter(
        judged
            .iter()
            .flat_map(|(heap, findings)| Cause::all(&history.description, heap, findings)),
    );
    assert!(causes.len() > 100);
    let series =
        ProcessMetrics::default().series(&Member::of_service(String::new(), 0), &history, &causes);
    let page = encode(vec![Arc::new(series)]);
    let lines = Vec::from_iter(page.lines().filter(|line| !line.starts_with('#')));
    assert!((350..=500).contains(&lines.len()), "{}", lines.len());
    let names = BTreeSet::from_iter(lines.iter().map(|line| line.rsplit_once(' ').unwrap().0));
    assert_eq!(names.len(), lines.len());
    assert!(
        names
            .iter()
            .all(|name| name.starts_with("heaptop_") && name.ends_with("\"}"))
    );
    assert!(page.contains(r#"holder="static \"A\"\\n\\0""#), "{page}");
}
