//! The JSON Schema of a profile, for editors, from the tuners' own tables of keys.
//!
//! It knows the keys and the shapes. The values have too many spellings for it: `profile check` judges those.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::matching::Match;
use super::parse::{AIMS, NOTES};
use crate::target::Tuner;
use crate::tuners;

pub fn schema() -> Value {
    let to = |name: &str| json!({ "$ref": format!("#/$defs/{name}") });
    let section = |tuner: Tuner| {
        let fields = tuners::fields(tuner);
        let keys: Map<String, Value> = fields
            .iter()
            .map(|field| {
                (
                    field.name.to_owned(),
                    to(if field.has_parts() {
                        "group"
                    } else {
                        "setting"
                    }),
                )
            })
            .collect();
        let others = match tuner {
            Tuner::Sysctl => to("group"),
            Tuner::Env => to("setting"),
            Tuner::Gpu => {
                json!({ "description": "One GPU or model", "type": "object", "properties": keys, "additionalProperties": false })
            }
            _ => json!(false),
        };
        (
            tuner.name().to_owned(),
            json!({ "type": "object", "properties": keys, "additionalProperties": others }),
        )
    };
    let rules = SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .subschema_for::<Vec<Match>>();
    let mut properties: Map<String, Value> = Tuner::SECTIONS.into_iter().map(section).collect();
    properties.extend([
        ("description".to_owned(), json!({ "type": "string" })),
        (
            "overlay".to_owned(),
            json!({ "type": ["boolean", "string"] }),
        ),
        (
            "extends".to_owned(),
            json!({ "type": ["array", "string"], "items": { "type": "string" } }),
        ),
        ("match".to_owned(), rules.to_value()),
    ]);
    let attributes: Map<String, Value> = AIMS
        .into_iter()
        .chain(NOTES)
        .map(|name| (name.to_owned(), to("value")))
        .collect();
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "dgx-tune profile",
        "type": "object",
        "properties": properties,
        "additionalProperties": false,
        "$defs": {
            "value": { "type": ["string", "number", "boolean", "array"] },
            "table": {
                "type": "object",
                "properties": attributes,
                "additionalProperties": false,
                "anyOf": AIMS.map(|aim| json!({ "required": [aim] })),
            },
            "setting": { "anyOf": [to("value"), to("table")] },
            "group": { "anyOf": [to("setting"), { "type": "object", "additionalProperties": to("group") }] },
        },
    })
}
