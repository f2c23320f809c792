//! A runtime that is one executable.

use std::path::PathBuf;
use std::process::Command;

#[derive(Clone)]
pub struct Tool {
    pub path: PathBuf,
    /// Such as `node24`.
    pub version: String,
}

impl Tool {
    /// Those in `HEAPTOP_TEST_<NAME>`, or else the one on the path. `None` stands for a missing one.
    pub fn all(name: &str) -> Vec<Option<Self>> {
        let listed = std::env::var_os(format!("HEAPTOP_TEST_{}", name.to_uppercase()));
        let at = |path: PathBuf| {
            let said =
                String::from_utf8(Command::new(&path).arg("--version").output().ok()?.stdout)
                    .ok()?;
            let numbers = said
                .split(|c: char| !c.is_ascii_digit())
                .filter(|part| !part.is_empty());
            let release = Vec::from_iter(numbers.take(1 + usize::from(name.ends_with("python"))));
            Some(Self {
                path,
                version: format!("{name}{}", release.join(".")),
            })
        };
        std::env::split_paths(&listed.unwrap_or_else(|| {
            if name.ends_with("python") {
                format!("{name}3")
            } else {
                name.into()
            }
            .into()
        }))
        .map(at)
        .collect()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.path);
        command.args(args);
        command
    }
}
