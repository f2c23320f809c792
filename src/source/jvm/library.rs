//! Puts the embedded agent where a target can load it, for as long as that takes.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::Process;
use crate::ipc::rendezvous::{PrivateFolder, user_folder};

const AGENT: &[u8] = include_bytes!(env!("HEAPTOP_AGENT"));

pub(super) struct Library {
    folder: PrivateFolder,
    inner_folder: PathBuf,
    name: String,
}

impl Library {
    pub(super) fn place(process: &Process) -> io::Result<Self> {
        let inner_folder = user_folder(process.uid);
        let folder = PrivateFolder::create(&process.path(&inner_folder), process.uid, process.gid)?;
        // The same name at each attach, so that a target loads each build of the agent only once.
        let name = format!("agent-{:08x}-{}.so", crc32fast::hash(AGENT), process.inner_pid);
        // Renamed into place, since writing over a library would crash whoever has it loaded.
        let mut file = tempfile::NamedTempFile::new_in(folder.entry(""))?;
        file.write_all(AGENT)?;
        file.as_file().set_permissions(Permissions::from_mode(0o555))?;
        file.persist(folder.entry(&name))?;
        Ok(Self { folder, inner_folder, name })
    }

    /// Its path as the target sees it.
    pub(super) fn inner_path(&self) -> String {
        self.inner_folder.join(&self.name).display().to_string()
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder.entry(&self.name));
    }
}
