//! What TuneD's values mean: lists, floors and caps, and the devices that a section is for.

/// The parts of `text` that are not empty. A `${..}` or a quotation is never split.
pub fn split_outside_calls(text: &str, is_separator: fn(char) -> bool) -> Vec<&str> {
    let mut parts = vec![];
    let mut start = 0;
    let mut open_calls = 0_usize;
    let mut is_quoted = false;
    for (at, character) in text.char_indices() {
        if text[at..].starts_with("${") {
            open_calls += 1;
        } else if character == '}' {
            open_calls = open_calls.saturating_sub(1);
        } else if character == '"' && open_calls == 0 {
            is_quoted = !is_quoted;
        } else if is_separator(character) && open_calls == 0 && !is_quoted {
            parts.push(text[start..at].trim());
            start = at + character.len_utf8();
        }
    }
    parts.push(text[start..].trim());
    parts.retain(|part| !part.is_empty());
    parts
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Set,
    /// `>N`
    Floor,
    /// `<N`
    Cap,
}

/// Before anything but a whole number, `>` and `<` are part of the value.
pub fn split_operator(value: &str) -> (Operator, &str) {
    let (operator, number) = match value.split_at_checked(1) {
        Some((">", number)) => (Operator::Floor, number.trim()),
        Some(("<", number)) => (Operator::Cap, number.trim()),
        _ => return (Operator::Set, value),
    };
    match number.parse::<i128>() {
        Ok(_) => (operator, number),
        Err(_) => (Operator::Set, value),
    }
}

/// How many devices of one family a list of patterns names, on any machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceShare {
    None,
    Some,
    All,
}

/// `devices` is a list like `nvme*, !nvme0n1`. `family` is how the names start, like `nvme`.
pub fn share_of(family: &str, devices: &str) -> DeviceShare {
    let mut included = None;
    let mut excluded = DeviceShare::None;
    for pattern in split_outside_calls(devices, |c| c == ',' || c.is_whitespace()) {
        match pattern.strip_prefix('!') {
            Some(pattern) => excluded = excluded.max(share_matched(family, pattern)),
            None => included = included.max(Some(share_matched(family, pattern))),
        }
    }
    let included = included.unwrap_or(DeviceShare::All);
    match excluded {
        DeviceShare::None => included,
        DeviceShare::Some => included.min(DeviceShare::Some),
        DeviceShare::All => DeviceShare::None,
    }
}

fn share_matched(family: &str, pattern: &str) -> DeviceShare {
    let wildcard = pattern.find(['*', '?', '[']).unwrap_or(pattern.len());
    let (start, rest) = pattern.split_at(wildcard);
    let is_any_number = start == family && ["[0-9]*", "*n*"].contains(&rest);
    if is_any_number || (family.starts_with(start) && rest == "*") {
        DeviceShare::All
    } else if family.starts_with(start) || start.starts_with(family) {
        DeviceShare::Some
    } else {
        DeviceShare::None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_patterns_names_all_some_or_none_of_a_family() {
        for (devices, expected) in [
            ("*", DeviceShare::All),
            ("sd*, nvme*", DeviceShare::All),
            ("!sda", DeviceShare::All),
            ("nvme0n1", DeviceShare::Some),
            ("nvme* !nvme0n1", DeviceShare::Some),
            ("*1", DeviceShare::Some),
            ("sd*,dm-*", DeviceShare::None),
            ("!nvme*", DeviceShare::None),
        ] {
            assert_eq!(share_of("nvme", devices), expected, "{devices}");
        }
    }
}
