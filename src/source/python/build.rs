//! Refuses, by reading alone, an interpreter that the agent does not fit or cannot be put into.

use std::io;

use super::Process;
use super::identity::{Flavour, flavour, is_interpreter};
use crate::agent::python::entry::VERSIONS;
use crate::error::{Error, Result};
use crate::source::image::Images;
use crate::source::trace::not_permitted;

const SUPPORTED: &str = "heaptop watches CPython 3.10 to 3.14 with the GIL, on x86-64 with glibc.";

/// Returns false if its interpreter is not loaded yet.
pub(super) fn has_interpreter(process: &Process) -> Result<bool> {
    let pid = process.pid;
    let refuse = |what: &str| Err(Error::new(format!("process {pid} is {what}"), SUPPORTED));
    let check = |major, minor, is_free_threaded| {
        if major != 3 || !VERSIONS.contains(&minor) {
            refuse(&format!("CPython {major}.{minor}"))
        } else if is_free_threaded {
            refuse("a free-threaded CPython")
        } else {
            Ok(true)
        }
    };
    match flavour(process) {
        Some(Flavour::PyPy) => refuse("PyPy"),
        _ if process.has_another_libc() => refuse("built for another libc than heaptop"),
        Some(Flavour::CPython(Some((major, minor, free)))) => check(major, minor, free),
        _ => Ok(true),
    }?;

    let images = match Images::open(process) {
        Ok(images) => images,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return Err(not_permitted(pid));
        }
        Err(_) => return Ok(false),
    };
    let mut own = images
        .mappings
        .iter()
        .filter(|mapping| mapping.offset == 0 && mapping.path == images.executable);
    if own.any(|mapping| images.memory.is_x86_64(mapping) == Some(false)) {
        return refuse("not for x86-64");
    }
    // The names of files can be missing or wrong.
    let mut candidates = images
        .matching(|mapping| mapping.path == images.executable || is_interpreter(&mapping.path));
    let Some(python) = candidates.find(|image| image.symbol("Py_GetVersion").is_some()) else {
        return Ok(false);
    };
    let version = python
        .symbol("Py_Version")
        .and_then(|address| images.memory.u64(address));
    let [major, minor] = match version {
        Some(version) => [(version >> 24) as u8, (version >> 16) as u8],
        None if python.symbol("PyGC_Enable").is_some() => [3, 10],
        None => return refuse("a CPython older than 3.10"),
    };
    check(major, minor, python.symbol("_Py_DecRefShared").is_some())
}
