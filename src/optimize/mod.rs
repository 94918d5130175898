//! A search on this machine: what may be tried, and running the user's job with it.

mod dimension;
mod driver;
mod keep;
mod ladder;
mod menu;
mod vetting;
mod wishes;

pub use dimension::Spelling;
pub use driver::{Driver, TriedRun};
pub use keep::Keep;
pub use menu::{LeftOut, Menu};
pub use wishes::{Try, Wish};
