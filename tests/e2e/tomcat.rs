//! The walk through of `docs/finding-a-leak.md`, on Debian's Tomcat with a small heap.

use std::time::Duration;

use crate::support::java::Jdk;
use crate::support::pty::{ENTER, Pty};
use crate::support::tomcat::{browse, start};
use crate::support::{heaptop, stdout_of, until};

pub fn a_leak_in_a_servlet_is_traced_to_its_line_and_holder(jdk: &Jdk) {
    let base = tempfile::tempdir().unwrap();
    // JDK 11 takes no sample in a TLAB after an array has not fitted into it, so the page must fit.
    let options = "-XX:+UseG1GC -Xmx256m -Xmn16m -XX:TLABSize=512k -XX:-ResizeTLAB";
    let (tomcat, port) = start(jdk, base.path(), options);
    std::thread::spawn(move || browse(port, Duration::from_micros(300)));
    let mut lines = include_str!("../java/Checkout.java").lines();
    let line = format!(
        "Checkout.java:{}",
        lines
            .position(|line| line.contains("new Receipt("))
            .unwrap()
            + 1
    );

    let mut screen = Pty::heaptop(base.path(), &[&tomcat.pid(), "--record=r"]);
    screen.resize(110, 40);
    screen.shows(&["static Audit.log is leaking", &line]);
    screen.keys("w");
    screen.shows(&[
        "static Audit.log: ArrayDeque",
        "[]: Receipt",
        &format!("shop.Checkout.doGet({line})"),
    ]);
    screen.keys(&format!("\x1b[Z/receipt{ENTER}j{ENTER}"));
    screen.shows(&["Sites", "HttpServlet.service"]);
    let holder = "static Audit.log is leaking";
    until("the report to say the same", || {
        let report = stdout_of(heaptop(&["report", "r"]).current_dir(&base));
        (report.contains(holder) && report.contains(&line)).then_some(())
    });
}
