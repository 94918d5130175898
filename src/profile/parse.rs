//! One profile file: TOML in, checked rules out.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Layer;
use super::syntax::Text;
use crate::error::{Failure, Invalid};
use crate::knob::Twins;
use crate::machine::Machine;
use crate::target::{About, Bound, Key, Reach, Rule, Tuner};
use crate::tuners::{self, Written};

type Item<'a> = Spanned<DeValue<'a>>;
type Span = Range<usize>;

const HEAD: [&str; 4] = ["description", "overlay", "extends", "match"];
pub const AIMS: [&str; 4] = ["value", "at_least", "at_most", "unset"];
pub const NOTES: [&str; 5] = ["required", "scope", "why", "cost", "evidence"];

struct Parser<'a> {
    text: Text<'a>,
    name: &'a str,
    machine: &'a Machine<'a>,
    layer: Layer,
    /// The line of each knob that is set so far.
    seen: BTreeMap<String, usize>,
}

pub fn parse(name: &str, file: String, text: &str, machine: &Machine) -> Result<Layer, Failure> {
    let text = Text::new(file, text);
    let document = DeTable::parse(text.text).map_err(|error| text.explain(&error))?;
    let mut parser = Parser {
        text,
        name,
        machine,
        layer: Layer::default(),
        seen: BTreeMap::new(),
    };
    for (key, item) in document.get_ref() {
        parser.top_level(key.get_ref(), &key.span(), item)?;
    }
    Ok(parser.layer)
}

impl Parser<'_> {
    fn top_level(&mut self, key: &str, span: &Span, item: &Item) -> Result<(), Failure> {
        match (
            key,
            Tuner::SECTIONS
                .into_iter()
                .find(|tuner| tuner.name() == key),
        ) {
            (_, Some(section)) if item.get_ref().is_table() => {
                self.walk(section, &[], span, item)?
            }
            (_, Some(_)) => {
                return Err(self.text.fail(
                    span,
                    Invalid::new(
                        format!("{key} is a section"),
                        format!("write it as [{key}]"),
                    ),
                ));
            }
            ("description", _) => self.layer.description = self.written(item)?.to_string(),
            ("overlay", _) => self.layer.overlay = self.switch(item)?,
            ("extends", _) => {
                let names = match self.written(item)? {
                    Written::List(names) => names,
                    one => vec![one.to_string()],
                };
                self.layer.extends = names
                    .into_iter()
                    .map(|name| (name, self.text.locate(&item.span())))
                    .collect();
            }
            ("match", _) => {
                self.layer.matches =
                    Vec::deserialize(item.clone().into_deserializer()).map_err(|error| {
                        let invalid =
                            Invalid::new(error.message(), "write each rule as a [[match]] table");
                        self.text
                            .fail(&error.span().unwrap_or(span.clone()), invalid)
                    })?;
            }
            _ => return Err(self.text.fail(span, misplaced(key, item))),
        }
        Ok(())
    }

    /// Descends through dotted keys and groups until it reaches a value, or a table that describes one.
    fn walk(
        &mut self,
        section: Tuner,
        path: &[&str],
        span: &Span,
        item: &Item,
    ) -> Result<(), Failure> {
        let inline = self.text.text[item.span()].starts_with('{');
        let describes = |table: &DeTable| {
            table.iter().any(|(key, item)| {
                is_attribute(key.get_ref(), inline && !item.get_ref().is_table())
            })
        };
        let group = item
            .get_ref()
            .as_table()
            .filter(|table| path.is_empty() || !describes(table));
        if let Some(group) = group {
            return group.iter().try_for_each(|(key, item)| {
                self.walk(
                    section,
                    &[path, &[key.get_ref()]].concat(),
                    &key.span(),
                    item,
                )
            });
        }
        if let [name] = path
            && HEAD.contains(name)
        {
            return Err(self.text.fail(
                span,
                Invalid::new(
                    format!("`{name}` is inside [{}]", section.name()),
                    "move it above the first section",
                ),
            ));
        }
        let key = tuners::key(section, path, self.machine)
            .map_err(|invalid| self.text.fail(span, invalid))?;
        let about = About {
            layer: self.name.to_owned(),
            ..About::default()
        };
        let rule = Rule::new(key, about);
        match item.get_ref().as_table() {
            Some(table) => self.described(rule, span, table),
            None => self.add(rule, item),
        }
    }

    fn described(&mut self, mut rule: Rule, span: &Span, table: &DeTable) -> Result<(), Failure> {
        let mut aims = vec![];
        for (key, item) in table {
            let fail = |invalid| self.text.fail(&key.span(), invalid);
            let words = || self.written(item).map(|written| written.to_string());
            match key.get_ref().as_ref() {
                "value" => aims.push(Some((Bound::Exactly, item))),
                "at_least" => aims.push(Some((Bound::AtLeast, item))),
                "at_most" => aims.push(Some((Bound::AtMost, item))),
                "unset" => aims.extend(self.switch(item)?.then_some(None)),
                "required" => rule.required = self.switch(item)?,
                "why" => rule.about.why = Some(words()?),
                "cost" => rule.about.cost = Some(words()?),
                "evidence" => rule.about.evidence = Some(words()?),
                "scope" if rule.key.tuner() != Tuner::Env => {
                    return Err(fail(Invalid::new(
                        "only a variable has a scope",
                        "remove it",
                    )));
                }
                "scope" => match words()?.to_lowercase().as_str() {
                    "host" => rule.scope = Reach::Host,
                    "job" => rule.scope = Reach::Job,
                    other => return Err(fail(Invalid::unknown("scope", other, &["host", "job"]))),
                },
                other => {
                    return Err(fail(Invalid::unknown(
                        "key",
                        other,
                        &[&AIMS[..], &NOTES].concat(),
                    )));
                }
            }
        }
        match aims[..] {
            [Some((bound, item))] => self.add(Rule { bound, ..rule }, item),
            [None] => {
                self.layer.unset.push(rule.key);
                Ok(())
            }
            _ => {
                let message = format!(
                    "{} needs exactly one of value, at_least, at_most and unset = true",
                    rule.key
                );
                Err(self.text.fail(
                    span,
                    Invalid::new(message, "write it like { value = 10, why = \"…\" }"),
                ))
            }
        }
    }

    fn add(&mut self, rule: Rule, item: &Item) -> Result<(), Failure> {
        let span = item.span();
        match self.written(item)? {
            Written::List(names) if tuners::is_name_list(&rule.key) => {
                names.iter().try_for_each(|name| {
                    let path: Vec<&str> =
                        rule.key.split('.').skip(1).chain([name.as_str()]).collect();
                    let key = tuners::key(rule.key.tuner(), &path, self.machine)?;
                    self.insert(
                        Rule {
                            key,
                            ..rule.clone()
                        },
                        &Written::Bool(true),
                        &span,
                    )
                })
            }
            written => self.insert(rule, &written, &span),
        }
        .map_err(|invalid| self.text.fail(&span, invalid))
    }

    fn insert(&mut self, mut rule: Rule, written: &Written, span: &Span) -> Result<(), Invalid> {
        rule.value = tuners::value(&rule.key, written)?;
        if rule.bound != Bound::Exactly && !tuners::is_ordered(&rule.key, &rule.value) {
            return Err(Invalid::new(
                format!("{} cannot take at_least or at_most", rule.key),
                "give it a plain value",
            ));
        }
        let location = self.text.locate(span);
        let twins = Twins::of(&rule.key).map(Twins::names);
        if let Some(line) = self.seen.insert(
            twins.map_or(&*rule.key, |names| names[0]).to_owned(),
            location.line,
        ) {
            let why = twins
                .map(|[ratio, amount]| format!(" ({ratio} and {amount} zero each other)"))
                .unwrap_or_default();
            return Err(Invalid::new(
                format!("{} sets the same knob as line {line}{why}", rule.key),
                "keep one of the two",
            ));
        }
        rule.about.location = Some(location);
        self.layer.rules.push(rule);
        Ok(())
    }

    fn written(&self, item: &Item) -> Result<Written, Failure> {
        let fail = |message: &str, hint: &str| {
            Err(self.text.fail(&item.span(), Invalid::new(message, hint)))
        };
        match item.get_ref() {
            DeValue::String(text) if text.contains('\u{fffd}') => {
                fail("this text is not UTF-8", "save the file as UTF-8")
            }
            DeValue::String(text) => Ok(Written::Text(text.to_string())),
            DeValue::Integer(number) => match i128::from_str_radix(number.as_str(), number.radix())
            {
                Ok(number) => Ok(Written::Text(number.to_string())),
                Err(_) => fail("this number is too large", "use a smaller one"),
            },
            DeValue::Float(number) => Ok(Written::Text(number.as_str().to_owned())),
            DeValue::Boolean(on) => Ok(Written::Bool(*on)),
            DeValue::Array(items) => items
                .iter()
                .map(|item| Ok(self.written(item)?.to_string()))
                .collect::<Result<_, _>>()
                .map(Written::List),
            DeValue::Datetime(_) | DeValue::Table(_) => fail(
                "a number, a switch or text belongs here",
                "put text in double quotes",
            ),
        }
    }

    fn switch(&self, item: &Item) -> Result<bool, Failure> {
        let switch = self.written(item)?.to_string().parse::<tuners::Switch>();
        switch
            .map(|switch| switch.0)
            .map_err(|invalid| self.text.fail(&item.span(), invalid))
    }
}

/// In braces near misses count, or `{ atleast = 1 }` would pass as a sysctl that the machine lacks.
fn is_attribute(key: &str, in_braces: bool) -> bool {
    let near = |known: &str| known.len() > 4 && strsim::damerau_levenshtein(known, key) <= 2;
    AIMS.into_iter()
        .chain(NOTES)
        .any(|known| known == key || (in_braces && near(known)))
        || (in_braces && ["min", "max", "floor", "val"].contains(&key))
}

fn misplaced(key: &str, item: &Item) -> Invalid {
    let field = tuners::fixed_keys()
        .into_iter()
        .find(|known| known.split('.').nth(1) == Some(key));
    let sysctl = tuners::settable(&format!("{key}.name"))
        .ok()
        .map(|_| Tuner::Sysctl);
    match field.as_ref().map(Key::tuner).or(sysctl) {
        Some(section) => Invalid::new(
            format!("`{key}` is outside its section"),
            format!("put a [{}] line above it", section.name()),
        ),
        None => {
            let what = if item.get_ref().is_table() {
                "section"
            } else {
                "key"
            };
            Invalid::unknown(
                what,
                key,
                &[&Tuner::SECTIONS.map(Tuner::name)[..], &HEAD].concat(),
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::host::Host;

    fn rules(text: &str) -> Result<Vec<(String, String)>, Failure> {
        let tree = tempfile::tempdir().unwrap();
        let host = Host::new(Some(tree.path()), crate::host::nvml::Options::default())?;
        let layer = parse("test", "test.toml".to_owned(), text, &Machine::new(&host))?;
        Ok(layer
            .rules
            .into_iter()
            .map(|rule| (rule.key.to_string(), rule.value))
            .collect())
    }

    const VALUE: &str = r#"(true|-?[0-9]{1,22}|0x[0-9a-f]{1,4}|"[0-9.]{0,5} ?(%|W|MHz|GHz|M|C|us)?"|"(on|max|keep|Power|never|[ -~]{0,6})"|\[1, 2\])"#;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_gives_rules_or_an_error_inside_the_file(text in r#"(\[(cpu|sysctl|env|gpu)\]\n|[a-z._"{}=, 0-9é]{0,20}\n?){0,6}"#) {
            if let Err(failure) = rules(&text) {
                prop_assert!(failure.location.unwrap().line <= text.lines().count() + 1);
                prop_assert!(!failure.hint.is_empty());
            }
        }

        /// The journal stores the canonical spelling, and `profile show` prints it.
        #[test]
        fn a_canonical_value_reads_as_itself(
            key in prop::sample::select(tuners::fixed_keys().iter().map(Key::to_string)
                .chain(["hugepages.pools.2M", "sysctl.vm.swappiness", "env.NCCL_DEBUG"].map(String::from)).collect::<Vec<_>>()),
            value in VALUE,
        ) {
            if let Ok(first) = rules(&format!("{key} = {value}")) {
                prop_assert_eq!(rules(&format!("{key} = {}", toml::Value::from(first[0].1.as_str()))), Ok(first));
            }
        }
    }
}
