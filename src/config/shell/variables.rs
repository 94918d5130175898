//! A script's variables, and what its words come to with them.

use std::collections::BTreeMap;

/// A longer word or value stays as it is, so that no script can take all memory or stack.
const LONGEST: usize = 4096;

/// The variables that a script has set so far.
#[derive(Default, Clone)]
pub struct ShellVariables(BTreeMap<String, String>);

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_in_name)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The two sides of `NAME=value`.
pub fn as_assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| is_name(name))
}

/// False for text in which a variable or a command was left unexpanded.
pub fn is_known(text: &str) -> bool {
    !text.contains(['$', '`'])
}

pub fn unquoted(word: &str) -> String {
    expand(word, None)
}

impl ShellVariables {
    pub fn set(&mut self, name: &str, value: &str) {
        if value.len() > LONGEST {
            self.unset(name);
        } else {
            self.0.insert(name.to_owned(), value.to_owned());
        }
    }

    pub fn unset(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Makes these `$1`, `$2` and so on.
    pub fn set_arguments(&mut self, arguments: &[String]) {
        for number in 1..=9 {
            match arguments.get(number - 1) {
                Some(argument) => self.set(&number.to_string(), argument),
                None => self.unset(&number.to_string()),
            }
        }
        self.set("@", &arguments.join(" "));
    }

    /// A word without its quotes, and with each variable that is known. The others stay as written.
    pub fn expand(&self, word: &str) -> String {
        expand(word, Some(self))
    }

    /// A command's words as its program gets them: an unquoted variable can hold several, or none.
    pub fn expand_all(&self, words: &[String]) -> Vec<String> {
        let mut expanded = vec![];
        for word in words {
            let text = self.expand(word);
            let is_split = word.starts_with('$') || word == "\"$@\"";
            if is_split && !text.starts_with("$(") {
                expanded.extend(text.split_whitespace().map(str::to_owned));
            } else {
                expanded.push(text);
            }
        }
        expanded
    }

    /// Of `NAME`, `NAME:-default` and their like.
    fn value(&self, reference: &str) -> Option<String> {
        let end = reference.find(|c| !is_in_name(c) && c != '@');
        let (name, rest) = reference.split_at(end.unwrap_or(reference.len()));
        let mut value = self.0.get(name).cloned();
        // With a colon, an empty variable counts as unset.
        if rest.starts_with(':') {
            value.take_if(|value| value.is_empty());
        }
        let operation = rest.strip_prefix(':').unwrap_or(rest);
        match operation.split_at_checked(1) {
            None | Some(("?", _)) => value,
            Some(("-" | "=", default)) => value.or_else(|| Some(self.expand(default))),
            Some(("+", other)) => Some(value.map(|_| self.expand(other)).unwrap_or_default()),
            Some(_) => None,
        }
    }
}

fn expand(word: &str, variables: Option<&ShellVariables>) -> String {
    if word.len() > LONGEST {
        return word.to_owned();
    }
    let mut text = String::new();
    let mut quote = None;
    let mut chars = word.chars();
    while let Some(c) = chars.next() {
        if quote == Some(c) {
            quote = None;
        } else if quote == Some('\'') {
            text.push(c);
        } else if quote.is_none() && (c == '\'' || c == '"') {
            quote = Some(c);
        } else if c == '\\' {
            let escaped = chars.next().unwrap_or(c);
            if quote.is_some() && !"$`\"\\\n".contains(escaped) {
                text.push(c);
            }
            if escaped != '\n' {
                text.push(escaped);
            }
        } else if c == '$'
            && let Some(variables) = variables
            && let Some((reference, rest)) = split_reference(chars.as_str())
            && let Some(value) = variables.value(reference)
        {
            text.push_str(&value);
            chars = rest.chars();
        } else {
            text.push(c);
        }
    }
    text
}

/// Splits what follows a `$` into the reference to a variable, and the text after it.
fn split_reference(text: &str) -> Option<(&str, &str)> {
    let Some(braced) = text.strip_prefix('{') else {
        if text.starts_with(|c: char| c.is_ascii_digit() || c == '@') {
            return Some(text.split_at(1));
        }
        return Some(text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len())));
    };
    let mut depth = 0;
    for (at, brace) in braced.match_indices(['{', '}']) {
        if brace == "{" {
            depth += 1;
        } else if depth > 0 {
            depth -= 1;
        } else {
            return Some((&braced[..at], &braced[at + 1..]));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::config::shell::commands;

    #[test]
    fn a_word_comes_to_what_it_does_in_a_shell() {
        let mut variables = ShellVariables::default();
        variables.set("A", "1");
        variables.set("EMPTY", "");
        for (word, expected) in [
            ("$A${A}x\"$A\"", "11x1"),
            ("'$A'\\$A", "$A$A"),
            ("\"it's \\n\\\"\"", "it's \\n\""),
            ("${B:-${A:-2}}", "1"),
            ("${EMPTY:-x}${EMPTY-y}", "x"),
            ("${A:+x}${B:+y}", "x"),
            ("$B${A%1}$(id)", "$B${A%1}$(id)"),
        ] {
            assert_eq!(variables.expand(word), expected, "{word}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_keeps_the_reader_from_ending(script in "[a1é$'\"`\\\\(){}<>&|;#:= \n-]{0,40}") {
            for command in commands(&script) {
                prop_assert!(!command.words.contains(&String::new()));
                prop_assert!(command.line <= script.lines().count());
                ShellVariables::default().expand_all(&command.words);
            }
        }
    }
}
