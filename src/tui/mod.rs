//! The screen. `state` is `update(state, event)` and `draw` is `draw(state)`; neither needs a
//! terminal. `terminal` and `shell` connect them to one.

mod draw;
mod keys;
mod picker;
mod shell;
mod state;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;

pub(crate) use picker::{Pick, pick};
pub(crate) use shell::{Ending, Session, watch};
pub(crate) use state::Settings;
pub(crate) use terminal::Terminal;
pub(crate) use theme::Theme;
