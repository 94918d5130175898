//! From TOML to a layered, validated target, with each value's origin; and which profile fits a machine.

mod capture;
mod layers;
mod matching;
mod parse;
mod schema;
mod source;
mod syntax;

use crate::target::{Key, Rule};
use matching::Match;

pub use capture::capture;
pub use matching::Listed;
pub use schema::schema;
pub use source::{Library, Trust};

/// One profile file, by itself.
#[derive(Debug, Default)]
struct Layer {
    description: String,
    overlay: bool,
    extends: Vec<(String, crate::error::Location)>,
    matches: Vec<Match>,
    unset: Vec<Key>,
    rules: Vec<Rule>,
}
