//! Swap, and a floor under the available memory.

use super::field::Field;

pub const FIELDS: &[Field] = &[];
