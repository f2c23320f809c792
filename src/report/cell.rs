//! The text of one cell of the class table.

use super::units;
use crate::analysis::{Column, Figures, Unit};

impl Column {
    /// Returns the value with the mark of its accuracy. It is empty where the value is absent.
    pub(crate) fn text(self, figures: &Figures) -> String {
        let Some(value) = self.value(figures) else {
            return String::new();
        };
        let mark = match self {
            Self::Average if figures.rough_average => "~",
            _ => units::mark(figures.accuracy.of(self.spec().measure)),
        };
        match self.spec().unit {
            Unit::Change if value == 0 => units::change(0),
            // The difference of two upper bounds is no upper bound.
            Unit::Change => mark.replace('≤', "~") + &units::change(value as i64),
            Unit::Count => mark.to_owned() + &units::count(value as u64),
            Unit::Bytes | Unit::Name => mark.to_owned() + &units::bytes(value as u64),
        }
    }
}
