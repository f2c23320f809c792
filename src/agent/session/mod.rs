//! The agent's thread, which is the same for every runtime. A session serves monitors until the
//! last has gone, the program exits, or the agent panics.

mod queue;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use self::queue::{Hold, Inbox, Input};
pub(super) use self::queue::{Latch, Queue};
use super::guard::{self, guarded, has_panicked, panic_text};
use super::{failure, frames};
use crate::ipc::{Consent, MonitorEvent, Publisher, Ticket};
use crate::model::{Action, Description};
use crate::support::{debug, spawn};

/// A program that heaptop has started is held back for its monitor for at most this long.
const START_UP_TIMEOUT: Duration = Duration::from_secs(3);
/// A monitor that loaded the agent and was killed before it connected must not leave it running.
const FIRST_MONITOR_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const EXITED: &str = "the program has exited";

/// The library stays loaded, so this outlives a session.
static RUNNING: AtomicBool = AtomicBool::new(false);

/// What a runtime supplies to its session. All calls come on the agent's thread.
pub(super) trait Runtime {
    /// This is what the runtime's hooks send through the [`Queue`].
    type Event;

    fn on_event(&mut self, event: Self::Event);

    /// Answers a request, or hands it to a scheduler.
    fn on_request(&mut self, ticket: Ticket);

    /// Returns when [`on_deadline`](Self::on_deadline) is next needed.
    fn deadline(&self) -> Instant;

    /// This is called once the deadline has passed and no event is waiting.
    fn on_deadline(&mut self);

    /// Runs the jobs that its schedulers have ready. This follows each of the calls above.
    fn run_due_work(&mut self);

    /// Makes sure that [`Queue::wait_for_last_walk`] is called, if the runtime does not always do that.
    fn hook_exit(&mut self) {}

    /// Publishes the last record of a program that is exiting.
    fn on_exit(&mut self) {}

    /// Returns a reason of the runtime's own to end the session.
    fn end_reason(&self) -> Option<&'static str> {
        None
    }
}

pub(super) struct Session<E> {
    pub queue: Queue<E>,
    inbox: Inbox<E>,
    /// This holds a started program back until a monitor has sent its first requests.
    start_up_gate: Option<Hold>,
    exit_gate: ExitGate,
}

/// Holds a program that is about to exit, for as long as the monitor that asked wants that.
#[derive(Default)]
struct ExitGate {
    request: Option<Ticket>,
    hold: Option<(Hold, Consent)>,
}

/// What the thread that started a session gets.
pub(super) struct Started<E> {
    pub queue: Queue<E>,
    /// A program that heaptop has started waits on this, so that its first lines are watched too.
    pub start_up_gate: Latch,
}

pub(super) fn is_running() -> bool {
    RUNNING.load(Ordering::Acquire)
}

/// A forked child has none of the agent's threads, and so no session.
pub(super) fn forget_after_fork() {
    RUNNING.store(false, Ordering::Release);
}

/// Runs `body` on the agent's thread. Returns `None` if there is a session already, or no thread
/// can be started.
pub(super) fn start<E: Send + 'static>(
    body: impl FnOnce(&mut Session<E>) + Send + 'static,
) -> Option<Started<E>> {
    if RUNNING.swap(true, Ordering::AcqRel) {
        return None;
    }
    guard::reset();
    frames::keep_whole_stacks(false);
    failure::report("");
    let (mut session, started) = Session::new();
    let spawned = spawn("heaptop", move || {
        guarded(|| body(&mut session));
        report_panic();
        RUNNING.store(false, Ordering::Release);
    });
    if let Err(error) = spawned {
        failure::report(format_args!("it cannot start a thread: {error}"));
        RUNNING.store(false, Ordering::Release);
        return None;
    }
    Some(started)
}

/// Leaves the text of a panic for a monitor that has not been able to connect.
pub(super) fn report_panic() {
    if let Some(text) = panic_text() {
        failure::report(text);
    }
}

/// Lets monitors connect. Returns false, and leaves the cause for the monitor, if it cannot.
pub(super) fn listen(publisher: &Publisher) -> bool {
    let listening = publisher.listen();
    if let Err(error) = &listening {
        failure::report(format_args!(
            "it cannot open its socket under /tmp: {error}"
        ));
    }
    listening.is_ok()
}

/// Tells the monitors that the session is over, unless they have been told.
pub(super) fn close(publisher: &Publisher, reason: Option<&str>) {
    match panic_text() {
        Some(text) => publisher.close(&format!("the agent failed and detached: {text}")),
        None => publisher.close(reason.unwrap_or("the agent detached")),
    }
}

impl<E: Send + 'static> Session<E> {
    fn new() -> (Self, Started<E>) {
        let (queue, inbox) = queue::new();
        let (hold, start_up_gate) = Latch::new(START_UP_TIMEOUT);
        let started = Started {
            queue: queue.clone(),
            start_up_gate,
        };
        (
            Self {
                queue,
                inbox,
                start_up_gate: Some(hold),
                exit_gate: ExitGate::default(),
            },
            started,
        )
    }

    /// Makes a publisher whose monitors' requests come to this session.
    pub(super) fn publisher(&self, target: Description) -> Publisher {
        debug!(
            "the agent has started in {} on {}",
            target.program, target.runtime
        );
        let queue = self.queue.clone();
        Publisher::new(target, move |event| queue.send_from_monitor(event))
    }

    /// Runs the session to its end, and closes the stream.
    pub(super) fn serve(&mut self, publisher: &Publisher, runtime: &mut impl Runtime<Event = E>) {
        let reason = guarded(|| self.serve_until_end(publisher, runtime)).flatten();
        self.start_up_gate = None;
        self.exit_gate = ExitGate::default();
        close(publisher, reason);
    }

    fn serve_until_end(
        &mut self,
        publisher: &Publisher,
        runtime: &mut impl Runtime<Event = E>,
    ) -> Option<&'static str> {
        let mut awaits_monitor_until = Instant::now() + FIRST_MONITOR_TIMEOUT;
        while Instant::now() < awaits_monitor_until || !publisher.leave_if_unwatched() {
            let mut opens_gate = false;
            match self
                .inbox
                .receive(runtime.deadline().saturating_duration_since(Instant::now()))
            {
                Some(Input::Runtime(event)) => runtime.on_event(event),
                Some(Input::Monitor(MonitorEvent::CountChanged)) => {
                    awaits_monitor_until = Instant::now();
                }
                Some(Input::Monitor(MonitorEvent::Request(ticket))) => {
                    // The last of a monitor's first requests is for a census, or for a walk's samples.
                    opens_gate = matches!(ticket.request.action, Action::Census | Action::Samples);
                    if let Some(is_wanted) = ticket.request.whole_stacks {
                        frames::keep_whole_stacks(is_wanted);
                    }
                    match ticket.request.action {
                        Action::HoldExit => {
                            self.queue.hold_exit();
                            runtime.hook_exit();
                            self.exit_gate.request = Some(ticket);
                        }
                        Action::ReleaseExit => {
                            self.exit_gate.hold = None;
                            ticket.grant();
                        }
                        _ => runtime.on_request(ticket),
                    }
                }
                Some(Input::Ending(hold)) => {
                    if let Some(ticket) = self.exit_gate.request.take() {
                        self.exit_gate.hold = Some((hold, ticket.consent.clone()));
                        ticket.grant();
                    }
                }
                Some(Input::Exiting(_program_waits)) => {
                    runtime.on_exit();
                    close(publisher, Some(EXITED));
                    return None;
                }
                None => runtime.on_deadline(),
            }
            if has_panicked() || runtime.end_reason().is_some() {
                return runtime.end_reason();
            }
            // No pause is worth causing once the last monitor has gone.
            if publisher.monitors() > 0 {
                runtime.run_due_work();
            }
            self.start_up_gate.take_if(|_| opens_gate);
            self.exit_gate
                .hold
                .take_if(|(_, consent)| consent.is_withdrawn());
        }
        None
    }

    /// Returns the runtime's events that were still waiting when the session ended.
    pub(super) fn unhandled_events(&self) -> impl Iterator<Item = E> {
        std::iter::from_fn(|| self.inbox.receive(Duration::ZERO)).filter_map(|input| match input {
            Input::Runtime(event) => Some(event),
            _ => None,
        })
    }
}
