//! Which profile `auto` means, and the list of all profiles that shows it.

use schemars::JsonSchema;
use serde::Serialize;

use super::matching::Match;
use super::source::Source;
use super::{Library, Trust};
use crate::error::{Failure, FailureKind};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Listed {
    pub name: String,
    pub description: String,
    pub source: String,
    pub overlay: bool,
    /// Whether `auto` means this one.
    pub matches: bool,
    /// What made it the match.
    pub reason: Option<String>,
    pub error: Option<Failure>,
}

/// A profile that fits this machine.
struct Candidate {
    source: Source,
    priority: u32,
    evidence: String,
}

impl Library<'_> {
    pub(super) fn auto(&self) -> Result<Source, Failure> {
        if let Some(checkout) = &self.checkout
            && let Some(meaning) = &checkout.auto
        {
            return Ok(meaning.clone());
        }
        Ok(self.best_match()?.source)
    }

    /// Each profile that some machine could match.
    pub(super) fn meanings_of_auto(&self) -> Result<Vec<Source>, Failure> {
        let mut sources = self.all()?;
        // A file whose rules cannot be read stops `auto` on this machine as on any other.
        sources.retain(|source| self.match_rules(source).is_ok_and(|it| !it.is_empty()));
        Ok(sources)
    }

    /// Among equal priorities, the first by name wins.
    fn best_match(&self) -> Result<Candidate, Failure> {
        let mut best: Option<Candidate> = None;
        for source in self.all()? {
            for rule in self.match_rules(&source)? {
                if let Some(best) = &best
                    && best.priority >= rule.priority
                {
                    continue;
                }
                if let Some(evidence) = rule.evidence(self.machine)? {
                    best = Some(Candidate {
                        source: source.clone(),
                        priority: rule.priority,
                        evidence,
                    });
                }
            }
        }
        best.ok_or(Failure::new(
            FailureKind::Profile,
            "no profile matches this machine",
            "name one with -p",
        ))
    }

    fn match_rules(&self, source: &Source) -> Result<Vec<Match>, Failure> {
        match self.layer(source, Trust::Named) {
            Ok(layer) if !layer.matches.is_empty() => return Ok(layer.matches),
            Ok(_) => {}
            Err(failure) => {
                // A broken file stops `auto` only if it could have been the match.
                if self.read(source, Trust::Named)?.text.contains("[match") {
                    return Err(failure);
                }
            }
        }
        // A profile that hides a built-in one, and has no rules of its own, takes its place.
        if let Some(hidden) = source.hides() {
            return Ok(self.layer(&hidden, Trust::Named)?.matches);
        }
        Ok(vec![])
    }

    pub fn list(&self) -> Result<Vec<Listed>, Failure> {
        let best = self.best_match().ok();
        let mut list = vec![];
        for source in self.all()? {
            let mut listed = self.listed(&source);
            if let Some(best) = &best
                && best.source == source
            {
                listed.matches = true;
                listed.reason = Some(best.evidence.clone());
            }
            list.push(listed);
        }
        Ok(list)
    }

    fn listed(&self, source: &Source) -> Listed {
        let origin = match source {
            Source::BuiltIn(_) => "built in".to_owned(),
            Source::Installed(_) | Source::Uninstalled(_) | Source::File(_) => source.file(),
        };
        let mut listed = Listed {
            name: source.name(),
            description: String::new(),
            source: origin,
            overlay: false,
            matches: false,
            reason: None,
            error: None,
        };
        match self.layer(source, Trust::Named) {
            Ok(layer) => {
                listed.description = layer.description;
                listed.overlay = layer.overlay;
            }
            Err(failure) => listed.error = Some(failure),
        }
        listed
    }
}
