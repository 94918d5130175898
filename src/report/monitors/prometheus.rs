//! Prometheus' text format, for node_exporter's textfile collector.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{CaseKind, Tally};
use crate::report::page::printable;
use crate::report::{Exit, VERSION};

pub fn prometheus(tally: &Tally) -> String {
    let mut exit_code = Gauge::new(
        tally,
        "exit_code",
        "0 fine, 1 drift or a fault, 2 could not tell.",
    );
    exit_code.add(&[], tally.exit.code().into());

    let mut last_run = Gauge::new(tally, "last_run_timestamp_seconds", "When the command ran.");
    last_run.add(&[], Timestamp::now().as_second());

    let mut build_info = Gauge::new(tally, "build_info", "The version of dgx-tune.");
    build_info.add(&[("version", VERSION)], 1);

    let mut profile_info = Gauge::new(
        tally,
        "profile_info",
        "The profile, and a hash of its settings.",
    );
    if let Some(profile) = &tally.profile {
        profile_info.add(&[("profile", profile.name), ("hash", profile.hash)], 1);
    }

    let mut profile_stale = Gauge::new(
        tally,
        "profile_stale",
        "1 if the active profile's files have changed since the apply, else 0.",
    );
    if let Some(stale) = tally.stale() {
        profile_stale.add(&[], stale.into());
    }

    let mut settings = Gauge::new(
        tally,
        "setting_ok",
        "0 if this knob makes the command fail, else 1.",
    );
    let mut checks = Gauge::new(
        tally,
        "check_ok",
        "0 if this check makes the command fail, else 1.",
    );
    for case in &tally.cases {
        let value = i64::from(case.exit == Exit::Fine);
        match case.kind {
            CaseKind::Setting { tuner, .. } => {
                let labels = [
                    ("tuner", tuner.name()),
                    ("knob", &case.name),
                    // Prometheus keeps the label `instance` for the machine.
                    ("on", case.instance.as_deref().unwrap_or_default()),
                    ("status", case.status()),
                ];
                settings.add(&labels, value);
            }
            CaseKind::Check(_) => {
                checks.add(&[("check", &case.name), ("status", case.status())], value);
            }
        }
    }

    let gauges = [
        exit_code,
        last_run,
        build_info,
        profile_info,
        profile_stale,
        settings,
        checks,
    ];
    gauges.iter().map(Gauge::text).collect()
}

struct Gauge<'a> {
    command: &'a str,
    name: String,
    help: &'static str,
    /// A set, because a series may appear only once.
    series: BTreeSet<String>,
}

impl<'a> Gauge<'a> {
    fn new(tally: &Tally<'a>, name: &str, help: &'static str) -> Self {
        Self {
            command: tally.command,
            name: format!("dgx_tune_{name}"),
            help,
            series: BTreeSet::new(),
        }
    }

    fn add(&mut self, labels: &[(&str, &str)], value: i64) {
        // With the command as a label, verify's and doctor's files can lie side by side.
        let mut all = format!("command=\"{}\"", self.command);
        for (name, text) in labels {
            all += &format!(",{name}=\"{}\"", escape(text));
        }
        self.series.insert(format!("{{{all}}} {value}"));
    }

    fn text(&self) -> String {
        if self.series.is_empty() {
            return String::new();
        }
        let name = &self.name;
        let mut text = format!("# HELP {name} {}\n# TYPE {name} gauge\n", self.help);
        for series in &self.series {
            text += &format!("{name}{series}\n");
        }
        text
    }
}

fn escape(text: &str) -> String {
    printable(text).replace('\\', "\\\\").replace('"', "\\\"")
}
