//! The variables that a login shell is left with by /etc/profile and the scripts in profile.d.

use std::collections::{BTreeMap, BTreeSet};

use super::drop_ins;
use super::environment::{self, SystemVariable};
use super::shell::{self, ShellCommand, ShellVariables, as_assignment, is_name};
use crate::host::BestEffort;

const MAIN_SCRIPTS: [&str; 2] = ["/etc/bash.bashrc", "/etc/profile"];
/// Scripts can source each other in a circle.
const MOST_SOURCED: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    Exported,
    /// The shell has it, but the programs that it starts do not.
    ShellOnly,
    Unset,
}

/// The last thing that is sure to happen to a variable. Lines under a condition do not count.
#[derive(Debug, Clone)]
pub struct LoginVariable {
    pub variable: SystemVariable,
    pub visibility: Visibility,
    /// The file that the login was reading then, which may have sourced the variable's own.
    pub script: String,
    /// Whether it is a `${NAME:-default}`, which would have kept an earlier value.
    pub is_default: bool,
}

struct Login<'a> {
    files: &'a BestEffort<'a>,
    found: BTreeMap<String, LoginVariable>,
    values: ShellVariables,
    exported: BTreeSet<String>,
    /// After `set -a`.
    exports_all: bool,
    /// After a `return` that is under a condition, up to the end of its file.
    may_have_returned: bool,
    script: String,
    sourced: usize,
}

pub fn read(files: &BestEffort) -> Vec<LoginVariable> {
    let mut login = Login {
        files,
        found: BTreeMap::new(),
        values: ShellVariables::default(),
        exported: BTreeSet::new(),
        exports_all: false,
        may_have_returned: false,
        script: environment::PAM_FILE.to_owned(),
        sourced: 0,
    };
    for variable in environment::from_pam(files) {
        login.exported.insert(variable.name.clone());
        login.record(variable, Visibility::ShellOnly, false);
    }
    let mut scripts = MAIN_SCRIPTS.map(str::to_owned).to_vec();
    scripts.extend(files.or_gap(drop_ins::in_folder(files.host, "/etc/profile.d", ".sh")));
    scripts.retain(|path| !drop_ins::is_hidden(path));
    for path in scripts {
        login.script = path.clone();
        login.run(&path);
    }

    let mut variables = vec![];
    for (name, mut found) in login.found {
        if found.visibility == Visibility::ShellOnly && login.exported.contains(&name) {
            found.visibility = Visibility::Exported;
        }
        variables.push(found);
    }
    variables.sort_by_key(|found| (found.script.clone(), found.variable.line));
    variables
}

impl Login<'_> {
    fn run(&mut self, path: &str) {
        let caller_may_have_returned = self.may_have_returned;
        for command in shell::commands(&self.files.text(path)) {
            if command.function.is_some() {
                continue;
            }
            let program = command.words[0].as_str();
            let is_certain = command.is_certain && !self.may_have_returned;
            if program == "return" {
                if command.is_certain {
                    break;
                }
                self.may_have_returned = true;
            } else if program == "unset" && !is_certain && !has_option(&command.words, 'f') {
                self.found.retain(|name, _| !command.words.contains(name));
            } else if command.is_certain {
                self.command(path, &command);
            }
        }
        self.may_have_returned = caller_may_have_returned;
    }

    fn command(&mut self, file: &str, command: &ShellCommand) {
        let place = SystemVariable {
            name: String::new(),
            value: String::new(),
            file: file.to_owned(),
            line: command.line,
        };
        // With a program after them, assignments are for that program alone.
        if command.words.iter().all(|it| as_assignment(it).is_some()) {
            for word in &command.words {
                self.assign(word, &place);
            }
            return;
        }
        let program = command.words[0].as_str();
        let arguments = &command.words[1..];
        match program {
            "export" if has_option(arguments, 'n') => {
                self.exported.retain(|name| !arguments.contains(name));
            }
            "export" | "declare" | "typeset" | "readonly" => {
                let exports = program == "export" || has_option(arguments, 'x');
                self.declare(arguments, exports, &place);
            }
            "unset" if !has_option(arguments, 'f') => self.unset(arguments, &place),
            "set" => self.set_options(&arguments.join(" ")),
            ":" => self.assign_defaults(arguments, &place),
            "." | "source" => self.source(arguments),
            _ => {}
        }
    }

    fn declare(&mut self, arguments: &[String], exports: bool, place: &SystemVariable) {
        for word in arguments {
            // In `export "A=1"` the name is inside the quotes.
            let word = match word.strip_prefix(['"', '\'']).and_then(as_assignment) {
                Some((name, value)) => format!("{name}={}{value}", &word[..1]),
                None => word.clone(),
            };
            self.assign(&word, place);
            let name = word.split('=').next().unwrap_or_default();
            if exports && is_name(name) {
                self.exported.insert(name.to_owned());
            }
        }
    }

    fn assign(&mut self, word: &str, place: &SystemVariable) {
        let Some((name, written)) = as_assignment(word) else {
            return;
        };
        if self.exports_all {
            self.exported.insert(name.to_owned());
        }
        let variable = SystemVariable {
            name: name.to_owned(),
            value: self.values.expand(written),
            ..place.clone()
        };
        let own_default = shell::unquoted(written).replace(':', "").replace('=', "-");
        let is_default = own_default.starts_with(&format!("${{{name}-"));
        let earlier = self.found.get(name).map(|found| &found.variable.value);
        if !(is_default && earlier == Some(&variable.value)) {
            self.record(variable, Visibility::ShellOnly, is_default);
        }
    }

    /// Of `: ${NAME:=default}`.
    fn assign_defaults(&mut self, arguments: &[String], place: &SystemVariable) {
        for word in arguments {
            if let Some(reference) = shell::unquoted(word).strip_prefix("${")
                && let Some((name, _)) = reference.split_once('=')
            {
                self.assign(&format!("{}={word}", name.trim_end_matches(':')), place);
            }
        }
    }

    fn unset(&mut self, arguments: &[String], place: &SystemVariable) {
        for name in arguments.iter().filter(|word| is_name(word)) {
            let variable = SystemVariable {
                name: name.clone(),
                ..place.clone()
            };
            self.record(variable, Visibility::Unset, false);
            self.values.unset(name);
            self.exported.remove(name);
        }
    }

    fn set_options(&mut self, options: &str) {
        match options {
            "-a" | "-o allexport" => self.exports_all = true,
            "+a" | "+o allexport" => self.exports_all = false,
            _ => {}
        }
    }

    fn source(&mut self, arguments: &[String]) {
        if let Some(path) = self.values.expand_all(arguments).first()
            && path.starts_with('/')
            && self.sourced < MOST_SOURCED
        {
            self.sourced += 1;
            self.run(path);
        }
    }

    fn record(&mut self, mut variable: SystemVariable, visibility: Visibility, is_default: bool) {
        if self.may_have_returned {
            // It may be set, so it stays, with a value that is not known.
            variable.value = format!("${}", variable.name);
        }
        self.values.set(&variable.name, &variable.value);
        let found = LoginVariable {
            variable,
            visibility,
            script: self.script.clone(),
            is_default,
        };
        self.found.insert(found.variable.name.clone(), found);
    }
}

fn has_option(arguments: &[String], letter: char) -> bool {
    let mut options = arguments.iter().filter(|word| word.starts_with('-'));
    options.any(|option| option.contains(letter))
}
