//! Text for a terminal. All text passes through here, so none can carry an escape sequence.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

const WIDEST_COLUMN: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Faint,
    Strong,
    Good,
    Caution,
    Bad,
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Faint => Style::new().dimmed(),
            Self::Strong => Style::new().bold(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Caution => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default().bold(),
        }
    }
}

/// One row of a table, with lines of detail under its second column.
pub struct Line {
    pub cells: Vec<(Tone, String)>,
    pub below: Vec<String>,
}

impl Line {
    pub fn plain(tone: Tone, cells: impl IntoIterator<Item = String>) -> Self {
        Self {
            cells: cells.into_iter().map(|text| (tone, text)).collect(),
            below: vec![],
        }
    }
}

#[derive(Default)]
pub struct Page(String);

/// Spells out control characters, and the marks that reorder or hide text.
pub fn printable(text: &str) -> String {
    let hidden = |c: char| {
        c.is_control()
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().fold(String::new(), |mut out, c| {
        if hidden(c) {
            out.extend(c.escape_default())
        } else {
            out.push(c)
        }
        out
    })
}

impl From<Page> for String {
    fn from(page: Page) -> Self {
        page.0
    }
}

impl Page {
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    fn put(&mut self, tone: Tone, text: &str) {
        let style = tone.style();
        _ = write!(self.0, "{style}{}{style:#}", printable(text));
    }

    pub fn line(&mut self, tone: Tone, text: &str) {
        self.put(tone, text);
        self.0.push('\n');
    }

    /// For text that must reach a program unchanged. Profiles allow no control characters in it.
    pub fn exact(&mut self, line: &str) {
        self.0
            .extend(line.chars().filter(|c| !c.is_control()).chain(['\n']));
    }

    pub fn labelled(&mut self, tone: Tone, label: &str, text: &str) {
        self.put(tone, label);
        self.line(Tone::Plain, &format!(" {text}"));
    }

    /// One empty line, however often it is asked for.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    /// A row's last cell, and any very long one, runs on and does not widen its column.
    pub fn table(&mut self, lines: &[Line]) {
        let used = |line: &Line| {
            line.cells
                .iter()
                .rposition(|(_, text)| !text.is_empty())
                .unwrap_or(0)
        };
        let width = |text: &str| printable(text).chars().count();
        let columns = lines.iter().map(used).max().unwrap_or(0);
        let widest = |column: usize| {
            lines
                .iter()
                .filter(|line| column < used(line))
                .map(|line| width(&line.cells[column].1))
                .filter(|width| *width <= WIDEST_COLUMN)
                .max()
        };
        let widths: Vec<usize> = (0..columns)
            .map(|column| widest(column).filter(|w| *w > 0).map_or(0, |w| w + 2))
            .collect();
        for line in lines {
            let last = used(line);
            let (mut at, mut next) = (0, 0);
            for ((tone, text), room) in line.cells[..last].iter().zip(&widths) {
                self.put(*tone, text);
                (at, next) = (at + width(text), next + room);
                let gap = next
                    .saturating_sub(at)
                    .max(if text.is_empty() { 0 } else { 2 });
                self.0.push_str(&" ".repeat(gap));
                at += gap;
            }
            self.line(line.cells[last].0, &line.cells[last].1);
            for detail in &line.below {
                self.0
                    .push_str(&" ".repeat(widths.first().unwrap_or(&0) + 2));
                self.line(Tone::Faint, detail);
            }
        }
    }
}
