//! The programs in `tests/node`.

use std::process::Command;

use super::program::Program;
use super::tool::Tool;

pub const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node");

/// Its inspector takes a free port, so that tests can run side by side.
pub fn command(node: &Tool, words: &str) -> Command {
    let mut command = node.command(&["--expose-gc", "--inspect-port=0"]);
    command.args(words.split(' ')).current_dir(PROGRAMS);
    command
}

pub fn start(node: &Tool, words: &str) -> Program {
    Program::ready(&mut command(node, words))
}
