//! Reads many places in the memory of a running process, with few system calls.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// The kernel takes at most this many places in one call.
const MAX_PIECES: usize = 1024;

/// Holds an address in the process, and the bytes that are to be filled from there.
pub(super) type Piece<'a> = (u64, &'a mut [u8]);

pub(super) struct RemoteMemory {
    /// This is the process's `mem` file, which takes one call for each place.
    file: File,
    /// This is `None` once the kernel has refused `process_vm_readv`.
    pid: Cell<Option<u32>>,
}

impl RemoteMemory {
    pub(super) fn new(pid: u32, file: File) -> Self {
        Self {
            file,
            pid: Cell::new(Some(pid)),
        }
    }

    /// Fills the pieces in their order. What cannot be read becomes zeros.
    pub(super) fn read(&self, mut pieces: &mut [Piece]) {
        while !pieces.is_empty() {
            let count = pieces.len().min(MAX_PIECES);
            let mut filled = match self.pid.get() {
                Some(pid) => self.read_vectored(pid, &mut pieces[..count]),
                None => 0,
            };
            let mut done = 0;
            while done < count && filled >= pieces[done].1.len() {
                filled -= pieces[done].1.len();
                done += 1;
            }
            if done < count {
                let (address, bytes) = &mut pieces[done];
                let filled = self.file.read_at(bytes, *address).unwrap_or(0);
                bytes[filled..].fill(0);
                done += 1;
            }
            pieces = &mut pieces[done..];
        }
    }

    pub(super) fn word(&self, address: u64) -> u64 {
        let mut bytes = [0; 8];
        self.read(&mut [(address, &mut bytes)]);
        u64::from_le_bytes(bytes)
    }

    pub(super) fn words(&self, addresses: impl IntoIterator<Item = u64>) -> Vec<u64> {
        let addresses = Vec::from_iter(addresses);
        let mut words = vec![[0; 8]; addresses.len()];
        let buffers = words.iter_mut().map(|word| &mut word[..]);
        self.read(&mut Vec::from_iter(addresses.into_iter().zip(buffers)));
        words.into_iter().map(u64::from_le_bytes).collect()
    }

    /// Returns how many bytes were read before the first place that is not mapped.
    #[allow(unsafe_code)]
    fn read_vectored(&self, pid: u32, pieces: &mut [Piece]) -> usize {
        let place = |iov_base, iov_len| libc::iovec { iov_base, iov_len };
        let (local, remote): (Vec<_>, Vec<_>) = pieces
            .iter_mut()
            .map(|(address, bytes)| {
                let remote = std::ptr::without_provenance_mut(*address as usize);
                (
                    place(bytes.as_mut_ptr().cast(), bytes.len()),
                    place(remote, bytes.len()),
                )
            })
            .unzip();
        let count = local.len() as libc::c_ulong;
        // SAFETY: the kernel writes only to the local places, which are buffers that we have borrowed.
        let read = unsafe {
            libc::process_vm_readv(pid as i32, local.as_ptr(), count, remote.as_ptr(), count, 0)
        };
        if read < 0 && std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT) {
            self.pid.set(None);
        }
        read.max(0) as usize
    }
}
