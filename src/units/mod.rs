//! Quantities with their units, read as people type them and printed one way.

mod id_set;
mod quantity;

pub use id_set::IdSet;
pub use quantity::{Bytes, Celsius, Megahertz, Microseconds, Milliwatts, Percent};
