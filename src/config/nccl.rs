//! /etc/nccl.conf as NCCL reads it, and which of its lines are ours, even after an editor has
//! lost or moved our markers.

use std::collections::HashMap;
use std::ops::Range;

use memchr::memmem;

// NCCL before 2.26 knows no comments, but skips any line without a `=`.
const BEGIN: &str = "# BEGIN dgx-tune (removed by dgx-tune rollback; put your own lines below END)";
pub const END: &str = "# END dgx-tune";
const COMMENT: &str = "# ";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct NcclConf<'a> {
    bytes: &'a [u8],
    lines: Vec<Line<'a>>,
}

/// A `NAME=value` line, as NCCL reads it: no trimming, no unquoting.
pub struct Definition {
    pub line: usize,
    pub name: String,
    pub value: String,
    pub ours: bool,
}

struct Line<'a> {
    /// With its newline.
    bytes: &'a [u8],
    marker: Option<Marker>,
    /// The part that is ours. Only a marker can share its line, where a newline was lost.
    ours: Option<Range<usize>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Marker {
    Begin,
    End,
}

impl Marker {
    fn words(self) -> &'static str {
        match self {
            Self::Begin => "BEGIN dgx-tune",
            Self::End => "END dgx-tune",
        }
    }
}

impl<'a> Line<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let (marker, ours) = find_marker(bytes).unzip();
        Self {
            bytes,
            marker,
            ours,
        }
    }

    /// What stays the same when an editor indents it or changes its ending.
    fn trimmed(&self) -> String {
        String::from_utf8_lossy(without_byte_order_mark(self.bytes).trim_ascii()).into_owned()
    }

    fn claim(&mut self) {
        self.ours = Some(0..self.bytes.len());
    }
}

fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)
}

/// The marker in a line, and the part of the line that it takes up.
fn find_marker(line: &[u8]) -> Option<(Marker, Range<usize>)> {
    let (marker, at) = match memmem::find(line, Marker::Begin.words().as_bytes()) {
        Some(at) => (Marker::Begin, at),
        None => (
            Marker::End,
            memmem::find(line, Marker::End.words().as_bytes())?,
        ),
    };
    let long_begin = &BEGIN[COMMENT.len()..];
    let end = if line[at..].starts_with(long_begin.as_bytes()) {
        at + long_begin.len()
    } else {
        at + marker.words().len()
    };

    let before = without_byte_order_mark(&line[..at]);
    if before.iter().all(|byte| b"# \t".contains(byte)) {
        // Where a newline was lost, the next line follows at once.
        let has_next_line = line
            .get(end)
            .is_some_and(|byte| !byte.is_ascii_whitespace());
        return Some((marker, 0..if has_next_line { end } else { line.len() }));
    }
    // A comment of someone else's may speak of our markers.
    if before.trim_ascii_start().starts_with(b"#") || !before.ends_with(COMMENT.as_bytes()) {
        return None;
    }
    Some((marker, at - COMMENT.len()..end))
}

/// How often each line occurs.
struct Tally(HashMap<String, usize>);

impl Tally {
    fn of(lines: &[String]) -> Self {
        let mut counts = HashMap::new();
        for line in lines {
            *counts.entry(line.clone()).or_default() += 1;
        }
        Self(counts)
    }

    /// False if there is none left to take.
    fn take(&mut self, line: &str) -> bool {
        let Some(count @ 1..) = self.0.get_mut(line) else {
            return false;
        };
        *count -= 1;
        true
    }
}

impl<'a> NcclConf<'a> {
    pub const PATH: &'static str = "/etc/nccl.conf";

    /// Whether a variable of this name belongs in the file.
    pub fn takes(name: &str) -> bool {
        name.starts_with("NCCL_")
    }

    pub fn block(lines: &str) -> String {
        format!("{BEGIN}\n{lines}{END}\n")
    }

    /// By the markers alone: they are ours, and so is all between a pair of them.
    pub fn new(bytes: &'a [u8]) -> Self {
        let mut lines: Vec<Line> = bytes
            .split_inclusive(|byte| *byte == b'\n')
            .map(Line::new)
            .collect();
        let mut begin = None;
        for index in 0..lines.len() {
            match (lines[index].marker, begin) {
                (Some(Marker::Begin), _) => begin = Some(index),
                (Some(Marker::End), Some(first)) => {
                    for line in &mut lines[first + 1..index] {
                        line.claim();
                    }
                    begin = None;
                }
                (Some(Marker::End), None) | (None, _) => {}
            }
        }
        Self { bytes, lines }
    }

    /// Markers get lost and moved, so the lines that each side is known to have had decide.
    pub fn with_known_lines(bytes: &'a [u8], ours: &[String], theirs: &[String]) -> Self {
        let mut conf = Self::new(bytes);
        let mut ours = Tally::of(ours);
        let mut theirs = Tally::of(theirs);
        let plain = conf.lines.iter_mut().filter(|line| line.marker.is_none());
        let (mut inside, mut outside): (Vec<&mut Line>, Vec<&mut Line>) =
            plain.partition(|line| line.ours.is_some());
        // Of two equal lines, ours was the first.
        outside.reverse();
        outside.retain(|line| !theirs.take(&line.trimmed()));
        inside.retain(|line| !ours.take(&line.trimmed()));
        // What is left over is on the wrong side of a marker, or new.
        for line in inside {
            if theirs.take(&line.trimmed()) {
                line.ours = None;
            }
        }
        for line in outside.into_iter().rev() {
            if ours.take(&line.trimmed()) {
                line.claim();
            }
        }
        conf
    }

    /// All lines but the markers, as `with_known_lines` takes them.
    pub fn plain_lines(&self) -> Vec<String> {
        let plain = self.lines.iter().filter(|line| line.marker.is_none());
        plain.map(Line::trimmed).collect()
    }

    /// The lines that stay when ours are taken out.
    pub fn their_lines(&self) -> Vec<String> {
        let rest = self.with_block(b"");
        NcclConf::new(&rest)
            .lines
            .iter()
            .map(Line::trimmed)
            .collect()
    }

    pub fn has_ours(&self) -> bool {
        self.lines.iter().any(|line| line.ours.is_some())
    }

    pub fn has_lone_marker(&self) -> bool {
        let markers: Vec<Marker> = self.lines.iter().filter_map(|line| line.marker).collect();
        markers
            .chunks(2)
            .any(|pair| pair != [Marker::Begin, Marker::End])
    }

    /// Our part, as whole lines.
    pub fn ours(&self) -> Vec<u8> {
        let mut ours = vec![];
        for line in &self.lines {
            if let Some(part) = &line.ours {
                ours.extend(without_byte_order_mark(&line.bytes[part.clone()]));
                if !ours.ends_with(b"\n") {
                    ours.push(b'\n');
                }
            }
        }
        ours
    }

    /// The first definition wins, so the block goes first.
    pub fn with_block(&self, block: &[u8]) -> Vec<u8> {
        let mut new = Vec::with_capacity(block.len() + self.bytes.len());
        new.extend(block);
        for line in &self.lines {
            let ours = line.ours.clone().unwrap_or_default();
            new.extend(&line.bytes[..ours.start]);
            new.extend(&line.bytes[ours.end..]);
        }
        new
    }

    pub fn definitions(&self) -> Vec<Definition> {
        let mut definitions = vec![];
        for (line, number) in self.lines.iter().zip(1..) {
            let text = String::from_utf8_lossy(line.bytes);
            if let Some((name, value)) = text.trim_end_matches('\n').split_once('=')
                && !text.starts_with('#')
            {
                let ours = line.marker.is_none() && line.ours.is_some();
                definitions.push(Definition {
                    line: number,
                    name: name.to_owned(),
                    value: value.to_owned(),
                    ours,
                });
            }
        }
        definitions
    }

    /// Someone else's line that comes before one of ours, and so wins over it.
    pub fn overruling(&self) -> Option<Definition> {
        let mut theirs: HashMap<String, Definition> = HashMap::new();
        for definition in self.definitions() {
            if !definition.ours {
                theirs.entry(definition.name.clone()).or_insert(definition);
            } else if let Some(first) = theirs.remove(&definition.name)
                && first.value != definition.value
            {
                return Some(first);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn our_lines_are_found_whatever_became_of_the_markers() {
        let block = format!("{BEGIN}\nA=1\nB=2\n{END}\n");
        let theirs = "B=2\nC=3\n";
        let ours = NcclConf::new(block.as_bytes()).plain_lines();
        let others = NcclConf::new(theirs.as_bytes()).their_lines();
        for (edited, left) in [
            (format!("\u{feff}{block}{theirs}"), theirs),
            (format!("A=1\nB=2\n{END}\n{theirs}"), theirs),
            (format!("{BEGIN}\nA=1\nB=2\n{theirs}"), theirs),
            (format!("A=1\nB=2\n{theirs}"), theirs),
            (format!("{BEGIN}\nA=1\nB=2\n{theirs}{END}\n"), theirs),
            (format!("{block}{theirs}{block}"), theirs),
            (
                format!("  #BEGIN dgx-tune\r\n  A=1\r\n  B=2\r\n  ## END dgx-tune \r\n{theirs}"),
                theirs,
            ),
            (format!("{BEGIN}\nA=1\nB=2\n{END}{theirs}"), theirs),
            (format!("D=4{block}{theirs}"), "D=4\nB=2\nC=3\n"),
            (format!("{block}{theirs}A=1\n"), "B=2\nC=3\nA=1\n"),
            (
                format!("{block}# below # END dgx-tune\n"),
                "# below # END dgx-tune\n",
            ),
            (theirs.to_owned(), theirs),
        ] {
            let rest =
                NcclConf::with_known_lines(edited.as_bytes(), &ours, &others).with_block(b"");
            assert_eq!(String::from_utf8_lossy(&rest), left, "{edited}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_file_comes_back_byte_for_byte(
            theirs: Vec<u8>,
            above in "([A-Z_]{1,9}=[0-9]\r?\n){0,2}",
        ) {
            let block = format!("{BEGIN}\nNCCL_DEBUG=WARN\n{END}\n");
            let ours = NcclConf::new(block.as_bytes()).plain_lines();
            let others = NcclConf::new(&theirs).their_lines();
            let tuned = NcclConf::new(&theirs).with_block(block.as_bytes());
            prop_assert!(tuned.starts_with(block.as_bytes()));
            let edited = [above.as_bytes(), &tuned].concat();
            let rest = NcclConf::with_known_lines(&edited, &ours, &others).with_block(b"");
            prop_assert_eq!(rest, [above.as_bytes(), &theirs].concat());
        }
    }
}
