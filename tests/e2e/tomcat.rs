//! The walk through of `docs/finding-a-leak.md`, on Debian's Tomcat.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use crate::support::java::Jdk;
use crate::support::program::Program;
use crate::support::pty::{ENTER, Pty};
use crate::support::{heaptop, stdout_of, until};

const HOME: &str = "/usr/share/tomcat10";
const SERVER: &str = r#"<Server port="-1"><Service name="shop">
  <Connector address="127.0.0.1" port="0" maxKeepAliveRequests="-1"/>
  <Engine name="shop" defaultHost="localhost"><Host name="localhost" appBase="webapps"/></Engine>
</Service></Server>"#;

pub fn is_installed() -> bool {
    Path::new(HOME).join("bin/catalina.sh").exists()
}

/// Through its own script, with the servlet. Gives the port.
fn start(jdk: &Jdk, base: &Path) -> (Program, u16) {
    let classes = base.join("webapps/ROOT/WEB-INF/classes");
    for folder in [&classes, &base.join("conf"), &base.join("temp")] {
        std::fs::create_dir_all(folder).unwrap();
    }
    std::fs::write(base.join("conf/server.xml"), SERVER).unwrap();
    let api = format!("{HOME}/lib/servlet-api.jar");
    stdout_of(
        Command::new(jdk.tool("javac"))
            .args(["-cp", &api, "tests/java/Checkout.java", "-d"])
            .arg(classes),
    );
    let mut catalina = Command::new("sh");
    catalina
        .args(["-c", &format!("exec {HOME}/bin/catalina.sh run 2>&1")])
        .env("CATALINA_BASE", base);
    catalina
        .env("JAVA_HOME", jdk.home())
        .env("CATALINA_OPTS", "-XX:+UseG1GC -Xmx256m -Xmn16m");
    let mut tomcat = Program::start(&mut catalina);
    let started = std::iter::repeat_with(|| tomcat.line())
        .find(|line| line.contains("Starting ProtocolHandler"))
        .unwrap();
    let port = started
        .rsplit('-')
        .next()
        .unwrap()
        .trim_end_matches(['"', ']'])
        .parse()
        .unwrap();
    (tomcat, port)
}

/// Until the server has gone.
fn browse(port: u16) -> Option<()> {
    let mut server = BufReader::new(TcpStream::connect(("127.0.0.1", port)).ok()?);
    loop {
        server
            .get_mut()
            .write_all(b"GET /checkout HTTP/1.1\r\nHost: localhost\r\n\r\n")
            .ok()?;
        let mut lines = (&mut server).lines().map_while(Result::ok);
        lines.find(String::is_empty).and(lines.next())?;
        std::thread::sleep(std::time::Duration::from_micros(300));
    }
}

pub fn a_leak_in_a_servlet_is_traced_to_its_line_and_holder(jdk: &Jdk) {
    let base = tempfile::tempdir().unwrap();
    let (tomcat, port) = start(jdk, base.path());
    std::thread::spawn(move || browse(port));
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
