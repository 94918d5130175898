//! From TOML to a layered, validated target that knows each value's origin, and which profile
//! fits a machine.

mod active;
mod argument;
mod assignment;
mod attributes;
mod auto;
mod capture;
mod check;
mod checkout;
mod choice;
mod import;
mod key_table;
mod layers;
mod leases;
mod matching;
mod names;
mod overlay;
mod parse;
mod schema;
mod sets;
mod source;
mod syntax;
mod text;
mod without;
mod writing;

use crate::error::Location;
use crate::target::{Key, Rule};
use matching::Match;
use source::Trust;

pub use active::Sources;
pub use assignment::Assignment;
pub use auto::Listed;
pub use capture::capture;
pub use choice::{Active, Choice, Origin, Selection};
pub use import::{Imported, OmissionKind, import};
pub use key_table::key_table;
pub use leases::{under_leases, with_leases};
pub use names::{keys, require_whole_patterns, wider_rule_warning};
pub use overlay::overlay_text;
pub use schema::schema;
pub use sets::Sets;
pub use source::{FOLDER, Library};
pub use without::removable_layers;
pub use writing::quoted;

/// One profile file, by itself.
#[derive(Debug, Default)]
struct Layer {
    description: String,
    overlay: bool,
    extends: Vec<Parent>,
    matches: Vec<Match>,
    unset: Vec<Key>,
    rules: Vec<Rule>,
}

/// One entry of `extends`.
#[derive(Debug)]
struct Parent {
    reference: String,
    location: Location,
}
