//! JDKs, and the programs in `tests/java`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::program::Program;
use super::stdout_of;

const SOURCES: [(&str, &str); 3] = [
    ("tests/java/Hoard.java", include_str!("../../java/Hoard.java")),
    ("tests/java/Planted.java", include_str!("../../java/Planted.java")),
    ("tests/java/Corpus.java", include_str!("../../java/Corpus.java")),
];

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
            Some(homes) => {
                std::env::split_paths(&homes).map(|home| Self::at(home.join("bin"))).collect()
            }
            None => vec![Self::at(PathBuf::new())],
        }
    }

    fn at(bin: PathBuf) -> Option<Self> {
        let output = Command::new(bin.join("javac")).arg("-version").output().ok()?;
        let version = String::from_utf8([output.stdout, output.stderr].concat()).ok()?;
        let release =
            version.replacen(" 1.", " ", 1).split([' ', '.', '-', '\n']).nth(1)?.parse().ok()?;
        Some(Self { bin, release })
    }

    /// Compiled once for all JDKs and runs.
    fn classes(&self) -> &'static Path {
        static CLASSES: OnceLock<PathBuf> = OnceLock::new();
        CLASSES.get_or_init(|| {
            let (mut hasher, scratch) =
                (DefaultHasher::new(), Path::new(env!("CARGO_TARGET_TMPDIR")));
            SOURCES.hash(&mut hasher);
            let classes = scratch.join(format!("java-{:x}", hasher.finish()));
            if !classes.exists() {
                let fresh = tempfile::tempdir_in(scratch).unwrap();
                let mut javac = Command::new(self.bin.join("javac"));
                stdout_of(
                    javac
                        .args(if self.release > 8 { ["--release", "8"] } else { ["-target", "8"] })
                        .arg("-d")
                        .arg(fresh.path())
                        .args(SOURCES.map(|it| it.0)),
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

    /// `line` is the options, the class and its arguments.
    pub fn java(&self, line: &str) -> Command {
        let mut java = Command::new(self.bin.join("java"));
        java.arg("-cp").arg(self.classes()).args(line.split_whitespace());
        java
    }

    /// A program that has said that it is ready.
    pub fn start(&self, line: &str) -> Program {
        let mut program = Program::start(&mut self.java(line));
        assert_eq!(program.line(), "ready");
        program
    }
}
