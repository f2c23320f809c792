//! Has a Node that we start load the agent before the program's first line.

use std::ffi::OsString;

use super::flags::Flags;
use crate::agent::node::entry::VARIABLE;
use crate::source::Process;
use crate::source::launch::{Plan, is_awaited_by_us};
use crate::source::library::Library;

const LOADER: &str = include_str!("preload.cjs");

/// Where this is not done, the program is attached to once it runs.
pub(super) fn arrange(plan: &mut Plan) -> Option<()> {
    let own = std::env::var_os("NODE_OPTIONS");
    // Under the permission model, Node would stop at a file that it may not read.
    let mut words = plan.words.iter().chain(&own);
    (!words.any(|word| word.to_string_lossy().contains("-permission"))).then_some(())?;
    let mut options =
        OsString::from(format!("--require={}", Library::script_for_started_programs(LOADER).ok()?));
    own.into_iter().for_each(|own| options.extend([" ".into(), own]));
    let name = plan.waiting_socket()?;
    plan.environment.extend([("NODE_OPTIONS", options), (VARIABLE, name.into())]);
    Some(())
}

pub(super) fn was_arranged_for(process: &Process) -> bool {
    let environment = process.read("environ");
    let obstacle = Flags::of(&process.read("cmdline"), &environment).obstacle;
    is_awaited_by_us(process)
        && environment.contains(VARIABLE)
        && obstacle.is_none_or(|it| it != "--no-addons")
}
