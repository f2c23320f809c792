//! Where a VM service listens. The path of its URI is a secret, and is in no message or recording.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::net::{IpAddr, ToSocketAddrs};
use std::path::Path;

use regex::Regex;
use tungstenite::http::Uri;

use crate::error::{Error, Explain, Result};
use crate::source::Process;
use crate::source::ports::connect;
use crate::source::rpc::Rpc;

/// This much of a program's output is searched for the URI.
const MAX_OUTPUT_BYTES: u64 = 4 << 20;
const CHECK_URI: &str =
    "Give the whole URI that the VM printed, such as http://127.0.0.1:8181/TOKEN=/.";

pub(in crate::source) struct Address {
    host: String,
    port: u16,
    token: String,
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

impl Address {
    pub(in crate::source) fn parse(text: &str) -> Result<Self> {
        let uri = text
            .trim()
            .parse::<Uri>()
            .ok()
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "ws")));
        let address = uri.and_then(|uri| {
            let token = uri
                .path()
                .split('/')
                .find(|part| !["", "ws", "devtools"].contains(part));
            Some(Self {
                host: uri.host()?.into(),
                port: uri.port_u16()?,
                token: token.unwrap_or_default().into(),
            })
        });
        address.ok_or_else(|| Error::new("that is not the URI of a Dart VM service", CHECK_URI))
    }

    fn is_local(&self) -> bool {
        let ip = self.host.trim_matches(['[', ']']).parse::<IpAddr>();
        self.host == "localhost"
            || ip.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
    }

    pub(super) fn connect(&self) -> Result<Rpc> {
        self.connect_or_follow(true)
    }

    /// A VM that has a development service in front of it sends its callers there.
    fn connect_or_follow(&self, follows: bool) -> Result<Rpc> {
        let stream = self.to_string().to_socket_addrs().and_then(|all| {
            all.map(connect)
                .reduce(|first, next| first.or(next))
                .ok_or(io::ErrorKind::NotFound)?
        });
        let stream = stream.explain(
            format_args!("cannot connect to {self}"),
            "Check that the program still runs: a new run has a new URI.",
        )?;
        let slash = if self.token.is_empty() { "" } else { "/" };
        let answer = match Rpc::open(stream, &format!("ws://{self}/{}{slash}ws", self.token))
            .map_err(|error| *error)
        {
            Ok(rpc) => return Ok(rpc),
            Err(tungstenite::Error::Http(answer)) => Some(answer),
            Err(_) => None,
        };
        let onward = answer
            .as_ref()
            .and_then(|answer| Self::parse(answer.headers().get("location")?.to_str().ok()?).ok());
        match (onward, answer) {
            (Some(onward), _) if follows && onward.host == self.host => {
                onward.connect_or_follow(false)
            }
            (_, Some(answer)) if answer.status() == 403 => Err(Error::new(
                format!("the VM service at {self} refused the token"),
                CHECK_URI,
            )),
            _ => Err(Error::new(
                format!("what listens at {self} is not a Dart VM service"),
                CHECK_URI,
            )),
        }
    }
}

pub(super) fn opens_service(word: &str) -> bool {
    let word = word.replace('_', "-");
    word.starts_with("--enable-vm-service") || word.starts_with("--observe")
}

/// Returns the addresses from the VM's options, from the file that they name and from its output,
/// the likeliest first. A port counts if any process of the VM's user listens there, since the
/// development service in front of a VM is another process.
pub(super) fn of(process: &Process) -> Vec<Address> {
    let words = process
        .read("cmdline")
        .replace("--write_service_info", "--write-service-info");
    let named = words
        .split('\0')
        .filter_map(|word| word.strip_prefix("--write-service-info="));
    let mut texts = Vec::from_iter(
        named.filter_map(|path| read_as_its_user(process, path.trim_start_matches("file://"))),
    );
    let output = std::fs::read_link(process.proc.join("fd/1"))
        .ok()
        .filter(|path| path.is_absolute());
    texts.extend(output.and_then(|path| read_as_its_user(process, path.to_str()?)));

    let uri = Regex::new(r#"(?:"uri": ?"|service is listening on )(http://[^"\s]+)"#)
        .expect("the pattern is valid");
    let said = texts.iter().flat_map(|text| uri.captures_iter(text));
    let mut addresses = Vec::from_iter(
        said.filter_map(|found| Address::parse(&found[1]).ok())
            .filter(Address::is_local),
    );
    if words
        .replace('_', "-")
        .contains("--disable-service-auth-codes")
    {
        let option = words.split('\0').find(|word| opens_service(word));
        let port = option.map(|option| {
            option
                .split(['=', ':', '/'])
                .nth(1)
                .and_then(|digits| digits.parse().ok())
                .unwrap_or(8181)
        });
        addresses.extend(port.map(|port| Address {
            host: "127.0.0.1".into(),
            port,
            token: String::new(),
        }));
    }
    if !addresses.is_empty() {
        let ports = Vec::from_iter(
            process
                .ports()
                .into_iter()
                .filter(|port| port.uid == process.uid),
        );
        addresses.retain(|address| ports.iter().any(|port| port.address.port() == address.port));
    }
    addresses
}

/// Reads the start of a regular file.
fn read_as_its_user(process: &Process, path: &str) -> Option<String> {
    let path = std::fs::read_link(process.proc.join("cwd"))
        .ok()?
        .join(path);
    let read = process.as_its_user(|root| {
        let folder = root.folder(path.parent().unwrap_or(Path::new("/")))?;
        let entry = folder.entry(path.file_name().unwrap_or_default());
        let mut bytes = Vec::new();
        if entry.symlink_metadata()?.is_file() {
            File::open(entry)?
                .take(MAX_OUTPUT_BYTES)
                .read_to_end(&mut bytes)?;
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    });
    read.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_a_uri_has_its_token_and_no_message_does() {
        for uri in [
            "http://127.0.0.1:8181/a-B_c=/",
            "ws://127.0.0.1:8181/a-B_c=/ws",
            "http://127.0.0.1:8181/a-B_c=/devtools/?uri=x",
        ] {
            let address = Address::parse(uri).unwrap();
            assert_eq!(
                (&*address.to_string(), &*address.token),
                ("127.0.0.1:8181", "a-B_c=")
            );
        }
        assert!(
            !Address::parse("https://host/a-B_c=/")
                .err()
                .unwrap()
                .to_string()
                .contains("a-B_c")
        );
    }
}
