//! `profile import`: other programs' files as a profile, with nothing dropped silently.

mod boot;
mod captures;
mod files;
mod layering;
mod plugins;
mod sysctl_d;

use serde_json::Value;

use crate::harness::{Machine, workstation};

/// An import that succeeded, and whose profile `profile show` accepts.
struct Import {
    json: Value,
    /// Each as `key = value`, with `>=` or `<=` for a bound, and sorted.
    settings: Vec<String>,
}

impl Import {
    #[track_caller]
    fn of(machine: &Machine, files: &str) -> Self {
        let report = machine.json(&format!("profile import {files}"));
        let json = report.exits(0).json.clone();
        machine.outside.write("test.toml", text(&json["toml"]));
        let shown = machine.json("profile show test.toml");
        let mut settings = vec![];
        for row in shown.exits(0).json["settings"].as_array().unwrap() {
            let relation = match text(&row["bound"]) {
                "at_least" => ">=",
                "at_most" => "<=",
                _ => "=",
            };
            let knob = text(&row["knob"]);
            settings.push(format!("{knob} {relation} {}", text(&row["value"])));
        }
        settings.sort();
        assert_eq!(json["count"], settings.len());
        Self { json, settings }
    }

    #[track_caller]
    fn from_text(contents: impl AsRef<[u8]>) -> Self {
        let machine = workstation("");
        machine.outside.write("site/tuned.conf", contents);
        Self::of(&machine, "site/tuned.conf")
    }

    fn toml(&self) -> &str {
        text(&self.json["toml"])
    }

    /// Each as `line kind: text`. The profile has each as a comment too.
    fn listed(&self, list: &str) -> Vec<String> {
        let mut lines = vec![];
        for it in self.json[list].as_array().unwrap() {
            let line = &it["line"];
            let written = text(&it["text"]);
            let reason = text(&it["reason"]);
            let comment = format!(
                "\n# {}:{line}: {written}\n#     {reason}\n",
                text(&it["file"])
            );
            assert!(self.toml().contains(&comment), "no comment says{comment}");
            lines.push(format!("{line} {}: {written}", text(&it["kind"])));
        }
        lines
    }

    fn left_out(&self) -> Vec<String> {
        self.listed("left_out")
    }

    fn without_effect(&self) -> Vec<String> {
        self.listed("without_effect")
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
