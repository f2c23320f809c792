//! `heaptop completions` and `heaptop man`, both made from the definition of the command line.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use super::deliver;
use crate::error::Result;

const CLOSING: &str = "\
.SH \"EXIT STATUS\"
0; 1 if a check failed; 2 after an error. Where a program that heaptop started has ended, its status.
.SH NUMBERS
A number with ~ is estimated, and one with \\(<= is an upper bound that includes garbage.
Any other is exact. A measure that the runtime lacks is left out.
";

/// Returns the command line without its hidden commands.
fn public(cli: &Command) -> Command {
    let shown = cli
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .cloned();
    Command::new("heaptop")
        .args(cli.get_arguments())
        .subcommands(shown)
        .version(env!("CARGO_PKG_VERSION"))
}

pub(super) fn completions(shell: Shell, cli: Command) -> Result<ExitCode> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public(&cli), "heaptop", &mut script);
    deliver(io::stdout(), |out| out.write_all(&script))
}

/// Writes one page, with a section for each command.
pub(super) fn man(cli: Command) -> Result<ExitCode> {
    let mut cli = cli.disable_help_subcommand(true);
    cli.build();
    deliver(io::stdout(), |out| {
        let page = Man::new(cli.clone());
        page.render_title(out)?;
        page.render_name_section(out)?;
        page.render_synopsis_section(out)?;
        page.render_options_section(out)?;
        write_examples(out, &cli)?;
        for command in cli
            .get_subcommands()
            .filter(|command| !command.is_hide_set())
        {
            let page = Man::new(command.clone());
            let mut text = Vec::new();
            page.render_description_section(&mut text)?;
            page.render_synopsis_section(&mut text)?;
            page.render_options_section(&mut text)?;
            write_examples(&mut text, command)?;
            writeln!(out, ".SH \"HEAPTOP {}\"", command.get_name().to_uppercase())?;
            out.write_all(
                String::from_utf8_lossy(&text)
                    .replace(".SH ", ".SS ")
                    .as_bytes(),
            )?;
        }
        out.write_all(CLOSING.as_bytes())
    })
}

fn write_examples(out: &mut impl Write, command: &Command) -> io::Result<()> {
    let text = command
        .get_after_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    writeln!(
        out,
        ".SH EXAMPLES\n.nf{}\n.fi",
        text.trim_start_matches("Examples:").replace('-', "\\-")
    )
}
