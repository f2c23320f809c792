//! What the probe and a monitor cost the built-in runtime's churn workload:
//! `cargo bench --bench churn`. It builds a twin with the probe off, which takes a few minutes.
//!
//! Two runtimes do the same work at once on one core, so that they share whatever noise there is,
//! and their CPU times are compared. The monitor runs on another core.

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const HEAPTOP: &str = env!("CARGO_BIN_EXE_heaptop");
const REQUESTS: &str = "1000000";
const ROUNDS: usize = 4;

fn pinned(core: &str, program: &Path) -> Command {
    let mut command = Command::new("taskset");
    command
        .args(["-c", core])
        .arg(program)
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    command
}

fn start(program: &Path) -> Result<Child> {
    Ok(pinned("0", program)
        .args([
            "demo",
            "--headless",
            "--workload=churn",
            "--requests",
            REQUESTS,
        ])
        .spawn()?)
}

/// In clock ticks, of all its threads.
fn cpu_time(mut child: Child) -> Result<f64> {
    waitid(
        WaitId::Pid(Pid::from_child(&child)),
        WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
    )?;
    let stat = procfs::process::Process::new(child.id() as i32)?.stat()?;
    assert!(child.wait()?.success());
    Ok((stat.utime + stat.stime) as f64)
}

/// The CPU time of `subject` over that of `twin`.
fn ratio(twin: &Path, subject: &Path, watched: bool, subject_first: bool) -> Result<f64> {
    let (mut subject, twin) = if subject_first {
        (start(subject)?, start(twin)?)
    } else {
        let twin = start(twin)?;
        (start(subject)?, twin)
    };
    // Its first line says that it can be attached.
    BufReader::new(subject.stdout.as_mut().ok_or("no output")?).read_line(&mut String::new())?;
    if watched {
        let mut monitor = pinned("1", Path::new(HEAPTOP));
        assert!(
            monitor
                .args(["record", "-o", "/dev/null", &subject.id().to_string()])
                .status()?
                .success()
        );
    }
    Ok(cpu_time(subject)? / cpu_time(twin)?)
}

fn main() -> Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("probe-off");
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--release", "--target-dir"])
        .arg(&folder)
        .env("HEAPTOP_PROBE", "off");
    assert!(cargo.status()?.success());
    let off = folder.join("release/heaptop");
    let on = Path::new(HEAPTOP);

    for (name, subject, watched) in [
        ("off (control)", &*off, false),
        ("on", on, false),
        ("on, recorded", on, true),
    ] {
        let ratios = (0..ROUNDS).map(|round| ratio(&off, subject, watched, round % 2 == 0));
        let ratios = ratios.collect::<Result<Vec<f64>>>()?;
        let mean = ratios.iter().product::<f64>().powf(1.0 / ROUNDS as f64);
        println!("probe {name:<14} {mean:.3} times the CPU of probe off   {ratios:.3?}");
    }
    Ok(())
}
