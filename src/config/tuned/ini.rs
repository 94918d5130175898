//! One tuned.conf, read as Python's `configparser` reads it for TuneD.

use crate::config::key_value::{KeyValue, is_comment};

#[derive(Default)]
pub(super) struct Ini {
    /// Each has a section, and neither name nor value.
    pub headers: Vec<KeyValue>,
    /// A value that goes on over several lines has its line breaks.
    pub options: Vec<KeyValue>,
    /// The lines that are neither. Each is whole in its value.
    pub malformed: Vec<KeyValue>,
}

pub(super) fn parse(file: &str, text: &str) -> Ini {
    let mut ini = Ini::default();
    let mut section = "";
    // A line that is indented further than the last option goes on with its value.
    let mut option_indent = None;
    for (index, written) in text.lines().enumerate() {
        let line = without_comment(written);
        if line.is_empty() {
            continue;
        }
        let indent = written.chars().take_while(|c| c.is_whitespace()).count();
        if option_indent.is_some_and(|above| indent > above)
            && let Some(option) = ini.options.last_mut()
        {
            option.value = format!("{}\n{line}", option.value);
            continue;
        }
        option_indent = None;
        if let Some(name) = header(line) {
            section = name;
            ini.headers.push(KeyValue::at(file, index + 1, section));
            continue;
        }
        let mut found = KeyValue::at(file, index + 1, section);
        if let Some((name, value)) = line.split_once('=')
            && !name.is_empty()
        {
            name.trim().clone_into(&mut found.name);
            value.trim().clone_into(&mut found.value);
            ini.options.push(found);
            option_indent = Some(indent);
        } else {
            line.clone_into(&mut found.value);
            ini.malformed.push(found);
        }
    }
    for option in &mut ini.options {
        option.value = unquoted(option.value.trim()).to_owned();
    }
    ini
}

fn header(line: &str) -> Option<&str> {
    let (name, _) = line.strip_prefix('[')?.rsplit_once(']')?;
    if name.is_empty() { None } else { Some(name) }
}

/// After a value, only a `#` that follows a blank starts a comment.
fn without_comment(line: &str) -> &str {
    if is_comment(line) {
        return "";
    }
    for (at, _) in line.match_indices('#') {
        if line[..at].ends_with(char::is_whitespace) {
            return line[..at].trim();
        }
    }
    line.trim()
}

pub fn unquoted(value: &str) -> &str {
    let inner = value.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    inner.unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Python 3.11's `configparser` gives these values, before TuneD takes off the quotes.
    #[test]
    fn indentation_comments_and_quotes() {
        for (text, expected) in [
            ("a=1\n  2\n\n# why\n  3\nb=4", vec!["1\n2\n3", "4"]),
            ("  a=1\n  b=2", vec!["1", "2"]),
            ("a=1\n b=2", vec!["1\nb=2"]),
            ("a=\n 1", vec!["1"]),
            ("a=1#2 # why", vec!["1#2"]),
            ("a=\"1 2\"\nb=c=\"d e\"", vec!["1 2", "c=\"d e\""]),
        ] {
            let options = parse("file", &format!("[main]\n{text}")).options;
            let values: Vec<&str> = options.iter().map(|it| it.value.as_str()).collect();
            assert_eq!(values, expected, "{text}");
        }
    }
}
