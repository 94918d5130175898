//! The report of `profile check`.

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Line, Page, Tone, plural};
use super::{Detail, Exit, Report};
use crate::error::{Failure, FailureKind};
use crate::target::Target;

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum ProfileCheck {
    One(ValidProfile),
    Several(CheckedProfiles),
}

#[derive(Serialize, JsonSchema)]
pub struct ValidProfile {
    pub profile: String,
    pub file: String,
    pub valid: bool,
    pub count: usize,
    #[serde(skip)]
    pub plan_command: String,
}

/// For several arguments, or a folder.
#[derive(Serialize, JsonSchema)]
pub struct CheckedProfiles {
    /// Whether all are.
    valid: bool,
    files: Vec<CheckedFile>,
    #[serde(skip)]
    failure: Option<Failure>,
}

#[derive(Serialize, JsonSchema)]
pub struct CheckedFile {
    /// Null if it is not valid.
    profile: Option<String>,
    file: String,
    valid: bool,
    /// Of its settings, with `auto` as this machine has it. Null if it is not valid.
    count: Option<usize>,
    /// Its location can be in a parent.
    error: Option<Failure>,
}

impl CheckedFile {
    pub fn new(file: String, loaded: Result<Target, Failure>) -> Self {
        let target = loaded.as_ref().ok();
        Self {
            profile: target.map(|target| target.profile.clone()),
            file,
            valid: target.is_some(),
            count: target.map(|target| target.rules.len()),
            error: loaded.err(),
        }
    }

    fn line(&self) -> Line {
        let Some(error) = &self.error else {
            let settings = settings(self.count.unwrap_or_default());
            let text = format!("{}, with {settings}", self.file);
            return Line::new([(Tone::Good, "valid".to_owned()), (Tone::Plain, text)]);
        };
        let text = format!("{}: {error}", self.file);
        let mut line = Line::new([(Tone::Bad, "invalid".to_owned()), (Tone::Plain, text)]);
        if let Some(location) = &error.location {
            line.below.push(format!(" --> {location}"));
        }
        line.below.push(format!("help: {}", error.hint));
        line
    }
}

impl CheckedProfiles {
    pub fn new(files: Vec<CheckedFile>) -> Self {
        let invalid = files.iter().filter(|file| !file.valid).count();
        let mut failure = None;
        if invalid > 0 {
            let verb = if invalid == 1 { "is" } else { "are" };
            let all = format!("{} profile{}", files.len(), plural(files.len()));
            failure = Some(Failure::new(
                FailureKind::Profile,
                format!("{invalid} of {all} {verb} not valid"),
                "the report gives the first fault of each",
            ));
        }
        Self {
            valid: failure.is_none(),
            files,
            failure,
        }
    }

    fn text(&self, page: &mut Page, detail: Detail) {
        let mut lines = vec![];
        for file in &self.files {
            if detail > Detail::Quiet || !file.valid {
                lines.push(file.line());
            }
        }
        page.table(&lines);
    }
}

impl ValidProfile {
    fn text(&self, page: &mut Page) {
        let verdict = format!("{} is valid, with {}.", self.file, settings(self.count));
        page.line(Tone::Plain, &verdict);
        let next = format!("To see what it would change here: {}", self.plan_command);
        page.line(Tone::Plain, &next);
    }
}

impl Report for ProfileCheck {
    fn text(&self, page: &mut Page, detail: Detail) {
        match self {
            Self::One(profile) => profile.text(page),
            Self::Several(profiles) => profiles.text(page, detail),
        }
    }

    fn exit(&self) -> Exit {
        if self.failure().is_some() {
            return Exit::CouldNotTell;
        }
        Exit::Fine
    }

    fn failure(&self) -> Option<&Failure> {
        match self {
            Self::One(_) => None,
            Self::Several(profiles) => profiles.failure.as_ref(),
        }
    }
}

fn settings(count: usize) -> String {
    format!("{count} setting{}", plural(count))
}
