//! A program at a resource limit is watched or refused, and in both cases runs as it does unwatched.

use std::process::Command;

use crate::support::sandbox::{AS_ANOTHER_USER, Cgroup, is_root, wrapped};
use crate::support::twin::{Runtime, Subject, Tally, Twins};
use crate::support::{heaptop, json_lines_of, stdout_of};

const MIB: u64 = 1 << 20;

fn process(pid: &str) -> procfs::process::Process {
    procfs::process::Process::new(pid.parse().unwrap()).unwrap()
}

pub fn each_resource_limit_is_kept_or_named(subject: &Subject) {
    // Root is not held to a limit on threads.
    let user = if is_root() { AS_ANOTHER_USER } else { "" };
    let descriptors = |pid: &str| process(pid).fd_count().unwrap() as u64;
    let address_space = |pid: &str| process(pid).status().unwrap().vmsize.unwrap() * 1024;
    let data = |pid: &str| process(pid).status().unwrap().vmdata.unwrap() * 1024;
    let nothing = |_: &str| 0;
    // JDK 8 gets no agent, and its attach listener needs little.
    let of_agent = |cause| Some(cause).filter(|_| subject.version != "jdk8");
    type Used<'a> = &'a dyn Fn(&str) -> u64;
    let cases: [(&str, Used, u64, Option<&str>); 14] = [
        ("nofile", &descriptors, 0, Some("short of file descriptors")),
        ("nofile", &descriptors, 1, Some("short of file descriptors")),
        ("nofile", &descriptors, 3, Some("short of file descriptors")),
        (
            "nofile",
            &descriptors,
            12,
            of_agent("short of file descriptors"),
        ),
        ("nofile", &descriptors, 24, None),
        ("nproc", &nothing, 1, Some("short of threads")),
        (
            "as",
            &address_space,
            100 * MIB,
            Some("short of address space"),
        ),
        (
            "as",
            &address_space,
            400 * MIB,
            of_agent("short of address space"),
        ),
        ("as", &address_space, 1200 * MIB, None),
        ("data", &data, 70 * MIB, of_agent("short of memory")),
        ("data", &data, 300 * MIB, None),
        ("sigpending", &nothing, 0, None),
        ("memlock", &nothing, 0, None),
        ("stack", &nothing, MIB, None),
    ];
    // Whether Node's threads reserve arenas is chance, so the usual work does not always fit even unwatched.
    let work = match subject.runtime {
        Runtime::Node => "200000",
        _ => "1000000",
    };
    let mut tally = Tally::default();
    for (resource, used, free, cause) in cases {
        let tighten = |pid: &str| {
            let limit = format!("--{resource}={}:", used(pid) + free);
            stdout_of(&mut wrapped(
                user,
                Command::new("prlimit").args(["--pid", pid, &limit]),
            ));
        };
        let name = format!("{resource} with {free} free");
        tally.expect(
            &name,
            Twins {
                tighten: &tighten,
                work,
                ..Twins::under(subject, user)
            }
            .compare(&name),
            cause,
        );
    }
    // A JVM cannot write its counters' file under this limit.
    let options = if subject.runtime == Runtime::Jvm {
        "--fsize=65536"
    } else {
        "--fsize=0"
    };
    let wrapper = format!("prlimit {options} --core=0 --cpu=60 --msgqueue=0 --locks=0 --rttime=1");
    tally.expect(
        "the other limits",
        Twins::under(subject, &wrapper).compare("the other limits"),
        None,
    );
    tally.finish(&subject.version, "resource limits");
}

pub fn the_limits_of_a_cgroup_are_kept_or_named(subject: &Subject) {
    let mut tally = Tally::default();
    let of_agent = |cause| Some(cause).filter(|_| subject.version != "jdk8");
    for (controller, free, cause) in [
        ("pids", 0, Some("short of threads: its cgroup")),
        ("pids", 4, of_agent("short of threads: its cgroup")),
        ("pids", 16, None),
        ("memory", 16 * MIB, of_agent("short of memory: its cgroup")),
        ("memory", 200 * MIB, None),
    ] {
        let group =
            Cgroup::new(controller, &format!("heaptop-test-{}", fastrand::u64(..))).unwrap();
        let set_limit =
            |limit: u64| std::fs::write(group.limit_file(controller), limit.to_string()).unwrap();
        let tighten = |pid: &str| {
            let status = process(pid).status().unwrap();
            set_limit(
                free + if controller == "pids" {
                    status.threads
                } else {
                    status.rssanon.unwrap() * 1024
                },
            );
        };
        let name = format!("{controller} with {free} free");
        // The second twin must have room to start.
        let wrapper = format!(
            r#"sh -c 'echo {} > "$0" && exec "$@"' '{}' {}"#,
            if controller == "pids" {
                1000
            } else {
                1000 * MIB
            },
            group.limit_file(controller).display(),
            group.wrapper()
        );
        let twins = Twins {
            tighten: &tighten,
            work: if controller == "pids" {
                "1000000"
            } else {
                "1000"
            },
            ..Twins::under(subject, &wrapper)
        };
        tally.expect(&name, twins.compare(&name), cause);
    }
    tally.finish(&subject.version, "cgroup limits");
}

pub fn the_memory_limit_is_the_targets_from_another_cgroup_namespace(subject: &Subject) {
    let groups = [700 * MIB, 900 * MIB].map(|limit| {
        let group = Cgroup::new("memory", &format!("heaptop-test-{}", fastrand::u64(..))).unwrap();
        std::fs::write(group.limit_file("memory"), limit.to_string()).unwrap();
        group
    });
    // As in a container, each sees its own cgroup at the top.
    let [target, monitor] = groups.each_ref().map(|group| {
        let top = if group.0.starts_with("/sys/fs/cgroup/memory") {
            "/sys/fs/cgroup/memory"
        } else {
            "/sys/fs/cgroup"
        };
        format!(
            r#"{} unshare -Cm sh -c 'mount --bind "$0" {top} && exec "$@"' '{}'"#,
            group.wrapper(),
            group.0.display()
        )
    });
    let program = subject.start(&target).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.heaptop");
    let mut record = heaptop(&["record", &program.pid(), "--duration=2s", "-o"]);
    stdout_of(&mut wrapped(&monitor, record.arg(&path)));
    let records = json_lines_of(heaptop(&["export", "--format=jsonl"]).arg(&path));
    assert_eq!(records[0]["process"]["limit_bytes"], 700 * MIB);
}
