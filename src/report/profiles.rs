//! The reports of `profile list`, `show` and `capture`.

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Line, Page, Tone};
use super::{Detail, Report};
use crate::profile::Listed;
use crate::target::{About, Bound, Key, Reach, Rule, Target, Tuner};

#[derive(Serialize, JsonSchema)]
pub struct ProfileList {
    pub profiles: Vec<Listed>,
}

impl Report for ProfileList {
    fn text(&self, page: &mut Page, _: Detail) {
        let lines: Vec<Line> = self.profiles.iter().map(listed_line).collect();
        page.table(&lines);
    }
}

fn listed_line(profile: &Listed) -> Line {
    let name = if profile.matches {
        (Tone::Good, format!("* {}", profile.name))
    } else {
        (Tone::Plain, format!("  {}", profile.name))
    };
    let overlay = if profile.overlay { "Overlay: " } else { "" };
    let description = format!("{overlay}{}", profile.description);
    let mut line = Line::new([name, (Tone::Plain, description)]);
    if let Some(reason) = &profile.reason {
        line.below.push(format!("matches this machine: {reason}"));
    }
    if let Some(error) = &profile.error {
        let command = format!("profile check {}", profile.name);
        line.below.push(format!("broken: {error}; see `{command}`"));
    }
    line
}

#[derive(Serialize, JsonSchema)]
pub struct ProfileShow {
    profile: String,
    settings: Vec<Shown>,
}

#[derive(Serialize, JsonSchema)]
struct Shown {
    tuner: Tuner,
    knob: Key,
    value: String,
    bound: Bound,
    required: bool,
    scope: Reach,
    #[serde(flatten)]
    about: About,
}

impl Shown {
    fn of(rule: Rule) -> Self {
        Self {
            tuner: rule.key.tuner(),
            knob: rule.key,
            value: rule.value,
            bound: rule.bound,
            required: rule.required,
            scope: rule.reach,
            about: rule.about,
        }
    }

    fn text(&self, page: &mut Page) {
        let relation = match self.bound {
            Bound::Exactly => "=",
            Bound::AtLeast => "≥",
            Bound::AtMost => "≤",
        };
        let mut remarks = format!("from {}", self.about.layer);
        if self.required {
            remarks += ", required";
        }
        if self.scope == Reach::Job {
            remarks += ", jobs only";
        }
        let request = format!("{relation} {}  ({remarks})", self.value);
        page.labelled(Tone::Strong, &self.knob, &request);
        for (label, note) in [
            ("  why:", &self.about.why),
            ("  cost:", &self.about.cost),
            ("  evidence:", &self.about.evidence),
        ] {
            if let Some(note) = note {
                page.labelled(Tone::Faint, label, note);
            }
        }
    }
}

impl ProfileShow {
    pub fn new(mut target: Target) -> Self {
        target.rules.sort_by_key(Rule::pattern_rank);
        let mut settings: Vec<Shown> = target.rules.into_iter().map(Shown::of).collect();
        settings.sort_by_key(|shown| shown.tuner);
        Self {
            profile: target.profile,
            settings,
        }
    }
}

impl Report for ProfileShow {
    fn text(&self, page: &mut Page, _: Detail) {
        page.line(Tone::Strong, &format!("profile {}", self.profile));
        for setting in &self.settings {
            page.gap();
            setting.text(page);
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Captured {
    pub toml: String,
}

impl Report for Captured {
    fn is_data(&self) -> bool {
        true
    }

    fn text(&self, page: &mut Page, _: Detail) {
        page.exact(&self.toml);
    }
}
