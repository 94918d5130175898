//! Stacking profiles: parents first, then left to right, and the last word on each knob wins.

use std::collections::BTreeMap;

use super::source::Source;
use super::{Layer, Library, Trust, parse};
use crate::error::{Failure, FailureKind};
use crate::target::{Key, Rule, Target};
use crate::tuners;

const MOST_LAYERS: usize = 32;

#[derive(Default)]
struct Stack {
    /// The chain of `extends` that led here.
    open: Vec<Source>,
    done: Vec<Source>,
    rules: BTreeMap<Key, Rule>,
}

impl Library<'_> {
    /// The target that these profiles add up to.
    pub fn resolve(&self, references: &[(String, Trust)]) -> Result<Target, Failure> {
        let (mut stack, mut sources) = (Stack::default(), vec![]);
        for (reference, trust) in references {
            let source = self.find(reference, None)?;
            self.stack(&source, *trust, &mut stack)?;
            // Only a profile's last place counts, so naming an overlay again adds no layer.
            sources.retain(|earlier: &Source| earlier.reference() != source.reference());
            sources.push(source);
        }
        Ok(Target {
            profile: sources
                .iter()
                .map(Source::name)
                .collect::<Vec<_>>()
                .join("+"),
            sources: sources.iter().map(Source::reference).collect(),
            rules: stack.rules.into_values().collect(),
            ..Target::default()
        })
    }

    pub fn is_overlay(&self, reference: &str) -> Result<bool, Failure> {
        Ok(self
            .layer(&self.find(reference, None)?, Trust::Named)?
            .overlay)
    }

    pub(super) fn layer(&self, source: &Source, trust: Trust) -> Result<Layer, Failure> {
        let contents = self.read(source, trust)?;
        let mut layer = parse::parse(&source.name(), source.file(), &contents.text, self.machine)?;
        for rule in &mut layer.rules {
            rule.about.private = contents.private;
        }
        Ok(layer)
    }

    fn stack(&self, source: &Source, trust: Trust, stack: &mut Stack) -> Result<(), Failure> {
        if let Some(first) = stack.open.iter().position(|open| same_file(open, source)) {
            let circle: Vec<String> = stack.open[first..]
                .iter()
                .chain([source])
                .map(Source::name)
                .collect();
            let message = format!("`extends` goes round in a cycle: {}", circle.join(" → "));
            return Err(Failure::new(
                FailureKind::Profile,
                message,
                "remove one of these from `extends`",
            ));
        }
        if stack.open.len() + stack.done.len() >= MOST_LAYERS {
            return Err(Failure::new(
                FailureKind::Profile,
                format!("more than {MOST_LAYERS} layers of profiles"),
                "merge some of them",
            ));
        }
        let layer = self.layer(source, trust)?;
        stack.open.push(source.clone());
        for (reference, location) in &layer.extends {
            let here = |failure: Failure| Failure {
                location: failure.location.clone().or(Some(location.clone())),
                ..failure
            };
            let parent = self.find(reference, Some(source)).map_err(here)?;
            // A shared ancestor is laid once, or it would wipe out what its first child changed.
            if !stack.done.iter().any(|done| same_file(done, &parent)) {
                self.stack(&parent, trust, stack).map_err(here)?;
            }
        }
        stack.done.extend(stack.open.pop());
        lay_over(&mut stack.rules, layer);
        Ok(())
    }
}

/// A layer wins over all below it, however closely they name a GPU, a core or a device.
fn lay_over(rules: &mut BTreeMap<Key, Rule>, mut layer: Layer) {
    rules.retain(|key, _| !layer.unset.iter().any(|unset| unset.covers(key)));
    for rule in &layer.rules {
        for key in tuners::replaced_by(&rule.key) {
            rules.remove(&key);
        }
        if tuners::narrowable(&rule.key).as_ref() == Some(&rule.key) {
            rules.retain(|key, _| !rule.key.covers(key));
        }
    }
    // Whether `[gpu.0]` below and `[gpu.H100]` here meet in one GPU depends on the machine, so both stay.
    for rule in &mut layer.rules {
        if let Some(whole) = tuners::narrowable(&rule.key) {
            let narrowed = rules
                .values()
                .filter(|below| below.key.below(&whole).is_some());
            rule.precedence = narrowed
                .map(|below| below.precedence + 1)
                .max()
                .unwrap_or(0);
        }
    }
    rules.extend(layer.rules.into_iter().map(|rule| (rule.key.clone(), rule)));
}

fn same_file(a: &Source, b: &Source) -> bool {
    match (a, b) {
        (Source::File(a), Source::File(b)) => a
            .canonicalize()
            .is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b)),
        _ => a == b,
    }
}
