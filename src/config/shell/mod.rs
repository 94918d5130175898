//! Just enough of the shell's language to see what a small script sets and runs. Nothing is run.

mod commands;
mod tokens;
mod variables;

pub use commands::{ShellCommand, commands, reached_with};
pub use variables::{ShellVariables, as_assignment, is_known, is_name, unquoted};
