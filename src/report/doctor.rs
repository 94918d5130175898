//! Health findings, by themselves or under a verify report.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Line, Page, Tone};
use super::{Case, Detail, Exit, Report};
use crate::checks::{Finding, Grade};

#[derive(Serialize, JsonSchema)]
pub struct Findings {
    pub checks: Vec<Finding>,
    #[serde(skip)]
    pub strict: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Diagnosis {
    pub machine: String,
    #[serde(flatten)]
    pub findings: Findings,
}

pub fn word(grade: Grade) -> (Tone, &'static str) {
    match grade {
        Grade::Ok => (Tone::Good, "ok"),
        Grade::Warn => (Tone::Caution, "warn"),
        Grade::Fail => (Tone::Bad, "fail"),
        Grade::Unknown => (Tone::Caution, "unknown"),
        Grade::NotChecked => (Tone::Faint, "not checked"),
        Grade::NotApplicable => (Tone::Faint, "not applicable"),
        Grade::Skipped => (Tone::Faint, "skipped"),
    }
}

impl Findings {
    pub fn exit_of(&self, finding: &Finding) -> Exit {
        Exit::of_grade(finding.verdict.status, self.strict)
    }
}

impl Report for Findings {
    fn text(&self, page: &mut Page, detail: Detail) {
        let shown = self.checks.iter().filter(|finding| match detail {
            Detail::Quiet => self.exit_of(finding) != Exit::Fine,
            Detail::Normal => finding.verdict.status >= Grade::Ok,
            Detail::Everything => true,
        });
        let line = |Finding { name, verdict }: &Finding| {
            let (tone, word) = word(verdict.status);
            let cells = vec![
                (tone, word.to_owned()),
                (Tone::Plain, (*name).to_owned()),
                (Tone::Plain, verdict.evidence.clone()),
            ];
            Line {
                cells,
                below: verdict
                    .next_step
                    .iter()
                    .map(|step| format!("next: {step}"))
                    .collect(),
            }
        };
        page.table(&shown.map(line).collect::<Vec<_>>());
        if detail > Detail::Quiet {
            let mut counts: BTreeMap<Grade, usize> = BTreeMap::new();
            self.checks
                .iter()
                .for_each(|finding| *counts.entry(finding.verdict.status).or_default() += 1);
            let parts: Vec<String> = counts
                .into_iter()
                .rev()
                .map(|(grade, count)| format!("{count} {}", word(grade).1))
                .collect();
            page.gap();
            page.line(Tone::Plain, &format!("{}.", parts.join(", ")));
        }
    }

    fn cases(&self) -> Vec<Case> {
        let case = |finding: &Finding| Case {
            tuner: None,
            name: finding.name.to_owned(),
            instance: None,
            status: word(finding.verdict.status).1.replace(' ', "_"),
            exit: self.exit_of(finding),
            passed: finding.verdict.status == Grade::Ok,
            message: [&finding.verdict.evidence]
                .into_iter()
                .chain(&finding.verdict.next_step)
                .cloned()
                .collect::<Vec<_>>()
                .join("; next: "),
        };
        self.checks.iter().map(case).collect()
    }

    fn exit(&self) -> Exit {
        self.checks
            .iter()
            .map(|finding| self.exit_of(finding))
            .fold(Exit::Fine, Exit::max)
    }
}

impl Report for Diagnosis {
    fn text(&self, page: &mut Page, detail: Detail) {
        if detail > Detail::Quiet {
            page.line(Tone::Strong, &self.machine);
            page.gap();
        }
        self.findings.text(page, detail);
    }

    fn cases(&self) -> Vec<Case> {
        self.findings.cases()
    }

    fn exit(&self) -> Exit {
        self.findings.exit()
    }
}
