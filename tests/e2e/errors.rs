//! What goes wrong gets a cause and a remedy, and exit status 2.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::geteuid;

use crate::support::program::Program;
use crate::support::{HEAPTOP, Recorder, demo, error_of, heaptop, records, stdout_of, until};

const NOBODY: u32 = 65_534;

pub fn a_target_that_cannot_be_watched_is_named() {
    // SIGQUIT would kill it.
    let mut cat = Program::start(&mut Command::new("cat"));
    for (target, cause) in [
        ("4194305", "no process has pid 4194305"),
        ("0", "no process has pid 0"),
        (&cat.pid(), "(cat) is not a supported runtime"),
        (
            "no-such-name\x1b[2J",
            r"no attachable process is named no-such-name\u{1b}[2J",
        ),
    ] {
        assert!(
            error_of(&mut heaptop(&[target])).contains(cause),
            "{target}"
        );
        assert!(error_of(&mut heaptop(&["record", "-o", "/dev/null", target])).contains(cause));
    }
    assert_eq!(cat.finish(), [""; 0]);
    assert!(
        error_of(&mut heaptop(&[
            "record",
            "-o",
            "/dev/null",
            "--",
            "/no/such"
        ]))
        .contains("cannot start /no/such")
    );
}

/// Root becomes another user for it. Anyone else starts a target that may not be looked into,
/// which the kernel makes of a program whose file cannot be read.
pub fn a_process_of_another_user_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
    let copy = folder.path().join("heaptop");
    assert!(
        Command::new("install")
            .args(["-m", "111", HEAPTOP])
            .arg(&copy)
            .status()
            .unwrap()
            .success()
    );
    let mut target = Program::start(Command::new(&copy).args(["demo", "--headless"]));
    target.line();

    let mut stranger = Command::new(&copy);
    if geteuid().is_root() {
        stranger.uid(NOBODY).gid(NOBODY);
    }
    let message = error_of(stranger.args(["record", "-o", "/dev/null", &target.pid()]));
    assert!(
        message.contains("no permission") && message.contains("sudo"),
        "{message}"
    );
}

pub fn a_file_that_is_no_recording_is_named() {
    let empty = tempfile::NamedTempFile::new().unwrap();
    for (file, cause) in [
        ("Cargo.toml", "Cargo.toml is not a heaptop recording"),
        ("no-such-file", "cannot open no-such-file"),
        ("src", "cannot read src"),
        ("/dev/zero", "is not a heaptop recording"),
        (empty.path().to_str().unwrap(), "is empty"),
    ] {
        for command in [
            &["replay"][..],
            &["report", "--json"],
            &["export", "--format", "jsonl"],
        ] {
            assert!(
                error_of(heaptop(command).arg(file)).contains(cause),
                "{command:?} {file}"
            );
        }
    }
}

pub fn a_screen_needs_a_terminal() {
    let target = demo("steady");
    let recorder = Recorder::start(&target, &[]);
    let pid = target.pid();
    let path = recorder.path.to_str().unwrap();
    for args in [
        &[][..],
        &["demo"],
        &[&pid],
        &["attach", &pid],
        &["replay", path],
        &["run", "--", "true"],
    ] {
        assert!(
            error_of(&mut heaptop(args)).contains("needs a terminal"),
            "{args:?}"
        );
    }
}

pub fn no_file_is_lost() {
    let target = demo("steady");
    let mut recorder = Recorder::start(&target, &[]);
    recorder.stop();
    let path = recorder.path.to_str().unwrap();
    let before = std::fs::read(&recorder.path).unwrap();
    assert_eq!(
        recorder.path.metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );

    assert!(error_of(&mut heaptop(&["record", "-o", path, &target.pid()])).contains("--force"));
    assert!(
        error_of(&mut heaptop(&["record", "-o", path, "--force", "4194305"]))
            .contains("no process")
    );
    assert!(
        error_of(&mut heaptop(&[
            "export",
            path,
            "--format=jsonl",
            "--force",
            "-o",
            path
        ]))
        .contains("overwrite")
    );
    assert!(
        error_of(&mut heaptop(&["record", "-o", "/dev/full", &target.pid()]))
            .contains("No space left")
    );
    assert_eq!(std::fs::read(path).unwrap(), before);
}

pub fn a_forced_write_that_fails_keeps_the_old_file() {
    let target = demo("steady");
    let folder = tempfile::tempdir().unwrap();
    let old = folder.path().join("old");
    let link = folder.path().join("link");
    std::fs::write(&old, "precious").unwrap();
    std::os::unix::fs::symlink("old", &link).unwrap();
    let export = [
        "export",
        "tests/recordings/v1-exact.heaptop",
        "--format=jsonl",
        "--force",
    ];
    let record = ["record", &target.pid(), "--duration=60s", "--force"];
    // A limit on the size of files stands in for a disk that is full, or fills part way.
    for (words, bytes) in [(export, 0), (export, 100_000), (record, 0), (record, 100)] {
        let mut limited = Command::new("prlimit");
        limited
            .args([&format!("--fsize={bytes}"), HEAPTOP])
            .args(words)
            .arg("-o")
            .arg(&link);
        assert!(error_of(&mut limited).contains("too large"));
        assert_eq!(
            std::fs::read(&old).unwrap(),
            b"precious",
            "{words:?} within {bytes}"
        );
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    }
    stdout_of(heaptop(&export).arg("-o").arg(&link));
    assert_eq!(
        std::fs::read_to_string(&old).unwrap(),
        stdout_of(&mut heaptop(&export))
    );
    assert_eq!(old.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let _recorder = Program::start(heaptop(&record).arg("-o").arg(&link));
    until("the recording to take the file's place", || {
        records(&old).pop()
    });
    assert!(link.is_symlink());
}
