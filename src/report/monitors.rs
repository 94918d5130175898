//! verify and doctor for the programs that watch a fleet: JUnit, Prometheus, and one line.

use std::collections::BTreeSet;

use jiff::Timestamp;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Exit;
use super::page::printable;
use crate::error::Failure;

/// What node-problem-detector keeps of a plugin's output.
const LONGEST_LINE: usize = 80;

/// One knob or one check.
pub struct Case {
    /// Its tuner; none for a health check.
    pub tuner: Option<&'static str>,
    pub name: String,
    pub instance: Option<String>,
    /// As JSON spells it.
    pub status: String,
    pub exit: Exit,
    /// Whether it was looked at and passed, rather than left out.
    pub passed: bool,
    pub message: String,
}

pub struct Tally<'a> {
    pub command: &'a str,
    /// Its name and hash.
    pub profile: Option<(&'a str, &'a str)>,
    pub cases: Vec<Case>,
    pub failure: Option<&'a Failure>,
    pub exit: Exit,
}

impl Tally<'_> {
    pub fn junit(&self) -> String {
        let test = |name: &str, class: &str, mut status: TestCaseStatus, message: &str| {
            status.set_message(printable(message));
            let mut test = TestCase::new(printable(name), status);
            test.set_classname(format!("dgx-tune.{class}"));
            test
        };
        let of = |case: &Case| {
            let status = match case.exit {
                Exit::Fine if case.passed => TestCaseStatus::success(),
                Exit::Fine => TestCaseStatus::skipped(),
                Exit::CouldNotTell => TestCaseStatus::non_success(NonSuccessKind::Error),
                _ => TestCaseStatus::non_success(NonSuccessKind::Failure),
            };
            let name = case
                .instance
                .as_ref()
                .map_or(case.name.clone(), |instance| {
                    format!("{} [{instance}]", case.name)
                });
            test(
                &name,
                case.tuner.unwrap_or("health"),
                status,
                &format!("{}: {}", case.status, case.message),
            )
        };
        let stopped = self.failure.map(|failure| {
            test(
                "start",
                self.command,
                TestCaseStatus::non_success(NonSuccessKind::Error),
                &failure.message,
            )
        });
        let mut suite = TestSuite::new(format!("dgx-tune {}", self.command));
        suite.add_test_cases(self.cases.iter().map(of).chain(stopped));
        quick_junit::Report::new("dgx-tune")
            .add_test_suite(suite)
            .to_string()
            .unwrap_or_default()
    }

    /// Every series has the command as a label, so that verify's and doctor's files can lie side by side.
    pub fn prometheus(&self) -> String {
        let series = |labels: &[(&str, &str)], value: i64| {
            let quoted = |text: &str| printable(text).replace('\\', "\\\\").replace('"', "\\\"");
            let labels: String = labels
                .iter()
                .map(|(name, text)| format!(",{name}=\"{}\"", quoted(text)))
                .collect();
            format!("{{command=\"{}\"{labels}}} {value}", self.command)
        };
        let settings = self.cases.iter().filter_map(|case| {
            // Prometheus keeps the label `instance` for the machine.
            let labels = [
                ("tuner", case.tuner?),
                ("knob", &case.name),
                ("on", case.instance.as_deref().unwrap_or_default()),
                ("status", &case.status),
            ];
            Some(series(&labels, (case.exit == Exit::Fine).into()))
        });
        let checks = self.cases.iter().filter(|case| case.tuner.is_none());
        let checks = checks.map(|case| {
            series(
                &[("check", &case.name), ("status", &case.status)],
                (case.exit == Exit::Fine).into(),
            )
        });
        let families: [(&str, &str, BTreeSet<String>); 5] = [
            (
                "exit_code",
                "0 fine, 1 drift or a fault, 2 could not tell.",
                [series(&[], self.exit.code().into())].into(),
            ),
            (
                "last_run_timestamp_seconds",
                "When the command ran.",
                [series(&[], Timestamp::now().as_second())].into(),
            ),
            (
                "profile_info",
                "The profile, and a hash of its settings.",
                self.profile
                    .iter()
                    .map(|(name, hash)| series(&[("profile", name), ("hash", hash)], 1))
                    .collect(),
            ),
            (
                "setting_ok",
                "0 if this knob makes the command fail, else 1.",
                settings.collect(),
            ),
            (
                "check_ok",
                "0 if this check makes the command fail, else 1.",
                checks.collect(),
            ),
        ];
        let family = |(name, help, all): (&str, &str, BTreeSet<String>)| {
            let lines: String = all
                .iter()
                .map(|series| format!("dgx_tune_{name}{series}\n"))
                .collect();
            format!("# HELP dgx_tune_{name} {help}\n# TYPE dgx_tune_{name} gauge\n{lines}")
        };
        families
            .into_iter()
            .filter(|(.., all)| !all.is_empty())
            .map(family)
            .collect()
    }

    pub fn one_line(&self) -> String {
        let mut notable: Vec<&Case> = self
            .cases
            .iter()
            .filter(|case| case.exit != Exit::Fine || case.status == "warn")
            .collect();
        notable.sort_by_key(|case| std::cmp::Reverse(case.exit));
        let mut parts: Vec<String> = notable
            .iter()
            .map(|case| format!("{} {}", case.name, case.status))
            .collect();
        parts.dedup();
        parts.extend(self.failure.map(|failure| failure.message.clone()));
        let word = match self.exit {
            Exit::Fine => {
                parts.insert(
                    0,
                    format!(
                        "{} ok",
                        self.cases.iter().filter(|case| case.status == "ok").count()
                    ),
                );
                "OK"
            }
            Exit::CouldNotTell => "UNKNOWN",
            _ => "FAIL",
        };
        let mut line = printable(&format!("{word}: {}", parts.join(", ")));
        if line.len() > LONGEST_LINE {
            line.truncate(line.floor_char_boundary(LONGEST_LINE - 3));
            line.push_str("...");
        }
        line + "\n"
    }
}
