//! The help, the completions and the man page.

use std::process::Command;

use crate::support::{heaptop, stdout_of};

pub fn every_command_has_examples_completions_and_a_section_of_the_man_page() {
    let help = stdout_of(&mut heaptop(&["--help"]));
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands = Vec::from_iter(
        listed
            .filter_map(|line| line.split_whitespace().next())
            .filter(|word| *word != "help"),
    );
    assert!(commands.len() >= 12, "{commands:?}");
    let page = stdout_of(&mut heaptop(&["man"]));
    let script = stdout_of(&mut heaptop(&["completions", "bash"]));
    let complete = format!(
        "{script}\nCOMP_WORDS=(heaptop ''); COMP_CWORD=1; _heaptop heaptop '' heaptop; echo \"${{COMPREPLY[@]}}\""
    );
    let offered = stdout_of(Command::new("bash").args(["-c", &complete]));
    for command in commands {
        assert!(
            stdout_of(&mut heaptop(&[command, "--help"])).contains(&format!("  heaptop {command}")),
            "{command}"
        );
        assert!(
            page.contains(&format!("HEAPTOP {}", command.to_uppercase())),
            "{command}"
        );
        assert!(
            offered.split_whitespace().any(|word| word == command),
            "{command}: {offered}"
        );
    }
    assert!(![help, page, offered].concat().contains("load-into-node"));
}
