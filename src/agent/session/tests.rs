use super::*;
use crate::ipc::Requester;
use crate::model::Request;

/// Writes down the calls that it gets, and ends its session at the event `end`.
#[derive(Default)]
struct Recorder(Vec<&'static str>);

impl Runtime for Recorder {
    type Event = &'static str;

    fn on_event(&mut self, event: &'static str) {
        self.0.push(event);
    }

    fn on_request(&mut self, ticket: Ticket) {
        self.0.push("request");
        ticket.grant();
    }

    fn deadline(&self) -> Instant {
        Instant::now()
    }

    fn on_deadline(&mut self) {
        self.0.push("end");
    }

    fn run_due_work(&mut self) {
        self.0.push("work");
    }

    fn on_exit(&mut self) {
        self.0.push("exit");
    }

    fn end_reason(&self) -> Option<&'static str> {
        self.0.contains(&"end").then_some("it was told to")
    }
}

fn calls_of(session: &mut Session<&'static str>) -> Vec<&'static str> {
    let mut recorder = Recorder::default();
    session.serve_until_end(&session.publisher(Description::default()), &mut recorder);
    recorder.0
}

fn request(monitor: &mut Requester, action: Action) -> MonitorEvent {
    MonitorEvent::Request(monitor.receive(Request::new(0, action)).unwrap())
}

#[test]
fn waiting_events_come_before_the_deadline_and_no_work_runs_without_a_monitor() {
    let (mut session, started) = Session::new();
    started.queue.send("first");
    started.queue.send_if_room("second");
    assert_eq!(calls_of(&mut session), ["first", "second", "end"]);
}

#[test]
fn an_exit_ends_the_session_after_the_events_before_it() {
    let (mut session, started) = Session::new();
    started.queue.send("before");
    let _latch = started.queue.announce_exit();
    started.queue.send("after");
    assert_eq!(calls_of(&mut session), ["before", "exit"]);
    assert_eq!(Vec::from_iter(session.unhandled_events()), ["after"]);
}

#[test]
fn the_session_ends_when_its_monitor_has_come_and_gone() {
    let (mut session, started) = Session::new();
    started.queue.send_from_monitor(MonitorEvent::CountChanged);
    started.queue.send("too late");
    assert_eq!(calls_of(&mut session), [""; 0]);
}

#[test]
fn only_the_request_for_a_census_lets_a_started_program_go() {
    let (mut session, started) = Session::new();
    let mut monitor = Requester::default();
    for (action, is_held) in [(Action::StartSites, true), (Action::Census, false)] {
        started
            .queue
            .send_from_monitor(request(&mut monitor, action));
        assert_eq!(calls_of(&mut session), ["request", "end"]);
        assert_eq!(session.start_up_gate.is_some(), is_held);
    }
}

#[test]
fn a_full_queue_drops_spare_events_refuses_requests_and_keeps_the_rest() {
    let (session, started) = Session::new();
    let mut monitor = Requester::default();
    for _ in 0..5000 {
        started.queue.send_if_room("spare");
    }
    started
        .queue
        .send_from_monitor(request(&mut monitor, Action::Collect));
    started.queue.send("needed");
    assert!(monitor.answers.take().unwrap()[0].refusal.is_some());
    let events = Vec::from_iter(session.unhandled_events());
    assert_eq!((events.len(), events.last()), (1025, Some(&"needed")));
}
