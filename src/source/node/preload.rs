//! Has a Node that we start load the agent before the program's first line.

use std::ffi::{OsStr, OsString};

use super::flags::Flags;
use crate::agent::node::entry::VARIABLE;
use crate::source::Process;
use crate::source::launch::{Plan, is_awaited_by_us};
use crate::source::library::Library;

const LOADER: &str = include_str!("preload.cjs");

/// If the agent is not preloaded, heaptop attaches once the program runs.
pub(super) fn arrange(plan: &mut Plan) -> Option<()> {
    let own = std::env::var_os("NODE_OPTIONS");
    // Under the permission model, Node would stop at a file that it may not read.
    let is_script = |path: &&OsStr| {
        std::fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.len() < 1 << 16)
    };
    let files = plan
        .words
        .iter()
        .map(OsString::as_os_str)
        .chain(["package.json".as_ref()])
        .filter(is_script);
    let words = plan
        .words
        .iter()
        .chain(&own)
        .map(|word| word.to_string_lossy().into_owned());
    let texts = words.chain(files.filter_map(|path| std::fs::read_to_string(path).ok()));
    let is_restricted = { texts }
        .any(|text| text.contains("--experimental-permission") || text.contains("--permission"));
    if is_restricted {
        return None;
    }
    let mut options = OsString::from(format!(
        "--require={}",
        Library::script_for_started_programs(LOADER).ok()?
    ));
    if let Some(own) = own {
        options.extend([" ".into(), own]);
    }
    let name = plan.waiting_socket()?;
    plan.environment
        .extend([("NODE_OPTIONS", options), (VARIABLE, name.into())]);
    Some(())
}

pub(super) fn was_arranged_for(process: &Process) -> bool {
    let environment = process.read("environ");
    let obstacle = Flags::of_process(process).forbids_addons;
    is_awaited_by_us(process)
        && environment.contains(VARIABLE)
        && obstacle.is_none_or(|option| option != "--no-addons")
}
