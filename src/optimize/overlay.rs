//! What a search has confirmed, as an overlay that says why.

use super::menu::Menu;
use crate::profile::{Assignment, overlay_text};
use crate::search::Configuration;

/// `measurement` becomes the reason of each setting. It was measured for all of them together.
pub fn overlay(
    menu: &Menu,
    chosen: &Configuration,
    description: &str,
    measurement: &str,
) -> String {
    let tweaks = chosen.tweaks();
    let why = match tweaks.len() {
        1 => measurement.to_owned(),
        _ => format!("with the other changes of this file: {measurement}"),
    };
    let mut assignment = Assignment::default();
    for tweak in tweaks {
        assignment.add(menu.alternative(tweak).assignment.clone());
    }
    for rule in &mut assignment.rules {
        rule.about.why = Some(why.clone());
        rule.about.evidence = Some("measured".to_owned());
    }
    overlay_text(&format!("{description}: {measurement}"), &assignment)
}
