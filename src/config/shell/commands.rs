//! A script's simple commands, and what decides whether each one runs.

use std::mem;

use wildmatch::WildMatch;

use super::tokens::{Token, tokens};
use super::unquoted;

#[derive(Debug, Clone)]
pub struct ShellCommand {
    /// As written, with their quotes.
    pub words: Vec<String>,
    pub line: usize,
    /// Whether it runs under no condition, and in the script's own shell.
    pub is_certain: bool,
    /// The function that it is a part of.
    pub function: Option<String>,
    /// The branch of a `case $1` that it is in.
    branch: Option<Branch>,
}

#[derive(Debug, Clone)]
struct Branch {
    /// The word after `case`.
    subject: String,
    patterns: Vec<String>,
}

enum Block {
    /// Braces that always run.
    Group,
    /// An `if`, a loop, or braces behind a test.
    Conditional,
    Subshell,
    Function(String),
    /// In a `case`, up to the `)` of a branch.
    Label(Branch),
    Branch(Branch),
}

#[derive(Default)]
struct Parser {
    commands: Vec<ShellCommand>,
    blocks: Vec<Block>,
    words: Vec<String>,
    line: usize,
    /// Whether the next command is behind a test, or in a process of its own.
    is_uncertain: bool,
    /// A function whose body is yet to open.
    function: Option<String>,
}

pub fn commands(script: &str) -> Vec<ShellCommand> {
    let mut parser = Parser::default();
    let mut tokens = tokens(script).into_iter().peekable();
    while let Some((token, line)) = tokens.next() {
        if token == Token::Open && tokens.next_if(|(next, _)| *next == Token::Close).is_some() {
            parser.function = mem::take(&mut parser.words).pop();
        } else {
            parser.take(token, line);
        }
    }
    parser.end_command();
    parser.commands
}

impl Parser {
    fn take(&mut self, token: Token, line: usize) {
        if let Some(Block::Label(branch)) = self.blocks.last_mut() {
            if token == Token::Word("esac") {
                self.blocks.pop();
            } else if let Token::Word(pattern) = token {
                branch.patterns.push(unquoted(pattern));
            } else if token == Token::Close {
                let branch = branch.clone();
                self.replace_block(Block::Branch(branch));
                // A branch that does nothing must still be there to be chosen.
                self.words.push(":".to_owned());
                self.end_command();
            }
            return;
        }
        match token {
            Token::Word(word) => self.take_word(word, line),
            Token::End => self.end_command(),
            Token::AndOr => {
                self.end_command();
                self.is_uncertain = true;
            }
            Token::Pipe | Token::Background => {
                self.is_uncertain = true;
                self.end_command();
                self.is_uncertain = token == Token::Pipe;
            }
            Token::Open => {
                self.end_command();
                self.function = None;
                self.blocks.push(Block::Subshell);
            }
            Token::Close => {
                self.end_command();
                self.blocks.pop_if(|block| matches!(block, Block::Subshell));
            }
            Token::EndOfBranch => {
                self.end_command();
                if let Some(Block::Branch(branch)) = self.blocks.last() {
                    self.replace_block(label(&branch.subject));
                }
            }
        }
    }

    fn take_word(&mut self, word: &str, line: usize) {
        if let [keyword, name] = &self.words[..] {
            if keyword == "case" && word == "in" {
                self.blocks.push(label(&unquoted(name)));
                self.words.clear();
                return;
            }
            if keyword == "function" && word == "{" {
                self.function = mem::take(&mut self.words).pop();
            }
        }
        if !self.words.is_empty() {
            self.words.push(word.to_owned());
            return;
        }
        self.line = line;
        match word {
            "if" | "while" | "until" => self.blocks.push(Block::Conditional),
            "for" | "select" => {
                self.blocks.push(Block::Conditional);
                self.words.push(word.to_owned());
            }
            "{" => self.open_braces(),
            "fi" | "done" | "esac" | "}" => {
                self.blocks.pop();
            }
            "then" | "elif" | "else" | "do" | "!" => {}
            _ => self.words.push(word.to_owned()),
        }
    }

    fn open_braces(&mut self) {
        if let Some(name) = self.function.take() {
            self.blocks.push(Block::Function(name));
        } else if self.is_uncertain {
            self.blocks.push(Block::Conditional);
        } else {
            self.blocks.push(Block::Group);
        }
    }

    fn replace_block(&mut self, block: Block) {
        self.blocks.pop();
        self.blocks.push(block);
    }

    fn end_command(&mut self) {
        if self.words.is_empty() {
            return;
        }
        let mut command = ShellCommand {
            words: mem::take(&mut self.words),
            line: self.line,
            is_certain: !mem::take(&mut self.is_uncertain),
            function: None,
            branch: None,
        };
        for block in &self.blocks {
            command.is_certain &= matches!(block, Block::Group);
            if let Block::Function(name) = block {
                command.function = Some(name.clone());
            } else if let Block::Branch(branch) = block
                && (branch.subject == "$1" || branch.subject.starts_with("${1"))
            {
                command.branch.get_or_insert_with(|| branch.clone());
            }
        }
        self.commands.push(command);
    }
}

fn label(subject: &str) -> Block {
    Block::Label(Branch {
        subject: subject.to_owned(),
        patterns: vec![],
    })
}

/// Keeps only the branches of a `case $1` that `arguments` reach. Where that is not plain it keeps
/// them all, since a clock cap that is missed does more harm than one too many.
pub fn reached_with(mut commands: Vec<ShellCommand>, arguments: &[String]) -> Vec<ShellCommand> {
    let mut branches = commands.iter().filter_map(|it| it.branch.as_ref());
    let Some(first) = branches.clone().next() else {
        return commands;
    };
    let default = first.subject.trim_start_matches("${1:-");
    let default = [default.trim_end_matches('}').to_owned()];
    let others = ["*".to_owned()];
    // Options are read in a loop, so the arguments can reach several branches.
    let words = if branches.clone().any(|it| it.is_named_by(arguments)) {
        arguments
    } else if branches.clone().any(|it| it.is_named_by(&default)) {
        &default
    } else if branches.any(|it| it.is_named_by(&others)) {
        &others
    } else {
        return commands;
    };
    commands.retain(|command| {
        command
            .branch
            .as_ref()
            .is_none_or(|it| it.is_named_by(words))
    });
    commands
}

impl Branch {
    fn is_named_by(&self, words: &[String]) -> bool {
        for pattern in &self.patterns {
            for word in words {
                // The branch for all other words is named only by `*` itself.
                if word == pattern || (pattern != "*" && WildMatch::new(pattern).matches(word)) {
                    return true;
                }
            }
        }
        false
    }
}
