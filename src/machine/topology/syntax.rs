//! Finds what is valid XML but breaks NCCL's own small parser.

use crate::error::Lines;

const MAX_ATTRIBUTES: usize = 16;
const MAX_VALUE_LENGTH: usize = 250;
const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flaw {
    /// None if the file cannot be read at all.
    pub line: Option<usize>,
    pub what: String,
    /// Whether NCCL would fail to start, or the file cannot be read at all.
    pub fatal: bool,
}

impl Flaw {
    pub(super) fn fatal(line: usize, what: impl Into<String>) -> Self {
        Self {
            line: Some(line),
            what: what.into(),
            fatal: true,
        }
    }

    fn tolerated(line: usize, what: &str) -> Self {
        Self {
            line: Some(line),
            what: what.to_owned(),
            fatal: false,
        }
    }
}

/// Like NCCL, this stops at the first fatal flaw.
pub fn lint(text: &str) -> Vec<Flaw> {
    let lines = Lines::of(text);
    let mut flaws: Vec<Flaw> = vec![];
    let mut rest = text;
    let mut depth: usize = 0;
    loop {
        rest = rest.trim_start_matches([' ', '\n', '\r']);
        let line = lines.number_at(text.len() - rest.len());
        if let Some(comment) = rest.strip_prefix("<!--") {
            rest = comment.split_once("-->").map_or("", |(_, after)| after);
            continue;
        }
        let Some((tag, after)) = Tag::split_from(rest) else {
            if let Some(what) = stray_text(rest) {
                flaws.push(Flaw::fatal(line, what));
            }
            return flaws;
        };
        rest = after;

        if tag.is_closing() {
            depth = depth.saturating_sub(1);
        } else if !tag.markup.ends_with("/>") {
            depth += 1;
        }
        if let Some(what) = tag.fatal_flaw(depth) {
            flaws.push(Flaw::fatal(line, what));
            return flaws;
        }
        if let Some(what) = tag.tolerated_flaw() {
            // The first of a run is enough to act on.
            let is_repeat = flaws.last().is_some_and(|last| last.what == what);
            if !is_repeat {
                flaws.push(Flaw::tolerated(line, what));
            }
        }
    }
}

/// What stands where a tag should. An unfinished tag is left for the XML parser to report.
fn stray_text(text: &str) -> Option<&'static str> {
    match text.chars().next()? {
        '<' => None,
        '\t' => Some("a tab, where NCCL takes only spaces"),
        '\u{feff}' => Some("a byte order mark"),
        _ => Some("text between elements"),
    }
}

#[derive(Default)]
struct Tag<'a> {
    /// With nothing between its quotes: `<cpu numaid="">`.
    markup: String,
    values: Vec<&'a str>,
}

impl<'a> Tag<'a> {
    /// The tag that `text` starts with, and the text after it.
    fn split_from(text: &'a str) -> Option<(Self, &'a str)> {
        if !text.starts_with('<') {
            return None;
        }
        let mut tag = Self::default();
        let mut rest = text;
        loop {
            let end = rest.find(['"', '\'', '>'])?;
            let delimiter = &rest[end..=end];
            tag.markup += &rest[..=end];
            rest = &rest[end + 1..];
            if delimiter == ">" {
                return Some((tag, rest));
            }
            let (value, after) = rest.split_once(delimiter)?;
            tag.markup += delimiter;
            tag.values.push(value);
            rest = after;
        }
    }

    fn is_closing(&self) -> bool {
        self.markup.starts_with("</")
    }

    fn fatal_flaw(&self, depth: usize) -> Option<&'static str> {
        let markup = &self.markup;
        if markup.starts_with("<?") || markup.starts_with("<!") {
            return Some("a declaration such as <?xml ?>");
        }
        if markup.contains(['\t', '\n', '\r']) {
            return Some("a tab or line break inside a tag");
        }
        let has_space_by_equals = markup.contains(" =") || markup.contains("= ");
        if has_space_by_equals || (self.is_closing() && markup.contains(' ')) {
            return Some("a space around = or in a closing tag");
        }
        if self
            .values
            .iter()
            .any(|value| value.len() > MAX_VALUE_LENGTH)
        {
            return Some("a value of over 250 characters");
        }
        if depth > MAX_DEPTH {
            return Some("elements nested over 64 deep");
        }
        None
    }

    fn tolerated_flaw(&self) -> Option<&'static str> {
        let markup = &self.markup;
        if self.values.len() > MAX_ATTRIBUTES {
            return Some("over 16 attributes; NCCL ignores the rest");
        }
        if markup.contains("  ") || markup.ends_with(" />") || markup.ends_with(" >") {
            return Some("a spare space, which NCCL counts as an empty attribute");
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn fatal(text: &str) -> Vec<bool> {
        lint(text).iter().map(|flaw| flaw.fatal).collect()
    }

    #[test]
    fn only_what_stops_nccl_is_fatal() {
        assert_eq!(
            fatal("<!-- a\tb -->\r\n<a x='1 >\t2'>\n  <b/>\n</a>\n"),
            [false; 0]
        );
        assert_eq!(fatal("<a x=\"1\" />"), [false]);
        for text in [
            "<?xml version=\"1.0\"?><a/>",
            "<a>\n\t<b/></a>",
            "<a x=\"1\"\n y=\"2\"/>",
            "<a>text</a>",
            "\u{feff}<a/>",
            "<a x = \"1\"/>",
        ] {
            assert_eq!(fatal(text), [true], "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_flaw_is_on_a_line_of_the_file(
            text in "([<>/\"' =é\n\t]|<!--|-->|<a x=\"1\">){0,30}",
        ) {
            let last_line = text.matches('\n').count() + 1;
            for flaw in lint(&text) {
                prop_assert!(flaw.line.unwrap() <= last_line);
            }
        }
    }
}
