//! Kernel boot parameters.

use super::field::{Inputs, OpenSection};
use crate::error::Invalid;
use crate::target::Setting;

pub const SECTION: OpenSection = OpenSection {
    key: |_| Err(Invalid::new("[cmdline] has no keys", "remove the section")),
    value: |_, _| Err(Invalid::new("[cmdline] has no keys", "remove the section")),
    is_ordered: |_| false,
};

pub fn settings(_inputs: &Inputs) -> Vec<Setting> {
    vec![]
}
