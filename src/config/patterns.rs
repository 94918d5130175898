//! The lists of names that this program keeps, written as globs with blanks between them.

use wildmatch::WildMatch;

pub fn matches(patterns: &str, text: &str) -> bool {
    let mut patterns = patterns.split_whitespace();
    patterns.any(|pattern| WildMatch::new(pattern).matches(text))
}
