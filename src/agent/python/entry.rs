//! What the monitor and the agent agree on.

use std::ops::RangeInclusive;

/// These are the supported minor versions of CPython 3.
pub(crate) const VERSIONS: RangeInclusive<u8> = 10..=14;
/// This function starts the agent. Its argument is 1 to count every object, and 0 to sample.
pub(crate) const FUNCTION: &str = "heaptop_python";
/// For a program that heaptop starts, this variable names a socket that exists while the monitor
/// waits. [`EXACT`] follows the name if every object is to be counted.
pub(crate) const VARIABLE: &str = "HEAPTOP_PYTHON";
pub(crate) const EXACT: &str = ",exact";

/// These are the names of the landmarks that the agent gives for a walk.
pub(crate) mod landmark {
    /// This is no address, but the minor version.
    pub(crate) const VERSION: &str = "version";
    pub(crate) const MODULES: &str = "sys.modules";
    /// There is one for the state of each of the program's threads.
    pub(crate) const THREAD: &str = "thread";
}

/// Such an interpreter would abort at its exit, freeing an audit hook that was added before it
/// started. So a preloaded agent stays out of it, and is injected.
pub(crate) fn changes_allocator(command_line: &[u8], environment: &[u8]) -> bool {
    let is_set =
        |entry: &[u8]| entry.starts_with(b"PYTHONMALLOC=") || entry.starts_with(b"PYTHONDEVMODE=");
    let words = Vec::from_iter(command_line.split(|&byte| byte == 0));
    let is_option = |word: &[u8], end: &[u8]| word.starts_with(b"-") && word.ends_with(end);
    environment.split(|&byte| byte == 0).any(is_set)
        || words.windows(2).any(|pair| {
            is_option(pair[0], b"Xdev") || (is_option(pair[0], b"X") && pair[1] == b"dev")
        })
}

/// Returns the script or module that a command line runs. Its arguments are left out.
pub(crate) fn program_of(command_line: &str) -> String {
    let file_name = |path: &str| {
        path.trim_end_matches('/')
            .rsplit('/')
            .next()
            .map(str::to_owned)
    };
    let mut words = command_line.split('\0').filter(|word| !word.is_empty());
    // A program that sets its title has one word, with spaces.
    let interpreter = words
        .next()
        .and_then(|word| file_name(word.split([' ', ':']).next()?));
    let interpreter = interpreter.unwrap_or_default();
    while let Some(word) = words.next().filter(|_| interpreter.starts_with("py")) {
        let Some(letters) = word.strip_prefix('-') else {
            return file_name(word).unwrap_or_default();
        };
        let valued = letters
            .find(['c', 'm', 'W', 'X'])
            .filter(|_| !letters.starts_with('-'));
        match valued.map(|at| letters.split_at(at + 1)) {
            Some((flags, _)) if flags.ends_with('c') => return format!("{interpreter} -c"),
            Some((flags, attached)) => {
                let value = Some(attached)
                    .filter(|text| !text.is_empty())
                    .or_else(|| words.next());
                if flags.ends_with('m') {
                    return value.unwrap_or_default().to_owned();
                }
            }
            None if letters.is_empty() => break,
            None => {}
        }
    }
    interpreter
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_named_without_its_arguments() {
        for (line, name) in [
            (
                "/usr/bin/python3|-u|-W|error|-Xdev|/srv/app.py|--token|secret",
                "app.py",
            ),
            ("python3.12|-Im|shop.server|secret", "shop.server"),
            ("python|-mhttp.server", "http.server"),
            ("python|-c|password = 1", "python -c"),
            ("python|-|secret", "python"),
            ("gunicorn: worker [shop:app]|||", "gunicorn"),
            ("/usr/bin/uwsgi|secret", "uwsgi"),
        ] {
            assert_eq!(program_of(&line.replace('|', "\0")), name);
        }
    }
}
