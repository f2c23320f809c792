//! `heaptop serve`: which processes it watches, and what its clients can do.

use std::io::Write;
use std::process::Command;

use rustix::process::Signal;

use crate::support::program::Program;
use crate::support::service::{Service, pid_label, unique_word};
use crate::support::tool::Tool;
use crate::support::{demo, error_of, heaptop, json_of, python, sandbox, until};

const WATCHED: &str = "heaptop_process_info";
const UNWATCHED: &str = "heaptop_process_unwatched";

pub fn it_follows_restarts_names_refusals_and_touches_nothing_else(python: &Tool) {
    let word = unique_word();
    let start = |word: &str| python::start(python, &format!("holders.py 100 {word}"));
    let [mut first, mut stopped, bystander] = [start(&word), start(&word), start("other")];
    stopped.signal(Signal::STOP);
    let script = Program::start(Command::new("sh").args(["-c", "read -r line", &word]));
    let folder = tempfile::tempdir().unwrap();
    let mut service =
        Service::start(Service::command(&["--match", &word, "--record-dir"]).arg(folder.path()));

    let class = r#"class="__main__.Odd \"name\"\\n\\u{1b}[2J\\"#;
    python::tell(
        &mut first,
        r#"Odd = type('Odd "name"\n\x1b[2J\\', (), {}); odd = [Odd() for _ in range(77_000)]"#,
    );
    service.until(
        &["heaptop_class_live_objects", &pid_label(&first), class],
        77_000.0,
    );
    service.until(
        &[
            UNWATCHED,
            &pid_label(&stopped),
            r#"reason="refused""#,
            "is stopped",
        ],
        1.0,
    );
    service.until(
        &[UNWATCHED, &pid_label(&script), r#"reason="not_a_runtime""#],
        1.0,
    );

    let (killed, gone) = (first.pid(), pid_label(&first));
    drop(first);
    let mut second = start(&word);
    service.until(&[WATCHED, &pid_label(&second)], 1.0);
    let page = until("the first to go", || {
        Some(service.scrape()).filter(|page| page.series(&[&gone]).is_empty())
    });
    // Several searches have passed, and none has tried the stopped process again.
    assert_eq!(page.value(&["heaptop_attaches_total"]), Some(3.0));
    assert_eq!(page.value(&[&pid_label(&bystander)]), None);
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", bystander.pid())).unwrap();
    assert!(!maps.contains("heaptop-agent"));

    let files = std::fs::read_dir(&folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let is_of_killed = |path: &std::path::PathBuf| {
        path.to_str()
            .unwrap()
            .ends_with(&format!("-{killed}-holders.py.heaptop"))
    };
    let recording = files.into_iter().find(is_of_killed).unwrap();
    assert!(json_of(heaptop(&["report", "--json"]).arg(recording))["walks"].as_u64() > Some(0));

    service.program.signal(Signal::TERM);
    assert!(service.program.wait().success());
    second.wait_until_left_alone();
    stopped.signal(Signal::CONT);
    assert_eq!([second.finish(), stopped.finish()], [[""; 0]; 2]);
}

pub fn the_workers_of_a_target_are_watched_and_their_leak_is_told_once(python: &Tool) {
    let mut supervisor = Command::new("sh");
    let script = r#"for _ in 1 2; do (echo 'start(serve, remember, False)'; cat <&3) | "$0" -B holders.py 100 & done 3<&0; wait"#;
    supervisor
        .args(["-c", script])
        .arg(&python.path)
        .current_dir(python::PROGRAMS);
    let mut supervisor = Program::start(&mut supervisor);
    let told = tempfile::NamedTempFile::new().unwrap();
    let service = Service::start(
        Service::command(&[&supervisor.pid(), r#"--on-leak=cat >>"$TOLD""#])
            .env("TOLD", told.path()),
    );
    let leak = [
        "heaptop_leak_bytes_per_second",
        r#"holder="module __main__.CACHE""#,
        r#"site="remember("#,
    ];
    until("both leaks", || {
        (service.scrape().series(&leak).len() == 2).then_some(())
    });
    // Both workers are judged again before this many walks have been published.
    let walks = |service: &Service| {
        service
            .scrape()
            .series(&["heaptop_walks_total"])
            .iter()
            .map(|series| series.1)
            .fold(f64::MAX, f64::min)
    };
    let before = walks(&service);
    until("another walk of each", || {
        (walks(&service) > before).then_some(())
    });
    service.until(&["heaptop_on_leak_runs_total", "success"], 1.0);
    let finding: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&told).unwrap()).unwrap();
    assert_eq!(finding["holder"]["links"][0], "module __main__.CACHE");
    assert!(
        finding["reason"]
            .as_str()
            .unwrap()
            .contains("from remember("),
        "{finding}"
    );
    supervisor.finish();
}

pub fn no_client_can_command_it_or_keep_another_waiting() {
    let target = demo("steady");
    let service = Service::start(&mut Service::command(&[&target.pid()]));
    service.until(&[WATCHED, &pid_label(&target)], 1.0);
    let descriptors = service.program.descriptors();
    let idle = Vec::from_iter((0..300).map(|number| {
        let mut stream = service.connect();
        let _ = stream.write_all(&b"GET /metrics HTTP/1.1\r\nHost: "[..number % 30]);
        stream
    }));
    assert!(
        service
            .scrape()
            .value(&["heaptop_class_live_bytes", r#"accuracy="exact""#])
            .is_some()
    );
    assert!(service.program.descriptors() < descriptors + 70);
    drop(idle);
    for (request, status) in [
        (
            format!(
                "GET /metrics HTTP/1.1\r\nCookie: {}\r\n\r\n",
                "a".repeat(20_000)
            ),
            431,
        ),
        (
            "GET /metrics HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n".into(),
            413,
        ),
        ("POST /metrics HTTP/1.1\r\n\r\n".into(), 405),
        ("GET /../etc/passwd HTTP/1.1\r\n\r\n".into(), 404),
        ("\x16\x03\x01\r\n\r\n".into(), 400),
    ] {
        let response = service.exchange(&request);
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status} ")),
            "{response}"
        );
    }

    let taken = format!("--listen=127.0.0.1:{}", service.port);
    assert!(error_of(&mut heaptop(&["serve", &taken, &target.pid()])).contains("cannot listen"));
    assert!(error_of(&mut Service::command(&["4194305"])).contains("no process has pid"));
    assert!(
        error_of(&mut Service::command(&[
            &target.pid(),
            "--record-dir=/dev/null/x"
        ]))
        .contains("cannot record in")
    );
}

pub fn the_capabilities_of_the_unit_are_enough_for_another_user(python: &Tool) {
    let unit = include_str!("../../assets/heaptop.service");
    let capabilities = unit
        .lines()
        .find_map(|line| line.strip_prefix("CapabilityBoundingSet="))
        .unwrap();
    let capabilities = Vec::from_iter(
        capabilities
            .split(' ')
            .map(|name| name.trim_start_matches("CAP_")),
    );
    assert!(
        include_str!("../../assets/daemonset.yaml")
            .contains(&format!("add: [{}]", capabilities.join(", ")))
    );
    let target = Program::ready(&mut sandbox::wrapped(
        sandbox::AS_ANOTHER_USER,
        &python::command(python, "holders.py 100"),
    ));
    let within = |capabilities: &[&str]| {
        let bounds = String::from_iter(
            capabilities
                .iter()
                .map(|name| format!(",+{}", name.to_lowercase())),
        );
        // The unit and the DaemonSet also make the files of heaptop's own namespace read-only.
        let read_only = r#"unshare -m sh -c 'mount --bind -o ro /tmp /tmp && exec "$@"' sh"#;
        let wrapper = format!("{read_only} setpriv --no-new-privs --bounding-set=-all{bounds}");
        Service::start(&mut sandbox::wrapped(
            &wrapper,
            &Service::command(&[&target.pid()]),
        ))
    };
    within(&[]).until(&[UNWATCHED, r#"reason="no_permission""#], 1.0);
    let service = within(&capabilities);
    until("a walk", || {
        service.scrape().value(&["heaptop_heap_reachable_bytes"])
    });
}
