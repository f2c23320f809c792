//! A JVM of another user, and one in a container. These need root, and permission to make namespaces.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use heaptop::model::{Kind, Record};

use crate::support::java::Jdk;
use crate::support::program::Program;
use crate::support::{HEAPTOP, Recorder, class, error_of, stdout_of, until};

const OWNER: &str = "setpriv --reuid=61001 --regid=61001 --clear-groups";
const STRANGER: u32 = 61_002;

/// A JVM with a `/tmp` and a `/var/tmp` of its own, and the pid that we know it by.
struct Apart {
    wrapper: Program,
    pid: String,
}

impl Apart {
    /// `setup` is run as root in its mount namespace, and `through` is what starts `java`.
    fn start(jdk: &Jdk, setup: &str, through: &str) -> Self {
        // Other users may not be able to reach the JDK or the classes where they are.
        let script = format!(
            r#"set -e; mount -t tmpfs -o mode=755 none /mnt; mkdir /mnt/jdk /mnt/classes
               mount --bind "$0" /mnt/jdk; cp -r --no-preserve=mode "$1"/. /mnt/classes; cd /
               for place in /tmp /var/tmp /dev/shm; do mount -t tmpfs none $place; done; {setup}
               exec {through} /mnt/jdk/"$2" -Xmx64m -cp /mnt/classes Hoard"#
        );
        let (folder, java) = jdk.installation();
        let mut unshare = Command::new("unshare");
        let mut wrapper = Program::ready(unshare.args(["-m", "sh", "-c", &script]).args([
            &folder,
            jdk.classes(),
            &java,
        ]));
        wrapper.say("5000");
        wrapper.line();
        let child = |pid: &String| {
            std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))
                .ok()?
                .split(' ')
                .next()
                .filter(|part| !part.is_empty())
                .map(str::to_owned)
        };
        Self {
            pid: std::iter::successors(Some(wrapper.pid()), child)
                .last()
                .unwrap(),
            wrapper,
        }
    }

    /// Its first count of the planted objects, and the recorder.
    fn watch(&self) -> (Record, Recorder) {
        let mut recorder = Recorder::of_pid(&self.pid, &["--census", "--no-walk"]);
        let census = recorder.until("a census", |record| record.kind == Kind::Census);
        assert_eq!(
            class(&census, "Hoard$Item").unwrap().live.unwrap().objects,
            5000
        );
        (census, recorder)
    }

    fn path(&self, inner: &str) -> String {
        format!("/proc/{}/root{inner}", self.pid)
    }
}

pub fn root_watches_other_users_and_containers(jdk: &Jdk) {
    let contained = "unshare -pf --mount-proc --kill-child";
    let noexec =
        |places: &str| format!("for place in {places}; do mount -o remount,noexec $place; done");
    for (setup, through, has_agent) in [
        (":".into(), OWNER.into(), true),
        (":".into(), format!("{contained} {OWNER}"), true),
        (
            ":".into(),
            format!("{OWNER} unshare -Ur -pf --mount-proc --kill-child"),
            true,
        ),
        (
            noexec("/tmp /var/tmp"),
            format!("{contained} {OWNER}"),
            true,
        ),
        (noexec("/tmp /var/tmp /dev/shm"), OWNER.into(), false),
    ] {
        let mut jvm = Apart::start(jdk, &setup, &through);
        let (census, _recorder) = jvm.watch();
        assert_eq!(
            census.notes.is_empty(),
            has_agent,
            "{through}: {:?}",
            census.notes
        );
        assert!(has_agent || census.notes[0].contains("/tmp is noexec"));
        assert_eq!(jvm.wrapper.finish(), [""; 0]);
    }
}

pub fn a_socket_that_another_user_has_left_is_named(jdk: &Jdk) {
    let mut jvm = Apart::start(jdk, ":", OWNER);
    let name = format!("/tmp/.java_pid{}", jvm.pid);
    drop(UnixListener::bind(jvm.path(&name)).unwrap());
    let message =
        error_of(Command::new(HEAPTOP).args(["record", "--no-walk", "-o", "/dev/null", &jvm.pid]));
    assert!(
        message.contains(&format!("{name} is another user's")),
        "{message}"
    );

    std::fs::remove_file(jvm.path(&name)).unwrap();
    let (_, _recorder) = jvm.watch();
    assert_eq!(jvm.wrapper.finish(), [""; 0]);
}

pub fn a_stranger_is_refused_and_what_one_plants_is_not_used(jdk: &Jdk) {
    let outside = tempfile::tempdir().unwrap();
    std::fs::set_permissions(outside.path(), PermissionsExt::from_mode(0o777)).unwrap();
    let plant = format!(
        "ln -s /proc/{}/root{} /var/tmp/heaptop-agent-61001; install -d -m 777 -o {STRANGER} /tmp/heaptop-agent-61001; chmod 777 /dev/shm",
        std::process::id(),
        outside.path().display()
    );
    let jvm = Apart::start(jdk, &plant, OWNER);
    let note = jvm.watch().0.notes.remove(0);
    assert!(
        note.contains("/tmp has another user's")
            && note.contains("/dev/shm is open to other users"),
        "{note}"
    );
    let is_empty = |folder: &Path| folder.read_dir().unwrap().next().is_none();
    assert!(is_empty(outside.path()) && is_empty(jvm.path("/tmp/heaptop-agent-61001").as_ref()));

    let mut jvm = Apart::start(jdk, ":", OWNER);
    let trigger = jvm.path(&format!("/tmp/.attach_pid{}", jvm.pid));
    std::os::unix::fs::symlink(outside.path().join("made"), &trigger).unwrap();
    assert!(
        error_of(Command::new(HEAPTOP).args(["record", "--no-walk", "-o", "/dev/null", &jvm.pid]))
            .contains("another user has put")
    );
    std::fs::remove_file(trigger).unwrap();

    let (_, _recorder) = jvm.watch();
    let copy = outside.path().join("heaptop");
    stdout_of(Command::new("install").arg(HEAPTOP).arg(&copy));
    let mut stranger = Command::new(&copy);
    let message = error_of(stranger.uid(STRANGER).gid(STRANGER).args([
        "record",
        "-o",
        "/dev/null",
        &jvm.pid,
    ]));
    assert!(
        message.contains("no permission") && message.contains("sudo"),
        "{message}"
    );
    let socket = until("the agent's socket", || {
        Path::new(&jvm.path("/tmp/heaptop-61001"))
            .read_dir()
            .ok()?
            .next()?
            .ok()
    });
    let socket = format!("/tmp/heaptop-61001/{}", socket.file_name().display());
    let reaches = |user: u32| {
        let mut test = Command::new("nsenter");
        test.args([
            "-t",
            &jvm.pid,
            "-m",
            "-S",
            &user.to_string(),
            "-G",
            &user.to_string(),
            "test",
            "-S",
            &socket,
        ])
        .status()
        .unwrap()
        .success()
    };
    assert_eq!([61_001, STRANGER].map(reaches), [true, false]);
    assert_eq!(jvm.wrapper.finish(), [""; 0]);
}
