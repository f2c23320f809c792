//! The `heaptop` command.

fn main() -> std::process::ExitCode {
    heaptop::run()
}
