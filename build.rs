//! Builds the agent, a shared library made from this same package, for the executable to embed.
//! That is how one `cargo install` can ship both.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// Only these go into the agent, so work on the rest does not rebuild it.
const AGENT_SOURCES: [&str; 9] = [
    "Cargo.toml",
    "src/lib.rs",
    "src/agent",
    "src/ipc",
    "src/layouts",
    "src/model",
    "src/probe",
    "src/schedule",
    "src/support",
];

fn main() {
    let variable = |name: &str| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return println!("cargo::error=heaptop runs on Linux only: it needs /proc");
    }
    println!("cargo::rerun-if-env-changed=HEAPTOP_PROBE");
    if env::var("HEAPTOP_PROBE").is_ok_and(|value| value == "off") {
        println!("cargo::rustc-cfg=heaptop_off");
    }
    if env::var_os("CARGO_FEATURE_MONITOR").is_none() {
        return;
    }
    // A lint links nothing, and is spared the build.
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    if env::var_os("CLIPPY_ARGS").is_some() {
        return println!("cargo::rustc-env=HEAPTOP_AGENT=/dev/null");
    }
    for source in AGENT_SOURCES {
        println!("cargo::rerun-if-changed={source}");
    }

    let target = variable("TARGET");
    let folder = PathBuf::from(variable("OUT_DIR")).join("agent");
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .args(["rustc", "--lib", "--crate-type=cdylib", "--profile=agent"])
        .args([
            "--no-default-features",
            "--features=agent",
            "--target",
            &target,
            "--target-dir",
        ])
        .arg(&folder)
        // A JVM unloads an agent that failed to start, while our thread may still be leaving.
        .args(["--", "-Clink-arg=-Wl,-z,nodelete"]);
    // The inner build must not take itself for the outer one, or it would start another.
    for (name, _) in env::vars_os() {
        let name = name.to_string_lossy();
        if name.starts_with("CARGO_FEATURE_") || name == "RUSTC_WORKSPACE_WRAPPER" {
            cargo.env_remove(&*name);
        }
    }
    // A build folder shared with the outer build would be locked by it.
    cargo.env("CARGO_BUILD_BUILD_DIR", &folder);
    let status = cargo.status().expect("cargo can be run");
    assert!(status.success(), "the agent did not build");
    let library = folder.join(target).join("agent/libheaptop.so");
    println!("cargo::rustc-env=HEAPTOP_AGENT={}", library.display());
}
