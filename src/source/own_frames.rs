//! Lets the user say which frames are the program's own.

use std::sync::Arc;

use regex::Regex;

use super::Source;
use crate::model::{Message, Site};

/// A stack in which no frame matches keeps the target's guess.
pub(super) fn choose(pattern: &Regex, stack: &mut Site) {
    let first = (stack.frames.iter()).position(|frame| pattern.is_match(frame));
    stack.own_frame = first.map(|at| at as u32).or(stack.own_frame);
}

/// Applies the pattern to the sites of classes. Those of holders get it before they are added up.
pub(super) struct WithOwnFrames {
    pub source: Box<dyn Source>,
    pub pattern: Regex,
}

impl Source for WithOwnFrames {
    fn next(&mut self) -> Message {
        let mut message = self.source.next();
        if let Message::Record(record) = &mut message {
            let classes = Arc::make_mut(record).classes.iter_mut();
            for class in classes.filter(|class| class.sites.is_some()) {
                for site in Arc::make_mut(class).sites.iter_mut().flatten() {
                    choose(&self.pattern, site);
                }
            }
        }
        message
    }
}
