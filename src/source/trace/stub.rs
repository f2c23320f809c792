//! The code that heaptop has a target run. Each piece puts every register back and returns to where
//! the thread was by itself, so nothing depends on heaptop once the thread is pointed at it.
#![allow(unsafe_code)]

use std::time::{SystemTime, UNIX_EPOCH};

/// Interrupted code may be using this many bytes below its stack pointer.
pub(super) const RED_ZONE: u64 = 128;
/// Both pieces of code fit in this many bytes. The loader and its path are at the start, and the
/// other piece is at the end.
pub(super) const MAX_BYTES: u64 = 640;
/// The loader calls these functions of the C library. They are in the order of its table.
pub(super) const IMPORTS: [&str; 8] = [
    "__errno_location",
    "dlopen",
    "dlsym",
    "pthread_attr_init",
    "pthread_attr_setstacksize",
    "pthread_create",
    "pthread_timedjoin_np",
    "pthread_detach",
];
/// The frame of [`rest_of_transfer`] has the bytes done, `rsi`, `rdx`, `r10` and the return address.
pub(super) const REST_FRAME_WORDS: u64 = 5;
const LOADER_STACK_BYTES: u64 = 1 << 20;

/// The loader finds this on the stack, [`RED_ZONE`] bytes below the thread's stack pointer.
pub(super) struct Frame {
    /// The thread's signal mask. The loader runs with signals blocked.
    pub mask: u64,
    /// Says whether `resume` is a system call that was interrupted, to be made again.
    pub restarts: bool,
    pub argument: u64,
    /// The thread waits for the library until this time.
    pub deadline: SystemTime,
    pub resume: u64,
}

impl Frame {
    pub(super) fn words(&self) -> [u64; 6] {
        let deadline = self.deadline.duration_since(UNIX_EPOCH).unwrap_or_default();
        let seconds = deadline.as_secs();
        let nanos = deadline.subsec_nanos().into();
        [
            self.mask,
            self.restarts.into(),
            self.argument,
            seconds,
            nanos,
            self.resume,
        ]
    }
}

// The imports follow the loader's code, then the function's name in 16 bytes, then the library's path.
std::arch::global_asm!(
    ".pushsection .rodata.heaptop_stub, \"a\"",
    ".balign 8",
    ".globl heaptop_stub_rest, heaptop_stub_loader, heaptop_stub_end",
    ".hidden heaptop_stub_rest, heaptop_stub_loader, heaptop_stub_end",
    // This returns the bytes that were done plus those of the rest. If the rest fails, the program
    // meets that error in its next call, as it does after any short transfer.
    "heaptop_stub_rest:",
    "syscall",
    "pop rsp",
    "test rax, rax; jns 7f; xor eax, eax",
    "7: pop rsi; add rax, rsi",
    "pop rsi; pop rdx; pop r10",
    "ret {red_zone}",
    ".balign 8",
    "heaptop_stub_loader:",
    "pushfq",
    "push rax; push rcx; push rdx; push rsi; push rdi; push r8",
    "push r9; push r10; push r11; push rbx; push rbp; push r12",
    // The frame is at rbp + 104.
    "mov rbp, rsp",
    "cld",
    // This saves the floating-point and vector registers, up to AVX-512, and then errno.
    "sub rsp, 3072; and rsp, -64",
    "lea rdi, [rsp + 512]; xor eax, eax; mov ecx, 8; rep stosq",
    "mov eax, 0xe7; xor edx, edx; xsave64 [rsp]",
    "call [rip + 4f]; mov r12, rax; mov ebx, [rax]",
    // A new thread calls dlopen. This thread may hold the GIL, which the holder of the dynamic
    // loader's lock may be waiting for. The attributes are at rsp, and the thread's id at rsp + 64.
    "sub rsp, 80",
    "mov rdi, rsp; call [rip + 4f + 24]",
    "mov rdi, rsp; mov esi, {stack_bytes}; call [rip + 4f + 32]",
    "lea rdi, [rsp + 64]; mov rsi, rsp; lea rdx, [rip + 6f]; call [rip + 4f + 40]",
    "test eax, eax; jnz 2f",
    "mov rdi, [rsp + 64]; lea rsi, [rsp + 72]; lea rdx, [rbp + 104 + 24]; call [rip + 4f + 48]",
    "test eax, eax; jz 5f",
    "mov rdi, [rsp + 64]; call [rip + 4f + 56]; jmp 2f",
    // The new thread's result is the agent's function.
    "5: mov rax, [rsp + 72]; test rax, rax; jz 2f",
    "mov rdi, [rbp + 104 + 16]; call rax",
    "2: add rsp, 80; mov [r12], ebx",
    "mov eax, 0xe7; xor edx, edx; xrstor64 [rsp]",
    // ppoll, for no time and with the thread's own mask, tells whether a signal came meanwhile.
    // If its handler has run, the interrupted call must fail with EINTR as it would have.
    "push 0; push 0; xor edi, edi; xor esi, esi; mov rdx, rsp",
    "lea r10, [rbp + 104]; mov r8d, 8; mov eax, 271; syscall",
    "cmp rax, -4; jne 3f",
    "cmp qword ptr [rbp + 104 + 8], 0; je 3f",
    "mov [rbp + 88], rax; add qword ptr [rbp + 104 + 40], 2",
    // rt_sigprocmask(SIG_SETMASK, mask)
    "3: mov edi, 2; lea rsi, [rbp + 104]; xor edx, edx; mov r10d, 8; mov eax, 14; syscall",
    "mov rsp, rbp",
    "pop r12; pop rbp; pop rbx; pop r11; pop r10; pop r9",
    "pop r8; pop rdi; pop rsi; pop rdx; pop rcx; pop rax",
    "popfq",
    "lea rsp, [rsp + 40]",
    "ret {red_zone}",
    // The new thread returns dlsym(dlopen(path, RTLD_NOW), name).
    "6: endbr64; push rax",
    "lea rdi, [rip + 4f + 80]; mov esi, 2; call [rip + 4f + 8]",
    "test rax, rax; jz 8f",
    "mov rdi, rax; lea rsi, [rip + 4f + 64]; call [rip + 4f + 16]",
    "8: pop rcx; ret",
    ".balign 8",
    "4:",
    "heaptop_stub_end:",
    ".popsection",
    red_zone = const RED_ZONE,
    stack_bytes = const LOADER_STACK_BYTES,
);

unsafe extern "C" {
    static heaptop_stub_rest: u8;
    static heaptop_stub_loader: u8;
    static heaptop_stub_end: u8;
}

/// Returns the code that loads `library` and calls its `function`. `imports` are the addresses of
/// [`IMPORTS`].
pub(super) fn loader(imports: &[u64], function: &str, library: &[u8]) -> Vec<u64> {
    // SAFETY: the two labels are in this order in one read-only section.
    let mut code = unsafe { between(&raw const heaptop_stub_loader, &raw const heaptop_stub_end) };
    code.extend(imports);
    code.extend(words(
        &[format!("{function:\0<16}").as_bytes(), library, &[0; 8]].concat(),
    ));
    assert!(8 * (code.len() + rest_of_transfer().len()) as u64 <= MAX_BYTES);
    code
}

/// Returns the code that makes the system call in the registers, and adds its result to an earlier
/// one.
pub(super) fn rest_of_transfer() -> Vec<u64> {
    // SAFETY: the two labels are in this order in one read-only section.
    unsafe { between(&raw const heaptop_stub_rest, &raw const heaptop_stub_loader) }
}

/// # Safety
/// The bytes from `start` to `end` must be readable and never written.
unsafe fn between(start: *const u8, end: *const u8) -> Vec<u64> {
    // SAFETY: the caller promises that.
    words(unsafe { std::slice::from_raw_parts(start, end as usize - start as usize) })
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_le_bytes(word))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_path_of_the_agent_fits() {
        let path = b"/dev/shm/heaptop-agent-4294967295/agent-01234567-4194304.so";
        let words = loader(&[0; IMPORTS.len()], "heaptop_python", path).len();
        assert!(8 * (words + rest_of_transfer().len()) as u64 <= MAX_BYTES);
    }
}
