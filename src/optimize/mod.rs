//! A search on this machine: what may be tried, and running the user's job with it.

mod dimension;
mod driver;
mod ladder;
mod menu;
mod overlay;
mod vetting;
mod wishes;

pub use dimension::Spelling;
pub use driver::{Driver, TriedRun};
pub use menu::{LeftOut, Menu};
pub use overlay::overlay;
pub use wishes::{Try, Wish};
