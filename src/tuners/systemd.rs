//! systemd's own defaults for all services.

use super::field::Field;

pub const FIELDS: &[Field] = &[];
