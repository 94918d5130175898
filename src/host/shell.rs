//! Text for a shell: quoting, and the commands that hints suggest.

use super::Host;

pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Quoted only if it has to be, so that plain output also works unquoted, in `$(…)`.
pub fn shell_word(text: &str) -> String {
    let plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.,:/=+@-".contains(c));
    if plain { text.to_owned() } else { quoted(text) }
}

impl Host {
    /// How to start dgx-tune on this machine. What is meant for a tree must not be pasted without its `--root`.
    pub fn program(&self) -> String {
        match self.root() {
            Some(root) => format!("dgx-tune --root {}", shell_word(&root.to_string_lossy())),
            None => "dgx-tune".to_owned(),
        }
    }

    /// A command line that changes this machine.
    pub fn command(&self, words: &str) -> String {
        let sudo = if self.is_live() { "sudo " } else { "" };
        format!("{sudo}{} {words}", self.program())
    }

    /// Where the caller's own shell finds `path`.
    pub fn outside_path(&self, path: &str) -> String {
        format!("{}{path}", self.root().map(|root| root.to_string_lossy()).unwrap_or_default())
    }
}
