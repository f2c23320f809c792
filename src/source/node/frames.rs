//! Makes the text of a frame from V8's profile, in the terms of the program's original source.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::source_map::{Place, SourceMap};
use crate::agent::node::entry::{FRAME_SEPARATOR, is_constructor};
use crate::model::clip_name;
use crate::source::Process;
use crate::terms::javascript::{is_of_a_library, short_path};

const MAX_FRAMES: usize = 50_000;
const MAX_SOURCE_MAPS: usize = 2_000;

#[derive(Default)]
pub(super) struct Frames {
    texts: FxHashMap<Arc<str>, Arc<str>>,
    /// The key is the path of a script.
    maps: FxHashMap<String, Option<SourceMap>>,
}

/// Holds a frame in the terms of the script that runs.
#[derive(Clone, Default)]
pub(super) struct Frame {
    pub name: String,
    pub file: String,
    /// Both count from 1, and are 0 where they are not known.
    pub line: u32,
    pub column: u32,
    /// Without this, the place is only where the function begins.
    pub is_exact: bool,
}

impl Frame {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let [name, file, line, column, ref mark @ ..] =
            Vec::from_iter(text.split(FRAME_SEPARATOR))[..]
        else {
            return None;
        };
        let [line, column] = [line, column].map(|number| number.parse().unwrap_or(0));
        Some(Self {
            name: name.into(),
            file: file.into(),
            line,
            column,
            is_exact: !mark.is_empty(),
        })
    }

    /// An exact frame has one more separator at its end.
    pub(super) fn joined(&self) -> Arc<str> {
        let [line, column] = [self.line, self.column].map(|number| number.to_string());
        let parts = [&self.name, &self.file, &line, &column, ""];
        parts[..4 + usize::from(self.is_exact)]
            .join(&FRAME_SEPARATOR.to_string())
            .into()
    }

    /// Names that are read from the heap are cut short.
    pub(super) fn is_in_function_of(&self, start: &Self) -> bool {
        start.name.starts_with(&self.name)
            && start.file.starts_with(&self.file)
            && (!self.is_exact || self.line >= start.line)
    }

    pub(super) fn is_of_the_program(&self) -> bool {
        !(self.file.is_empty() || is_of_a_library(&self.file) || is_constructor(&self.name))
    }
}

impl Frames {
    /// A frame that has only the line where its function begins is written `serve(app/http.js:12+)`.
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
        let Some(Frame {
            name,
            file,
            line,
            column,
            is_exact,
        }) = Frame::parse(frame)
        else {
            return frame.into();
        };
        let name = if name.is_empty() {
            "<anonymous>"
        } else {
            &name
        };
        let file = &*file;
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
        let onward = if is_exact { "" } else { "+" };
        format!(
            "{name}({}:{}{onward})",
            short_path(file),
            u64::from(line) + 1
        )
    }
}
