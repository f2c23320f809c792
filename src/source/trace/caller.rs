//! Tells whether a thread waits in the event loop of CPython or Node. Those loops take `EINTR` from
//! `epoll_wait` in their stride: they wait again, for the time that is left. Other C code may not.

use crate::source::image::Images;

/// The return address is among this many words at the top of the stack, in every glibc.
const STACK_WORDS: u64 = 24;
const FUNCTIONS: [&str; 2] = ["epoll_wait", "epoll_pwait"];
/// The file names of CPython's `select` module, libuv, uvloop and gevent's loops start with these.
const LOOPS: [&str; 5] = [
    "select.",
    "libuv.",
    "loop.cpython",
    "corecext.",
    "_corecffi.",
];
/// An executable or a library that exports one of these has such a loop built in.
const BUILT_IN_LOOPS: [&str; 2] = ["Py_GetVersion", "uv_run"];

/// `stack` is the stack pointer of a thread that is blocked in `epoll_wait`.
pub(super) fn is_in_event_loop(images: &Images, stack: u64) -> bool {
    let functions = FUNCTIONS.map(|name| images.libc_symbol(name));
    let mut words = (0..STACK_WORDS).filter_map(|at| images.memory.u64(stack.wrapping_add(8 * at)));
    // The stack has stale addresses too, so only one that follows a call of these functions counts.
    let follows_call = |&word: &u64| {
        images
            .mapping_at(word)
            .is_some_and(|mapping| mapping.is_executable)
            && callee(images, word).is_some_and(|callee| functions.contains(&Some(callee)))
    };
    let Some(caller) = words
        .find(follows_call)
        .and_then(|word| images.mapping_at(word))
    else {
        return false;
    };
    let has_loop_built_in = images
        .matching(|mapping| mapping.path == caller.path)
        .any(|image| {
            BUILT_IN_LOOPS
                .iter()
                .any(|name| image.symbol(name).is_some())
        });
    // A server that embeds CPython, such as uWSGI, can have that in its executable beside a loop
    // of its own.
    let is_embedder = caller.path == images.executable
        && !["python", "node"]
            .iter()
            .any(|name| caller.file_name().starts_with(name));
    LOOPS
        .iter()
        .any(|name| caller.file_name().starts_with(name))
        || (has_loop_built_in && !is_embedder)
}

/// Finds the imported function that the instruction before `return_address` called.
fn callee(images: &Images, return_address: u64) -> Option<u64> {
    const CALL: u8 = 0xe8;
    const CALL_THROUGH_TABLE: [u8; 2] = [0xff, 0x15];
    const JUMP_THROUGH_TABLE: [u8; 2] = [0xff, 0x25];
    // An entry of the PLT can begin with `endbr64` and a `bnd` prefix.
    const MAX_PREFIX_BYTES: u64 = 5;

    let memory = &images.memory;
    // Each of these instructions ends in a distance from its own end.
    let target_of = |end: u64| {
        Some(end.wrapping_add_signed(i32::from_le_bytes(memory.bytes(end.wrapping_sub(4))?).into()))
    };
    let target = target_of(return_address)?;
    let slot = match memory.bytes::<2>(return_address.wrapping_sub(6))? {
        CALL_THROUGH_TABLE => target,
        [_, CALL] => {
            let mut starts = (0..=MAX_PREFIX_BYTES).map(|skipped| target.wrapping_add(skipped));
            let jump = starts.find(|&start| memory.bytes(start) == Some(JUMP_THROUGH_TABLE))?;
            target_of(jump.wrapping_add(6))?
        }
        _ => return None,
    };
    memory.u64(slot)
}
