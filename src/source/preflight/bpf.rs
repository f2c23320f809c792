//! Works out what a seccomp filter does at a system call whose arguments are only partly known.

use std::collections::HashSet;

use libc::{
    BPF_A, BPF_ABS, BPF_ADD, BPF_ALU, BPF_AND, BPF_DIV, BPF_IMM, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT,
    BPF_JMP, BPF_JSET, BPF_LD, BPF_LDX, BPF_LEN, BPF_LSH, BPF_MEM, BPF_MISC, BPF_MUL, BPF_NEG,
    BPF_OR, BPF_RET, BPF_RSH, BPF_ST, BPF_STX, BPF_SUB, BPF_X, BPF_XOR, sock_filter,
};

use super::calls::Call;

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
/// `struct seccomp_data` has the call's number, the architecture, the address, and six arguments.
const DATA_BYTES: u32 = 64;
const FIRST_ARGUMENT: u32 = 16;
/// A filter with more paths than this is not followed further, and counts as one that kills.
const MAX_STEPS: usize = 100_000;

/// The order is from the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    /// The call works, at least with some of the arguments that are not known.
    Allowed,
    /// It returns an error.
    Fails,
    /// It can end the thread or the process, or raise `SIGSYS`.
    Kills,
}

/// A value of `None` depends on an argument that is not known.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Machine {
    next: usize,
    a: Option<u32>,
    x: Option<u32>,
    memory: [Option<u32>; 16],
}

/// Follows both sides of each branch that depends on an unknown argument.
pub(super) fn outcome(program: &[sock_filter], call: &Call) -> Outcome {
    let mut waiting = vec![Machine::default()];
    let mut seen = HashSet::new();
    let mut mildest = Outcome::Fails;
    while let Some(mut machine) = waiting.pop() {
        if !seen.insert(machine) {
            continue;
        }
        let Some(instruction) = program.get(machine.next).filter(|_| seen.len() < MAX_STEPS) else {
            return Outcome::Kills;
        };
        machine.next += 1;
        let code = u32::from(instruction.code);
        let k = instruction.k;
        let operand = if code & BPF_X == 0 {
            Some(k)
        } else {
            machine.x
        };
        let slot = k as usize % machine.memory.len();
        match code & 0x07 {
            BPF_LD => machine.a = load(code, k, &machine, call),
            BPF_LDX => machine.x = load(code, k, &machine, call),
            BPF_ST => machine.memory[slot] = machine.a,
            BPF_STX => machine.memory[slot] = machine.x,
            BPF_ALU => machine.a = calculate(code & 0xf0, machine.a, operand),
            BPF_MISC if code & 0x80 == 0 => machine.x = machine.a,
            BPF_MISC => machine.a = machine.x,
            BPF_JMP if code & 0xf0 == BPF_JA => machine.next += k as usize,
            BPF_JMP => {
                let holds = compare(code & 0xf0, machine.a, operand);
                for (side, skipped) in [(true, instruction.jt), (false, instruction.jf)] {
                    if holds.is_none_or(|holds| holds == side) {
                        waiting.push(Machine {
                            next: machine.next + usize::from(skipped),
                            ..machine
                        });
                    }
                }
                continue;
            }
            _ => {
                debug_assert_eq!(code & 0x07, BPF_RET);
                match action(if code & BPF_A == 0 {
                    Some(k)
                } else {
                    machine.a
                }) {
                    Outcome::Kills => return Outcome::Kills,
                    other => mildest = mildest.min(other),
                }
                continue;
            }
        }
        waiting.push(machine);
    }
    mildest
}

fn load(code: u32, k: u32, machine: &Machine, call: &Call) -> Option<u32> {
    match (code & 0xe0, k) {
        (BPF_IMM, _) => Some(k),
        (BPF_LEN, _) => Some(DATA_BYTES),
        (BPF_MEM, _) => *machine.memory.get(k as usize)?,
        (BPF_ABS, 0) => Some(call.number as u32),
        (BPF_ABS, 4) => Some(AUDIT_ARCH_X86_64),
        (BPF_ABS, FIRST_ARGUMENT..) => {
            let argument = (*call.arguments.get((k - FIRST_ARGUMENT) as usize / 8)?)?;
            Some((argument >> (k % 8 * 8)) as u32)
        }
        _ => None,
    }
}

fn calculate(operation: u32, a: Option<u32>, operand: Option<u32>) -> Option<u32> {
    let a = a?;
    let operand = operand?;
    match operation {
        BPF_ADD => Some(a.wrapping_add(operand)),
        BPF_SUB => Some(a.wrapping_sub(operand)),
        BPF_MUL => Some(a.wrapping_mul(operand)),
        BPF_DIV => a.checked_div(operand),
        BPF_OR => Some(a | operand),
        BPF_AND => Some(a & operand),
        BPF_XOR => Some(a ^ operand),
        BPF_LSH => a.checked_shl(operand),
        BPF_RSH => a.checked_shr(operand),
        BPF_NEG => Some(a.wrapping_neg()),
        _ => None,
    }
}

fn compare(operation: u32, a: Option<u32>, operand: Option<u32>) -> Option<bool> {
    let a = a?;
    let operand = operand?;
    match operation {
        BPF_JEQ => Some(a == operand),
        BPF_JGT => Some(a > operand),
        BPF_JGE => Some(a >= operand),
        BPF_JSET => Some(a & operand != 0),
        _ => None,
    }
}

fn action(result: Option<u32>) -> Outcome {
    const USER_NOTIFICATION: u32 = 0x7fc0_0000;
    match result.map(|result| result & libc::SECCOMP_RET_ACTION_FULL) {
        Some(libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG | USER_NOTIFICATION) => {
            Outcome::Allowed
        }
        // With no tracer that asks for it, the second of these fails the call.
        Some(libc::SECCOMP_RET_ERRNO | libc::SECCOMP_RET_TRACE) => Outcome::Fails,
        _ => Outcome::Kills,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes a filter that takes `action` at `socket` unless its family is `AF_UNIX`.
    fn filter(action: u32) -> [sock_filter; 6] {
        let step = |code: u32, jt, jf, k| sock_filter {
            code: code as u16,
            jt,
            jf,
            k,
        };
        [
            step(BPF_LD | BPF_ABS, 0, 0, 0),
            step(BPF_JMP | BPF_JEQ, 0, 3, libc::SYS_socket as u32),
            step(BPF_LD | BPF_ABS, 0, 0, FIRST_ARGUMENT),
            step(BPF_JMP | BPF_JEQ, 1, 0, libc::AF_UNIX as u32),
            step(BPF_RET, 0, 0, action),
            step(BPF_RET, 0, 0, libc::SECCOMP_RET_ALLOW),
        ]
    }

    #[test]
    fn an_unknown_argument_is_taken_to_kill_if_it_can_and_to_work_if_it_can() {
        let outcomes = |action| {
            let calls: [(i64, &[_]); 4] = [
                (libc::SYS_read, &[]),
                (libc::SYS_socket, &[Some(libc::AF_UNIX as u64)]),
                (libc::SYS_socket, &[Some(libc::AF_INET as u64)]),
                (libc::SYS_socket, &[]),
            ];
            calls.map(|(number, arguments)| {
                outcome(
                    &filter(action),
                    &Call {
                        name: "",
                        number,
                        arguments,
                        is_required: true,
                    },
                )
            })
        };
        use Outcome::{Allowed, Fails, Kills};
        assert_eq!(
            outcomes(libc::SECCOMP_RET_ERRNO | 1),
            [Allowed, Allowed, Fails, Allowed]
        );
        for action in [
            libc::SECCOMP_RET_KILL_PROCESS,
            libc::SECCOMP_RET_KILL_THREAD,
            libc::SECCOMP_RET_TRAP,
        ] {
            assert_eq!(outcomes(action), [Allowed, Allowed, Kills, Kills]);
        }
    }
}
