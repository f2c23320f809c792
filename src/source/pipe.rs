//! Input that is still being written, as a source.

use std::sync::mpsc::{Receiver, sync_channel};

use super::Room;
use super::Source;
use crate::error::{Error, Result};
use crate::format::{Event, Files};
use crate::model::Message;

struct Pipe {
    first: Option<Message>,
    rest: Receiver<Result<Message>>,
}

/// Waits for the first message, so that input which cannot be read is refused with no screen.
pub(crate) fn piped(files: Files) -> Result<Box<dyn Source>> {
    let (sender, rest) = sync_channel(16);
    std::thread::spawn(move || {
        let mut warning = None;
        let mut end = None;
        let room = Room::now();
        let read = files.read(&mut |event| {
            match event {
                Event::Message(Message::End(reason)) => end = Some(reason),
                Event::Message(message) => drop(sender.send(Ok(message))),
                Event::Warning(latest) => warning = Some(latest.text),
                Event::Another(error) => return Err(error),
                Event::Working(work) => room.check_for_a_dump(work.more_bytes)?,
            }
            Ok(())
        });
        sender.send(read.map(|()| last_word(warning, end)))
    });
    let mut pipe = Pipe { first: None, rest };
    pipe.first = Some(pipe.receive()?);
    Ok(Box::new(pipe))
}

/// Returns the last message of a replay. It says what was wrong with the input, or otherwise why
/// the recording ended.
pub(crate) fn last_word(warning: Option<String>, end: Option<String>) -> Message {
    Message::End(
        warning
            .or(end)
            .unwrap_or_else(|| "the recording ends here".into()),
    )
}

impl Pipe {
    fn receive(&mut self) -> Result<Message> {
        self.rest.recv().unwrap_or_else(|_| {
            Err(Error::new(
                "the reader of the input failed",
                "Report this as a bug.",
            ))
        })
    }
}

impl Source for Pipe {
    fn next(&mut self) -> Message {
        let next = self.first.take().map_or_else(|| self.receive(), Ok);
        next.unwrap_or_else(|error| Message::End(error.cause().into()))
    }
}
