//! Taking overlays off the active profile, by their names.

use std::path::Path;

use super::{Active, Library, Selection, Sets};
use crate::error::{Failure, FailureKind};
use crate::host::shell_word;
use crate::journal::Journal;
use crate::target::Target;

/// The names by which `--without` takes the layers above the first one.
pub fn removable_layers(active: &Target) -> Vec<String> {
    let mut names = vec![];
    for source in active.sources.iter().skip(1) {
        let name = name_of(source);
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

impl Library<'_> {
    /// The active profile without those overlays, which go even if their files have gone.
    pub(super) fn without(
        &self,
        selection: Selection,
        journal: &Journal,
    ) -> Result<Target, Failure> {
        let Some(active) = journal.active() else {
            return Err(Failure::new(
                FailureKind::Usage,
                "no profile is active, so there is no overlay to take off",
                "leave out --without",
            ));
        };
        for name in selection.without {
            let mut overlays = active.sources.iter().skip(1);
            if !overlays.any(|source| is_named(source, name)) {
                return Err(no_such_overlay(name, active, journal));
            }
        }
        let rest = other_layers(active, selection.without);
        let (target, _) = self.target(selection, Some(&rest), Active::Reread)?;
        for source in &active.sources {
            if !rest.sources.contains(source) {
                self.require_no_other_way_in(source, &target)?;
            }
        }
        self.require_none_skipped(active, &target)?;
        Ok(target)
    }

    fn require_no_other_way_in(&self, overlay: &str, target: &Target) -> Result<(), Failure> {
        // Nothing can extend what --set has added, or a profile that has gone.
        if Sets::from_source(overlay).is_none()
            && let Ok(source) = self.find(overlay, None)
            && self.is_reached_by(&source, &target.sources)?
        {
            let name = source.name();
            let rest = &target.profile;
            return Err(Failure::new(
                FailureKind::Usage,
                format!("{name} would stay in force, since {rest} has it too"),
                "use `rollback --only SETTING`, or also take off any overlay that extends it",
            ));
        }
        Ok(())
    }

    /// An apply does not touch what `--skip` has left, so that part of an overlay would stay. The
    /// journal does not say which layer a rule is from, so any that the others lack counts.
    fn require_none_skipped(&self, active: &Target, target: &Target) -> Result<(), Failure> {
        let mut staying: Vec<&str> = vec![];
        for rule in &active.rules {
            if rule.key.is_within(&target.excluded) && !target.has_rule(rule) {
                staying.push(&rule.key);
            }
        }
        if staying.is_empty() {
            return Ok(());
        }
        let words = format!("rollback --only {}", shell_word(&staying.join(",")));
        Err(Failure::new(
            FailureKind::Usage,
            format!("{} would stay in force, after --skip", staying.join(", ")),
            format!("undo that first: {}", self.host.hints().own(&words)),
        ))
    }
}

fn other_layers(active: &Target, names: &[String]) -> Target {
    let (base, overlays) = active.sources.split_at(active.sources.len().min(1));
    let mut sources = base.to_vec();
    for source in overlays {
        if !names.iter().any(|name| is_named(source, name)) {
            sources.push(source.clone());
        }
    }
    Target {
        sources,
        ..active.clone()
    }
}

/// As it stands in the target's own name.
fn name_of(source: &str) -> String {
    if Sets::from_source(source).is_some() {
        return Sets::NAME.to_owned();
    }
    let path = Path::new(source);
    match path.file_stem() {
        Some(stem) if path.is_absolute() => stem.to_string_lossy().into_owned(),
        Some(_) | None => source.to_owned(),
    }
}

/// By its name, or by the path that `-p` took.
fn is_named(source: &str, name: &str) -> bool {
    name_of(source) == name || std::path::absolute(name).is_ok_and(|path| path == Path::new(source))
}

fn no_such_overlay(name: &str, active: &Target, journal: &Journal) -> Failure {
    let layers = removable_layers(active);
    let hint = if journal.unfinished.is_some() {
        "the last run was interrupted; an apply without that option finishes it".to_owned()
    } else if layers.is_empty() {
        "it has none; `rollback` undoes the profile itself".to_owned()
    } else {
        format!("--without takes {}", layers.join(", "))
    };
    let profile = &active.profile;
    let message =
        format!("`{name}` is not among the layers on top, in the active profile {profile}");
    Failure::new(FailureKind::Usage, message, hint)
}
