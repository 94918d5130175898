//! Markdown in which a machine's text cannot become a link, a tag, a mention or another cell.

use super::page::printable;

pub fn escape(text: &str) -> String {
    printable(text)
        .chars()
        .fold(String::new(), |mut out, c| {
            match c {
                '<' => out.push_str("&lt;"),
                '>' => out.push_str("&gt;"),
                '&' => out.push_str("&amp;"),
                '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '!' | '#' | '@' => {
                    out.extend(['\\', c])
                }
                _ => out.push(c),
            }
            out
        })
        .replace("://", "\\://")
        .replace("www.", "www\\.")
}

/// The first row is the header.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let line = |(index, cells): (usize, Vec<String>)| {
        let rule = if index == 0 {
            format!("|{}\n", "---|".repeat(cells.len()))
        } else {
            String::new()
        };
        format!(
            "| {} |\n{rule}",
            cells
                .iter()
                .map(|cell| escape(cell))
                .collect::<Vec<_>>()
                .join(" | ")
        )
    };
    rows.into_iter().enumerate().map(line).collect()
}
