//! What a search has come to, however it ended.

use schemars::JsonSchema;
use serde::Serialize;
use statrs::statistics::{Data, OrderStatistics, Statistics};

use super::Objective;
use super::confirm::Confirmation;
use super::culprit::{self, TRIES_OF_REFERENCE};
use super::forecast::Forecast;
use super::logbook::{Halt, Logbook, Phase};
use super::paired::median;
use super::schedule::{FEWEST_PAIRS, detectable_gain};
use super::space::{Configuration, Order, PRESENT, Space, Tweak, all_tweaks};

/// A setting is called harmful if it costs this much in nearly all draws.
const LEAST_HARM: f64 = 0.005;
const DOUBT_OF_HARM: f64 = 0.02;
/// Such a setting is dropped after a run or two, too few to rule out that it had a partner.
const GROSS_HARM: f64 = 0.08;
const DOUBT_OF_GROSS_HARM: f64 = 0.2;
/// The model's own noise must not refuse a cap that lies right at the limit.
const SLACK: f64 = 0.002;
/// Room for the noise of a plain mean, and for a stall or two of a tenth.
const SLACK_WITH_STALLS: f64 = 0.025;
/// So many failed runs that all had one change are reason enough not to choose it.
const FAILURES_OF_A_SUSPECT: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Confirmed,
    /// No change promised a gain.
    NoCandidate,
    /// The fresh runs did not show the candidate's gain.
    NotConfirmed,
    /// The candidate saves energy, but slows the job by more than the limit.
    TooSlow,
    /// The job failed with the candidate, which may be the cause.
    CandidateFailed,
    /// Failed runs left too few for a confirmation.
    OutOfRuns,
    /// The job kept failing with nothing changed.
    JobBroken,
    Stopped,
}

/// A change that makes the job worse by itself.
pub struct Harm {
    pub tweak: Tweak,
    /// The cost with it over the cost without, as the search saw it.
    pub ratio: f64,
}

pub struct SearchFindings {
    pub resolution: Resolution,
    /// What was to be confirmed, or else what looked best so far.
    pub candidate: Option<Configuration>,
    pub confirmation: Option<Confirmation>,
    /// If nothing was confirmed, a gain up to this share may still be there.
    pub could_have_missed: Option<f64>,
    pub harms: Vec<Harm>,
    /// Each holds the changes that together make the job fail.
    pub culprits: Vec<Vec<Tweak>>,
    /// How many runs failed without a culprit, and the changes that all of those had.
    pub unexplained: usize,
    pub suspects: Vec<Tweak>,
    /// The changes that were in no run that passed, and are no culprit.
    pub untried: Vec<Tweak>,
}

impl SearchFindings {
    pub fn confirmed(&self) -> Option<&Configuration> {
        if self.resolution != Resolution::Confirmed {
            return None;
        }
        self.candidate.as_ref()
    }

    pub(super) fn of(
        space: Space,
        forecast: Option<&Forecast>,
        logbook: &Logbook,
        candidate: Option<Configuration>,
        halt: Option<Halt>,
    ) -> Self {
        let unexplained = culprit::unexplained(space, &logbook.failed());
        let mut findings = Self {
            resolution: match halt {
                None => Resolution::NoCandidate,
                Some(Halt::Stopped) => Resolution::Stopped,
                Some(Halt::OutOfRuns) => Resolution::OutOfRuns,
                Some(Halt::Broken) => Resolution::JobBroken,
            },
            candidate,
            confirmation: None,
            could_have_missed: None,
            harms: vec![],
            culprits: space.culprits.to_vec(),
            unexplained: unexplained.len(),
            suspects: culprit::common_tweaks(&unexplained),
            untried: space.untried(&logbook.passed()),
        };
        let Some(forecast) = forecast else {
            return findings;
        };
        let best = forecast.best(space, &logbook.passed());
        if halt.is_some() {
            if findings.candidate.is_none() && !best.is_reference() {
                findings.candidate = Some(best.clone());
            }
        } else if let Some(candidate) = &findings.candidate {
            findings.confirmation = Confirmation::of(logbook);
            findings.resolution = findings.judge(candidate, forecast, logbook);
        }
        if halt.is_none() && findings.resolution != Resolution::Confirmed {
            let missed = findings.largest_missed(space, forecast, logbook, &best);
            findings.could_have_missed = Some(match forecast.goal {
                Objective::Speed => missed.exp() - 1.0,
                Objective::Energy { .. } => 1.0 - (-missed).exp(),
            });
        }
        findings.harms = harms(
            space,
            forecast,
            findings.candidate.as_ref().unwrap_or(&best),
        );
        findings
    }

    fn judge(
        &self,
        candidate: &Configuration,
        forecast: &Forecast,
        logbook: &Logbook,
    ) -> Resolution {
        let mut of_reference = 0;
        let mut of_candidate = 0;
        for run in &logbook.runs {
            if run.phase != Phase::Confirmation || run.sample.is_some() {
                continue;
            }
            if run.configuration == *candidate {
                of_candidate += 1;
            } else {
                of_reference += 1;
            }
        }
        let may_be_the_cause = !self.suspects.is_empty() || of_candidate > 2 * (of_reference + 1);
        let has_suspect = self.suspects.iter().any(|&tweak| candidate.takes(&[tweak]));
        let is_suspect = has_suspect && self.unexplained >= FAILURES_OF_A_SUSPECT;
        if is_suspect || (of_candidate > 0 && may_be_the_cause) {
            return Resolution::CandidateFailed;
        }
        let Some(confirmation) = self.confirmation else {
            return Resolution::JobBroken;
        };
        if of_reference >= TRIES_OF_REFERENCE {
            return Resolution::JobBroken;
        }
        let judged = confirmation.judged(forecast.goal);
        if !judged.is_some_and(|contrast| contrast.shows_gain()) {
            return Resolution::NotConfirmed;
        }
        // The pairs alone are too few to place a slowdown near the limit, so all runs count here.
        if let Some(limit) = forecast.goal.limit() {
            let in_all_runs = forecast.of(candidate).slowdowns.mean();
            if in_all_runs > limit + SLACK
                || confirmation.cost.ratio.low.ln() > limit
                || plain_slowdown(logbook, candidate) > limit + SLACK_WITH_STALLS
            {
                return Resolution::TooSlow;
            }
        }
        Resolution::Confirmed
    }

    /// The most of what the confirmation could not show, and of what the search left in doubt.
    fn largest_missed(
        &self,
        space: Space,
        forecast: &Forecast,
        logbook: &Logbook,
        best: &Configuration,
    ) -> f64 {
        let pairs = match self.confirmation {
            Some(confirmation) => confirmation.pairs,
            None => (logbook.runs.len() / 4).max(FEWEST_PAIRS),
        };
        let mut tops = forecast.regrets(space, best);
        for (top, gain) in tops.iter_mut().zip(forecast.of(best).gains) {
            *top += gain;
        }
        let mut in_doubt = Data::new(tops).quantile(0.95);
        if self.resolution == Resolution::NotConfirmed
            && let Some(contrast) = self.confirmation.and_then(|it| it.judged(forecast.goal))
        {
            in_doubt = in_doubt.max(-contrast.ratio.low.ln());
        }
        in_doubt.max(detectable_gain(forecast.scatter(), pairs) + forecast.price())
    }
}

/// The logarithm of the mean time with `candidate` over that without, with every stall in it.
fn plain_slowdown(logbook: &Logbook, candidate: &Configuration) -> f64 {
    let mut with = vec![];
    let mut without = vec![];
    for run in &logbook.runs {
        let cost = run.sample.map(|sample| sample.cost);
        if run.configuration == *candidate {
            with.extend(cost);
        } else if run.configuration.is_reference() {
            without.extend(cost);
        }
    }
    (with.mean() / without.mean()).ln()
}

/// The worst first. That a cap costs speed is no news where the goal is energy.
fn harms(space: Space, forecast: &Forecast, best: &Configuration) -> Vec<Harm> {
    let mut harms = vec![];
    for tweak in all_tweaks(space.factors) {
        let alone = Configuration::of(space.factors, &[tweak]);
        let is_cap = space.factors[tweak.factor].order == Order::Caps;
        let is_expected = is_cap && forecast.goal != Objective::Speed;
        if best.takes(&[tweak]) || !space.allows(&alone) || is_expected {
            continue;
        }
        // Most runs were near the best, so that is where a harm is known most surely.
        let by_itself = forecast.time_or_energy(&alone);
        let mut beside_best = forecast.time_or_energy(&best.with(tweak.factor, tweak.level));
        let without = forecast.time_or_energy(&best.with(tweak.factor, PRESENT));
        for (effect, without) in beside_best.iter_mut().zip(without) {
            *effect -= without;
        }
        let is_its_own = median(&by_itself) > median(&beside_best) / 2.0;
        let size = match sure_harm(beside_best) {
            Some(size) if is_its_own => Some(size),
            Some(_) | None => sure_harm(by_itself),
        };
        if let Some(size) = size {
            let ratio = size.exp();
            harms.push(Harm { tweak, ratio });
        }
    }
    harms.sort_by(|a, b| b.ratio.total_cmp(&a.ratio));
    harms
}

fn sure_harm(effects: Vec<f64>) -> Option<f64> {
    let size = median(&effects);
    let doubt = if size > GROSS_HARM {
        DOUBT_OF_GROSS_HARM
    } else {
        DOUBT_OF_HARM
    };
    (Data::new(effects).quantile(doubt) > LEAST_HARM).then_some(size)
}
