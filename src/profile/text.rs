//! A profile's text: the places in it, and the plain values that are written there.

use std::ops::Range;

use toml::Spanned;
use toml::de::DeValue;

use crate::error::{Failure, Invalid, Lines, Location};
use crate::tuners::Written;
use crate::units::Switch;

pub type Item<'a> = Spanned<DeValue<'a>>;
pub type Span = Range<usize>;

pub struct Text<'a> {
    file: String,
    pub text: &'a str,
    lines: Lines,
}

impl<'a> Text<'a> {
    pub fn new(file: String, text: &'a str) -> Self {
        let lines = Lines::of(text);
        Self { file, text, lines }
    }

    pub fn locate(&self, span: &Span) -> Location {
        let line = self.lines.number_at(span.start);
        let line_start = self.lines.start_of(line);
        let before = self.text.get(line_start..span.start).unwrap_or_default();
        Location {
            file: self.file.clone(),
            line,
            column: before.chars().count() + 1,
        }
    }

    pub fn fail(&self, span: &Span, invalid: Invalid) -> Failure {
        invalid.at(Some(self.locate(span)))
    }

    /// Whether a table is written inline, rather than with a header or dotted keys.
    pub fn is_in_braces(&self, item: &Item) -> bool {
        self.text[item.span()].starts_with('{')
    }

    pub fn written(&self, item: &Item) -> Result<Written, Failure> {
        // Written as an escape, the character is meant.
        let is_garbled = self.text[item.span()].contains(char::REPLACEMENT_CHARACTER);
        match item.get_ref() {
            DeValue::String(_) if is_garbled => {
                Err(self.refuse(item, "this text is not UTF-8", "save the file as UTF-8"))
            }
            DeValue::String(text) => Ok(Written::Text(text.to_string())),
            DeValue::Integer(digits) => {
                let number =
                    i128::from_str_radix(digits.as_str(), digits.radix()).map_err(|_| {
                        self.refuse(item, "this number is too large", "use a smaller one")
                    })?;
                Ok(Written::Text(number.to_string()))
            }
            DeValue::Float(number) => Ok(Written::Text(number.as_str().to_owned())),
            DeValue::Boolean(on) => Ok(Written::Bool(*on)),
            DeValue::Array(items) => {
                let mut list = vec![];
                for item in items.iter() {
                    list.push(self.string(item)?);
                }
                Ok(Written::List(list))
            }
            DeValue::Datetime(_) | DeValue::Table(_) => Err(self.refuse(
                item,
                "a number, a switch or text belongs here",
                "put text in double quotes",
            )),
        }
    }

    pub fn string(&self, item: &Item) -> Result<String, Failure> {
        Ok(self.written(item)?.to_string())
    }

    pub fn switch(&self, item: &Item) -> Result<bool, Failure> {
        match self.string(item)?.parse::<Switch>() {
            Ok(switch) => Ok(switch.0),
            Err(invalid) => Err(self.fail(&item.span(), invalid)),
        }
    }

    fn refuse(&self, item: &Item, message: &str, hint: &str) -> Failure {
        self.fail(&item.span(), Invalid::new(message, hint))
    }
}
