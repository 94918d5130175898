//! Rules that the text of `src/` must keep. These tests do not run the binary.

mod boundaries;
mod layering;
mod style;

use std::fs;
use std::path::Path;

struct Line {
    /// `src/main.rs:12`
    place: String,
    text: String,
}

/// Every line of Rust in a folder of the project, and in the folders below it.
fn lines_under(folder: &Path) -> Vec<Line> {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut lines = vec![];
    for entry in fs::read_dir(project.join(folder)).unwrap() {
        let entry = entry.unwrap();
        let path = folder.join(entry.file_name());
        if entry.path().is_dir() {
            lines.extend(lines_under(&path));
        } else if path.extension() == Some("rs".as_ref()) {
            let source = fs::read_to_string(entry.path()).unwrap();
            for (index, text) in source.lines().enumerate() {
                lines.push(Line {
                    place: format!("{}:{}", path.display(), index + 1),
                    text: text.to_owned(),
                });
            }
        }
    }
    lines
}
