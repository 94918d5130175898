//! Rules that the text of `src/` must keep. These tests do not run the binary.

mod layering;
mod style;
