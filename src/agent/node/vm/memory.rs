//! Reads this process's memory through the kernel, which answers a bad address with an error.

/// Fills `words` from `address` on. The program may be writing there meanwhile.
pub(crate) fn read(address: u64, words: &mut [u64]) -> Option<()> {
    let iov_len = size_of_val(words);
    let to = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len };
    let from = libc::iovec { iov_base: address as *mut _, iov_len };
    // SAFETY: the kernel writes only within `words`, where any bits are valid, and checks the source.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) };
    (copied == iov_len as isize).then_some(())
}
