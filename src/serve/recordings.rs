//! The folder of `--record-dir`. It has a bounded recording of each process, and of some that have ended.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::SystemTime;

use regex::Regex;

use super::log;
use crate::error::{Error, Explain, Result};
use crate::format::{Destination, Encoder, Recorder};
use crate::model::Message;
use crate::source::Member;
use crate::support::lock;

const MAX_ENDED_FILES: usize = 1000;
const MAX_PROGRAM_CHARS: usize = 60;

/// No file with another name is ever removed.
static OWN_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[0-9]{8}T[0-9]{6}Z-[0-9]+-[0-9A-Za-z_.]*\.heaptop$")
        .expect("the pattern is valid")
});

pub(crate) struct Recordings {
    folder: PathBuf,
    /// The lock keeps another heaptop from removing the recordings that this one still writes.
    _locked: File,
    max_bytes_each: u64,
    max_bytes_of_ended: u64,
    open: Mutex<BTreeSet<PathBuf>>,
}

pub(super) struct Recording<'a> {
    recordings: &'a Recordings,
    path: PathBuf,
    /// This is `None` after a failure.
    writer: Option<(Recorder, Encoder)>,
}

impl Recordings {
    pub(crate) fn open(
        folder: &Path,
        max_bytes_each: u64,
        max_bytes_of_ended: u64,
    ) -> Result<Self> {
        let name = folder.display();
        let open = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
            tempfile::tempfile_in(folder)?;
            Ok::<_, std::io::Error>((folder.canonicalize()?, File::open(folder)?))
        };
        let (folder, locked) = open().explain(
            format_args!("cannot record in {name}"),
            "Give --record-dir a folder that you can write to.",
        )?;
        if locked.try_lock().is_err() {
            return Err(Error::new(
                format!("another heaptop records in {name}"),
                "Give each a --record-dir of its own.",
            ));
        }
        let recordings = Self {
            folder,
            _locked: locked,
            max_bytes_each,
            max_bytes_of_ended,
            open: Mutex::default(),
        };
        recordings.remove_oldest();
        Ok(recordings)
    }

    pub(super) fn begin(&self, member: &Member) -> Recording<'_> {
        let path = self.folder.join(file_name(
            SystemTime::now(),
            member.key.pid,
            &member.program,
        ));
        lock(&self.open).insert(path.clone());
        let destination = Destination {
            path: path.clone(),
            overwrite: false,
        };
        let recorder =
            Recorder::create(&destination, Some(self.max_bytes_each)).inspect_err(log_failure);
        Recording {
            recordings: self,
            path,
            writer: recorder.ok().map(|recorder| (recorder, Encoder::default())),
        }
    }

    /// The recording that ended last stays, whatever its size.
    fn remove_oldest(&self) {
        let open = lock(&self.open);
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let ended = entries.filter(|entry| {
            OWN_NAME.is_match(&entry.file_name().to_string_lossy()) && !open.contains(&entry.path())
        });
        let mut files = Vec::from_iter(ended.filter_map(|entry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        }));
        files.sort();
        let mut total = 0;
        for (newer, (_, bytes, path)) in files.into_iter().rev().enumerate() {
            total += bytes;
            if newer >= MAX_ENDED_FILES || newer > 0 && total > self.max_bytes_of_ended {
                // A file that cannot be removed now is tried again when the next recording ends.
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn file_name(time: SystemTime, pid: u32, program: &str) -> String {
    let time = humantime::format_rfc3339_seconds(time)
        .to_string()
        .replace(['-', ':'], "");
    let tame = |c: char| {
        if c.is_ascii_alphanumeric() || c == '.' {
            c
        } else {
            '_'
        }
    };
    let program = String::from_iter(program.chars().take(MAX_PROGRAM_CHARS).map(tame));
    format!("{time}-{pid}-{program}.heaptop")
}

fn log_failure(error: &Error) {
    log(format_args!(
        "The watch goes on without a recording: {}.",
        error.cause()
    ));
}

impl Recording<'_> {
    pub(super) fn write(&mut self, message: &Message) {
        if let Some((recorder, encoder)) = &mut self.writer
            && let Err(error) = recorder.write(encoder, message)
        {
            log_failure(&error);
            self.writer = None;
        }
    }

    /// Returns `None` after a failure.
    pub(super) fn path(&self) -> Option<&Path> {
        self.writer.as_ref().map(|_| &*self.path)
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        lock(&self.recordings.open).remove(&self.path);
        self.recordings.remove_oldest();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_the_oldest_of_its_own_ended_recordings_are_removed() {
        let folder = tempfile::tempdir().expect("a folder");
        let at = |second| SystemTime::UNIX_EPOCH + Duration::from_secs(second);
        let mut names = Vec::from_iter((1..=4).map(|pid| file_name(at(0), pid, "../shop $(x)\n")));
        assert_eq!(names[0], "19700101T000000Z-1-.._shop___x__.heaptop");
        names.insert(0, "mine.heaptop".into());
        for (name, second) in names.iter().zip(0..) {
            let file = File::create(folder.path().join(name)).expect("a file");
            file.set_len(400)
                .and_then(|()| file.set_modified(at(second)))
                .expect("a size and a time");
        }
        let _recordings = Recordings::open(folder.path(), 4000, 1000).expect("the folder opens");
        let are_kept = Vec::from_iter(names.iter().map(|name| folder.path().join(name).exists()));
        assert_eq!(are_kept, [true, false, false, true, true]);
        assert!(Recordings::open(folder.path(), 4000, 1000).is_err());
    }
}
