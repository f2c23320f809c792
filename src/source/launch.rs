//! Programs that heaptop starts. They never depend on heaptop staying alive.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{Attachment, Options, Process, recognise};
use crate::error::{Error, Explain, Result};

const FIRST_LOOKS: Duration = Duration::from_millis(2);
const EXITING: Duration = Duration::from_millis(500);
const LATER_LOOKS: Duration = Duration::from_millis(100);

pub(crate) struct Launched {
    child: Child,
    program: String,
}

impl Launched {
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let program = command.get_program().to_string_lossy().into_owned();
        let child =
            command.spawn().explain(format!("cannot start {program}"), "Check the command.")?;
        Ok(Self { child, program })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Attaches to the program, or to the first of its descendants that is a supported runtime.
    /// Gives `None` once `give_up` says so.
    pub(crate) fn attach(
        &mut self,
        options: &Options,
        mut give_up: impl FnMut() -> bool,
    ) -> Result<Option<Attachment>> {
        let began = Instant::now();
        while !give_up() {
            if let Some(status) = self.exit_status() {
                return Err(Error::new(
                    format!("{} ended ({status}) before there was anything to watch", self.program),
                    "heaptop watches HotSpot JVMs and programs built with its probe.",
                ));
            }
            let mut family = self.family().into_iter();
            if let Some((runtime, process)) = family.find_map(|it| Some((recognise(&it)?.0, it))) {
                let watched = Process::open(process.pid);
                match runtime.attach(process, options) {
                    // It was only a moment's helper, or has failed by itself.
                    Err(_) if watched.map_or(true, |it| it.exits_within(EXITING)) => {}
                    attached => return attached.map(Some),
                }
            }
            std::thread::sleep((began.elapsed() / 10).clamp(FIRST_LOOKS, LATER_LOOKS));
        }
        Ok(None)
    }

    /// The program and its descendants, parents first.
    fn family(&self) -> Vec<Process> {
        let (mut family, mut others): (Vec<_>, Vec<_>) =
            Process::all().partition(|process| process.pid == self.pid());
        let mut next = 0;
        while let Some(parent) = family.get(next).map(|process| process.pid) {
            family.extend(others.extract_if(.., |process| process.parent == parent));
            next += 1;
        }
        family
    }

    pub(crate) fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// What a shell would give as its status, if it ends by `deadline`.
    pub(crate) fn exit_code_by(&mut self, deadline: Instant) -> Option<u8> {
        if let (None, Ok(process)) = (self.exit_status(), Process::open(self.pid())) {
            process.exits_within(deadline.saturating_duration_since(Instant::now()));
        }
        let status = self.exit_status()?;
        status.code().or(status.signal().map(|signal| 128 + signal)).map(|code| code as u8)
    }

    /// Asks it to end, along with its process group if it leads one.
    pub(crate) fn terminate(&mut self) {
        // Until it is waited for, its pid cannot go to another process.
        if self.exit_status().is_none() {
            let pid = Pid::from_child(&self.child);
            let _ =
                kill_process_group(pid, Signal::TERM).or_else(|_| kill_process(pid, Signal::TERM));
        }
    }
}
