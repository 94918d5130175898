//! What is good XML, but not to NCCL's own small parser.

const MOST_ATTRIBUTES: usize = 16;
const LONGEST_VALUE: usize = 250;
const DEEPEST: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flaw {
    pub line: Option<usize>,
    pub what: String,
    /// Whether NCCL would fail to start, or the file cannot be read at all.
    pub fatal: bool,
}

/// Where each line of a text starts.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(
            std::iter::once(0)
                .chain(text.match_indices('\n').map(|(at, _)| at + 1))
                .collect(),
        )
    }

    pub fn number_at(&self, offset: usize) -> usize {
        self.0.partition_point(|start| *start <= offset)
    }
}

pub fn lint(text: &str) -> Vec<Flaw> {
    let (mut flaws, mut rest, mut depth) = (vec![], text, 0usize);
    let lines = Lines::of(text);
    loop {
        rest = rest.trim_start_matches([' ', '\n', '\r']);
        let at = text.len() - rest.len();
        let mut flaw = |what: &str, fatal| {
            // The first of a run is enough to act on.
            if flaws.last().is_none_or(|last: &Flaw| last.what != what) {
                flaws.push(Flaw {
                    line: Some(lines.number_at(at)),
                    what: what.to_owned(),
                    fatal,
                });
            }
        };
        if let Some(comment) = rest.strip_prefix("<!--") {
            rest = comment.split_once("-->").map_or("", |(_, after)| after);
            continue;
        }
        let Some((tag, values)) = next_tag(rest) else {
            match rest.chars().next() {
                None | Some('<') => {}
                Some('\t') => flaw("a tab, where NCCL takes only spaces", true),
                Some('\u{feff}') => flaw("a byte order mark", true),
                Some(_) => flaw("text between elements", true),
            }
            return flaws;
        };
        rest = &rest[tag.len() + values.iter().sum::<usize>()..];
        depth = if tag.starts_with("</") {
            depth.saturating_sub(1)
        } else {
            depth + usize::from(!tag.ends_with("/>"))
        };
        let rules = [
            (
                tag.starts_with("<?") || tag.starts_with("<!"),
                "a declaration such as <?xml ?>",
                true,
            ),
            (
                tag.contains(['\t', '\n', '\r']),
                "a tab or line break inside a tag",
                true,
            ),
            (
                tag.contains(" =")
                    || tag.contains("= ")
                    || (tag.starts_with("</") && tag.contains(' ')),
                "a space around = or in a closing tag",
                true,
            ),
            (
                values.iter().any(|length| *length > LONGEST_VALUE),
                "a value of over 250 characters",
                true,
            ),
            (depth > DEEPEST, "elements nested over 64 deep", true),
            (
                values.len() > MOST_ATTRIBUTES,
                "over 16 attributes; NCCL ignores the rest",
                false,
            ),
            (
                tag.contains("  ") || tag.ends_with(" />") || tag.ends_with(" >"),
                "a spare space, which NCCL counts as an empty attribute",
                false,
            ),
        ];
        match rules.into_iter().find(|(broken, ..)| *broken) {
            Some((_, what, true)) => {
                flaw(what, true);
                return flaws;
            }
            Some((_, what, false)) => flaw(what, false),
            None => {}
        }
    }
}

/// The tag that `text` starts with, less the text of its quoted values; and their lengths.
fn next_tag(text: &str) -> Option<(String, Vec<usize>)> {
    let (mut tag, mut values, mut rest) = (
        String::new(),
        vec![],
        Some(text).filter(|text| text.starts_with('<'))?,
    );
    loop {
        let end = rest.find(['"', '\'', '>'])?;
        let (plain, mark) = (&rest[..=end], &rest[end..=end]);
        tag.push_str(plain);
        if mark == ">" {
            return Some((tag, values));
        }
        let (value, after) = rest[end + 1..].split_once(mark)?;
        tag.push_str(mark);
        values.push(value.len());
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_stops_nccl_is_fatal() {
        let fatal = |text: &str| lint(text).iter().map(|flaw| flaw.fatal).collect::<Vec<_>>();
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
        fn every_flaw_is_on_a_line_of_the_file(text in "([<>/\"' =é\n\t]|<!--|-->|<a x=\"1\">){0,30}") {
            prop_assert!(lint(&text).iter().all(|flaw| flaw.line.unwrap() <= text.matches('\n').count() + 1));
        }
    }
}
