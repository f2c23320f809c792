//! The mappings of a process.

use std::ops::Range;

use super::Process;

pub(super) struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub is_executable: bool,
    pub is_writable: bool,
    /// This is the path as the process knew it, or a word such as `[stack]`, or empty.
    pub path: String,
}

impl Mapping {
    pub(super) fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

impl Process {
    pub(super) fn mappings(&self) -> Vec<Mapping> {
        let parse = |line: &str| {
            let fields = Vec::from_iter(line.splitn(6, ' '));
            let number = |text| u64::from_str_radix(text, 16).ok();
            let (start, end) = fields.first()?.split_once('-')?;
            let path = fields
                .get(5)
                .map_or("", |path| path.trim_start().trim_end_matches(" (deleted)"));
            let offset = number(fields.get(2)?)?;
            let is_executable = fields.get(1)?.contains('x');
            Some(Mapping {
                addresses: number(start)?..number(end)?,
                offset,
                is_executable,
                is_writable: fields[1].contains('w'),
                path: path.into(),
            })
        };
        self.read("maps").lines().filter_map(parse).collect()
    }

    /// Returns the path of the executable, as the process sees it.
    pub(super) fn executable(&self) -> Option<String> {
        let path = std::fs::read_link(self.proc.join("exe")).ok()?;
        Some(path.to_string_lossy().trim_end_matches(" (deleted)").into())
    }

    /// The loader of another C library would take glibc's libraries for its own, and might run the
    /// agent on them.
    pub(super) fn has_another_libc(&self) -> bool {
        self.read("maps").contains("/ld-musl-") != cfg!(target_env = "musl")
    }
}
