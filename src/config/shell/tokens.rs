//! A script's words and operators. Comments, redirections and here-documents are left out.

const BLANKS: [char; 2] = [' ', '\t'];
/// A CR is not among these: to a shell it is a letter like any other.
const ENDS_A_WORD: &str = " \t\n;&|()<>";

/// A longer one comes before its own start.
const OPERATORS: [(&str, Token); 9] = [
    (";;", Token::EndOfBranch),
    ("&&", Token::AndOr),
    ("||", Token::AndOr),
    (";", Token::End),
    ("\n", Token::End),
    ("|", Token::Pipe),
    ("&", Token::Background),
    ("(", Token::Open),
    (")", Token::Close),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// As written, with its quotes.
    Word(&'a str),
    End,
    EndOfBranch,
    AndOr,
    Pipe,
    Background,
    Open,
    Close,
}

/// Each with the number of the line that it starts on.
pub(super) fn tokens(script: &str) -> Vec<(Token<'_>, usize)> {
    let mut tokens = vec![];
    let mut here_document = None;
    let mut line = 1;
    let mut rest = script;
    while !rest.is_empty() {
        let before = rest;
        if let Some(after) = after_blank_or_comment(rest) {
            rest = after;
        } else if let Some((operator, target, after)) = redirection(rest) {
            if operator == "<<" {
                here_document = Some(super::unquoted(target));
            }
            rest = after;
        } else {
            let (token, length) = first_token(rest);
            tokens.push((token, line));
            rest = &rest[length..];
            if before.starts_with('\n')
                && let Some(last_line) = here_document.take()
            {
                rest = after_line(rest, &last_line);
            }
        }
        line += before[..before.len() - rest.len()].matches('\n').count();
    }
    tokens
}

fn after_blank_or_comment(text: &str) -> Option<&str> {
    if text.starts_with('#') {
        return Some(&text[text.find('\n').unwrap_or(text.len())..]);
    }
    text.strip_prefix(BLANKS).or(text.strip_prefix("\\\n"))
}

/// The operator and the target of a redirection such as `2>&1`, and the text after them.
fn redirection(text: &str) -> Option<(&str, &str, &str)> {
    let text = text
        .strip_prefix(|c: char| c.is_ascii_digit() || c == '&')
        .unwrap_or(text);
    let rest = text.trim_start_matches(['<', '>']);
    let operator = &text[..text.len() - rest.len()];
    if operator.is_empty() {
        return None;
    }
    let rest = rest.strip_prefix(['&', '|', '-']).unwrap_or(rest);
    let rest = rest.trim_start_matches(BLANKS);
    let (target, rest) = rest.split_at(word_length(rest));
    Some((operator, target, rest))
}

/// All of `text` if no line matches, since `<<` can also be a shift in arithmetic.
fn after_line<'a>(text: &'a str, wanted: &str) -> &'a str {
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        end += line.len();
        if line.trim() == wanted.trim() {
            return &text[end..];
        }
    }
    text
}

fn first_token(text: &str) -> (Token<'_>, usize) {
    for (spelling, token) in OPERATORS {
        if text.starts_with(spelling) {
            return (token, spelling.len());
        }
    }
    let length = word_length(text);
    (Token::Word(&text[..length]), length)
}

/// A word goes on through quotes, `${..}` and `$(..)`, which nest.
fn word_length(text: &str) -> usize {
    let mut closers = vec![];
    let mut chars = text.char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        let awaited = closers.last().copied();
        if awaited == Some(c) {
            closers.pop();
            continue;
        }
        match (awaited, c) {
            (Some('\''), _) => {}
            (_, '\\') => {
                chars.next();
            }
            (_, '$') => match chars.next_if(|(_, next)| ['(', '{'].contains(next)) {
                Some((_, '(')) => closers.push(')'),
                Some(_) => closers.push('}'),
                None => {}
            },
            (_, '"' | '`') => closers.push(c),
            (Some('"'), _) => {}
            (_, '\'') => closers.push(c),
            (Some(')'), '(') => closers.push(')'),
            (Some(_), _) => {}
            (None, _) => {
                if ENDS_A_WORD.contains(c) {
                    return at;
                }
            }
        }
    }
    text.len()
}
