//! Markdown in which a machine's text cannot become a link, a tag, a mention or another cell.

use super::page::printable;

pub fn escape(text: &str) -> String {
    let mut out = String::new();
    for c in printable(text).chars() {
        match c {
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '&' => out.push_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '!' | '#' | '@' => {
                out.push('\\');
                out.push(c);
            }
            _ => out.push(c),
        }
    }
    // A bare address would become a link, too.
    out.replace("://", "\\://").replace("www.", "www\\.")
}

pub fn table(header: &[String], rows: &[Vec<String>]) -> String {
    let mut table = row(header);
    table += &format!("|{}\n", "---|".repeat(header.len()));
    for cells in rows {
        table += &row(cells);
    }
    table
}

fn row(cells: &[String]) -> String {
    let cells: Vec<String> = cells.iter().map(|cell| escape(cell)).collect();
    format!("| {} |\n", cells.join(" | "))
}
