//! A real Prometheus scrapes `heaptop serve`, with the rules and the dashboard in `assets`.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use regex::Regex;
use serde_json::Value;

use crate::jvm_counts::tell;
use crate::support::java::Jdk;
use crate::support::program::Program;
use crate::support::service::{Page, Service, pid_label, unique_word};
use crate::support::tool::Tool;
use crate::support::{heaptop, json_of, stdout_of, until};

const RULES: &str = "assets/prometheus-rules.yml";
const HOLDER: &str = "static ResponseCache.BY_URL";

struct Prometheus<'a> {
    tool: &'a Tool,
    port: u16,
    _server: Program,
}

fn promtool(prometheus: &Tool, words: &[&str]) -> Command {
    let mut command = Command::new(prometheus.path.with_file_name("promtool"));
    command.args(words);
    command
}

impl<'a> Prometheus<'a> {
    /// The alerts wait for seconds, and not for minutes.
    fn start(tool: &'a Tool, folder: &Path, scraped_port: u16) -> Self {
        let rules = std::fs::read_to_string(RULES).unwrap();
        let rules = Regex::new(r"for: \w+")
            .unwrap()
            .replace_all(&rules, "for: 2s");
        std::fs::write(folder.join("rules.yml"), &*rules).unwrap();
        let settings = serde_json::json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [{"job_name": "heaptop", "static_configs": [{"targets": [format!("127.0.0.1:{scraped_port}")]}]}],
        });
        std::fs::write(folder.join("prometheus.yml"), settings.to_string()).unwrap();
        let options = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:0",
        ];
        let server = Program::start(tool.command(&options).current_dir(folder));
        let port = until("Prometheus to listen", || server.ports().pop());
        Self {
            tool,
            port,
            _server: server,
        }
    }

    /// Waits until the query has a result, and returns the labels of each series.
    #[track_caller]
    fn until(&self, query: &str) -> Vec<Value> {
        let server = format!("http://127.0.0.1:{}", self.port);
        until(query, || {
            let output = promtool(
                self.tool,
                &["query", "instant", "-o", "json", &server, query],
            )
            .output()
            .unwrap();
            let results: Vec<Value> = serde_json::from_slice(&output.stdout).ok()?;
            (!results.is_empty()).then(|| {
                results
                    .iter()
                    .map(|result| result["metric"].clone())
                    .collect()
            })
        })
    }
}

/// Returns the queries of the panels, and of the variables that choose among processes.
fn queries_of_the_dashboard() -> Vec<String> {
    let dashboard: Value =
        serde_json::from_str(include_str!("../../assets/grafana-dashboard.json")).unwrap();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let targets = list(&dashboard["panels"])
        .into_iter()
        .flat_map(|panel| list(&panel["targets"]));
    let of_panels = targets.map(|target| target["expr"].as_str().unwrap().to_owned());
    let of_variables = list(&dashboard["templating"]["list"])
        .into_iter()
        .filter_map(|variable| {
            let (series, label) = variable["query"]
                .as_str()?
                .strip_prefix("label_values(")?
                .rsplit_once(", ")?;
            Some(format!("group by ({label} ({series})"))
        });
    let with_all = |query: String| {
        query
            .replace("$instance", ".*")
            .replace("$program", ".*")
            .replace("$__rate_interval", "1m")
    };
    of_panels.chain(of_variables).map(with_all).collect()
}

fn classes_of(page: &Page, program: &Program) -> BTreeSet<String> {
    let series = page.series(&["heaptop_class_live_bytes", &pid_label(program)]);
    series.into_iter().map(|(name, _)| name.into()).collect()
}

pub fn a_leak_fires_the_alert_and_fills_the_dashboard_and_its_twin_does_not(
    jdk: &Jdk,
    tool: &Tool,
) {
    let word = unique_word();
    let [mut leak, mut twin] = [(); 2].map(|()| {
        jdk.start(&format!(
            "-XX:+UseG1GC -Xms400m -Xmx400m -Xmn200m Holders 100000 {word}"
        ))
    });
    tell(&mut leak, &["serve", "leak"]);
    tell(&mut twin, &["serve"]);
    let _script = Program::start(Command::new("sh").args(["-c", "read -r line", &word]));
    let folder = tempfile::tempdir().unwrap();
    let options = [
        "--match",
        &word,
        "--record-dir=recordings",
        "--on-leak=cat >>told",
    ];
    let service = Service::start(Service::command(&options).current_dir(&folder));
    let prometheus = Prometheus::start(tool, folder.path(), service.port);

    let early = service.until(&["heaptop_verdict", &pid_label(&twin), "steady"], 1.0);
    for alert in ["HeaptopLeak", "HeaptopMemoryRunsOut"] {
        prometheus.until(&format!(
            r#"ALERTS{{alertname="{alert}", alertstate="firing", site=~"Holders.remember.*"}}"#
        ));
    }
    for alert in prometheus
        .until(r#"last_over_time(ALERTS{alertname=~"HeaptopLeak|HeaptopMemoryRunsOut"}[1h])"#)
    {
        assert_eq!([&alert["pid"], &alert["holder"]], [&*leak.pid(), HOLDER]);
    }
    let queries = queries_of_the_dashboard();
    assert!(queries.len() > 15);
    for query in queries {
        prometheus.until(&query);
    }

    let page = service.until(&["heaptop_on_leak_runs_total", "success"], 1.0);
    assert_eq!(classes_of(&early, &twin), classes_of(&page, &twin));
    // Each of 200 requests a second keeps a page of 1,520 bytes, its key and an entry.
    let rate = page.value(&["heaptop_leak_bytes_per_second"]).unwrap();
    assert!((rate / (200.0 * 1630.0) - 1.0).abs() < 0.25, "{rate}");
    let path = folder.path().join("page");
    std::fs::write(&path, page.0).unwrap();
    stdout_of(promtool(tool, &["check", "metrics"]).stdin(File::open(path).unwrap()));
    stdout_of(&mut promtool(tool, &["check", "rules", RULES]));

    let told: Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("told")).unwrap()).unwrap();
    assert_eq!(told["pid"].to_string(), leak.pid());
    drop(leak);
    let report = json_of(&mut heaptop(&[
        "why",
        "--json",
        told["recording"].as_str().unwrap(),
    ]));
    assert_eq!(
        report["findings"][0]["holder"]["links"],
        told["holder"]["links"]
    );

    drop(service);
    prometheus.until(r#"ALERTS{alertname="HeaptopDown", alertstate="firing"}"#);
}
