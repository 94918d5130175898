//! Rules of style that neither rustfmt nor clippy enforces.

use std::collections::BTreeMap;
use std::path::Path;

use super::lines_under;

const MAX_COLUMNS: usize = 100;

/// The type that a line declares as `pub`, `pub(crate)` or `pub(super)`.
fn public_type(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace();
    let visibility = words.next()?;
    if visibility != "pub" && !visibility.starts_with("pub(") {
        return None;
    }
    if !["struct", "enum", "union", "trait", "type"].contains(&words.next()?) {
        return None;
    }
    let name = words.next()?.split(['<', '(', ':', ';']).next()?;
    let is_macro_parameter = name.starts_with('$');
    if is_macro_parameter { None } else { Some(name) }
}

#[test]
fn no_two_public_types_share_a_name() {
    let lines = lines_under(Path::new("src"));
    let mut places: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for line in &lines {
        if let Some(name) = public_type(&line.text) {
            places.entry(name).or_default().push(&line.place);
        }
    }
    assert!(places.contains_key("Knob"), "no types were found");
    places.retain(|_, places| places.len() > 1);
    assert!(places.is_empty(), "rename all but one of each: {places:#?}");
}

/// rustfmt leaves comments and string literals as they are, and the expressions around them too.
#[test]
fn no_line_is_over_100_columns() {
    let mut too_long = vec![];
    for line in lines_under(Path::new("src")) {
        if line.text.chars().count() > MAX_COLUMNS {
            too_long.push(line.place);
        }
    }
    assert!(too_long.is_empty(), "break these lines: {too_long:#?}");
}
