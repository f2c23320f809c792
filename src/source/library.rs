//! Puts the embedded agent where a target can load it, and where nobody else can swap it.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::process::geteuid;

use super::Process;
use super::image::Images;
use crate::agent::failure;
use crate::support::{Folder, Root};

const AGENT: &[u8] = include_bytes!(env!("HEAPTOP_AGENT"));
const TEMPORARY: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/run"];

/// A file has a name and its bytes.
type File<'a> = (&'a str, &'a [u8]);

fn name_in(process: &Process) -> String {
    format!(
        "agent-{:08x}-{}.so",
        crc32fast::hash(AGENT),
        process.inner_pid
    )
}

pub(super) fn is_loaded(process: &Process) -> bool {
    let name = name_in(process);
    process
        .mappings()
        .iter()
        .any(|mapping| mapping.file_name() == name)
}

/// Reads the reason that an agent has left for not starting. That needs the permission to trace
/// the process.
pub(super) fn reported_failure(process: &Process) -> Option<String> {
    let name = name_in(process);
    let images = Images::open(process).ok()?;
    let agent = images
        .matching(|mapping| mapping.file_name() == name)
        .next()?;
    let bytes = images
        .memory
        .bytes::<{ failure::BYTES }>(agent.symbol(failure::SYMBOL)?)?;
    let reason = std::ffi::CStr::from_bytes_until_nul(&bytes)
        .ok()?
        .to_string_lossy();
    (!reason.is_empty()).then(|| reason.into_owned())
}

pub(super) struct Library {
    /// This is the path as the target sees it.
    pub path: PathBuf,
    folder: Folder,
}

impl Library {
    /// Places the library for one attach. It has the same name each time, so a process loads each
    /// build only once.
    pub(super) fn for_process(process: &Process) -> io::Result<Self> {
        let name = name_in(process);
        let is_root = |uid| uid == 0 || process.inner_user(uid) == Some(0);
        process.as_its_user(|root| Self::place(root, &TEMPORARY, (&name, AGENT), is_root))
    }

    /// A program that `inherits` the path may start another long after heaptop has gone. So the
    /// file stays. It is kept out of temporary folders, where a cleaner could remove it and any
    /// user could then put another in its place.
    pub(super) fn for_started_programs(inherits: bool) -> io::Result<String> {
        Self::keep(
            inherits,
            (&format!("agent-{:08x}.so", crc32fast::hash(AGENT)), AGENT),
        )
    }

    /// Places a script that finds the agent beside it, by its own name without the last part.
    pub(super) fn script_for_started_programs(script: &str) -> io::Result<String> {
        Self::for_started_programs(true)?;
        let [agent, own] = [AGENT, script.as_bytes()].map(crc32fast::hash);
        Self::keep(
            true,
            (
                &format!("agent-{agent:08x}-{own:08x}.cjs"),
                script.as_bytes(),
            ),
        )
    }

    fn keep(inherits: bool, file: File) -> io::Result<String> {
        let home = std::env::home_dir().filter(|_| !geteuid().is_root());
        let cache = home.map_or("/var/cache".into(), |home| home.join(".cache"));
        let _ = fs::create_dir(&cache);
        // The JVM splits its options at these, or the loader its list.
        let cache = cache
            .to_str()
            .filter(|path| !path.contains([' ', ':', '=', '"', '\'']));
        let places = Vec::from_iter(
            cache
                .into_iter()
                .chain(TEMPORARY.into_iter().filter(|_| !inherits)),
        );
        Ok(
            Self::place(&Root::open("/")?, &places, file, |uid| uid == 0)?
                .path
                .display()
                .to_string(),
        )
    }

    fn place(
        root: &Root,
        places: &[&str],
        file: File,
        is_root: impl Fn(u32) -> bool,
    ) -> io::Result<Self> {
        let mut refusals = Vec::new();
        for place in places {
            match root
                .folder(place)
                .and_then(|opened| Self::write(opened, Path::new(place), file, &is_root))
            {
                Ok(library) => return Ok(library),
                Err(error) if error.kind() == io::ErrorKind::Other => {
                    refusals.push(format!("{place} {error}"))
                }
                Err(error) => refusals.push(format!("{place}: {}", error.kind())),
            }
        }
        Err(io::Error::other(refusals.join("; ")))
    }

    fn write(
        place: Folder,
        inner: &Path,
        (name, bytes): File,
        is_root: impl Fn(u32) -> bool,
    ) -> io::Result<Self> {
        let user = geteuid().as_raw();
        let status = rustix::fs::fstat(&place.0)?;
        if rustix::fs::fstatvfs(&place.0)?
            .f_flag
            .contains(StatVfsMountFlags::NOEXEC)
        {
            return Err(io::Error::other("is noexec"));
        }
        // The target goes by the path, so whoever can rename our folder can have it load anything.
        let sticky = Mode::from_raw_mode(status.st_mode).contains(Mode::SVTX);
        if !(status.st_uid == user || is_root(status.st_uid))
            || (status.st_mode & 0o022 != 0 && !sticky)
        {
            return Err(io::Error::other("is open to other users"));
        }
        let own = format!("heaptop-agent-{user}");
        match DirBuilder::new().mode(0o700).create(place.entry(&own)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let opened = rustix::fs::open(place.entry(&own), flags, Mode::empty()).ok();
        let is_ours = |folder: &_| {
            rustix::fs::fstat(folder)
                .is_ok_and(|found| found.st_uid == user && found.st_mode & 0o022 == 0)
        };
        let folder = Folder(
            opened
                .filter(is_ours)
                .ok_or_else(|| io::Error::other(format!("has another user's {own}")))?,
        );
        // A wrapper script may start its program as another user.
        rustix::fs::fchmod(&folder.0, Mode::from_raw_mode(0o755))?;

        // Renamed into place, since writing over a library would crash whoever has it loaded.
        let mut file = tempfile::NamedTempFile::new_in(folder.entry(""))?;
        file.write_all(bytes)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(0o555))?;
        file.persist(folder.entry(name))?;
        Ok(Self {
            path: inner.join(own).join(name),
            folder,
        })
    }

    pub(super) fn remove(&self) {
        let _ = fs::remove_file(self.folder.entry(self.path.file_name().unwrap_or_default()));
    }
}
