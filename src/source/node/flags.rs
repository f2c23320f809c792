//! What the options of a Node process say of its inspector.

use std::net::IpAddr;

use crate::agent::node::entry::split;
use crate::source::Process;

const DEFAULT_PORT: u16 = 9229;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Flags {
    /// Zero means any free port.
    pub port: u16,
    /// Says whether the port would be open to other machines.
    pub is_public: bool,
    /// Holds an option with which the inspector cannot be opened or found.
    pub forbids_inspector: Option<String>,
    /// Holds an option with which the agent cannot be loaded in any way.
    pub forbids_addons: Option<String>,
}

impl Flags {
    pub(super) fn of_process(process: &Process) -> Self {
        Self::of(&process.read("cmdline"), &process.read("environ"))
    }

    fn of(command_line: &str, environment: &str) -> Self {
        let variable = environment
            .split('\0')
            .find_map(|entry| entry.strip_prefix("NODE_OPTIONS="));
        let words = variable
            .unwrap_or_default()
            .split_whitespace()
            .chain(split(command_line).0);
        let mut words = words.map(|word| word.trim_matches('"'));
        let mut flags = Self {
            port: DEFAULT_PORT,
            ..Self::default()
        };
        while let Some(word) = words.next() {
            let (name, value) = word
                .split_once('=')
                .map_or((word, None), |parts| (parts.0, Some(parts.1)));
            match &*name.replace('_', "-") {
                "--inspect-port" | "--debug-port" => {
                    flags.listen_at(value.or_else(|| words.next()))
                }
                "--inspect" | "--inspect-brk" | "--inspect-wait" => flags.listen_at(value),
                "--inspect-publish-uid" if value.is_some_and(|list| list.contains("http")) => {}
                "--inspect-publish-uid" | "--disable-sigusr1" => {
                    flags.forbids_inspector = Some(word.into())
                }
                "--permission" | "--experimental-permission" | "--no-addons" => {
                    flags.forbids_addons = Some(word.into())
                }
                _ => {}
            }
        }
        flags
    }

    /// The value is a port, a host, or both.
    fn listen_at(&mut self, place: Option<&str>) {
        let Some(place) = place else { return };
        let (host, port) = place.rsplit_once(':').unwrap_or(("", place));
        let (host, port) = port.parse().map_or((place, self.port), |port| (host, port));
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        self.port = port;
        if !host.is_empty() {
            self.is_public = host != "localhost" && !address.is_ok_and(|ip| ip.is_loopback());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_option_for_node_itself_counts() {
        for (words, variable, port, is_public) in [
            ("app.js|--inspect=0.0.0.0:1", "", 9229, false),
            (
                "--inspect-port|7000|app.js",
                "--inspect-port=1",
                7000,
                false,
            ),
            ("app.js", "--inspect-port=0.0.0.0:0", 0, true),
            ("--inspect=[::1]:5|app.js", "", 5, false),
            ("--inspect_port=example.test|app.js", "", 9229, true),
        ] {
            let flags = Flags::of(
                &format!("node|{words}").replace('|', "\0"),
                &format!("NODE_OPTIONS={variable}"),
            );
            assert_eq!(
                flags,
                Flags {
                    port,
                    is_public,
                    ..Flags::default()
                }
            );
        }
    }
}
