//! A visit to the inspector of a Node process.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Instant;

use regex::bytes::Regex;
use serde_json::{Value, json};

use crate::source::ports::connect;
use crate::source::rpc::Rpc;

const MAX_LISTING_BYTES: u64 = 1 << 16;
const NO_BUILTINS: &str = "no getBuiltinModule";

pub(super) struct Inspector {
    rpc: Rpc,
    /// Says whether `require` is to come from the console's API, as it must before Node 20.16.
    /// Setting that up crashes a Node that is shutting down.
    needs_console: bool,
}

impl Inspector {
    pub(super) fn open(mut address: SocketAddr) -> io::Result<Self> {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let url = format!("ws://{address}/{}", session_id(address)?);
        let rpc = Rpc::open(connect(address)?, &url).map_err(io::Error::other)?;
        Ok(Self {
            rpc,
            needs_console: false,
        })
    }

    fn send(&mut self, expression: &str) -> io::Result<u64> {
        let require = if self.needs_console {
            "require".into()
        } else {
            format!("process.getBuiltinModule ?? (() => {{ throw '{NO_BUILTINS}' }})()")
        };
        let params = json!({
            "expression": format!("(require => {expression})({require})"),
            "includeCommandLineAPI": self.needs_console,
            "silent": true,
        });
        self.rpc.send(json!({}), "Runtime.evaluate", params)
    }

    /// It interrupts whatever JavaScript is running, and can `require` Node's own modules. An
    /// exception is the error.
    pub(super) fn evaluate(&mut self, expression: &str, deadline: Instant) -> io::Result<()> {
        let id = self.send(expression)?;
        let answer: Value = self.rpc.answer(id, deadline)?;
        let exception = &answer["exceptionDetails"]["exception"];
        if exception["value"] == NO_BUILTINS && !std::mem::replace(&mut self.needs_console, true) {
            return self.evaluate(expression, deadline);
        }
        match exception["description"].as_str() {
            Some(thrown) => Err(io::Error::other(thrown.lines().next().unwrap_or_default())),
            None => Ok(()),
        }
    }

    /// The program does this as soon as it runs JavaScript, whether or not we are still there.
    pub(super) fn close(mut self, deadline: Instant) {
        // The signal has also left word with the event loop, which opens it anew when it next turns.
        const CLOSE: &str = "(({ close }, { setImmediate: later }) => { later(() => later(close)); close() })(require('inspector'), require('timers'))";
        // The end of the connection is the answer. With none, what this Node needs is not known.
        if self
            .evaluate(CLOSE, deadline)
            .is_err_and(|error| error.kind() == io::ErrorKind::TimedOut)
        {
            self.needs_console = true;
            let _ = self.send(CLOSE);
        }
    }
}

fn session_id(address: SocketAddr) -> io::Result<String> {
    let mut stream = connect(address)?;
    write!(stream, "GET /json/list HTTP/1.1\r\nHost: {address}\r\n\r\n")?;
    let pattern = Regex::new(r#""id": "([0-9a-f-]+)""#).expect("the pattern is valid");
    let mut stream = stream.take(MAX_LISTING_BYTES);
    let mut listing = Vec::new();
    let mut piece = [0; 4096];
    // Node does not hang up after its answer.
    while let count @ 1.. = stream.read(&mut piece)? {
        listing.extend(&piece[..count]);
        if let Some(found) = pattern.captures(&listing) {
            return Ok(String::from_utf8_lossy(&found[1]).into_owned());
        }
    }
    Err(io::Error::other("it is no inspector"))
}
