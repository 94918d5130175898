//! The keys of a section, and the forgiving readers that give each value one spelling.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::error::{Invalid, nearest};
use crate::target::{Key, Tuner};

/// A value as a profile has it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Written {
    /// A string or a number.
    Text(String),
    Bool(bool),
    List(Vec<String>),
}

impl Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Bool(on) => write!(f, "{on}"),
            Self::List(items) => f.write_str(&items.join(", ")),
        }
    }
}

type Reader = fn(&str) -> Result<String, Invalid>;

pub struct Field {
    pub name: &'static str,
    value: Reader,
    pub ordered: bool,
    /// Reads the `2MiB` of `pools.2MiB`.
    part: Option<Reader>,
    /// Shows the table that has to be written, for a field that takes no single value.
    table: Option<&'static str>,
}

impl Field {
    pub const fn new(name: &'static str, value: Reader) -> Self {
        Self {
            name,
            value,
            ordered: false,
            part: None,
            table: None,
        }
    }

    pub const fn has_parts(&self) -> bool {
        self.part.is_some()
    }

    pub const fn can_be_narrowed(&self) -> bool {
        self.part.is_some() && self.table.is_none()
    }

    /// Takes `at_least` and `at_most`.
    pub const fn ordered(self) -> Self {
        Self {
            ordered: true,
            ..self
        }
    }

    /// Can be set for a part of the machine as well as for all of it.
    pub const fn or_for_each(self, part: Reader) -> Self {
        Self {
            part: Some(part),
            ..self
        }
    }

    pub const fn for_each(self, part: Reader, example: &'static str) -> Self {
        Self {
            part: Some(part),
            table: Some(example),
            ..self
        }
    }
}

pub fn key(section: Tuner, fields: &[Field], path: &[&str]) -> Result<Key, Invalid> {
    let (section, names) = (
        section.name(),
        fields.iter().map(|field| field.name).collect::<Vec<_>>(),
    );
    let Some(field) = fields
        .iter()
        .find(|field| path.first() == Some(&field.name))
    else {
        // In `[gpu.0]`, the GPU comes first and the key last.
        let name = if section == "gpu" {
            path.last()
        } else {
            path.first()
        };
        return Err(Invalid::unknown(
            &format!("[{section}] key"),
            name.unwrap_or(&""),
            &names,
        ));
    };
    match (&path[1..], field.part) {
        ([], _) => Ok(Key::new(format!("{section}.{}", field.name))),
        ([part], Some(read)) => Ok(Key::new(format!(
            "{section}.{}.{}",
            field.name,
            read(part)?
        ))),
        ([.., extra], _) => Err(Invalid::unknown(
            &format!("key in {section}.{}:", field.name),
            extra,
            &["value", "at_least", "unset"],
        )),
    }
}

pub fn find<'a>(fields: &'a [Field], key: &Key) -> Option<&'a Field> {
    fields
        .iter()
        .find(|field| key.split('.').nth(1) == Some(field.name))
}

pub fn value(fields: &[Field], key: &Key, written: &Written) -> Result<String, Invalid> {
    let field = find(fields, key).ok_or_else(|| {
        Invalid::new(
            format!("{key} is a section"),
            format!("write it as [{key}]"),
        )
    })?;
    match field.table.filter(|_| key.split('.').count() == 2) {
        Some(example) => Err(Invalid::new(
            format!("{key} takes a table"),
            format!("write {} = {example}", field.name),
        )),
        None => (field.value)(written.to_string().trim()),
    }
}

pub fn canonical<T: FromStr<Err = Invalid> + Display>(text: &str) -> Result<String, Invalid> {
    Ok(text.parse::<T>()?.to_string())
}

pub fn one_of(what: &str, text: &str, choices: &[&str]) -> Result<String, Invalid> {
    let fold = |word: &str| word.to_lowercase().replace(['-', '_', ' '], "");
    let found = choices.iter().find(|choice| fold(choice) == fold(text));
    found.map(|choice| (*choice).to_owned()).ok_or_else(|| {
        let near =
            nearest(text, choices.iter().copied()).map(|near| format!("did you mean \"{near}\"? "));
        Invalid::new(
            format!("`{text}` is not {what}"),
            format!(
                "{}use one of: {}",
                near.unwrap_or_default(),
                choices.join(", ")
            ),
        )
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Switch(pub bool);

impl FromStr for Switch {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim().to_lowercase().as_str() {
            "true" | "on" | "yes" | "1" | "enabled" => Ok(Self(true)),
            "false" | "off" | "no" | "0" | "disabled" => Ok(Self(false)),
            _ => Err(Invalid::new(
                format!("`{text}` is neither on nor off"),
                "write true or false",
            )),
        }
    }
}

impl Display for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Count(pub u64);

impl FromStr for Count {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.parse().map(Self).map_err(|_| {
            Invalid::new(
                format!("`{text}` is not a whole number"),
                "write digits only, like 512",
            )
        })
    }
}

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}
