//! The programs in `tests/python`.

use std::process::Command;

use super::program::Program;
use super::tool::Tool;

pub const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python");

pub fn minor(python: &Tool) -> u32 {
    python.version.rsplit('.').next().unwrap().parse().unwrap()
}

/// Its standard error joins its output, where a test sees any line that it did not expect.
pub fn command(python: &Tool, words: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", r#"exec "$0" -B "$@" 2>&1"#])
        .arg(&python.path)
        .args(words.split(' '));
    command.current_dir(PROGRAMS);
    command
}

pub fn start(python: &Tool, words: &str) -> Program {
    Program::ready(&mut command(python, words))
}

/// Has `planted.py` run this code.
#[track_caller]
pub fn tell(program: &mut Program, code: &str) {
    assert_eq!(program.ask(code), "done");
}

/// The interpreters to test. `None` stands for one that is missing, or of another version.
pub fn supported() -> Vec<Option<Tool>> {
    let all = Tool::all("python").into_iter();
    all.map(|python| python.filter(|python| (10..=14).contains(&minor(python))))
        .collect()
}
