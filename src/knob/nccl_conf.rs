//! The text of /etc/nccl.conf: which part is our marked block, and what is left of it after an editor has been there.

use std::collections::HashMap;
use std::ops::Range;

use memchr::memmem;

use super::{Content, Receipt, Value};

// NCCL before 2.26 knows no comments, but skips any line without a `=`.
const BEGIN: &str = "# BEGIN dgx-tune (removed by dgx-tune rollback; put your own lines below END)";
pub(super) const END: &str = "# END dgx-tune";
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
    fn gist(&self) -> String {
        String::from_utf8_lossy(without_mark(self.bytes).trim_ascii()).into_owned()
    }

    fn claim(&mut self) {
        self.ours = Some(0..self.bytes.len());
    }
}

fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)
}

fn find_marker(line: &[u8]) -> Option<(Marker, Range<usize>)> {
    let (marker, words, at) = [
        (Marker::Begin, "BEGIN dgx-tune"),
        (Marker::End, "END dgx-tune"),
    ]
    .into_iter()
    .find_map(|(marker, words)| Some((marker, words, memmem::find(line, words.as_bytes())?)))?;
    let before = without_mark(&line[..at]);
    let starts_line = before.iter().all(|byte| b"# \t".contains(byte));
    let start = if starts_line {
        0
    } else if before.ends_with(b"# ") && !before.trim_ascii_start().starts_with(b"#") {
        at - "# ".len()
    } else {
        // A comment of someone else's that speaks of our markers.
        return None;
    };
    let whole = if line[at..].starts_with(&BEGIN.as_bytes()[2..]) {
        &BEGIN[2..]
    } else {
        words
    };
    let end = at + whole.len();
    let is_glued = line
        .get(end)
        .is_some_and(|byte| !byte.is_ascii_whitespace());
    Some((
        marker,
        start..if starts_line && !is_glued {
            line.len()
        } else {
            end
        },
    ))
}

/// How often each line occurs.
struct Tally(HashMap<String, usize>);

impl Tally {
    fn of(lines: impl IntoIterator<Item = String>) -> Self {
        let mut counts = HashMap::new();
        for line in lines {
            *counts.entry(line).or_default() += 1;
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

    pub fn block(lines: &str) -> Value {
        Value::File(Content::new(
            format!("{BEGIN}\n{lines}{END}\n").as_bytes(),
            None,
        ))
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

    /// Markers get lost and moved, so the receipt has the last word on each line.
    pub(super) fn knowing(bytes: &'a [u8], receipt: &Receipt) -> Self {
        let mut conf = Self::new(bytes);
        let mut ours = Tally::of(receipt.ours.iter().cloned());
        let mut theirs = Tally::of(receipt.theirs.iter().cloned());
        let plain = conf.lines.iter_mut().filter(|line| line.marker.is_none());
        let (mut inside, mut outside): (Vec<&mut Line>, Vec<&mut Line>) =
            plain.partition(|line| line.ours.is_some());
        // Of two equal lines, ours was the first.
        outside.reverse();
        outside.retain(|line| !theirs.take(&line.gist()));
        inside.retain(|line| !ours.take(&line.gist()));
        for line in inside {
            if theirs.take(&line.gist()) {
                line.ours = None;
            }
        }
        for line in outside.into_iter().rev() {
            if ours.take(&line.gist()) {
                line.claim();
            }
        }
        conf
    }

    /// For this file, once `block` has taken the place of our lines.
    pub(super) fn receipt(&self, place: &str, block: &[u8]) -> Receipt {
        let ours = NcclConf::new(block)
            .lines
            .into_iter()
            .filter(|line| line.marker.is_none());
        let rest = self.with_block(b"");
        let theirs = NcclConf::new(&rest).lines.iter().map(Line::gist).collect();
        Receipt {
            place: place.to_owned(),
            folder: None,
            ours: ours.map(|line| line.gist()).collect(),
            theirs,
        }
    }

    pub(super) fn has_ours(&self) -> bool {
        self.lines.iter().any(|line| line.ours.is_some())
    }

    pub(super) fn has_lone_marker(&self) -> bool {
        let markers: Vec<Marker> = self.lines.iter().filter_map(|line| line.marker).collect();
        markers
            .chunks(2)
            .any(|pair| pair != [Marker::Begin, Marker::End])
    }

    /// Our part, as whole lines.
    pub(super) fn ours(&self) -> Vec<u8> {
        let mut ours = vec![];
        for line in &self.lines {
            if let Some(part) = &line.ours {
                ours.extend(without_mark(&line.bytes[part.clone()]));
                if !ours.ends_with(b"\n") {
                    ours.push(b'\n');
                }
            }
        }
        ours
    }

    /// The first definition wins, so the block goes first.
    pub(super) fn with_block(&self, block: &[u8]) -> Vec<u8> {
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
    pub(super) fn overruling(&self) -> Option<Definition> {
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
        let receipt = NcclConf::new(theirs.as_bytes()).receipt("", block.as_bytes());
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
            let rest = NcclConf::knowing(edited.as_bytes(), &receipt).with_block(b"");
            assert_eq!(String::from_utf8_lossy(&rest), left, "{edited}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_file_comes_back_byte_for_byte(theirs: Vec<u8>, above in "([A-Z_]{1,9}=[0-9]\r?\n){0,2}") {
            let block = format!("{BEGIN}\nNCCL_DEBUG=WARN\n{END}\n");
            let receipt = NcclConf::new(&theirs).receipt("", block.as_bytes());
            let tuned = NcclConf::new(&theirs).with_block(block.as_bytes());
            prop_assert!(tuned.starts_with(block.as_bytes()));
            let edited = [above.as_bytes(), &tuned].concat();
            prop_assert_eq!(NcclConf::knowing(&edited, &receipt).with_block(b""), [above.as_bytes(), &theirs].concat());
        }
    }
}
