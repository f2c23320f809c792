//! A CPython process is the same with heaptop as without, however that ends.

use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Signal;

use crate::jvm_harm::repeats;
use crate::support::program::{Program, state};
use crate::support::python::{command, minor, start, tell};
use crate::support::tool::Tool;
use crate::support::{Recorder, class, error_of, heaptop, listed, tampered, until};

fn record(program: &Program) -> Command {
    heaptop(&["record", "-o", "/dev/null", &program.pid()])
}

/// Of `busy.py`: that it goes on, with no callback of ours and no signal blocked.
#[track_caller]
fn check_left_as_it_was(program: &mut Program) {
    until("the program to be as it was", || {
        program.ask("").ends_with(" 0 0").then_some(())
    });
    program.wait_until_left_alone();
}

pub fn no_wait_is_cut_short_or_drawn_out(python: &Tool) {
    let ways = [
        "sleep", "accept", "asyncio", "lock", "select", "pause", "usleep", "poll",
    ];
    let mut programs = ways.map(|way| start(python, &format!("-W error waits.py {way}")));
    for program in &mut programs {
        program.say("");
    }
    // A wait that began anew would be this much too long.
    std::thread::sleep(Duration::from_secs(2));
    let _recorders = programs
        .each_ref()
        .map(|program| Recorder::start(program, &[]));
    for (way, program) in ways.iter().zip(&mut programs) {
        let line = program.line();
        let late: f64 = line.strip_prefix("False ").expect(way).parse().unwrap();
        assert!((-0.01..1.9).contains(&late), "{way}: {line}");
        assert_eq!(program.finish(), [""; 0]);
    }
}

pub fn killed_monitors_leave_a_busy_program_as_it_was(python: &Tool) {
    let mut program = start(python, "-W error busy.py threads");
    let descriptors = program.descriptors();
    let mut random = fastrand::Rng::with_seed(3);
    let mut peaks = Vec::new();
    for cycle in 0..repeats(50) {
        let options = [
            &["--no-sites"][..],
            &["--exact", "--no-sites"],
            &["--sites"],
            &["--exact"],
        ][cycle as usize % 4];
        if cycle % 5 == 0 {
            let _killed = Program::start(record(&program).args(options));
            std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
        } else {
            let _killed = Recorder::start(&program, options);
            std::thread::sleep(Duration::from_millis(random.u64(..30)));
        }
        peaks.push(program.peak_resident_bytes());
    }
    check_left_as_it_was(&mut program);
    assert_eq!(program.descriptors(), descriptors);
    let growth = peaks[peaks.len() - 1].saturating_sub(peaks[peaks.len() / 2]);
    assert!(growth < 8 << 20, "{growth} bytes in the second half");
    assert_eq!(program.finish(), [""; 0]);
}

pub fn a_kill_at_each_step_of_the_injection_does_no_harm(python: &Tool) {
    let mut busy = start(python, "-W error busy.py");
    let mut idle = start(python, "-W error planted.py");
    for program in [&busy, &idle] {
        let is_killed = |step: &usize| {
            let mut monitor = tampered(program, &format!("signal=KILL:when={step}"));
            let status = monitor.stderr(Stdio::null()).status().unwrap();
            until("it to run", || {
                state(&program.pid()).filter(|letter| !"tT".contains(*letter))
            });
            // An agent that waits for its monitor would spare the next one the injection.
            if !program.threads_of_ours().is_empty() {
                drop(Recorder::start(program, &[]));
                program.wait_until_left_alone();
            }
            !status.success()
        };
        let steps = (1..).take_while(is_killed).count();
        assert!(steps > 20, "{steps}");
    }
    check_left_as_it_was(&mut busy);
    tell(
        &mut idle,
        "import signal; assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])",
    );
    assert_eq!([busy.finish(), idle.finish()], [[""; 0]; 2]);
}

pub fn what_cannot_be_traced_is_refused(python: &Tool) {
    let mut program = start(python, "planted.py");
    assert!(error_of(&mut tampered(&program, "error=EPERM")).contains("SYS_PTRACE"));

    program.signal(Signal::STOP);
    until("it to stop", || {
        state(&program.pid()).filter(|&letter| letter == 'T')
    });
    assert!(error_of(&mut record(&program)).contains("is stopped"));
    program.signal(Signal::CONT);

    let tracer =
        Program::start(Command::new("strace").args(["-o", "/dev/null", "-p", &program.pid()]));
    until("it to be traced", || {
        (program.is_traced() && state(&program.pid()) == Some('S')).then_some(())
    });
    assert!(
        error_of(&mut record(&program)).contains(&format!("traced by process {}", tracer.pid()))
    );
    drop(tracer);
    assert!(!program.has_agent());
    assert_eq!(program.finish(), [""; 0]);
}

pub fn an_unfit_interpreter_is_refused(python: &Tool) {
    let mut program = Program::start(&mut python.command(&[
        "-c",
        "print('ready', flush=True); import sys; sys.stdin.read()",
    ]));
    program.line();
    let message = error_of(&mut record(&program));
    assert!(
        ["free-threaded", "PyPy", "is CPython 3.9"]
            .iter()
            .any(|cause| message.contains(cause)),
        "{message}"
    );
    assert_eq!(listed(&program), None);
    assert!(!program.has_agent());
    assert_eq!(program.finish(), [""; 0]);

    let mut started = heaptop(&["record", "-o", "/dev/null", "--"]);
    let output = started
        .arg(&python.path)
        .args(["-c", "import time; time.sleep(0.3); print(7)"])
        .output();
    assert_eq!(output.unwrap().stdout, b"7\n");
}

pub fn a_forked_child_is_healthy_and_silent(python: &Tool) {
    let mut program = start(python, "-W always planted.py");
    let mut recorder = Recorder::start(&program, &["--exact"]);
    let fork = "import os; child = os.fork() or (keep(50_000), gc.collect(), os._exit(7 + len(gc.callbacks))); \
        answer = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])";
    for _ in 0..5 {
        assert_eq!(program.ask(fork), "7", "and no warning of threads");
    }
    assert_eq!(program.ask("import multiprocessing as m; pool = m.get_context('fork').Pool(2); answer = pool.map(abs, [-1, -2]); pool.close(); pool.join()"), "[1, 2]");
    assert!(class(&recorder.next(), "__main__.Kept").is_none());

    // The program's own threads are still warned of.
    let answer = program.ask(&format!("on('idle', int); {fork}"));
    assert_eq!(
        answer.contains("multi-threaded"),
        minor(python) >= 12,
        "{answer}"
    );
    while answer != "7" && program.line() != "7" {}

    // A child can be watched, and does not keep its killed parent's stream open.
    program.say("import time; answer = os.fork() or (keep(1_234), time.sleep(90), os._exit(0))");
    let child = std::iter::repeat_with(|| program.line())
        .find(|word| word.parse::<u32>().is_ok())
        .unwrap();
    let mut of_child = Recorder::of_pid(&child, &["--census", "--exact"]);
    of_child.until("its objects", |record| {
        class(record, "__main__.Kept").is_some_and(|kept| kept.live.unwrap().objects == 1_234)
    });
    program.signal(Signal::KILL);
    recorder.finish();
    assert!(of_child.program.is_running());
    let child = rustix::process::Pid::from_raw(child.parse().unwrap()).unwrap();
    rustix::process::kill_process(child, Signal::KILL).unwrap();
}

pub fn an_exit_raced_against_an_attach_keeps_its_status(python: &Tool) {
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..repeats(20) {
        let mut program =
            Program::ready(command(python, "-W error busy.py threads").env("STATUS", "3"));
        let _monitor = Program::start(record(&program).args((round % 2 == 0).then_some("--exact")));
        std::thread::sleep(Duration::from_micros(random.u64(..60_000)));
        program.close_input();
        let status = program.wait();
        assert_eq!(status.code(), Some(3), "{status}");
    }
}

pub fn a_change_of_user_and_a_debug_allocator_are_not_disturbed(python: &Tool) {
    let mut program = start(python, "planted.py");
    let _recorder = Recorder::start(&program, &[]);
    // The C library has every thread do this, by a signal.
    tell(&mut program, "import os; os.seteuid(os.geteuid())");

    let mut started = heaptop(&["record", "-o", "/dev/null", "--"]);
    started
        .arg(&python.path)
        .args(["-X", "dev", "-c"])
        .arg("import gc, time\nend = time.monotonic() + 60\nwhile not gc.callbacks and time.monotonic() < end: time.sleep(0.01)\nraise SystemExit(5 if gc.callbacks else 6)");
    let output = started.output().unwrap();
    assert_eq!(output.status.code(), Some(5), "{output:?}");
}

pub fn a_program_can_close_every_descriptor(python: &Tool) {
    let mut program = start(python, "planted.py");
    let mut recorder = Recorder::start(&program, &[]);
    tell(
        &mut program,
        "import os, select, socket; os.closerange(3, 1024); pairs = [socket.socketpair() for _ in range(20)]",
    );
    recorder.next();
    recorder.stop();
    program.wait_until_left_alone();
    tell(
        &mut program,
        "assert select.select(sum(pairs, ()), [], [], 0)[0] == []",
    );
    assert_eq!(program.finish(), [""; 0]);
}

pub fn a_panic_only_detaches_the_agent(python: &Tool) {
    let mut program =
        Program::ready(command(python, "busy.py").env("HEAPTOP_TEST_PANIC", "collection"));
    let said = until("the agent to be reached", || {
        let output = record(&program).output().unwrap();
        output
            .status
            .success()
            .then(|| String::from_utf8(output.stderr).unwrap())
    });
    assert!(
        said.contains("the agent failed and detached: it panicked at src/agent/"),
        "{said}"
    );
    assert!(said.contains("HEAPTOP_TEST_PANIC is collection"), "{said}");
    check_left_as_it_was(&mut program);
    assert_eq!(program.finish(), [""; 0]);
}

pub fn the_log_has_both_sides_and_the_program_prints_none_of_it(python: &Tool) {
    let mut program = start(python, "planted.py");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let mut record = heaptop(&["record", "--census", "-o", "/dev/null", &program.pid()]);
    let _monitor = Program::start(record.env("HEAPTOP_LOG", &path));
    let has = |side: &str, text: &str| {
        let log = std::fs::read_to_string(&path).unwrap_or_default();
        log.lines()
            .any(|line| line.starts_with(side) && line.contains(text))
    };
    until("the answer in the log", || {
        has("target", "answer to Census: done").then_some(())
    });
    assert!(has("monitor", "the agent is loaded") && has("target", "the agent has started"));
    assert_eq!(program.finish(), [""; 0]);
}

pub fn other_interpreters_in_the_process_go_on(python: &Tool) {
    let mut program = start(python, "planted.py");
    let mut recorder = Recorder::start(&program, &["--exact", "--sites"]);
    let module = if minor(python) >= 13 {
        "_interpreters"
    } else {
        "_xxsubinterpreters"
    };
    tell(
        &mut program,
        &format!(
            "import {module} as sub; other = sub.create(); \
         code = 'assert len([[str(at)] for at in range(500_000)]) == 500_000'; \
         thread = threading.Thread(target=sub.run_string, args=(other, code)); \
         thread.start(); keep(500_000); thread.join()"
        ),
    );
    assert_eq!(
        class(&recorder.next(), "__main__.Kept")
            .unwrap()
            .live
            .unwrap()
            .objects,
        500_000
    );
}

/// Has `hazards.py` live through attaches, each with a census.
fn survives(python: &Tool, hazard: &str, attaches: u64) {
    let mut program = start(python, &format!("hazards.py {hazard}"));
    for _ in 0..attaches {
        let mut recorder = Recorder::start(&program, &["--census"]);
        recorder.until("a census", |record| !record.partial);
        assert_eq!(program.ask(""), "ok");
        drop(recorder);
        program.wait_until_left_alone();
    }
    assert_eq!(program.finish(), [""; 0]);
}

pub fn a_thread_that_holds_the_loaders_lock_is_no_deadlock(python: &Tool) {
    survives(python, "list_libraries", repeats(4));
}

pub fn a_child_that_c_code_forks_does_not_inherit_our_wait_for_the_gil(python: &Tool) {
    survives(python, "fork_in_c", repeats(2));
}

pub fn the_allocators_of_other_interpreters_are_not_read(python: &Tool) {
    if minor(python) >= 12 {
        survives(python, "use_interpreter", repeats(4));
    }
    // The race is rare, so this also shows that the function which has it is not called.
    let mut program = start(python, "planted.py");
    let module = if minor(python) >= 13 {
        "_interpreters"
    } else {
        "_xxsubinterpreters"
    };
    tell(
        &mut program,
        &format!(
            "import {module} as sub; other = sub.create(); calls = []; sys.getallocatedblocks = lambda: calls.append(1) or 1"
        ),
    );
    Recorder::start(&program, &["--census"]).until("a census", |record| !record.partial);
    assert_eq!(program.ask("answer = calls"), "[]");
}
