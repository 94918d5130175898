//! What a search has found. Only the confirmation's figures are claims.

mod curve;
mod progress;
mod proof;
mod text;

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::page::Page;
use super::{Detail, Exit, Report};
use crate::bench::EnergySource;
use crate::error::{Failure, FailureKind};
use crate::host::{Destination, Hints, cause};
use crate::optimize::{Keep, LeftOut, Menu, Spelling, TriedRun};
use crate::search::{Objective, Resolution, SearchFindings, Tweak};
use crate::target::Key;
use curve::Curve;
use proof::Proof;

pub use progress::SearchProgress;

type Spellings = BTreeMap<Key, Spelling>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SearchGoal {
    /// The fewest changes that make the job fastest
    Speed,
    /// The GPU cap under which the job takes the least energy
    Energy,
}

#[derive(Serialize, JsonSchema)]
pub struct Optimized {
    machine: String,
    goal: SearchGoal,
    /// As a share: 0.05 is 5%. Only for the energy goal.
    max_slowdown: Option<f64>,
    outcome: Resolution,
    /// Empty unless it was confirmed.
    chosen: Spellings,
    /// What went to the confirmation, or looked best when the search was stopped.
    candidate: Spellings,
    confirmation: Option<Proof>,
    /// If nothing was confirmed, a gain up to this share may still be there.
    could_have_missed: Option<f64>,
    harmful: Vec<Harmful>,
    culprits: Vec<Culprit>,
    /// The runs that failed, although no setting could be shown to be the cause.
    unexplained_failures: usize,
    /// What all of those runs had.
    suspects: Spellings,
    /// The settings that were searched.
    searched: Vec<Key>,
    not_tried: Vec<LeftOut>,
    /// Only for the energy goal.
    curve: Option<Curve>,
    /// The file that `--save` has written.
    saved: Option<String>,
    /// All but the warm-up.
    runs: Vec<TriedRun>,
    pub notes: Vec<String>,
    #[serde(skip)]
    present: BTreeMap<Key, String>,
    #[serde(skip)]
    failure: Option<Failure>,
}

#[derive(Serialize, JsonSchema)]
struct Harmful {
    settings: Spellings,
    /// Roughly, the time or the energy with it over without it. It was not confirmed.
    ratio: f64,
}

#[derive(Serialize, JsonSchema)]
struct Culprit {
    /// The job fails with all of these together.
    settings: Spellings,
    /// How many runs had them, and how many of those failed.
    runs: usize,
    failed_runs: usize,
    failure: Option<String>,
}

impl Optimized {
    pub fn new(
        machine: String,
        objective: Objective,
        menu: &Menu,
        findings: &SearchFindings,
        runs: Vec<TriedRun>,
    ) -> Self {
        let (goal, max_slowdown) = match objective {
            Objective::Speed => (SearchGoal::Speed, None),
            Objective::Energy { max_slowdown } => (SearchGoal::Energy, Some(max_slowdown)),
        };
        let is_confirmed = findings.confirmed().is_some();
        let tweaks = findings
            .candidate
            .as_ref()
            .map(|candidate| candidate.tweaks());
        let candidate = menu.spellings(&tweaks.unwrap_or_default());
        let mut report = Self {
            machine,
            goal,
            max_slowdown,
            outcome: findings.resolution,
            chosen: Spellings::new(),
            candidate,
            confirmation: findings
                .confirmation
                .map(|pairs| Proof::of(goal, pairs, is_confirmed)),
            could_have_missed: findings.could_have_missed,
            harmful: vec![],
            culprits: vec![],
            unexplained_failures: findings.unexplained,
            suspects: menu.spellings(&findings.suspects),
            searched: vec![],
            not_tried: menu.left_out.clone(),
            curve: None,
            saved: None,
            runs,
            notes: vec![],
            present: BTreeMap::new(),
            failure: None,
        };
        if is_confirmed {
            report.chosen = report.candidate.clone();
        }
        if goal == SearchGoal::Energy {
            report.curve = Curve::of(menu, &report.runs, findings.confirmed());
        }
        for dimension in &menu.dimensions {
            report.searched.push(dimension.key.clone());
            if let Some(present) = &dimension.present {
                report
                    .present
                    .insert(dimension.key.clone(), present.clone());
            }
        }
        for harm in &findings.harms {
            report.harmful.push(Harmful {
                settings: menu.spellings(&[harm.tweak]),
                ratio: harm.ratio,
            });
        }
        for tweaks in &findings.culprits {
            report.add_culprit(menu, tweaks);
        }
        for &tweak in &findings.untried {
            report.add_untried(menu, tweak);
        }
        report
    }

    fn add_culprit(&mut self, menu: &Menu, tweaks: &[Tweak]) {
        let mut culprit = Culprit {
            settings: menu.spellings(tweaks),
            runs: 0,
            failed_runs: 0,
            failure: None,
        };
        for run in self
            .runs
            .iter()
            .filter(|run| run.configuration.takes(tweaks))
        {
            culprit.runs += 1;
            if run.failure.is_some() {
                culprit.failed_runs += 1;
                culprit.failure.clone_from(&run.failure);
            }
        }
        self.culprits.push(culprit);
    }

    fn add_untried(&mut self, menu: &Menu, tweak: Tweak) {
        for (setting, spelling) in menu.spellings(&[tweak]) {
            self.not_tried.push(LeftOut {
                setting,
                value: Some(spelling.to_string()),
                reason: "the runs ended before one had passed with it".to_owned(),
            });
        }
    }

    /// Takes what has stopped the search, if anything has. A search that failed runs have kept from
    /// its end is a failure too.
    pub fn stopped_by(&mut self, failure: Option<Failure>) {
        let last = self
            .runs
            .iter()
            .rev()
            .find_map(|run| run.failure.as_deref());
        let last = last.unwrap_or_default();
        self.failure = match self.outcome {
            Resolution::JobBroken => Some(Failure::new(
                FailureKind::Command,
                format!("the job keeps failing with nothing changed: {last}"),
                "make it pass every time first",
            )),
            // The runs have gone into naming a culprit, which is a result.
            Resolution::OutOfRuns if !self.culprits.is_empty() => None,
            Resolution::OutOfRuns => Some(Failure::new(
                FailureKind::Command,
                format!("failed runs have left too few for a confirmation; the last: {last}"),
                "leave out what fails, or allow more with --runs",
            )),
            Resolution::Stopped => failure,
            Resolution::Confirmed
            | Resolution::NoCandidate
            | Resolution::NotConfirmed
            | Resolution::TooSlow
            | Resolution::CandidateFailed => None,
        };
    }

    /// Says what the joules are, where the report shows any.
    pub fn note_energy(&mut self, source: EnergySource) {
        let has_energy = self
            .confirmation
            .as_ref()
            .is_some_and(|proof| proof.energy.is_some());
        let shortest = self
            .runs
            .iter()
            .filter_map(|run| run.seconds)
            .reduce(f64::min);
        if let Some(shortest) = shortest
            && (has_energy || self.goal == SearchGoal::Energy)
        {
            self.notes
                .extend(source.notes(Duration::from_secs_f64(shortest)));
        }
    }

    /// Writes the overlay if there is a file for it, and says how to keep the result.
    pub fn keep(&mut self, keep: &Keep, file: Option<(&Destination, String)>, hints: &Hints) {
        let mut saved = None;
        if let Some((file, description)) = file {
            let path = file.path.display();
            match file.write(&keep.overlay(&description)) {
                Ok(()) => {
                    self.saved = Some(path.to_string());
                    saved = Some(file.path.as_path());
                }
                Err(error) => {
                    let message = format!("cannot save to {path}: {}", cause(&error));
                    let hint = "keep the result with the command that the report gives";
                    self.failure = Some(Failure::new(FailureKind::Io, message, hint));
                }
            }
        }
        for name in &keep.own_variables {
            let note = format!("Your own {name} wins over a profile, so change or unset that.");
            self.notes.push(note);
        }
        if let Some(apply) = keep.apply(saved) {
            self.notes
                .push(format!("Keep the result with: {}", hints.own(&apply)));
        }
    }
}

impl Report for Optimized {
    fn text(&self, page: &mut Page, detail: Detail) {
        self.write(page, detail);
    }

    fn has_warnings(&self) -> bool {
        !self.culprits.is_empty() || self.unexplained_failures > 0
    }

    fn exit(&self) -> Exit {
        match self.failure {
            Some(_) => Exit::Fault,
            None => Exit::Fine,
        }
    }

    fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }
}
