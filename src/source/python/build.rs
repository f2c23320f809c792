//! Refuses, by reading alone, an interpreter that the agent does not fit or cannot be put into.

use std::fs::File;
use std::io;

use super::Process;
use super::identity::{Flavour, flavour, is_interpreter};
use super::image::{Image, Memory};
use crate::agent::python::entry::VERSIONS;
use crate::error::{Error, Result};
use crate::source::maps::Mapping;

const SUPPORTED: &str = "heaptop watches CPython 3.10 to 3.14 with the GIL, on x86-64 with glibc.";

/// A process whose interpreter the agent fits.
pub(super) struct Build {
    memory: Memory,
    mappings: Vec<Mapping>,
}

pub(super) fn another_architecture(pid: u32) -> Error {
    Error::new(format!("process {pid} is not for x86-64"), SUPPORTED)
}

/// For what needs the right to trace.
pub(super) fn not_permitted(pid: u32) -> Error {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let remedy = match scope.trim() {
        "3" => {
            "Yama's ptrace_scope is 3, which forbids all tracing: start the program with `heaptop run`."
        }
        "1" | "2" => {
            "Yama restricts tracing: run heaptop with sudo, in a container with SYS_PTRACE, or use `heaptop run`."
        }
        _ => {
            "Run heaptop as root, in a container with SYS_PTRACE, or start the program with `heaptop run`."
        }
    };
    Error::new(
        format!("no permission to trace process {pid}, which loading the agent takes"),
        remedy,
    )
}

impl Build {
    /// `None` if its interpreter is not loaded yet.
    pub(super) fn check(process: &Process) -> Result<Option<Self>> {
        let pid = process.pid;
        let refuse = |what: &str| Err(Error::new(format!("process {pid} is {what}"), SUPPORTED));
        let check = |major, minor, is_free_threaded| match is_free_threaded {
            _ if major != 3 || !VERSIONS.contains(&minor) => {
                refuse(&format!("CPython {major}.{minor}"))
            }
            true => refuse("a free-threaded CPython"),
            false => Ok(None),
        };
        match flavour(process) {
            Some(Flavour::PyPy) => refuse("PyPy"),
            _ if process.has_another_libc() => refuse("built for another libc than heaptop"),
            Some(Flavour::CPython(Some((major, minor, free)))) => check(major, minor, free),
            _ => Ok(None),
        }?;

        let memory = match File::open(process.proc.join("mem")) {
            Ok(file) => Memory(file),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(not_permitted(pid));
            }
            Err(_) => return Ok(None),
        };
        let build = Self { memory, mappings: process.mappings() };
        let executable = process.executable().unwrap_or_default();
        let mut own = build.mappings.iter().filter(|it| it.offset == 0 && it.path == executable);
        if own.any(|it| build.memory.is_x86_64(it) == Some(false)) {
            return Err(another_architecture(pid));
        }
        // The names of files can be missing or wrong.
        let mut images = build.images(|it| it.path == executable || is_interpreter(&it.path));
        let Some(python) = images.find(|it| it.symbol("Py_GetVersion").is_some()) else {
            return Ok(None);
        };
        let version = python.symbol("Py_Version").and_then(|at| build.memory.u64(at));
        let [major, minor] = match version {
            Some(version) => [(version >> 24) as u8, (version >> 16) as u8],
            None if python.symbol("PyGC_Enable").is_some() => [3, 10],
            None => return refuse("a CPython older than 3.10"),
        };
        check(major, minor, python.symbol("_Py_DecRefShared").is_some())?;
        drop(images);
        Ok(Some(build))
    }

    /// In the order of their addresses.
    pub(super) fn images(
        &self,
        wanted: impl Fn(&Mapping) -> bool,
    ) -> impl Iterator<Item = Image<'_>> {
        let firsts = self.mappings.iter().filter(move |it| it.offset == 0 && wanted(it));
        firsts.filter_map(|first| Image::read(&self.memory, first))
    }

    pub(super) fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }
}
