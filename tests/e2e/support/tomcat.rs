//! Debian's Tomcat, with the servlet of `docs/finding-a-leak.md`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::java::Jdk;
use super::program::Program;
use super::stdout_of;

const HOME: &str = "/usr/share/tomcat10";
const SERVER: &str = r#"<Server port="-1"><Service name="shop">
  <Connector address="127.0.0.1" port="0" maxKeepAliveRequests="-1"/>
  <Engine name="shop" defaultHost="localhost"><Host name="localhost" appBase="webapps"/></Engine>
</Service></Server>"#;

pub fn is_installed() -> bool {
    Path::new(HOME).join("bin/catalina.sh").exists()
}

/// Starts it through its own script, and returns its port too.
pub fn start(jdk: &Jdk, base: &Path, options: &str) -> (Program, u16) {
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
        .env("CATALINA_OPTS", options);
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

/// Sends requests until the server has gone.
pub fn browse(port: u16, interval: Duration) -> Option<()> {
    let mut server = BufReader::new(TcpStream::connect(("127.0.0.1", port)).ok()?);
    loop {
        server
            .get_mut()
            .write_all(b"GET /checkout HTTP/1.1\r\nHost: localhost\r\n\r\n")
            .ok()?;
        let mut lines = (&mut server).lines().map_while(Result::ok);
        lines.find(String::is_empty).and(lines.next())?;
        std::thread::sleep(interval);
    }
}
