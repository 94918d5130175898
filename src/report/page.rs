//! Text for a terminal. All text passes through here, so none can carry an escape sequence.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

const WIDEST_COLUMN: usize = 40;
/// The spaces between two columns.
const GUTTER: usize = 2;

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
    /// These come last, and stand out.
    pub cautions: Vec<String>,
}

impl Line {
    pub fn new(cells: impl Into<Vec<(Tone, String)>>) -> Self {
        Self {
            cells: cells.into(),
            below: vec![],
            cautions: vec![],
        }
    }

    /// A row whose cells all have one tone.
    pub fn plain(tone: Tone, cells: impl IntoIterator<Item = String>) -> Self {
        let cells: Vec<_> = cells.into_iter().map(|text| (tone, text)).collect();
        Self::new(cells)
    }

    /// The last column that is not empty.
    fn last_column(&self) -> usize {
        let last = self.cells.iter().rposition(|(_, text)| !text.is_empty());
        last.unwrap_or(0)
    }
}

#[derive(Default)]
pub struct Page(String);

/// Spells out control characters, and the marks that reorder or hide text.
pub fn printable(text: &str) -> String {
    let mut out = String::new();
    for c in text.chars() {
        if is_invisible(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

fn is_invisible(c: char) -> bool {
    let reorders_or_hides =
        matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_forbidden_in_xml = matches!(c, '\u{fffe}' | '\u{ffff}');
    c.is_control() || reorders_or_hides || is_forbidden_in_xml
}

/// `a, b and 5 more`, where there are more than `most`.
pub fn first_names(names: impl IntoIterator<Item: ToString>, most: usize) -> String {
    let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
    if names.len() <= most {
        return names.join(", ");
    }
    let (first, rest) = names.split_at(most);
    format!("{} and {} more", first.join(", "), rest.len())
}

/// The ending of a noun that counts `count` things.
pub fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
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

    pub fn lines(&mut self, tone: Tone, lines: &[String]) {
        for line in lines {
            self.line(tone, line);
        }
    }

    /// For text that must reach a program unchanged. Profiles allow no control characters in it.
    pub fn exact(&mut self, text: &str) {
        for line in text.lines() {
            self.0.extend(line.chars().filter(|c| !c.is_control()));
            self.0.push('\n');
        }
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
        let widths = column_widths(lines);
        let indent = widths.first().unwrap_or(&0) + GUTTER;
        for line in lines {
            self.row(line, &widths);
            for detail in &line.below {
                self.pad(indent);
                self.line(Tone::Faint, detail);
            }
            for caution in &line.cautions {
                self.pad(indent);
                self.line(Tone::Caution, caution);
            }
        }
    }

    fn row(&mut self, line: &Line, widths: &[usize]) {
        let last = line.last_column();
        let mut position = 0;
        let mut next_column = 0;
        for ((tone, text), column_width) in line.cells[..last].iter().zip(widths) {
            self.put(*tone, text);
            position += width(text);
            next_column += column_width;
            let mut padding = next_column.saturating_sub(position);
            if !text.is_empty() {
                // A cell that runs on still stands apart from the next.
                padding = padding.max(GUTTER);
            }
            self.pad(padding);
            position += padding;
        }
        let (tone, text) = &line.cells[last];
        self.line(*tone, text);
    }

    fn pad(&mut self, spaces: usize) {
        self.0.push_str(&" ".repeat(spaces));
    }
}

fn width(text: &str) -> usize {
    printable(text).chars().count()
}

/// Each includes its gutter. A column that is empty throughout takes no room.
fn column_widths(lines: &[Line]) -> Vec<usize> {
    let columns = lines.iter().map(Line::last_column).max().unwrap_or(0);
    let mut widths = vec![0; columns];
    for line in lines {
        for (column, (_, text)) in line.cells[..line.last_column()].iter().enumerate() {
            let width = width(text);
            if (1..=WIDEST_COLUMN).contains(&width) {
                widths[column] = widths[column].max(width + GUTTER);
            }
        }
    }
    widths
}
