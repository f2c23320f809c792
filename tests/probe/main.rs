//! The probe through its public API.
#![allow(clippy::unwrap_used)]

mod model;
mod rules;
