//! Roles to Ignition, and to what the agent holds a node to. No I/O.
//!
//! Internal to the `lariat` binary: no stable interface.
//!
//! ```text
//! template → yaml → translate → part       one role for one host: `Compiled::render`
//!                             → combine    all of a host's roles
//! ```
//!
//! Between `translate` and the end, a config is Ignition's JSON in which each object also says,
//! under `@`, where it was written.

mod certificates;
mod claims;
mod combine;
mod commands;
mod disks;
mod document;
mod files;
pub mod filters;
mod json;
mod keys;
mod login;
mod merge;
mod part;
mod role;
mod rules;
mod schema;
mod source;
mod sugar;
mod template;
mod translate;
mod units;
mod variables;
mod veil;
mod yaml;

#[cfg(test)]
mod tests;

pub use combine::{check_together, flatten};
pub use disks::own_labels;
pub use role::{Compiled, Rendered};
pub use source::data_url;
pub use variables::{Needs, Variables};

/// What is wrong with a role, and where.
#[derive(Debug, Clone, PartialEq)]
pub struct Mistake {
    /// `FILE:LINE`, or a key of the role in backticks.
    place: String,
    what: String,
}

impl Mistake {
    fn new(place: impl Into<String>, what: impl Into<String>) -> Self {
        Self { place: place.into(), what: what.into() }
    }
}

impl std::fmt::Display for Mistake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&lariat_model::text::line(&format!("{}: {}", self.place, self.what), 600))
    }
}

impl From<Mistake> for Vec<Mistake> {
    fn from(mistake: Mistake) -> Self {
        vec![mistake]
    }
}

type Result<T, E = Vec<Mistake>> = std::result::Result<T, E>;

fn unless_any<T>(mistakes: Vec<Mistake>, value: T) -> Result<T> {
    if mistakes.is_empty() { Ok(value) } else { Err(mistakes) }
}
