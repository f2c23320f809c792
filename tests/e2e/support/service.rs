//! A running `heaptop serve`, and its metrics.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use super::program::Program;
use super::{TIMEOUT, heaptop, until};

pub struct Service {
    pub program: Program,
    pub port: u16,
}

/// Holds the text of one scrape.
pub struct Page(pub String);

impl Service {
    pub fn command(options: &[&str]) -> Command {
        let mut command = heaptop(&["serve", "--listen=127.0.0.1:0"]);
        command.args(options);
        command
    }

    pub fn start(command: &mut Command) -> Self {
        let program = Program::start(command);
        let port = until("heaptop to listen", || program.ports().pop());
        Self { program, port }
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream
    }

    /// Returns what comes back before the connection ends, which a refusal can do with a reset.
    pub fn exchange(&self, request: &str) -> String {
        let mut stream = self.connect();
        let _ = stream.write_all(request.as_bytes());
        let mut response = String::new();
        let _ = stream.read_to_string(&mut response);
        response
    }

    pub fn scrape(&self) -> Page {
        let response = self.exchange("GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n");
        assert!(response.starts_with("HTTP/1.1 200 "), "{response}");
        Page(response.split_once("\r\n\r\n").unwrap().1.into())
    }

    /// Waits for a page with a series that has all of these parts, and this value.
    #[track_caller]
    pub fn until(&self, parts: &[&str], value: f64) -> Page {
        until(&format!("{parts:?} to be {value}"), || {
            Some(self.scrape()).filter(|page| page.value(parts) == Some(value))
        })
    }
}

impl Page {
    /// Returns each series that has all of these parts, with its value.
    pub fn series(&self, parts: &[&str]) -> Vec<(&str, f64)> {
        let lines = self.0.lines().filter(|line| !line.starts_with('#'));
        let wanted = lines.filter(|line| parts.iter().all(|part| line.contains(part)));
        let split = wanted.map(|line| line.rsplit_once(' ').unwrap());
        split
            .map(|(name, value)| (name, value.parse().unwrap()))
            .collect()
    }

    pub fn value(&self, parts: &[&str]) -> Option<f64> {
        Some(self.series(parts).first()?.1)
    }
}

pub fn pid_label(program: &Program) -> String {
    format!("pid=\"{}\"", program.pid())
}

/// Returns a word that is on the command line of no other process.
pub fn unique_word() -> String {
    format!("fleet{:x}", fastrand::u64(..))
}
