//! Building programs in C against the header and the libraries.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::program::Program;
use super::{heaptop, stdout_of, until};

pub fn has_compiler() -> bool {
    Command::new("cc").arg("--version").output().is_ok()
}

pub fn lua_flags() -> Option<Vec<String>> {
    let output = Command::new("pkg-config")
        .args(["--cflags", "--libs", "lua5.4"])
        .output()
        .ok()?;
    let flags = String::from_utf8(output.stdout)
        .ok()
        .filter(|_| output.status.success())?;
    Some(flags.split_whitespace().map(str::to_owned).collect())
}

/// The folder of `libheaptop.a` and `libheaptop.so`.
pub fn libraries() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("capi");
        let mut cargo = Command::new(env!("CARGO"));
        stdout_of(
            cargo
                .args(["capi", "--offline", "--target-dir"])
                .arg(&folder),
        );
        folder.join("release")
    })
}

pub fn compile(source: &str, folder: &Path, flags: &[String]) -> PathBuf {
    let program = folder.join("program");
    let mut cc = Command::new("cc");
    stdout_of(
        cc.args([
            "-O2", "-Wall", "-Wextra", "-Werror", "-Iassets", source, "-o",
        ])
        .arg(&program)
        .args(flags),
    );
    program
}

/// The example, linked statically.
pub fn compile_lua(folder: &Path) -> PathBuf {
    let library = libraries().join("libheaptop.a").display().to_string();
    let flags = [
        vec![library],
        lua_flags().unwrap(),
        ["-lm", "-ldl", "-lpthread"].map(String::from).into(),
    ]
    .concat();
    compile("examples/lua/main.c", folder, &flags)
}

pub fn start_listening(command: &mut Command) -> Program {
    let program = Program::start(command);
    let listed = format!("\"pid\":{},", program.pid());
    until("it to listen", || {
        stdout_of(&mut heaptop(&["ps", "--json"]))
            .contains(&listed)
            .then_some(())
    });
    program
}
