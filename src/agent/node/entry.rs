//! What the monitor and the agent agree on.

/// For a program that heaptop starts, this variable names a socket that exists while the monitor
/// waits.
pub(crate) const VARIABLE: &str = "HEAPTOP_NODE";

/// Under ptrace the main thread calls this function, with one of the next two constants as its
/// argument.
pub(crate) const FUNCTION: &str = "heaptop_node";
/// The thread waits in an event loop of libuv's.
pub(crate) const IN_EVENT_LOOP: u64 = 0;
/// The thread runs compiled JavaScript, and was stopped at any instruction.
pub(crate) const IN_JAVASCRIPT: u64 = 1;

/// The agent gives this reason for an ES module on a Node that is older than 20.16.
pub(crate) const NO_REQUIRE: &str = "this Node gives a script no way to its own modules";

/// It gives this one for a Node that is too new or too old to be entered by ptrace.
pub(crate) const UNKNOWN_NODE: &str =
    "this version of Node does not export the functions that it needs";

/// Only these major versions get walks and sites, which depend on more of V8 than the rest does.
pub(crate) const VERSIONS: [u32; 4] = [20, 22, 24, 26];
/// `agent.js` plants this many objects of this class, to check scans and walks.
pub(crate) const WITNESS: (&str, u64) = ("HeaptopWitness", 100);
/// The heap of V8's object stats has the name of its thread's heap, with this after it.
pub(crate) const STATS_SUFFIX: &str = "-types";
/// In the samples for a walk, this separates a frame's function, file, line and column.
pub(crate) const FRAME_SEPARATOR: char = '\0';
/// A code stack begins with its depth in V8's runtime. That is 0 if its first frame has called a
/// function, and else one more than the number of stubs between that frame and a runtime function.
/// Then each frame has its return address, and if it may be interpreted, its bytecode and its offset.
pub(crate) const CODE_FRAME_WORDS: usize = 3;

/// These are the names of the landmarks that the agent gives for a walk.
pub(crate) mod landmark {
    /// This is no address, but Node's major version.
    pub(crate) const VERSION: &str = "version";
    /// Nor are these. The main heap has one of each for every heap: its resident memory, and the data
    /// of its buffers.
    pub(crate) const RESIDENT: &str = "resident";
    pub(crate) const EXTERNAL: &str = "external";
    /// Nor are these. They are the counts of major collections and of starts of the profiler, as of
    /// the list of samples.
    pub(crate) const MAJORS_SO_FAR: &str = "majors so far";
    pub(crate) const PROFILER_RUN: &str = "profiler run";
    pub(crate) const ISOLATE: &str = "isolate";
    /// This is the place of any global handle, in use or not.
    pub(crate) const HANDLE: &str = "handle";
    /// The count at this address goes up before and after each collection, so it is odd during one.
    pub(crate) const STEPS: &str = "steps";
    pub(crate) const MAJORS: &str = "majors";
    /// The word at this address is where the thread's stack ended at its last collection.
    pub(crate) const STACK: &str = "stack";
}

/// These programs only start the program that the user means.
const LAUNCHERS: [&str; 10] = [
    "npm",
    "npx",
    "yarn",
    "pnpm",
    "pnpx",
    "corepack",
    "nodemon",
    "tsx",
    "cross-env",
    "concurrently",
];
/// These options of `node` can have their value in the next word.
const VALUED: [&str; 10] = [
    "-r",
    "--require",
    "--import",
    "--loader",
    "--experimental-loader",
    "-C",
    "--conditions",
    "--env-file",
    "--inspect-port",
    "--title",
];

/// V8 names a constructor for its class, and the code of its fields `<instance_members_initializer>`.
pub(crate) fn is_constructor(function: &str) -> bool {
    function.starts_with(|first: char| first.is_uppercase() || first == '<')
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Returns the options that a command line gives to `node` itself, and the script after them.
pub(crate) fn split(command_line: &str) -> (Vec<&str>, Option<&str>) {
    let mut words = command_line.split_terminator('\0').skip(1);
    let mut options = Vec::new();
    while let Some(word) = words.next().filter(|word| !word.is_empty()) {
        if !word.starts_with('-') {
            return (options, Some(word));
        }
        options.push(word);
        if ["-e", "--eval", "-p", "--print", "-", "--run"].contains(&word) {
            break;
        }
        options.extend(words.by_ref().take(usize::from(VALUED.contains(&word))));
    }
    (options, None)
}

/// Returns the script that a command line runs. Its arguments are left out.
pub(crate) fn program_of(command_line: &str) -> &str {
    // A program that sets its title has one word, with spaces.
    let title = || command_line.split(['\0', ' ']).next().unwrap_or_default();
    file_name(split(command_line).1.unwrap_or_else(title))
}

pub(crate) fn is_launcher(command_line: &str) -> bool {
    let name = program_of(command_line)
        .split('.')
        .next()
        .unwrap_or_default();
    let starts_another = |option: &&str| {
        matches!(
            option.split('=').next(),
            Some("--run" | "--watch" | "--watch-path")
        )
    };
    LAUNCHERS.contains(&name.trim_end_matches("-cli"))
        || split(command_line).0.iter().any(starts_another)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_named_without_its_arguments() {
        for (line, name, launches) in [
            (
                "/usr/bin/node|--expose-gc|-r|dotenv/config|/srv/app.js|--watch|secret",
                "app.js",
                false,
            ),
            ("node|-e|password = 1", "node", false),
            (
                "node|/usr/lib/node_modules/npm/bin/npm-cli.js|start",
                "npm-cli.js",
                true,
            ),
            ("npm run secret|||", "npm", true),
            ("node|--watch|app.js", "app.js", true),
            ("node|--run|start", "node", true),
        ] {
            let line = line.replace('|', "\0");
            assert_eq!((program_of(&line), is_launcher(&line)), (name, launches));
        }
    }
}
