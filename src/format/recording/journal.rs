//! Compresses each message of a live stream once, for the screen's history and for a recording.

use super::codec::Encoder;
use super::{Recorder, Store};
use crate::error::Result;
use crate::model::Message;

#[derive(Default)]
pub(crate) struct Journal {
    pub store: Store,
    pub recorder: Option<Recorder>,
    encoder: Encoder,
}

impl Journal {
    pub(crate) fn of(store: Store) -> Self {
        Self {
            store,
            ..Self::default()
        }
    }

    /// An error says that the recording has stopped. The store gets the message in any case.
    pub(crate) fn add(&mut self, message: &Message) -> Result<()> {
        let recorded = self
            .recorder
            .as_mut()
            .map(|recorder| recorder.write_frame(&mut self.encoder, message));
        match recorded {
            Some(Ok(frame)) => self.store.push(Some(frame)),
            Some(Err(error)) => {
                self.recorder = None;
                // The encoder has moved on past a frame that was lost, so the next must stand alone.
                self.encoder.start_afresh();
                self.store.push(self.encoder.encode(message).ok());
                return Err(error);
            }
            None => self.store.push(self.encoder.encode(message).ok()),
        }
        Ok(())
    }

    /// The recording starts with all that the store keeps. `first` is the description that held at
    /// the oldest of that, if the store has forgotten it.
    pub(crate) fn start_recording(
        &mut self,
        mut recorder: Recorder,
        first: Option<Message>,
    ) -> Result<u64> {
        if let Some(description) = first {
            recorder.write(&mut self.encoder, &description)?;
        }
        for position in self.store.positions() {
            if self.store.mark(position).is_some() {
                recorder.copy_record(self.store.frame_bytes(position).unwrap_or_default())?;
            } else if let Some(message) = self.store.message(position, false) {
                recorder.write(&mut self.encoder, &message)?;
            }
        }
        Ok(self.recorder.insert(recorder).bytes())
    }
}
