//! The thread that reads one process. It keeps the history and the recording, and renews the metrics.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::metrics::{Labels, ProcessMetrics, Series, catalog};
use super::recordings::Recording;
use super::surge::Surge;
use super::{Service, log};
use crate::analysis::{Findings, History};
use crate::model::{Action, Message, Request};
use crate::report::cause::Cause;
use crate::source::{Attachment, Member, Obstacle, Unwatched};
use crate::support::lock;

/// A walk renews the metrics at once.
const RENEW_INTERVAL: Duration = Duration::from_secs(5);
/// A runtime sends a record each second. Old numbers would pass for good news, so they are dropped after this long.
const MAX_SILENCE: Duration = Duration::from_secs(60);

pub(super) struct Watch {
    pub began: Instant,
    latest: Arc<Mutex<Latest>>,
    thread: Option<JoinHandle<Unwatched>>,
}

#[derive(Default)]
struct Latest {
    series: Arc<Series>,
    /// This is `None` until the attach has had its turn.
    heard: Option<Instant>,
}

impl Watch {
    pub(super) fn start(member: Member, service: Arc<Service>) -> Self {
        let latest = Arc::<Mutex<Latest>>::default();
        let shared = latest.clone();
        let thread = std::thread::Builder::new().spawn(move || {
            let turn = lock(&service.attaching);
            if service.is_stopping.load(Ordering::Relaxed) {
                return Unwatched::new(Obstacle::Ended, "heaptop is stopping");
            }
            lock(&shared).heard = Some(Instant::now());
            let attachment = member.attach(&service.options);
            drop(turn);
            match attachment {
                Ok(attachment) => Unwatched::new(
                    Obstacle::Ended,
                    read(attachment, &member, &service, &shared),
                ),
                Err(error) => Unwatched::new(Obstacle::Refused, error.cause()),
            }
        });
        Self {
            began: Instant::now(),
            latest,
            thread: thread.ok(),
        }
    }

    /// Returns why the watch is over, if it is.
    pub(super) fn end(&mut self) -> Option<Unwatched> {
        if self
            .thread
            .as_ref()
            .is_some_and(|thread| !thread.is_finished())
        {
            return None;
        }
        let why = self.thread.take().and_then(|thread| thread.join().ok());
        Some(why.unwrap_or_else(|| {
            Unwatched::new(Obstacle::Ended, "heaptop's thread for it has failed")
        }))
    }

    pub(super) fn series(&self) -> Result<Arc<Series>, Unwatched> {
        let latest = lock(&self.latest);
        if latest
            .heard
            .is_some_and(|time| time.elapsed() > MAX_SILENCE)
        {
            return Err(Unwatched::new(
                Obstacle::Silent,
                "it has sent nothing for a minute",
            ));
        }
        Ok(latest.series.clone())
    }
}

/// Returns why the stream has ended.
fn read(
    mut attachment: Attachment,
    member: &Member,
    service: &Service,
    latest: &Mutex<Latest>,
) -> String {
    log(format_args!(
        "Watching {} ({}).",
        member.key.pid, member.program
    ));
    let mut recording = service
        .recordings
        .as_ref()
        .map(|recordings| recordings.begin(member));
    let mut history = History::default();
    let mut metrics = ProcessMetrics::default();
    let mut surge = Surge::default();
    let mut renew_at = Instant::now();
    loop {
        let message = attachment.source.next();
        if let Some(recording) = &mut recording {
            recording.write(&message);
        }
        history.apply(&message);
        let record = match message {
            Message::Description(description) => {
                history.forget_ended_heaps(&description);
                continue;
            }
            Message::Record(record) => record,
            Message::End(reason) => return reason,
        };
        let now = Instant::now();
        metrics.count(&record);
        if surge.calls_for_a_walk(&record, now) {
            for heap in history.heap_ids() {
                // A request fails only when the stream ends.
                let _ = attachment.remote.request(&Request::new(heap, Action::Walk));
            }
        }
        if record.walk.is_some() || renew_at <= now {
            let series = renew(&history, &mut metrics, member, service, recording.as_ref());
            *lock(latest) = Latest {
                series: Arc::new(series),
                heard: Some(now),
            };
            renew_at = now + RENEW_INTERVAL;
        }
    }
}

fn renew(
    history: &History,
    metrics: &mut ProcessMetrics,
    member: &Member,
    service: &Service,
    recording: Option<&Recording>,
) -> Series {
    let heaps = history.heap_ids().filter_map(|id| history.heap(id));
    let judged = Vec::from_iter(heaps.map(|heap| (heap, Findings::of(heap))));
    let mut causes = Vec::from_iter(
        judged
            .iter()
            .flat_map(|(heap, findings)| Cause::all(&history.description, heap, findings)),
    );
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.verdict()));
    if let Some(hook) = &service.hook {
        for cause in &causes {
            hook.consider(
                cause,
                member,
                &history.description,
                recording.and_then(Recording::path),
            );
        }
    }
    let mut series = metrics.series(member, history, &causes);
    if let Some(recording) = recording {
        series.set(
            &catalog::RECORDING,
            &Labels::of(member),
            f64::from(recording.path().is_some()),
        );
    }
    series
}
