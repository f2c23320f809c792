//! The screen, as a user at a terminal meets it.

use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

use crate::jvm_counts::tell;
use crate::support::java::Jdk;
use crate::support::program::state;
use crate::support::pty::{DOWN, ENTER, Pty, class_names, text};
use crate::support::{HEAPTOP, demo, records, until};

fn number_after(screen: &str, label: &str) -> Option<u64> {
    screen
        .split(label)
        .nth(1)?
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

/// Sorts by name and filters by `filter`, which must leave just `names`.
fn sort_and_filter(pty: &mut Pty, filter: &str, names: &[&str]) {
    pty.shows(&["LIVE ▼", "Sizes", "Survival", "GC #"]);
    pty.keys(&format!("/{filter}"));
    pty.until("the filtered table", |screen| {
        (class_names(screen).len() == names.len()).then_some(())
    });
    pty.keys(&format!("{ENTER}<"));
    pty.until("names in order", |screen| {
        (class_names(screen) == names).then_some(())
    });
    pty.keys("I");
    pty.until("names in reverse", |screen| {
        class_names(screen).iter().rev().eq(names).then_some(())
    });
}

fn replay(folder: &Path, file: &str, class: &str) {
    let last = records(&folder.join(file)).last().unwrap().collections;
    let mut pty = Pty::heaptop(folder, &["replay", file, "--filter", class]);
    pty.shows(&["REPLAY", &format!("GC #{last} "), "All matching"]);
    pty.until("the class", |screen| {
        (class_names(screen) == [class]).then_some(())
    });
    pty.keys("(");
    pty.shows(&["PAUSED"]);
    pty.keys("++ ");
    pty.shows(&["Ended", &format!("GC #{last} ")]);
    pty.keys("q");
    assert_eq!(pty.exit_code(), 0);
}

pub fn sort_filter_record_and_replay() {
    let folder = tempfile::tempdir().unwrap();
    let target = demo("leak");
    let mut pty = Pty::heaptop(folder.path(), &[&target.pid()]);
    sort_and_filter(
        &mut pty,
        "receipt|SESSION|product",
        &["shop.Product", "shop.Receipt", "shop.Session"],
    );
    pty.keys(&format!("{DOWN}r"));
    let from = number_after(&pty.shows(&["Sizes · shop.Session", "● REC"]), "GC #").unwrap();
    pty.keys("I ");
    pty.shows(&["CLASS ▲", "Sizes · shop.Session", "PAUSED"]);
    pty.until("the recording to go on", |shown| {
        number_after(&text(shown), "/").filter(|&latest| latest > from + 3)
    });

    pty.keys("M");
    pty.shows(&["stops the program"]);
    pty.keys("y \t\t\t");
    pty.shows(&["heaptop: asked for"]);
    pty.resize(160, 48);
    pty.shows(&["BEFORE", "heaptop: asked for by heaptop"]);
    pty.keys("q");
    assert_eq!(pty.exit_code(), 0);

    let file = folder.path().read_dir().unwrap().next().unwrap().unwrap();
    pty.shows(&["Recorded"]);
    assert_eq!(
        records(&file.path())
            .iter()
            .filter(|record| record.forced)
            .count(),
        1
    );
    replay(
        folder.path(),
        file.file_name().to_str().unwrap(),
        "shop.Product",
    );
}

pub fn a_jvm_is_attached_sorted_filtered_recorded_and_replayed(jdk: &Jdk) {
    let folder = tempfile::tempdir().unwrap();
    let mut jvm = jdk.start("-XX:+UseG1GC -Xmx500m -Xmn16m Planted 2500000");
    tell(&mut jvm, &["serve"]);
    let mut pty = Pty::heaptop(
        folder.path(),
        &[&jvm.pid(), "--no-walk", "--record", "shop.heaptop"],
    );
    pty.shows(&[
        &format!("HotSpot {} G1", jdk.release),
        "● REC",
        "The table explains",
        "Planted$Kept",
    ]);
    pty.keys("C");
    pty.shows(&["It stops the program for about"]);
    pty.keys("y");
    pty.until("the census", |shown| {
        (text(shown).contains("Planted$Early") && !text(shown).contains("explains")).then_some(())
    });
    pty.keys("M");
    pty.shows(&["This forces a major collection"]);
    pty.keys("y");
    let forced = until("the collection", || {
        records(&folder.path().join("shop.heaptop"))
            .into_iter()
            .find(|record| record.forced)
    });
    assert_eq!(forced.kind, heaptop::model::Kind::Major);
    sort_and_filter(
        &mut pty,
        "ted$brief|ted$kept|ted$early",
        &["Planted$Brief", "Planted$Early", "Planted$Kept"],
    );
    pty.keys("q");
    assert_eq!(pty.exit_code(), 0);
    until("the agent to leave", || {
        jvm.threads_of_ours().is_empty().then_some(())
    });
    replay(folder.path(), "shop.heaptop", "Planted$Early");
}

pub fn the_last_screen_stays_when_the_target_exits() {
    let folder = tempfile::tempdir().unwrap();
    let target = demo("steady");
    let mut pty = Pty::heaptop(folder.path(), &["attach", &target.pid()]);
    pty.shows(&["shop.Product", "minor"]);
    target.signal(Signal::STOP);
    pty.shows(&["SILENT"]);
    target.signal(Signal::KILL);
    pty.shows(&["ENDED", "the process has exited", "shop.Product"]);
    pty.keys("\x03");
    assert_eq!(pty.exit_code(), 0);
}

pub fn signals_and_suspension_give_the_terminal_back() {
    let folder = tempfile::tempdir().unwrap();
    let target = demo("steady");
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT] {
        let mut pty = Pty::heaptop(folder.path(), &[&target.pid()]);
        pty.shows(&["Survival"]);
        pty.keys("\x1a");
        until("it to stop", || {
            state(&pty.pid()).filter(|&state| state == 'T')
        });
        pty.is_given_back();
        pty.signal(Signal::CONT);
        pty.shows(&["heaptop", "Survival", "quit"]);
        assert!(pty.is_raw());
        pty.signal(signal);
        assert_eq!(pty.exit_code(), 0);
    }
}

pub fn the_demo_ends_with_its_monitor() {
    let folder = tempfile::tempdir().unwrap();
    let pty = Pty::heaptop(folder.path(), &["--ascii", "demo"]);
    let screen = pty.shows(&["shop.Product", "Survival", "GC #"]);
    assert!(screen.is_ascii(), "{screen}");
    let runtime = number_after(&screen, "pid ").unwrap().to_string();
    assert_ne!(runtime, pty.pid());
    pty.signal(Signal::KILL);
    until("the runtime to end", || {
        matches!(state(&runtime), None | Some('Z')).then_some(())
    });
}

/// Enter is pressed on the demo only, since the other rows may be anyone's processes.
pub fn the_picker_lists_a_target() {
    let folder = tempfile::tempdir().unwrap();
    let target = demo("steady");
    let mut pty = Pty::heaptop(folder.path(), &[]);
    pty.resize(80, 200);
    pty.shows(&[&format!(" {} heaptop", target.pid())]);
    pty.keys("G");
    pty.until("the demo to be selected", |screen| {
        let row = text(screen)
            .lines()
            .position(|line| line.contains("demo: a shop"))?;
        screen.cell(row as u16, 10)?.inverse().then_some(())
    });
    pty.keys(ENTER);
    pty.shows(&["shop.Receipt"]);
    pty.keys("q");
    assert_eq!(pty.exit_code(), 0);
}

pub fn a_started_program_has_its_output_shown_and_is_asked_about() {
    let folder = tempfile::tempdir().unwrap();
    let script =
        format!(r"printf '\033[32mhello\033[0m \033[2J\n'; cat; exec '{HEAPTOP}' demo --headless");
    for (answer, survives) in [("s", false), ("l", true)] {
        let mut pty = Pty::heaptop(folder.path(), &["run", "--", "sh", "-c", &script]);
        let program = number_after(&pty.shows(&["shop.Product"]), "pid ").unwrap();
        pty.keys("\x1b[Z");
        pty.shows(&[r"hello \u{1b}[2J", "The built-in runtime is running"]);
        pty.keys("q");
        pty.shows(&["leave it running"]);
        pty.keys(answer);
        assert_eq!(pty.exit_code(), 0);
        drop(pty);
        assert_eq!(
            matches!(state(&program.to_string()), Some('R' | 'S')),
            survives
        );
        if survives {
            kill_process(Pid::from_raw(program as i32).unwrap(), Signal::TERM).unwrap();
        }
    }

    let script = format!("'{HEAPTOP}' demo --headless --requests 400000; exit 7");
    let mut pty = Pty::heaptop(folder.path(), &["run", "--", "sh", "-c", &script]);
    pty.shows(&["ENDED"]);
    pty.keys("q");
    assert_eq!(pty.exit_code(), 7);
}

pub fn a_pipe_is_a_live_screen() {
    let folder = tempfile::tempdir().unwrap();
    let target = demo("steady");
    let script = format!(
        "'{HEAPTOP}' record {} -o - | '{HEAPTOP}' replay -",
        target.pid()
    );
    let mut pty = Pty::start(folder.path(), "sh", &["-c", &script]);
    let first = number_after(&pty.shows(&["shop.Product", "GC #"]), "GC #").unwrap();
    pty.until("later collections", |shown| {
        number_after(&text(shown), "GC #").filter(|&now| now > first + 3)
    });
    pty.keys("q");
    assert_eq!(pty.exit_code(), 0);
}
