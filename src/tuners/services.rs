//! A service's limits, and whether it runs at all.

use super::field::{Inputs, OpenSection};
use crate::error::Invalid;
use crate::target::Setting;

pub const SECTION: OpenSection = OpenSection {
    key: |_| Err(Invalid::new("[services] has no keys", "remove the section")),
    value: |_, _| Err(Invalid::new("[services] has no keys", "remove the section")),
    is_ordered: |_| false,
};

pub fn settings(_inputs: &Inputs) -> Vec<Setting> {
    vec![]
}
