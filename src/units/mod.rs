//! Quantities with their units, read as people type them and printed one way.

mod energy;
mod id_set;
mod quantity;
mod release;
mod switch;

pub use energy::{Joules, Millijoules, Watts};
pub use id_set::IdSet;
pub use quantity::{
    Bytes, Celsius, MegabitsPerSecond, Megahertz, Microseconds, Milliwatts, Percent,
};
pub use release::Release;
pub use switch::Switch;
