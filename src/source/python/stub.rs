//! The code that the target runs to load the agent. It puts every register back and returns to where
//! the thread was by itself, so that nothing depends on heaptop once the thread is pointed at it.
#![allow(unsafe_code)]

use crate::agent::python::entry::FUNCTION;

/// The part of the stack that interrupted code may be using below its pointer.
pub(super) const RED_ZONE: u64 = 128;

/// What the stub finds on the stack, which is [`RED_ZONE`] short of where it was.
pub(super) struct Frame {
    /// The thread's signal mask. The stub runs with all signals blocked.
    pub mask: u64,
    /// Whether `resume` is a system call that was interrupted, to be made again.
    pub restarts: bool,
    pub argument: u64,
    pub resume: u64,
}

impl Frame {
    pub(super) fn words(&self) -> [u64; 4] {
        [self.mask, self.restarts.into(), self.argument, self.resume]
    }
}

// Three addresses follow the code, then the function's name in 16 bytes, then the library's path.
std::arch::global_asm!(
    ".pushsection .rodata.heaptop_stub, \"a\"",
    ".balign 8",
    ".globl heaptop_stub_start, heaptop_stub_end",
    ".hidden heaptop_stub_start, heaptop_stub_end",
    "heaptop_stub_start:",
    "pushfq",
    "push rax; push rcx; push rdx; push rsi; push rdi; push r8",
    "push r9; push r10; push r11; push rbx; push rbp; push r12",
    // The frame is at rbp + 104.
    "mov rbp, rsp",
    "cld",
    // The floating-point and vector registers, up to AVX-512.
    "sub rsp, 3072; and rsp, -64",
    "lea rdi, [rsp + 512]; xor eax, eax; mov ecx, 8; rep stosq",
    "mov eax, 0xe7; xor edx, edx; xsave64 [rsp]",
    // errno
    "call [rip + 4f]; mov r12, rax; mov ebx, [rax]",
    // dlsym(dlopen(path, RTLD_NOW), name)(argument)
    "lea rdi, [rip + 4f + 40]; mov esi, 2; call [rip + 4f + 8]",
    "test rax, rax; jz 2f",
    "mov rdi, rax; lea rsi, [rip + 4f + 24]; call [rip + 4f + 16]",
    "test rax, rax; jz 2f",
    "mov rdi, [rbp + 104 + 16]; call rax",
    "2: mov [r12], ebx",
    "mov eax, 0xe7; xor edx, edx; xrstor64 [rsp]",
    // ppoll, for no time and with the thread's own mask, tells whether a signal came meanwhile.
    // If its handler has run, the interrupted call must fail with EINTR as it would have.
    "push 0; push 0; xor edi, edi; xor esi, esi; mov rdx, rsp",
    "lea r10, [rbp + 104]; mov r8d, 8; mov eax, 271; syscall",
    "cmp rax, -4; jne 3f",
    "cmp qword ptr [rbp + 104 + 8], 0; je 3f",
    "mov [rbp + 88], rax; add qword ptr [rbp + 104 + 24], 2",
    // rt_sigprocmask(SIG_SETMASK, mask)
    "3: mov edi, 2; lea rsi, [rbp + 104]; xor edx, edx; mov r10d, 8; mov eax, 14; syscall",
    "mov rsp, rbp",
    "pop r12; pop rbp; pop rbx; pop r11; pop r10; pop r9",
    "pop r8; pop rdi; pop rsi; pop rdx; pop rcx; pop rax",
    "popfq",
    "lea rsp, [rsp + 24]",
    "ret {red_zone}",
    ".balign 8",
    "4:",
    "heaptop_stub_end:",
    ".popsection",
    red_zone = const RED_ZONE,
);

unsafe extern "C" {
    static heaptop_stub_start: u8;
    static heaptop_stub_end: u8;
}

/// `functions` are the target's `__errno_location`, `dlopen` and `dlsym`.
pub(super) fn words(functions: [u64; 3], library: &[u8]) -> Vec<u64> {
    let (start, end) = (&raw const heaptop_stub_start, &raw const heaptop_stub_end);
    // SAFETY: the two labels enclose read-only bytes of one section.
    let code = unsafe { std::slice::from_raw_parts(start, end as usize - start as usize) };
    let name = format!("{FUNCTION:\0<16}");
    let bytes =
        [code, &functions.map(u64::to_le_bytes).concat(), name.as_bytes(), library, &[0; 8]];
    bytes.concat().as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}
