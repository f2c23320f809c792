//! Makes the text of a frame from V8's profile, in the terms of the program's original source.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::source_map::{Place, SourceMap};
use crate::agent::node::entry::FRAME_SEPARATOR;
use crate::model::clip_name;
use crate::source::Process;

const MAX_FRAMES: usize = 50_000;
const MAX_SOURCE_MAPS: usize = 2_000;

#[derive(Default)]
pub(super) struct Frames {
    texts: FxHashMap<Arc<str>, Arc<str>>,
    /// The key is the path of a script.
    maps: FxHashMap<String, Option<SourceMap>>,
}

pub(super) fn is_of_a_library(path: &str) -> bool {
    path.starts_with("node:") || path.contains("/node_modules/")
}

/// Returns the end of a path that identifies the file.
pub(super) fn short_path(path: &str) -> &str {
    match path.rsplit_once("/node_modules/") {
        Some((_, package)) => package,
        None if path.starts_with("node:") => path,
        None => &path[path.rmatch_indices('/').nth(1).map_or(0, |(at, _)| at + 1)..],
    }
}

impl Frames {
    /// V8 tells only where the function begins, so the text is like `serve(app/http.js:12+)`.
    pub(super) fn text(&mut self, process: &Process, frame: &Arc<str>) -> Arc<str> {
        if let Some(known) = self.texts.get(frame) {
            return known.clone();
        }
        if self.texts.len() >= MAX_FRAMES || self.maps.len() >= MAX_SOURCE_MAPS {
            *self = Self::default();
        }
        let text: Arc<str> = clip_name(&self.describe(process, frame)).into();
        self.texts.insert(frame.clone(), text.clone());
        text
    }

    fn describe(&mut self, process: &Process, frame: &str) -> String {
        let [name, file, line, column] = Vec::from_iter(frame.split(FRAME_SEPARATOR))[..] else {
            return frame.into();
        };
        let name = if name.is_empty() { "<anonymous>" } else { name };
        let [line, column] = [line, column].map(|number| number.parse::<u32>().unwrap_or(0));
        if file.is_empty() {
            return name.into();
        }
        let Some(generated) = line.checked_sub(1).map(|line| Place {
            line,
            column: column.saturating_sub(1),
        }) else {
            return format!("{name}({})", short_path(file));
        };
        // A user does not look at a library's own sources, and those can be very many.
        let read = || (!is_of_a_library(file)).then(|| SourceMap::of_script(process, file))?;
        let map = self.maps.entry(file.into()).or_insert_with(read);
        let original = map.as_ref().and_then(|map| map.original(generated));
        let (file, line) = original.unwrap_or((file, generated.line));
        format!("{name}({}:{}+)", short_path(file), u64::from(line) + 1)
    }
}
