//! The reports of `profile list`, `show` and `check`.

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
        let line = |profile: &Listed| {
            let (tone, mark) = if profile.matches {
                (Tone::Good, "*")
            } else {
                (Tone::Plain, " ")
            };
            let overlay = if profile.overlay { "Overlay: " } else { "" };
            let reason = profile
                .reason
                .iter()
                .map(|reason| format!("matches this machine: {reason}"));
            let error = profile
                .error
                .iter()
                .map(|error| format!("broken: {error}; see `profile check {}`", profile.name));
            Line {
                cells: vec![
                    (tone, format!("{mark} {}", profile.name)),
                    (Tone::Plain, format!("{overlay}{}", profile.description)),
                ],
                below: reason.chain(error).collect(),
            }
        };
        page.table(&self.profiles.iter().map(line).collect::<Vec<_>>());
    }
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

impl ProfileShow {
    pub fn new(target: Target) -> Self {
        let shown = |Rule {
                         key,
                         value,
                         bound,
                         required,
                         scope,
                         about,
                         ..
                     }| Shown {
            tuner: Key::tuner(&key),
            knob: key,
            value,
            bound,
            required,
            scope,
            about,
        };
        let mut settings: Vec<Shown> = target.rules.into_iter().map(shown).collect();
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
        for Shown {
            knob,
            value,
            bound,
            required,
            scope,
            about,
            ..
        } in &self.settings
        {
            let relation = match bound {
                Bound::Exactly => "=",
                Bound::AtLeast => "≥",
                Bound::AtMost => "≤",
            };
            let flags = [
                (*required, ", required"),
                (*scope == Reach::Job, ", jobs only"),
            ];
            let flags: String = flags
                .into_iter()
                .filter_map(|(set, text)| set.then_some(text))
                .collect();
            page.gap();
            page.labelled(
                Tone::Strong,
                knob,
                &format!("{relation} {value}  (from {}{flags})", about.layer),
            );
            for (label, text) in [
                ("  why:", &about.why),
                ("  cost:", &about.cost),
                ("  evidence:", &about.evidence),
            ] {
                text.iter()
                    .for_each(|text| page.labelled(Tone::Faint, label, text));
            }
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct ProfileCheck {
    pub profile: String,
    pub file: String,
    pub valid: bool,
    pub count: usize,
    #[serde(skip)]
    pub plan_command: String,
}

impl Report for ProfileCheck {
    fn text(&self, page: &mut Page, _: Detail) {
        let Self { file, count, .. } = self;
        page.line(
            Tone::Plain,
            &format!(
                "{file} is valid, with {count} setting{}.",
                if *count == 1 { "" } else { "s" }
            ),
        );
        page.line(
            Tone::Plain,
            &format!("To see what it would change here: {}", self.plan_command),
        );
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
        self.toml.lines().for_each(|line| page.exact(line));
    }
}
