//! JDKs, and the programs in `tests/java`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::program::Program;
use super::stdout_of;

const PROGRAMS: [&str; 17] = [
    "Blocked", "Chain", "Churn", "Receipts", "Errands", "H2Load", "Hotspots", "Hoard", "Holders",
    "Meter", "Origins", "Outside", "Parcels", "Planted", "Requests", "Suite", "Turnover",
];
/// Only the benchmark's database needs it.
const H2: &str = "/usr/share/java/h2.jar";

#[derive(Clone)]
pub struct Jdk {
    /// The folder of `java` and `javac`; empty for those on the path.
    bin: PathBuf,
    pub release: u32,
}

impl Jdk {
    /// `None` stands for one that is missing.
    pub fn all() -> Vec<Option<Self>> {
        match std::env::var_os("HEAPTOP_TEST_JDKS") {
            Some(homes) => std::env::split_paths(&homes)
                .map(|home| Self::at(home.join("bin")))
                .collect(),
            None => vec![Self::at(PathBuf::new())],
        }
    }

    fn at(bin: PathBuf) -> Option<Self> {
        let output = Command::new(bin.join("javac"))
            .arg("-version")
            .output()
            .ok()?;
        let version = String::from_utf8([output.stdout, output.stderr].concat()).ok()?;
        let release = version
            .replacen(" 1.", " ", 1)
            .split([' ', '.', '-', '\n'])
            .nth(1)?
            .parse()
            .ok()?;
        Some(Self { bin, release })
    }

    /// Has the JVM write a dump of its live objects. `options` go before the path.
    pub fn dump(&self, jvm: &Program, options: &[&str], path: &Path) {
        let mut jcmd = Command::new(self.tool("jcmd"));
        stdout_of(
            jcmd.args([&jvm.pid(), "GC.heap_dump"])
                .args(options)
                .arg(path),
        );
    }

    /// Compiled once for all JDKs and runs.
    pub fn classes(&self) -> &'static Path {
        static CLASSES: OnceLock<PathBuf> = OnceLock::new();
        CLASSES.get_or_init(|| {
            let mut hasher = DefaultHasher::new();
            let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
            let sources = PROGRAMS.map(|name| format!("tests/java/{name}.java"));
            sources
                .each_ref()
                .map(|path| std::fs::read(path).unwrap())
                .hash(&mut hasher);
            let classes = scratch.join(format!("java-{:x}", hasher.finish()));
            if !classes.exists() {
                let fresh = tempfile::tempdir_in(scratch).unwrap();
                let mut javac = Command::new(self.bin.join("javac"));
                stdout_of(
                    javac
                        .args(if self.release > 8 {
                            ["--release", "8"]
                        } else {
                            ["-target", "8"]
                        })
                        .arg("-d")
                        .arg(fresh.path())
                        .args(sources),
                );
                // This fails if another test process has got there first, which will do.
                let _ = std::fs::rename(fresh.path(), &classes);
            }
            classes
        })
    }

    pub fn tool(&self, name: &str) -> PathBuf {
        self.bin.join(name)
    }

    /// With no link in it.
    pub fn home(&self) -> PathBuf {
        let javac = stdout_of(
            Command::new("sh")
                .args(["-c", r#"realpath "$(command -v "$0")""#])
                .arg(self.tool("javac")),
        );
        Path::new(javac.trim()).ancestors().nth(2).unwrap().into()
    }

    /// A folder with all that it needs beside the system's libraries, and where `java` is in that.
    pub fn installation(&self) -> (PathBuf, PathBuf) {
        let home = self.home();
        let folder = home
            .ancestors()
            .find(|folder| folder.join("conda-meta").exists())
            .unwrap_or(&home);
        (
            folder.into(),
            home.strip_prefix(folder).unwrap().join("bin/java"),
        )
    }

    /// Builds one of the agents in `tests/c`.
    pub fn agent(&self, name: &str, folder: &Path) -> PathBuf {
        let library = folder.join(format!("{name}.so"));
        let include = self.home().join("include");
        let mut cc = Command::new("cc");
        cc.args([
            "-shared",
            "-fPIC",
            "-pthread",
            &format!("tests/c/{name}.c"),
            "-I",
        ])
        .arg(&include)
        .arg("-I")
        .arg(include.join("linux"));
        stdout_of(cc.arg("-o").arg(&library));
        library
    }

    /// `line` is the options, the class and its arguments.
    pub fn java(&self, line: &str) -> Command {
        let mut java = Command::new(self.bin.join("java"));
        java.args(["-cp", &format!("{}:{H2}", self.classes().display())])
            .args(line.split_whitespace());
        java
    }

    /// A program that has said that it is ready.
    pub fn start(&self, line: &str) -> Program {
        Program::ready(&mut self.java(line))
    }
}
