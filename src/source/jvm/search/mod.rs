//! Turns a search for holders, in which the agent sends every reference during one pause, into a walk.

mod graph;
mod reader;

use std::io::{BufReader, Read};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use self::graph::Graph;
use self::reader::GraphReader;
use crate::error::Result;
use crate::ipc::search::{Legend, Link};
use crate::model::{Action, Answer, Message, Record, Request, Walk};
use crate::source::walks::{Finished, Room, release_free_memory};
use crate::source::{Attachment, Options, Process, Remote, Source, live};
use crate::support::{debug, lock};
use crate::walk::{self, Failure};

const BUFFER_BYTES: usize = 256 << 10;
/// The memory that is to spare is checked after this many references, or turns of the engine.
const STEPS_BETWEEN_CHECKS: usize = 1 << 16;
const TURNS_BETWEEN_CHECKS: usize = 256;

struct Searches {
    target: Arc<dyn Remote>,
    process: Process,
    options: Options,
    /// This is what the last collection left. The graph takes about as much.
    heap_bytes: AtomicU64,
    under_way: Mutex<Option<Search>>,
}

struct Search {
    connection: UnixStream,
    thread: JoinHandle<Result<Walk, Failure>>,
    /// The agent's answer waits here for the walk, with the time at which it came.
    answer: Option<(Answer, u64)>,
}

impl Drop for Searches {
    fn drop(&mut self) {
        self.abandon();
    }
}

struct WithSearches {
    source: Box<dyn Source>,
    searches: Arc<Searches>,
}

pub(super) fn with_searches(
    attachment: Attachment,
    process: Process,
    options: &Options,
) -> Attachment {
    let searches = Arc::new(Searches {
        target: attachment.remote,
        process,
        options: options.clone(),
        heap_bytes: AtomicU64::new(0),
        under_way: Mutex::default(),
    });
    Attachment {
        remote: searches.clone(),
        source: Box::new(WithSearches {
            source: attachment.source,
            searches,
        }),
    }
}

impl Searches {
    /// Without the memory for the graph, or with an agent of the first release, this returns `None`.
    /// The agent then searches for the request's class alone.
    fn begin(&self) -> Option<Search> {
        let room = Room::now();
        room.check(self.heap_bytes.load(Ordering::Relaxed)).ok()?;
        let connection = live::await_search(&self.process).ok()?;
        let stream = connection.try_clone().ok()?;
        let options = self.options.clone();
        let thread = std::thread::spawn(move || {
            let walk = receive_and_walk(stream, &room, &options);
            release_free_memory();
            walk
        });
        Some(Search {
            connection,
            thread,
            answer: None,
        })
    }

    fn abandon(&self) {
        if let Some(search) = lock(&self.under_way).take() {
            let _ = search.connection.shutdown(std::net::Shutdown::Both);
        }
    }
}

impl Remote for Searches {
    fn request(&self, request: &Request) -> Result<()> {
        match request.action {
            Action::Holders => {
                let mut under_way = lock(&self.under_way);
                if under_way.is_some() {
                    return Ok(());
                }
                *under_way = self.begin();
            }
            Action::Cancel => self.abandon(),
            _ => {}
        }
        self.target.request(request)
    }
}

impl Source for WithSearches {
    fn next(&mut self) -> Message {
        let mut message = self.source.next();
        if let Message::Record(record) = &mut message {
            self.add_to(Arc::make_mut(record));
        }
        message
    }
}

impl WithSearches {
    fn add_to(&self, record: &mut Record) {
        let heap_bytes = &self.searches.heap_bytes;
        if record.kind.is_collection() || heap_bytes.load(Ordering::Relaxed) == 0 {
            heap_bytes.store(record.usage.used.unwrap_or(0), Ordering::Relaxed);
        }
        let mut under_way = lock(&self.searches.under_way);
        let Some(search) = &mut *under_way else {
            return;
        };
        let is_of_search = |answer: &mut Answer| {
            (answer.request.as_ref()).is_some_and(|request| request.action == Action::Holders)
        };
        let answers = record.answers.as_mut();
        if let Some(answer) =
            answers.and_then(|answers| answers.extract_if(.., is_of_search).last())
        {
            if answer.refusal.is_some() {
                let _ = search.connection.shutdown(std::net::Shutdown::Both);
            }
            search.answer = Some((answer, record.time_ns));
        }
        let is_done = |search: &mut Search| search.answer.is_some() && search.thread.is_finished();
        let Some(Search {
            thread,
            answer: Some((mut answer, time_ns)),
            ..
        }) = under_way.take_if(is_done)
        else {
            return;
        };
        match thread
            .join()
            .unwrap_or(Err(Failure::Disturbed("heaptop failed")))
        {
            Ok(walk) => {
                record.walk = Some(Arc::new(Walk {
                    time_ns,
                    is_paused: true,
                    ..walk
                }))
            }
            Err(Failure::Refused(why)) => answer.refusal = Some(why),
            Err(Failure::Disturbed(why)) => _ = answer.refusal.get_or_insert_with(|| why.into()),
        }
        record.answers.get_or_insert_default().push(answer);
    }
}

fn receive_and_walk(stream: UnixStream, room: &Room, options: &Options) -> Result<Walk, Failure> {
    let received = receive(&stream, room);
    // The agent ends the pause once it cannot write.
    let _ = stream.shutdown(std::net::Shutdown::Both);
    let (graph, legend) = received?;
    debug!("a search sent {} references", graph.edges.len());
    let mut turns = 0_usize;
    let mut permit = |more_bytes| {
        turns += 1;
        if more_bytes == 0 && !turns.is_multiple_of(TURNS_BETWEEN_CHECKS) {
            return Ok(());
        }
        room.check(more_bytes)
    };
    let walked = walk::walk(&mut GraphReader::new(&graph, &legend), &mut permit)?;
    let mut stacks = legend.samples.stacks.clone();
    for stack in &mut stacks {
        options.choose_own_frame(stack);
    }
    let finished = Finished {
        walked,
        samples: legend.samples.clone(),
        stacks,
        exact_stacks: Vec::new(),
    };
    Ok(finished.with_sites(&legend.samples).walk)
}

fn receive(stream: &UnixStream, room: &Room) -> Result<(Graph, Legend), Failure> {
    let unfinished = |_| Failure::Disturbed("it was stopped before its end");
    let senseless = || Failure::Disturbed("the JVM reported references that make no sense");
    let mut stream = BufReader::with_capacity(BUFFER_BYTES, stream);
    let mut graph = Graph::new();
    let mut bytes = Link::LAST;
    for count in 0_usize.. {
        stream.read_exact(&mut bytes).map_err(unfinished)?;
        if bytes == Link::LAST {
            break;
        }
        graph.add(Link::read(&bytes)).ok_or_else(senseless)?;
        if count.is_multiple_of(STEPS_BETWEEN_CHECKS) {
            room.check(0)?;
        }
    }
    let mut legend = Vec::new();
    (stream
        .take(Message::MAX_BYTES as u64)
        .read_to_end(&mut legend))
    .map_err(unfinished)?;
    Ok((graph, minicbor::decode(&legend).map_err(|_| senseless())?))
}
