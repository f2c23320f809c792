//! A program in a sandbox is watched or refused, and in both cases runs as it does unwatched.
//! The cases imitate the options of `systemd.exec`, and are named for them.

use std::collections::BTreeSet;

use crate::support::heaptop;
use crate::support::program::Program;
use crate::support::sandbox::{AS_ANOTHER_USER, Cgroup, filter, wrapped};
use crate::support::twin::{Outcome, Runtime, Subject, Tally, Twins};

/// Docker's default filter allows a list of calls, and fails the others.
const DOCKER: &str =
    "errno allow=@system-service,ptrace,-clone3,-@keyring,-unshare,-setns enosys=clone3";
const MASTODON: &str = "allow kill=@cpu-emulation,@debug,@keyring,@ipc,@mount,@obsolete,@privileged,@setuid,-@chown,-pipe,-pipe2";

pub fn seccomp_filters_are_judged_before_they_can_kill(subject: &Subject) {
    // JDK 8 does not call chown, but heaptop cannot tell its builds apart.
    let chown = (subject.runtime == Runtime::Jvm)
        .then_some("would kill it at system calls that an attach makes: chown");
    let mut tally = Tally::default();
    for (name, rules, cause) in [
        (
            "SystemCallFilter=@system-service",
            "kill allow=@system-service",
            None,
        ),
        (
            "SystemCallErrorNumber=EPERM",
            "errno allow=@system-service",
            None,
        ),
        (
            "SystemCallFilter=~@privileged",
            "allow kill=@privileged",
            chown,
        ),
        (
            "SystemCallFilter=~@network-io",
            "allow kill=bind,listen,accept,accept4",
            Some("would kill it at system calls that an attach makes: accept"),
        ),
        ("SystemCallLog=", "allow log=@network-io", None),
        ("Mastodon's unit", MASTODON, None),
        ("Docker's default", DOCKER, None),
        (
            "a trap",
            "allow trap=listen",
            Some("would kill it at system calls that an attach makes: listen"),
        ),
        ("RestrictAddressFamilies=AF_UNIX", "allow families=1", None),
        (
            "RestrictAddressFamilies=AF_INET AF_INET6",
            "allow families=2,10",
            Some("forbids system calls that an attach makes: socket"),
        ),
        (
            "RestrictNamespaces=",
            "allow no-namespaces errno=unshare,setns enosys=clone3",
            None,
        ),
        ("MemoryDenyWriteExecute=", "allow no-write-execute", None),
        (
            "LockPersonality=, RestrictRealtime=, ProtectClock=, ProtectKernelModules=, ProtectKernelLogs=",
            "allow errno=personality,sched_setscheduler,sched_setattr,@clock,@module,@raw-io,syslog enosys=openat2",
            None,
        ),
    ] {
        let outcome = Twins::under(subject, &filter(rules)).compare(name);
        if let Outcome::Watched { notes } = &outcome {
            assert!(
                subject.version == "jdk8" || !notes.contains("histograms only"),
                "{name}: {notes}"
            );
        }
        tally.expect(name, outcome, cause);
    }
    tally.finish(&subject.version, "seccomp filters");
}

/// The filter kills at every call but those that the program makes unwatched, and those that
/// heaptop's refusals have named. So a call that heaptop makes and does not check is fatal here.
pub fn the_calls_that_a_refusal_names_are_all_that_an_attach_makes(subject: &Subject) {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("calls");
    let mut program = subject
        .start(&format!("strace -f -qq -o '{}'", log.display()))
        .unwrap();
    program.ask("1000000");
    program.finish();
    let name = |line: &str| {
        Some(
            line.split_once(' ')?
                .1
                .trim_start()
                .split_once('(')?
                .0
                .to_owned(),
        )
    };
    let log = std::fs::read_to_string(&log).unwrap();
    let mut allowed = BTreeSet::from_iter(
        log.lines()
            .filter_map(name)
            .filter(|name| !name.contains(' ')),
    );
    // Whether a run makes these depends on its timing, and on which other JVMs run.
    let varying = [
        "@default",
        "madvise",
        "mremap",
        "getrusage",
        "sysinfo",
        "kill",
        // V8's locks make these two when threads contend for one.
        "sched_getparam",
        "sched_getscheduler",
    ];
    allowed.extend(varying.map(String::from));

    let own_calls = allowed.len();
    for options in [&["--no-sites"][..], &["--census"]] {
        loop {
            let wrapper = filter(&format!(
                "kill allow={}",
                Vec::from_iter(allowed.clone()).join(",")
            ));
            let said = match (Twins {
                options,
                ..Twins::under(subject, &wrapper)
            })
            .compare(&format!("{options:?} under {allowed:?}"))
            {
                Outcome::Watched { notes } => notes,
                Outcome::Refused { message, .. } => {
                    assert!(message.contains("would kill it"), "{message}");
                    message
                }
                Outcome::CannotRun => panic!("it makes other calls than {allowed:?}"),
            };
            let Some((_, named)) = said.split_once("an attach makes: ") else {
                break;
            };
            allowed.extend(named.lines().next().unwrap().split(' ').map(String::from));
        }
    }
    assert!(allowed.len() > own_calls + 3);
}

pub fn a_filter_that_cannot_be_read_is_trusted_only_in_a_container(subject: &Subject) {
    let as_user = |rules| format!("{AS_ANOTHER_USER} {}", filter(rules));
    let docker = as_user(DOCKER);
    let deadly = as_user("allow kill=listen");
    let container =
        Cgroup::new("pids", &format!("docker-{:064x}.scope", fastrand::u128(..))).unwrap();
    let in_container = format!("{} {docker}", container.wrapper());
    let mut tally = Tally::default();
    for (name, wrapper, monitor_wrapper, cause) in [
        (
            "a service's own user",
            &*deadly,
            AS_ANOTHER_USER,
            Some("that heaptop cannot read"),
        ),
        ("docker exec", &docker, &docker, None),
        (
            "under the same deadly filter",
            &deadly,
            &deadly,
            Some("would kill it at system calls that an attach makes: listen"),
        ),
        (
            "a container's user on the host",
            &in_container,
            AS_ANOTHER_USER,
            None,
        ),
    ] {
        tally.expect(
            name,
            Twins {
                monitor_wrapper,
                ..Twins::under(subject, wrapper)
            }
            .compare(name),
            cause,
        );
    }
    tally.finish(&subject.version, "unreadable filters");
}

pub fn a_preloaded_agent_stays_out_of_a_wrappers_sandbox(subject: &Subject) {
    let deadly = filter("allow kill=listen");
    for (outer, inner) in [("", &*deadly), (&deadly, "")] {
        let command = subject.command(inner);
        let mut record = heaptop(&["record", "--no-walk", "-o", "/dev/null", "--"]);
        record.arg(command.get_program()).args(command.get_args());
        let mut record = Program::ready(&mut wrapped(
            outer,
            record.current_dir(command.get_current_dir().unwrap()),
        ));
        // heaptop refuses and leaves, and the program keeps its input and output.
        assert_eq!(record.wait().code(), Some(2));
        assert_eq!(record.ask("0"), "0");
        record.close_input();
        assert_eq!(record.next_line(), None);
    }
}

pub fn namespaces_and_mounts_are_watched_through_or_named(subject: &Subject) {
    // The program's folder may be under /tmp, so that is put back after /tmp has been covered.
    let mounts = |script: &str| {
        let keep_folder = r#"mkdir -p "$PWD" && mount --no-canonicalize --bind . "$PWD""#;
        format!(
            r#"unshare -m sh -c '{} && exec "$@"' sh"#,
            script.replace("KEEP", keep_folder)
        )
    };
    let remount = |option: &str, paths: &str| {
        mounts(&format!(
            "for path in {paths}; do mount --rbind $path $path && mount -o remount,bind,{option} $path; done"
        ))
    };
    let private_tmp = mounts("mount -t tmpfs none /tmp && KEEP");
    let cannot_write = Some("cannot write to /tmp");
    // A JVM cannot be asked to open its attach socket either.
    let read_only = if subject.runtime == Runtime::Jvm {
        Some("cannot make /tmp/.attach_pid")
    } else {
        cannot_write
    };
    let no_execution = Some("no safe place for the agent").filter(|_| subject.version != "jdk8");
    let mut tally = Tally::default();
    for (name, wrapper, cause) in [
        ("NoNewPrivileges=", "setpriv --no-new-privs".into(), None),
        (
            "CapabilityBoundingSet=",
            "setpriv --bounding-set=-all --inh-caps=-all".into(),
            None,
        ),
        (
            "SecureBits=",
            "setpriv --securebits=+noroot,+noroot_locked".into(),
            None,
        ),
        ("User=", AS_ANOTHER_USER.into(), None),
        (
            "UMask=0077",
            r#"sh -c 'umask 077 && exec "$@"' sh"#.into(),
            None,
        ),
        ("PrivateTmp=", private_tmp.clone(), None),
        (
            "DynamicUser=",
            format!("{private_tmp} {AS_ANOTHER_USER}"),
            None,
        ),
        (
            "ProtectSystem=strict",
            remount("ro", "/tmp /var/tmp /run"),
            read_only,
        ),
        (
            "TemporaryFileSystem=/tmp:ro",
            mounts("mount -t tmpfs none /tmp && KEEP && mount -o remount,ro /tmp"),
            read_only,
        ),
        ("NoExecPaths=/tmp", remount("noexec", "/tmp"), None),
        (
            "NoExecPaths=/",
            remount("noexec", "/tmp /var/tmp /dev/shm /run"),
            no_execution,
        ),
        (
            "ProtectKernelTunables=, ProtectControlGroups=",
            remount("ro", "/sys /proc/sys"),
            None,
        ),
        (
            "PrivateDevices=",
            mounts(
                "mount -t tmpfs none /dev && mknod -m 666 /dev/null c 1 3 && mknod -m 666 /dev/urandom c 1 9",
            ),
            None,
        ),
        (
            "ProtectProc=invisible",
            mounts("mount -t proc -o hidepid=2 proc /proc"),
            None,
        ),
        (
            "ProcSubset=pid",
            mounts("mount -t proc -o subset=pid proc /proc"),
            None,
        ),
        ("PrivateNetwork=", "unshare -n".into(), None),
        ("PrivateIPC=, ProtectHostname=", "unshare -iuC".into(), None),
        ("PrivateUsers=", "unshare -Ur".into(), None),
        (
            "PrivatePIDs=",
            "unshare -pf --mount-proc --kill-child".into(),
            None,
        ),
    ] {
        tally.expect(name, Twins::under(subject, &wrapper).compare(name), cause);
    }
    // What these do depends on the runtime. They need only do no harm.
    for (name, wrapper) in [
        (
            "InaccessiblePaths=/proc",
            mounts("mount -t tmpfs -o ro none /proc"),
        ),
        (
            "a full /tmp",
            mounts("mount -t tmpfs -o size=64k,nr_inodes=32 none /tmp && KEEP"),
        ),
    ] {
        tally.count(name, &Twins::under(subject, &wrapper).compare(name));
    }
    tally.finish(&subject.version, "namespaces and mounts");
}
