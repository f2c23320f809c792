//! `heaptop serve`

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::ExitCode;

use super::options::{Watch, parse_size};
use super::say;
use super::stream::stop_on_signals;
use crate::error::{Explain, Result};
use crate::serve::{Hook, Recordings, Service};
use crate::source::{Choice, Fleet, Options, Purpose};

#[derive(clap::Args)]
#[command(override_usage = "heaptop serve [OPTIONS] <TARGET... | --match REGEX>")]
pub(super) struct Args {
    /// Pids, names of programs or URIs of Dart VM services; a name means every process that has it, now or later
    #[arg(
        value_name = "TARGET",
        required_unless_present = "pattern",
        conflicts_with = "pattern"
    )]
    targets: Vec<String>,
    /// Watch each process whose command line matches this regular expression, now or later
    #[arg(long = "match", value_name = "REGEX", value_parser = parse_pattern)]
    pattern: Option<regex::Regex>,
    /// Serve /metrics at this host and port
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9862")]
    listen: String,
    /// Keep a recording of each process in this folder
    #[arg(long, value_name = "DIR")]
    record_dir: Option<PathBuf>,
    /// Keep each recording under this size by dropping its oldest part
    #[arg(long, value_name = "SIZE", default_value = "32MiB", value_parser = parse_size, requires = "record_dir")]
    max_size: u64,
    /// Keep the recordings that have ended under this size together by removing the oldest
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = parse_size, requires = "record_dir")]
    max_ended_size: u64,
    /// Run this shell command once for each new leak, with the finding as JSON on its standard input
    #[arg(long, value_name = "CMD")]
    on_leak: Option<String>,
    #[command(flatten)]
    watch: Watch,
}

/// An unset variable in a script would otherwise choose every process of the machine.
fn parse_pattern(text: &str) -> Result<regex::Regex, String> {
    let pattern = regex::Regex::new(text).map_err(|error| error.to_string())?;
    if pattern.is_match("") {
        return Err(
            "it matches the empty text, and so every process; write . if you mean that".into(),
        );
    }
    Ok(pattern)
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let options = Options {
        purpose: Purpose::Service,
        ..args.watch.options()
    };
    let choice = args
        .pattern
        .map_or(Choice::Targets(args.targets), Choice::Matching);
    let fleet = Fleet::new(choice, options.workers)?;
    let bound =
        TcpListener::bind(&args.listen).and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) = bound.explain(
        format_args!("cannot listen at {}", args.listen),
        "Give --listen an address of this machine and a free port, such as 127.0.0.1:9862.",
    )?;
    let open = |folder: PathBuf| Recordings::open(&folder, args.max_size, args.max_ended_size);
    let recordings = args.record_dir.map(open).transpose()?;
    let stop = stop_on_signals()?;
    say(format_args!("Serving http://{address}/metrics"));
    Service::new(options, recordings, args.on_leak.map(Hook::start)).run(fleet, listener, &stop)?;
    Ok(ExitCode::SUCCESS)
}
