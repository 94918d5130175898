//! Stacking profiles: parents first, then left to right, and the last word on each knob wins.

use std::collections::BTreeMap;
use std::path::Path;

use super::import::with_import_advice;
use super::source::Source;
use super::{Layer, Library, Parent, Sets, Trust, parse};
use crate::error::{Failure, FailureKind};
use crate::target::{Key, Rule, Target};
use crate::tuners;

const MOST_LAYERS: usize = 32;

/// One source of a target: what reports call it, and what finds it again.
struct Resolved {
    name: String,
    reference: String,
}

#[derive(Default)]
struct Stack {
    /// The chain of `extends` that led here.
    open: Vec<Source>,
    done: Vec<Source>,
    rules: BTreeMap<Key, Rule>,
    unset: Vec<Key>,
}

impl Stack {
    /// Fails if adding `source` would close a cycle, or make too many layers.
    fn require_room_for(&self, source: &Source) -> Result<(), Failure> {
        if let Some(first) = self.open.iter().position(|open| same_file(open, source)) {
            let mut cycle: Vec<String> = self.open[first..].iter().map(Source::name).collect();
            cycle.push(source.name());
            return Err(Failure::new(
                FailureKind::Profile,
                format!("`extends` goes round in a cycle: {}", cycle.join(" → ")),
                "remove one of these from `extends`",
            ));
        }
        if self.open.len() + self.done.len() >= MOST_LAYERS {
            return Err(Failure::new(
                FailureKind::Profile,
                format!("more than {MOST_LAYERS} layers of profiles"),
                "merge some of them",
            ));
        }
        Ok(())
    }
}

impl Library<'_> {
    /// The target that these profiles add up to.
    pub(super) fn resolve(&self, references: &[(String, Trust)]) -> Result<Target, Failure> {
        let (target, _) = self.resolve_with_unset(references)?;
        Ok(target)
    }

    /// Also returns the keys that any of their layers unsets.
    pub(super) fn resolve_with_unset(
        &self,
        references: &[(String, Trust)],
    ) -> Result<(Target, Vec<Key>), Failure> {
        let mut stack = Stack::default();
        let mut sources: Vec<Resolved> = vec![];
        for (reference, trust) in references {
            let resolved = self.stack_reference(reference, *trust, &mut stack)?;
            // Only a profile's last place counts, so naming an overlay again adds no layer.
            sources.retain(|earlier| earlier.reference != resolved.reference);
            sources.push(resolved);
        }
        let mut names: Vec<&str> = sources.iter().map(|source| &*source.name).collect();
        names.dedup_by(|a, b| a == b && *a == Sets::NAME);
        let target = Target {
            profile: names.join("+"),
            sources: sources.into_iter().map(|source| source.reference).collect(),
            rules: stack.rules.into_values().collect(),
            ..Target::default()
        };
        Ok((target, stack.unset))
    }

    /// Whether `profile` is one of `references`, or a parent of one.
    pub(super) fn is_reached_by(
        &self,
        profile: &Source,
        references: &[String],
    ) -> Result<bool, Failure> {
        let mut stack = Stack::default();
        for reference in references {
            self.stack_reference(reference, Trust::Named, &mut stack)?;
        }
        // An installed profile can also be named by its path.
        let mut layers = stack.done.iter();
        Ok(layers.any(|layer| same_file(layer, profile) || layer.file() == profile.file()))
    }

    pub(super) fn resolve_source(&self, source: &Source) -> Result<Target, Failure> {
        let mut stack = Stack::default();
        self.stack(source, Trust::Named, &mut stack)?;
        Ok(Target {
            profile: source.name(),
            sources: vec![source.reference()],
            rules: stack.rules.into_values().collect(),
            ..Target::default()
        })
    }

    pub(super) fn is_overlay(&self, reference: &str) -> Result<bool, Failure> {
        let source = self.find(reference, None)?;
        Ok(self.layer(&source, Trust::Named)?.overlay)
    }

    pub(super) fn layer(&self, source: &Source, trust: Trust) -> Result<Layer, Failure> {
        let contents = self
            .read(source, trust)
            .map_err(|failure| self.advise(failure, source, ""))?;
        let mut layer = parse::parse(&source.name(), source.file(), &contents.text, self.machine)
            .map_err(|failure| self.advise(failure, source, &contents.text))?;
        for rule in &mut layer.rules {
            rule.about.private = contents.private;
        }
        Ok(layer)
    }

    fn advise(&self, failure: Failure, source: &Source, text: &str) -> Failure {
        with_import_advice(failure, Path::new(&source.file()), text, self.host)
    }

    /// What `--set` gave is no file and extends nothing, so it does not count as a layer.
    fn stack_reference(
        &self,
        reference: &str,
        trust: Trust,
        stack: &mut Stack,
    ) -> Result<Resolved, Failure> {
        if let Some(sets) = Sets::from_source(reference) {
            let assignment = self.assignment_of(&sets)?;
            assignment.lay_over(&mut stack.rules);
            stack.unset.extend(assignment.unset);
            return Ok(Resolved {
                name: Sets::NAME.to_owned(),
                reference: reference.to_owned(),
            });
        }
        let source = self.find(reference, None)?;
        self.stack(&source, trust, stack)?;
        Ok(Resolved {
            name: source.name(),
            reference: source.reference(),
        })
    }

    fn stack(&self, source: &Source, trust: Trust, stack: &mut Stack) -> Result<(), Failure> {
        stack.require_room_for(source)?;
        let layer = self.layer(source, trust)?;
        stack.open.push(source.clone());
        for parent in &layer.extends {
            let found = self
                .find(&parent.reference, Some(source))
                .map_err(|failure| parent.locate(failure))?;
            // A shared ancestor is laid once, or it would wipe out what its first child changed.
            if !stack.done.iter().any(|done| same_file(done, &found)) {
                self.stack(&found, trust, stack)
                    .map_err(|failure| parent.locate(failure))?;
            }
        }
        stack.open.pop();
        stack.done.push(source.clone());
        stack.unset.extend(layer.unset.iter().cloned());
        lay_over(&mut stack.rules, layer);
        Ok(())
    }
}

impl Parent {
    /// A failure that has no place of its own points to this entry of `extends`.
    fn locate(&self, mut failure: Failure) -> Failure {
        if failure.location.is_none() {
            failure.location = Some(self.location.clone());
        }
        failure
    }
}

/// A layer wins over all below it, however closely they name a GPU, a core or a device.
pub(super) fn lay_over(rules: &mut BTreeMap<Key, Rule>, mut layer: Layer) {
    rules.retain(|key, _| !layer.unset.iter().any(|unset| unset.covers(key)));
    for rule in &layer.rules {
        for key in tuners::replaced_by(&rule.key) {
            rules.remove(&key);
        }
        if tuners::narrowable(&rule.key).as_ref() == Some(&rule.key) {
            rules.retain(|key, _| !rule.key.covers(key));
        }
    }
    // Whether `[gpu.0]` below and `[gpu.H100]` here meet in one GPU depends on the machine, so
    // both stay.
    for rule in &mut layer.rules {
        if let Some(whole) = tuners::narrowable(&rule.key) {
            rule.precedence = precedence_over_parts(rules, &whole);
        }
    }
    tuners::rank_patterns(&mut layer.rules, rules);
    for rule in layer.rules {
        rules.insert(rule.key.clone(), rule);
    }
    tuners::keep_unset_keys(rules, &layer.unset);
}

/// One more than that of any rule for a part of `whole`.
fn precedence_over_parts(rules: &BTreeMap<Key, Rule>, whole: &Key) -> u32 {
    let mut precedence = 0;
    for rule in rules.values() {
        if rule.key.below(whole).is_some() {
            precedence = precedence.max(rule.precedence + 1);
        }
    }
    precedence
}

fn same_file(a: &Source, b: &Source) -> bool {
    match (a, b) {
        (Source::File(a), Source::File(b)) => same_path(a, b),
        _ => a == b,
    }
}

fn same_path(a: &Path, b: &Path) -> bool {
    let Ok(a) = a.canonicalize() else {
        return false;
    };
    b.canonicalize().is_ok_and(|b| a == b)
}
