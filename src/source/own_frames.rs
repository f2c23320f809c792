//! Lets the user say which frames are the program's own.

use std::sync::Arc;

use regex::Regex;

use super::Source;
use crate::model::{Message, Record, Site};

/// A stack in which no frame matches keeps the target's guess.
pub(super) fn choose(pattern: &Regex, stack: &mut Site) {
    let first = (stack.frames.iter()).position(|frame| pattern.is_match(frame));
    stack.own_frame = first.map(|at| at as u32).or(stack.own_frame);
}

/// Applies the pattern to the sites of classes and of profiles. Those of holders get it before they are added up.
pub(super) struct WithOwnFrames {
    pub source: Box<dyn Source>,
    pub pattern: Regex,
}

impl Source for WithOwnFrames {
    fn next(&mut self) -> Message {
        let mut message = self.source.next();
        if let Message::Record(record) = &mut message {
            let Record {
                classes, profile, ..
            } = Arc::make_mut(record);
            for row in profile
                .iter_mut()
                .flat_map(|profile| &mut Arc::make_mut(profile).rows)
            {
                choose(&self.pattern, &mut row.site);
            }
            for class in classes.iter_mut().filter(|class| class.sites.is_some()) {
                for site in Arc::make_mut(class).sites.iter_mut().flatten() {
                    choose(&self.pattern, site);
                }
            }
        }
        message
    }
}
