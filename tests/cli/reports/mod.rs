//! What is printed, and where it goes.

mod hints;
mod output;
mod screens;
mod version;
