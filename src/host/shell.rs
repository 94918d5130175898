//! Text for a shell: quoting, and the commands that hints suggest.

use super::Host;

pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Quoted only if it has to be, so that plain output also works unquoted, in `$(…)`.
pub fn shell_word(text: &str) -> String {
    let plain = !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.,:/=+@-".contains(c));
    if plain { text.to_owned() } else { quoted(text) }
}

/// Builds the commands that hints suggest. One that is meant for a tree must not act on the live
/// machine when it is pasted.
pub struct Hints {
    /// As a shell word.
    root: Option<String>,
}

impl Hints {
    /// A command of ours that only reads.
    pub fn reading(&self, words: &str) -> String {
        match &self.root {
            Some(root) => format!("dgx-tune --root {root} {words}"),
            None => format!("dgx-tune {words}"),
        }
    }

    /// A command of ours that changes the machine.
    pub fn own(&self, words: &str) -> String {
        let sudo = if self.root.is_none() { "sudo " } else { "" };
        format!("{sudo}{}", self.reading(words))
    }

    /// Another program's, which has no `--root`.
    pub fn other(&self, words: &str) -> String {
        if self.root.is_none() {
            format!("sudo {words}")
        } else {
            format!("on that machine, {words}")
        }
    }

    /// Several of those, one after the other.
    pub fn others(&self, commands: &[String]) -> String {
        let and = if self.root.is_none() {
            " && sudo "
        } else {
            " && "
        };
        self.other(&commands.join(and))
    }

    /// Another program's that needs no root.
    pub fn other_as_user(&self, words: &str) -> String {
        if self.root.is_none() {
            words.to_owned()
        } else {
            self.other(words)
        }
    }
}

impl Host {
    pub fn hints(&self) -> Hints {
        Hints {
            root: self.root().map(|root| shell_word(&root.to_string_lossy())),
        }
    }

    /// Where the caller's own shell finds `path`.
    pub fn outside_path(&self, path: &str) -> String {
        match self.root() {
            Some(root) => format!("{}{path}", root.display()),
            None => path.to_owned(),
        }
    }
}
