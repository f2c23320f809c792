//! Output for people and for programs, outside the screen.

mod json;
pub(crate) mod jsonl;
pub(crate) mod processes;
pub(crate) mod summary;

/// What JSON and text call a kind of record.
pub(crate) fn kind_name(kind: crate::model::Kind) -> &'static str {
    use crate::model::Kind;
    match kind {
        Kind::Minor => "minor",
        Kind::Major => "major",
        Kind::Tick => "tick",
        Kind::Census => "census",
    }
}
