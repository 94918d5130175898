//! What is printed, and where it goes.

mod hints;
mod output;
mod screens;
mod system_log;
mod version;
