//! Reads the source map that a script names, from the files of its process.

use std::io::Read;
use std::path::Path;

use crate::source::Process;

/// A larger script or map is not read.
const MAX_FILE_BYTES: u64 = 64 << 20;
const COMMENT: &str = "//# sourceMappingURL=";

/// Both numbers count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub line: u32,
    pub column: u32,
}

pub(super) struct SourceMap {
    sources: Vec<String>,
    /// Each is a place in the script, the index of a source, and a line there. They are in order.
    segments: Vec<(Place, u32, u32)>,
}

#[derive(serde::Deserialize)]
struct Json {
    sources: Vec<Option<String>>,
    mappings: String,
}

/// The path is resolved within the process's root, and only a regular file is read.
fn read_file(process: &Process, path: &Path) -> Option<String> {
    let file = process.open_file(path).ok()?;
    let is_fit = |about: &std::fs::Metadata| about.is_file() && about.len() <= MAX_FILE_BYTES;
    file.metadata().ok().filter(is_fit)?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

impl SourceMap {
    /// `script` is a path, or the URL of an ES module.
    pub(super) fn of_script(process: &Process, script: &str) -> Option<Self> {
        let decoded = |url: &str| {
            percent_encoding::percent_decode_str(url)
                .decode_utf8_lossy()
                .into_owned()
        };
        let path = script
            .strip_prefix("file://")
            .map_or(script.into(), decoded);
        let path = Path::new(&path);
        let source = read_file(process, path)?;
        let (_, rest) = source.rsplit_once(COMMENT)?;
        let url = rest.lines().next()?.trim();
        let folder = path.parent()?;
        match url.strip_prefix("data:") {
            Some(data) => {
                let json = data_encoding::BASE64.decode(data.split_once(";base64,")?.1.as_bytes());
                Self::parse(&String::from_utf8_lossy(&json.ok()?), folder)
            }
            None => {
                let path = folder.join(decoded(url));
                Self::parse(&read_file(process, &path)?, path.parent()?)
            }
        }
    }

    fn parse(json: &str, folder: &Path) -> Option<Self> {
        let json: Json = serde_json::from_str(json.trim_start_matches('\u{feff}')).ok()?;
        let mut segments = Vec::new();
        // Each number is the difference from the same one of the segment before.
        let mut numbers = [0i64; 5];
        for (line, group) in (0..).zip(json.mappings.split(';')) {
            numbers[0] = 0;
            for segment in group.split(',') {
                let mut bytes = segment.bytes().peekable();
                let mut count = 0;
                while bytes.peek().is_some() {
                    let number = numbers.get_mut(count)?;
                    *number = number.checked_add(vlq::decode(&mut bytes).ok()?)?;
                    count += 1;
                }
                if count >= 4 {
                    let [column, source, original, ..] =
                        numbers.map(|number| u32::try_from(number).ok());
                    segments.push((
                        Place {
                            line,
                            column: column?,
                        },
                        source?,
                        original?,
                    ));
                }
            }
        }
        segments.sort_unstable();
        let path = |source: Option<String>| {
            let source = source.unwrap_or_default();
            let name = source.trim_start_matches("./");
            match name.contains('/') {
                true => name.trim_start_matches("../").to_owned(),
                false => folder.join(name).to_string_lossy().into_owned(),
            }
        };
        Some(Self {
            sources: json.sources.into_iter().map(path).collect(),
            segments,
        })
    }

    /// Returns the file and the line that a place in the script was made from.
    pub(super) fn original(&self, place: Place) -> Option<(&str, u32)> {
        let after = self.segments.partition_point(|(start, ..)| *start <= place);
        let &(start, source, line) = self.segments[..after].last()?;
        let file = self.sources.get(source as usize)?;
        (start.line == place.line).then_some((file, line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_maps_to_the_segment_that_it_is_in() {
        let json =
            r#"{"version": 3, "sources": ["../src/a.ts", "b.ts"], "mappings": ";AAIA,UCGA;;E"}"#;
        let map = SourceMap::parse(json, Path::new("/app/dist")).unwrap();
        let original = |line, column| map.original(Place { line, column });
        assert_eq!(original(1, 9), Some(("src/a.ts", 4)));
        assert_eq!(original(1, 10), Some(("/app/dist/b.ts", 7)));
        assert_eq!([original(0, 0), original(3, 5)], [None; 2]);
        assert!(SourceMap::parse(&json.replace("AAIA", "A!"), Path::new("/")).is_none());
    }
}
