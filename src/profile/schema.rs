//! The JSON Schema of a profile, for editors, from the tuners' own tables of keys.
//!
//! It knows the keys and the shapes. The values have too many spellings for it: `profile check`
//! judges those.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::attributes::{DIRECTIVES, NOTES};
use super::matching::Match;
use crate::target::Tuner;
use crate::tuners;

pub fn schema() -> Value {
    let mut properties = json!({
        "description": { "type": "string" },
        "overlay": { "type": ["boolean", "string"] },
        "extends": { "type": ["array", "string"], "items": { "type": "string" } },
        "match": match_rules(),
    });
    for tuner in Tuner::SECTIONS {
        properties[tuner.name()] = section(tuner);
    }
    let parts = json!({ "type": "object", "additionalProperties": reference("group") });
    let mut with_parts = attribute_table();
    with_parts["additionalProperties"] = reference("table");
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "dgx-tune profile",
        "type": "object",
        "properties": properties,
        "additionalProperties": false,
        "$defs": {
            "value": { "type": ["string", "number", "boolean", "array"] },
            "table": attribute_table(),
            "setting": { "anyOf": [reference("value"), reference("table")] },
            "group": { "anyOf": [reference("setting"), parts, with_parts] },
        },
    })
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/$defs/{name}") })
}

fn section(tuner: Tuner) -> Value {
    let mut keys = Map::new();
    for field in tuners::fields(tuner) {
        let shape = if field.has_parts() {
            "group"
        } else {
            "setting"
        };
        let mut schema = reference(shape);
        schema["description"] = json!(field.help);
        keys.insert(field.name.to_owned(), schema);
    }
    let other_keys = match tuner {
        Tuner::Sysctl | Tuner::Cmdline | Tuner::Modprobe | Tuner::Services => reference("group"),
        Tuner::Env => reference("setting"),
        Tuner::Gpu => json!({
            "description": "One GPU or model",
            "type": "object",
            "properties": keys,
            "additionalProperties": false,
        }),
        Tuner::Cpu
        | Tuner::Numa
        | Tuner::Hugepages
        | Tuner::Devices
        | Tuner::Memory
        | Tuner::Systemd
        | Tuner::Expect
        | Tuner::Boot => json!(false),
    };
    json!({ "type": "object", "properties": keys, "additionalProperties": other_keys })
}

fn match_rules() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.inline_subschemas = true;
    let schema = settings.into_generator().subschema_for::<Vec<Match>>();
    schema.to_value()
}

/// `{ value = 10, why = "…" }`
fn attribute_table() -> Value {
    let mut attributes = Map::new();
    for name in DIRECTIVES.into_iter().chain(NOTES) {
        attributes.insert(name.to_owned(), reference("value"));
    }
    json!({
        "type": "object",
        "properties": attributes,
        "additionalProperties": false,
        "anyOf": DIRECTIVES.map(|directive| json!({ "required": [directive] })),
    })
}
