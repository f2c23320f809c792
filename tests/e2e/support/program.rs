//! A process that a test started, which is killed when the test ends.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};

use procfs::net::TcpState;
use procfs::process::FDTarget;
use rustix::process::{Pid, Signal, kill_process};

use super::{TIMEOUT, until};

pub struct Program {
    child: Child,
    lines: Receiver<String>,
}

impl Program {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self { child, lines }
    }

    /// Starts a program whose first line is `ready`, and waits for that.
    #[track_caller]
    pub fn ready(command: &mut Command) -> Self {
        Self::ready_within(TIMEOUT, command)
    }

    #[track_caller]
    pub fn ready_within(timeout: std::time::Duration, command: &mut Command) -> Self {
        let mut program = Self::start(command);
        assert_eq!(program.line_within(timeout), "ready");
        program
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    #[track_caller]
    pub fn line(&mut self) -> String {
        self.line_within(TIMEOUT)
    }

    #[track_caller]
    pub fn line_within(&mut self, timeout: std::time::Duration) -> String {
        self.lines.recv_timeout(timeout).expect("a line of output")
    }

    /// Returns `None` once its output has ended.
    #[track_caller]
    pub fn next_line(&mut self) -> Option<String> {
        let line = self.lines.recv_timeout(TIMEOUT);
        assert_ne!(line, Err(RecvTimeoutError::Timeout));
        line.ok()
    }

    /// It may have died.
    pub fn try_say(&mut self, line: &str) {
        let _ = writeln!(self.child.stdin.as_mut().unwrap(), "{line}");
    }

    pub fn children(&self) -> Vec<String> {
        let all = procfs::process::all_processes()
            .unwrap()
            .flatten()
            .filter_map(|process| process.stat().ok());
        all.filter(|stat| stat.ppid as u32 == self.child.id())
            .map(|stat| stat.pid.to_string())
            .collect()
    }

    pub fn is_traced(&self) -> bool {
        let threads = procfs::process::Process::new(self.child.id() as i32)
            .unwrap()
            .tasks()
            .unwrap();
        threads
            .flatten()
            .filter_map(|thread| thread.status().ok())
            .all(|status| status.tracerpid != 0)
    }

    pub fn say(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// For a program that answers each line with one.
    #[track_caller]
    pub fn ask(&mut self, line: &str) -> String {
        self.say(line);
        self.line()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn wait(&mut self) -> ExitStatus {
        until("a program to exit", || self.child.try_wait().unwrap())
    }

    pub fn close_input(&mut self) {
        drop(self.child.stdin.take());
    }

    /// Closes its input and expects it to end well. Returns the lines that were not yet read.
    #[track_caller]
    pub fn finish(&mut self) -> Vec<String> {
        self.close_input();
        let status = self.wait();
        let rest: Vec<String> = self.lines.iter().collect();
        assert!(status.success(), "{status}: {rest:?}");
        rest
    }

    #[track_caller]
    pub fn wait_until_left_alone(&self) {
        until("the agent to leave", || {
            self.threads_of_ours().is_empty().then_some(())
        });
    }

    /// The agent's library stays loaded after its threads have gone.
    pub fn has_agent(&self) -> bool {
        std::fs::read_to_string(format!("/proc/{}/maps", self.pid()))
            .unwrap()
            .contains("/agent-")
    }

    /// The names of its threads that are heaptop's.
    pub fn threads_of_ours(&self) -> Vec<String> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.pid()))
            .unwrap()
            .flatten();
        let names =
            threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("comm")).ok());
        names.filter(|name| name.starts_with("heaptop")).collect()
    }

    pub fn peak_resident_bytes(&self) -> u64 {
        let process = procfs::process::Process::new(self.child.id() as i32).unwrap();
        process.status().unwrap().vmhwm.unwrap() * 1024
    }

    /// The TCP ports that it listens at.
    pub fn ports(&self) -> Vec<u16> {
        ports(&self.pid())
    }

    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.pid()))
            .unwrap()
            .count()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let was_running = matches!(self.child.try_wait(), Ok(None));
        let _ = self.child.kill();
        let _ = self.child.wait();
        // A killed JVM leaves its socket, which would block another user's JVM with the same pid.
        if was_running {
            let _ = std::fs::remove_file(format!("/tmp/.java_pid{}", self.pid()));
        }
    }
}

/// The kernel's letter for the state of a process; `None` once it has gone.
pub fn state(pid: &str) -> Option<char> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit(") ").next()?.chars().next()
}

/// The TCP ports that a process listens at.
pub fn ports(pid: &str) -> Vec<u16> {
    let process = procfs::process::Process::new(pid.parse().unwrap()).unwrap();
    let descriptors = Vec::from_iter(
        process
            .fd()
            .unwrap()
            .flatten()
            .map(|descriptor| descriptor.target),
    );
    let is_own = |inode| {
        descriptors
            .iter()
            .any(|descriptor| matches!(descriptor, FDTarget::Socket(own) if *own == inode))
    };
    let sockets = process
        .tcp()
        .unwrap()
        .into_iter()
        .filter(|socket| socket.state == TcpState::Listen);
    sockets
        .filter(|socket| is_own(socket.inode))
        .map(|socket| socket.local_address.port())
        .collect()
}
