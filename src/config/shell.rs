//! Just enough of the shell's language to see which commands a small script runs.

use std::collections::BTreeMap;

use wildmatch::WildMatch;

/// The variables that a script has set so far.
#[derive(Default)]
pub struct ShellVariables(BTreeMap<String, String>);

impl ShellVariables {
    /// Takes in each `NAME=value` word of a command.
    pub fn assign_from(&mut self, command: &str) {
        for word in command.split_whitespace() {
            if let Some((name, value)) = word.split_once('=') {
                self.0.insert(name.to_owned(), value.to_owned());
            }
        }
    }

    /// Replaces `$NAME`, `${NAME}` and `${NAME:-default}`. One that is not known stays as it is.
    pub fn expand(&self, command: &str) -> String {
        let mut parts = command.split('$');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (reference, rest) = split_reference(part);
            match self.value(reference) {
                Some(value) => text.push_str(&format!("{value}{rest}")),
                None => text.push_str(&format!("${part}")),
            }
        }
        text
    }

    /// `reference` is `NAME` or `NAME:-default`.
    fn value<'a>(&'a self, reference: &'a str) -> Option<&'a str> {
        match reference.split_once(":-") {
            Some((name, default)) => Some(self.0.get(name).map_or(default, String::as_str)),
            None => self.0.get(reference).map(String::as_str),
        }
    }
}

/// Splits what follows a `$` into the reference to a variable, and the text after it.
fn split_reference(text: &str) -> (&str, &str) {
    if let Some(braced) = text.strip_prefix('{')
        && let Some(split) = braced.split_once('}')
    {
        return split;
    }
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    text.split_at(end.unwrap_or(text.len()))
}

/// The simple commands of a script, without quotes and comments.
pub fn commands(script: &str) -> Vec<String> {
    let code = without_quotes_and_comments(&script.replace("\\\n", " "));
    code.split(['\n', ';', '&', '|'])
        .map(str::to_owned)
        .collect()
}

fn without_quotes_and_comments(script: &str) -> String {
    let mut lines = vec![];
    for line in script.lines() {
        lines.push(line.split_once('#').map_or(line, |(code, _)| code));
    }
    lines.join("\n").replace(['"', '\''], "")
}

/// A script with only the branches of its `case $1` that `command` reaches. Where that is not
/// plain it keeps them all, since a clock cap that is missed does more harm than one too many.
pub fn taken_branches(script: &str, command: &str) -> String {
    let code = without_quotes_and_comments(script);
    with_reached_branches(&code, command).unwrap_or(code)
}

fn with_reached_branches(code: &str, command: &str) -> Option<String> {
    let (before, rest) = code
        .split_once("case $1")
        .or_else(|| code.split_once("case ${1"))?;
    let (subject, rest) = rest.split_once(" in")?;
    let (branches, after) = rest.split_once("esac")?;
    if branches.contains("case ") {
        return None;
    }
    let default = subject.trim_start_matches(":-").trim_end_matches('}');
    for words in [command, default, "*"] {
        // Options are read in a loop, so the arguments can reach several branches.
        let bodies = bodies_named_by(words, branches);
        if !bodies.is_empty() {
            return Some(format!("{before}\n{}\n{after}", bodies.join("\n")));
        }
    }
    None
}

fn bodies_named_by<'a>(words: &str, branches: &'a str) -> Vec<&'a str> {
    let mut bodies = vec![];
    for branch in branches.split(";;") {
        if let Some((label, body)) = branch.split_once(')')
            && label
                .split('|')
                .any(|pattern| is_named_by(words, pattern.trim()))
        {
            bodies.push(body);
        }
    }
    bodies
}

/// The branch for all other words is named only by `*` itself.
fn is_named_by(words: &str, pattern: &str) -> bool {
    if pattern == "*" {
        return words == "*";
    }
    let pattern = WildMatch::new(pattern);
    words.split_whitespace().any(|word| pattern.matches(word))
}
