//! What a walk of a JVM's heap costs and finds: `cargo bench --bench walk [WORD]`. It needs a JDK,
//! Debian's H2, Tomcat and ZooKeeper, and for the larger heap 14 GB of memory and 10 GB of disk.
#![allow(clippy::unwrap_used)]

#[allow(unused)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;
#[allow(unused)]
mod twins;

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;
use support::java::Jdk;
use support::program::Program;
use support::{Recorder, heaptop, json_of, stdout_of, tomcat};
use twins::is_wanted;

/// With these options each server collects about every 10 to 30 s.
const SERVER: &str = "-XX:+UseG1GC -Xms1500m -Xmx1500m -Xmn400m";
const REQUEST_INTERVAL: Duration = Duration::from_millis(5);
const WARM_UP: Duration = Duration::from_secs(120);
const WATCH: Duration = Duration::from_secs(660);
const ZOOKEEPER: &str = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-nop.jar";

/// Reads the log of a JVM's safepoints, from JDK 17 on.
struct Safepoints(tempfile::NamedTempFile, usize);

impl Safepoints {
    /// Returns the longest safepoint since the last call that is no collection of the JVM's own.
    fn longest(&mut self) -> String {
        let log = std::fs::read_to_string(&self.0).unwrap();
        let lines = log[std::mem::replace(&mut self.1, log.len())..].lines();
        let pauses = lines.filter_map(|line| {
            let nanos = line
                .split_once("Total: ")?
                .1
                .split(' ')
                .next()?
                .parse()
                .ok()?;
            Some((Duration::from_nanos(nanos), line.split('"').nth(1)?))
        });
        let longest = pauses.filter(|(_, name)| !name.starts_with("G1")).max();
        longest.map_or("none".into(), |(pause, name)| {
            format!("{pause:.1?} ({name})")
        })
    }
}

fn cost(jdk: &Jdk, gigabytes: u64) {
    let mut safepoints = Safepoints(tempfile::NamedTempFile::new().unwrap(), 0);
    // With the default stack of the VM's thread, JFR's search for paths crashes the JVM.
    let mut jvm = Program::start(&mut jdk.java(&format!(
        "-XX:VMThreadStackSize=16384 -XX:+UseG1GC -Xms{0}m -Xmx{0}m -Xlog:safepoint:file={1}::filecount=0 Holders {2}",
        gigabytes * 1400 + 400,
        safepoints.0.path().display(),
        gigabytes * 2_600_000
    )));
    assert_eq!(jvm.line_within(Duration::from_secs(600)), "ready");
    jvm.ask("serve");
    safepoints.longest();

    let mut recorder = Recorder::start(&jvm, &[]);
    let walk = loop {
        std::thread::sleep(Duration::from_secs(1));
        if let Some(walk) = recorder.report().get("walk") {
            break walk.clone();
        }
    };
    let number = |value: &Value| value.as_f64().unwrap();
    let objects = number(&walk["reachable"]["objects"]);
    let memory = recorder.program.peak_resident_bytes() as f64;
    recorder.stop();
    println!(
        "{:.1} GB in {:.1} million objects",
        number(&walk["reachable"]["bytes"]) / 1e9,
        objects / 1e6
    );
    println!(
        "  heaptop: {:.1} s, {:.0} ns of CPU and {:.1} bytes an object ({:.0} MB in all), longest pause {}",
        number(&walk["duration_ns"]) / 1e9,
        number(&walk["cpu_ns"]) / objects,
        memory / objects,
        memory / 1e6,
        safepoints.longest()
    );

    let folder = tempfile::tempdir().unwrap();
    let jcmd = |words: &str| {
        let words = words.replace("FOLDER", folder.path().to_str().unwrap());
        stdout_of(
            Command::new(jdk.tool("jcmd"))
                .arg(jvm.pid())
                .args(words.split(' ')),
        )
    };
    jcmd("JFR.start name=peer settings=profile");
    std::thread::sleep(Duration::from_secs(5));
    for peer in [
        "JFR.dump name=peer filename=FOLDER/peer.jfr path-to-gc-roots=true",
        "GC.class_histogram",
        "GC.heap_dump FOLDER/peer.hprof",
    ] {
        safepoints.longest();
        let began = Instant::now();
        jcmd(peer);
        println!(
            "  {peer}: {:.1?}, longest pause {}",
            began.elapsed(),
            safepoints.longest()
        );
    }
}

fn tomcat_under_load(jdk: &Jdk, base: &Path, leaks: bool) -> Program {
    let options = format!("{SERVER} -Dproducts=1500000 -Dfixed={}", !leaks);
    let (server, port) = tomcat::start(jdk, base, &options);
    std::thread::spawn(move || tomcat::browse(port, REQUEST_INTERVAL));
    server
}

fn leak(jdk: &Jdk) {
    let base = tempfile::tempdir().unwrap();
    let server = tomcat_under_load(jdk, base.path(), true);
    std::thread::sleep(Duration::from_secs(20));
    let began = Instant::now();
    print!("{}", stdout_of(&mut heaptop(&["why", &server.pid()])));
    println!("after {:.0?}", began.elapsed());
}

/// Returns the server and its client.
fn zookeeper(jdk: &Jdk, folder: &Path) -> [Program; 2] {
    let mut javac = Command::new(jdk.tool("javac"));
    stdout_of(
        javac
            .args(["-cp", ZOOKEEPER, "tests/java/ZooKeeperLoad.java", "-d"])
            .arg(folder),
    );
    let configuration = folder.join("zoo.cfg");
    let free_port = TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
    let port = free_port.unwrap().port();
    let settings = "clientPortAddress=127.0.0.1\nadmin.enableServer=false\nforceSync=no";
    let places = format!("clientPort={port}\ndataDir={}", folder.display());
    std::fs::write(&configuration, format!("{settings}\n{places}\n")).unwrap();
    let java = || {
        let mut java = Command::new(jdk.tool("java"));
        java.args(["-cp", &format!("{ZOOKEEPER}:{}", folder.display())]);
        java
    };
    let main = "org.apache.zookeeper.server.ZooKeeperServerMain";
    let server = Program::start(java().args(SERVER.split(' ')).arg(main).arg(configuration));
    let client = Program::ready(java().args(["ZooKeeperLoad", &port.to_string()]));
    [server, client]
}

fn steady(jdk: &Jdk) {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [zookeeper, _client] = zookeeper(jdk, folders[0].path());
    let tomcat = tomcat_under_load(jdk, folders[1].path(), false);
    let h2 = jdk.start(&format!("{SERVER} H2Load 1300000 500"));
    std::thread::sleep(WARM_UP);
    let servers = [("ZooKeeper", zookeeper), ("Tomcat", tomcat), ("H2", h2)];
    let recorders = servers
        .each_ref()
        .map(|(_, server)| Recorder::start(server, &[]));
    let began = Instant::now();
    let mut first_steady = [None; 3];
    let mut later_verdicts: [BTreeMap<String, u32>; 3] = Default::default();
    while began.elapsed() < WATCH {
        std::thread::sleep(Duration::from_secs(5));
        for (at, recorder) in recorders.iter().enumerate() {
            let report = recorder.report();
            let verdict = report["verdict"].as_str().unwrap();
            if verdict == "steady" {
                first_steady[at].get_or_insert(began.elapsed());
            } else if verdict != "unknown" {
                println!(
                    "  {} at {:.0?}: {}",
                    servers[at].0,
                    began.elapsed(),
                    report["reason"]
                );
            }
            if first_steady[at].is_some() {
                *later_verdicts[at].entry(verdict.into()).or_default() += 1;
            }
        }
    }
    for (at, recorder) in recorders.iter().enumerate() {
        let report = json_of(heaptop(&["report", "--json"]).arg(&recorder.path));
        let monitor = procfs::process::Process::new(recorder.program.pid().parse().unwrap());
        let stat = monitor.unwrap().stat().unwrap();
        let cpu = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;
        println!(
            "{}: {} bytes in {} objects, {} collections, {} walks, steady after {:.0?}, then {:?}; heaptop took {:.1} % of a core and {} MB",
            servers[at].0,
            report["walk"]["reachable"]["bytes"],
            report["walk"]["reachable"]["objects"],
            report["collections"],
            report["walks"],
            first_steady[at],
            later_verdicts[at],
            100.0 * cpu / began.elapsed().as_secs_f64(),
            recorder.program.peak_resident_bytes() / 1_000_000
        );
    }
}

fn main() {
    let jdk = Jdk::all().remove(0).expect("a JDK");
    for gigabytes in [1, 8] {
        if is_wanted(&format!("cost-{gigabytes}")) {
            cost(&jdk, gigabytes);
        }
    }
    if is_wanted("leak") {
        leak(&jdk);
    }
    if is_wanted("steady") {
        steady(&jdk);
    }
}
