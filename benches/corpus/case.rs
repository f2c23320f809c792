//! Installs and starts the programs that `cases.json` lists.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;
use tempfile::TempDir;

use crate::support::java::Jdk;
use crate::support::program::Program;
use crate::support::tool::Tool;

const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/corpus");
const LONGEST_START: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    Python,
    Node,
    Java,
}

/// `holder` and `line` are regular expressions, for the finding's sentence or chain and for its own frame.
#[derive(Deserialize)]
pub struct Leak {
    pub name: String,
    runtime: Runtime,
    program: String,
    packages: Vec<String>,
    mended: Vec<String>,
    pub holder: String,
    pub line: String,
}

/// `start` and `load` are shell commands.
#[derive(Deserialize)]
pub struct Server {
    pub name: String,
    runtime: Runtime,
    packages: Vec<String>,
    start: String,
    load: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Case {
    Leak(Leak),
    Server(Server),
}

pub fn all() -> (Vec<Leak>, Vec<Server>) {
    let (mut leaks, mut servers) = (Vec::new(), Vec::new());
    for case in serde_json::from_str::<Vec<Case>>(include_str!("cases.json")).unwrap() {
        match case {
            Case::Leak(leak) => leaks.push(leak),
            Case::Server(server) => servers.push(server),
        }
    }
    (leaks, servers)
}

pub struct Running {
    pub program: Program,
    _load: Option<Program>,
    _place: Place,
}

impl Leak {
    pub fn start(&self, is_mended: bool) -> Running {
        let packages = if is_mended {
            &self.mended
        } else {
            &self.packages
        };
        let place = Place::new(self.runtime, packages);
        let line = match self.runtime {
            Runtime::Python => r#"exec python "$PROGRAM""#,
            Runtime::Node => r#"exec node "$PROGRAM""#,
            Runtime::Java => {
                r#"javac -proc:none -d . "$PROGRAM" &&
                exec java Catalog "$(basename "$PROGRAM" .java)""#
            }
        };
        let mut command = place.with_ballast(self.runtime, line);
        command.env("PROGRAM", Path::new(CORPUS).join(&self.program));
        command.env("MENDED", u8::from(is_mended).to_string());
        Running {
            program: ready(&mut command),
            _load: None,
            _place: place,
        }
    }
}

impl Server {
    pub fn start(&self) -> Running {
        let place = Place::new(self.runtime, &self.packages);
        Running {
            program: Program::start(&mut place.with_ballast(self.runtime, &self.start)),
            _load: Some(ready(&mut place.shell(&self.load))),
            _place: place,
        }
    }
}

fn ready(command: &mut Command) -> Program {
    let mut program = Program::start(command);
    while program.line_within(LONGEST_START) != "ready" {}
    program
}

/// Holds what the commands of one case share.
struct Place {
    folder: TempDir,
    port: u16,
    installed: PathBuf,
    class_path: String,
    path: std::ffi::OsString,
}

impl Place {
    fn new(runtime: Runtime, packages: &[String]) -> Self {
        let folder_of = |name| {
            Tool::all(name)
                .pop()
                .flatten()
                .unwrap()
                .path
                .with_file_name("")
        };
        let jdk = Jdk::all().remove(0).unwrap().home().join("bin");
        let system = std::env::var_os("PATH").unwrap();
        let folders = [folder_of("python"), folder_of("node"), jdk].into_iter();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let place = Self {
            folder: tempfile::tempdir().unwrap(),
            port: listener.local_addr().unwrap().port(),
            installed: Path::new(env!("CARGO_TARGET_TMPDIR"))
                .join("corpus")
                .join(packages.join("+").replace('/', "-"))
                .join(if matches!(runtime, Runtime::Python) {
                    "site-packages"
                } else {
                    ""
                }),
            class_path: format!(".:{}", packages.join(":")),
            path: std::env::join_paths(folders.chain(std::env::split_paths(&system))).unwrap(),
        };
        let install = match runtime {
            Runtime::Python => r#"python -m pip install -q --target "$PACKAGES" "$@""#,
            Runtime::Node => r#"npm install --silent --prefix "$PACKAGES" "$@""#,
            Runtime::Java => return place,
        };
        let mark = place.installed.join(".complete");
        if !packages.is_empty() && !mark.exists() {
            let status = place.shell(install).arg("sh").args(packages).status();
            assert!(status.unwrap().success(), "{packages:?} must be installed");
            std::fs::write(mark, "").unwrap();
        }
        place
    }

    /// Gives the program a large heap of harmless data. A Java program must be run through `Catalog`.
    fn with_ballast(&self, runtime: Runtime, line: &str) -> Command {
        let preparation = match runtime {
            Runtime::Python => r#"export PYTHONPATH="$PYTHONPATH:$CORPUS/ballast""#,
            Runtime::Node => r#"export NODE_OPTIONS="--require $CORPUS/ballast/catalog.js""#,
            Runtime::Java => {
                r#"javac -proc:none -d . "$CORPUS/ballast/Catalog.java" &&
                export JDK_JAVA_OPTIONS="-Xmx2g -Xmn400m""#
            }
        };
        self.shell(&format!("{preparation} && {line}"))
    }

    fn shell(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(&self.folder);
        command.env("PATH", &self.path).env("CORPUS", CORPUS);
        command.env("PORT", self.port.to_string());
        command.env("PACKAGES", &self.installed);
        command.env("PYTHONPATH", &self.installed);
        command.env("PYTHONPYCACHEPREFIX", self.folder.path());
        command.env("NODE_PATH", self.installed.join("node_modules"));
        command.env("CLASSPATH", &self.class_path);
        command
    }
}
