//! Measurements, and the verdicts of an A/B with a plot of both samples.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Line, Page, Tone};
use super::{Console, Detail, Report};
use crate::bench::{Conclusion, Estimate, Measurements, MetricResult, Round};

const PLOT_WIDTH: usize = 40;

impl Console {
    /// A bar on stderr, if that is a terminal. It clears itself when dropped.
    pub fn progress(&self) -> impl Fn(&str, usize, usize) + use<> {
        let bar = if self.detail == Detail::Quiet {
            ProgressBar::hidden()
        } else {
            ProgressBar::no_length()
        };
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        move |name, step, total| {
            bar.set_length(total as u64);
            bar.set_position(step as u64);
            bar.set_message(name.to_owned());
        }
    }
}

/// Three significant digits, or all of a larger number's.
fn figure(value: f64, unit: &str) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    format!("{value:.decimals$} {unit}").trim_end().to_owned()
}

#[derive(Serialize, JsonSchema)]
pub struct Probed {
    pub machine: String,
    #[serde(flatten)]
    pub found: Measurements,
}

impl Report for Probed {
    fn text(&self, page: &mut Page, _: Detail) {
        page.line(Tone::Strong, &self.machine);
        page.gap();
        let measured = self.found.metrics.iter().map(|it| {
            (
                &it.name,
                figure(it.value, &it.unit),
                it.detail.clone().unwrap_or_default(),
            )
        });
        let skipped = self
            .found
            .skipped
            .iter()
            .map(|it| (&it.name, "skipped".to_owned(), it.reason.clone()));
        let line = |(name, value, detail): (&String, _, _)| Line {
            cells: vec![
                (Tone::Plain, name.clone()),
                (Tone::Strong, value),
                (Tone::Faint, detail),
            ],
            below: vec![],
        };
        page.table(&measured.chain(skipped).map(line).collect::<Vec<_>>());
    }
}

#[derive(Serialize, JsonSchema)]
pub struct AbReport {
    pub machine: String,
    pub profile: String,
    pub metrics: Vec<MetricResult>,
    pub rounds: Vec<Round>,
    pub notes: Vec<String>,
}

/// A dot for each sample, on an axis that both sides share.
fn strip(samples: &[f64], (low, high): (f64, f64)) -> String {
    let column = |sample: &f64| {
        if high > low {
            ((sample - low) / (high - low) * (PLOT_WIDTH - 1) as f64).round() as usize
        } else {
            PLOT_WIDTH / 2
        }
    };
    (0..PLOT_WIDTH)
        .map(|at| {
            [' ', '·', '•', '●'][samples
                .iter()
                .filter(|sample| column(sample) == at)
                .count()
                .min(3)]
        })
        .collect()
}

fn plot(outcome: &MetricResult) -> Vec<String> {
    let all = || outcome.untuned.iter().chain(&outcome.tuned).copied();
    let range = (
        all().fold(f64::INFINITY, f64::min),
        all().fold(0.0, f64::max),
    );
    let side = |(name, samples): (&str, &Vec<f64>)| {
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        let middle = sorted
            .get(sorted.len() / 2)
            .zip(sorted.get(sorted.len().saturating_sub(1) / 2));
        format!(
            "{name:8}│{}│ {}",
            strip(samples, range),
            middle.map_or("none".to_owned(), |(a, b)| format!(
                "median {}",
                figure(a.midpoint(*b), &outcome.unit)
            ))
        )
    };
    let axis = format!(
        "{:9}{:<half$}{:>half$}",
        "",
        figure(range.0, ""),
        figure(range.1, ""),
        half = PLOT_WIDTH / 2
    );
    [("untuned", &outcome.untuned), ("tuned", &outcome.tuned)]
        .map(side)
        .into_iter()
        .chain([axis])
        .collect()
}

impl Report for AbReport {
    fn text(&self, page: &mut Page, detail: Detail) {
        page.line(
            Tone::Strong,
            &format!(
                "{} · profile {} against the baselines",
                self.machine, self.profile
            ),
        );
        for outcome in &self.metrics {
            let name = outcome.tuner.map_or(outcome.name.clone(), |tuner| {
                format!("{}, with {} alone", outcome.name, tuner.name())
            });
            let (tone, verdict) = match outcome.estimate.map(|estimate| estimate.verdict) {
                Some(Conclusion::Faster) => (Tone::Good, "faster"),
                Some(Conclusion::Slower) => (Tone::Bad, "slower"),
                Some(Conclusion::NoMeasurableDifference) => {
                    (Tone::Strong, "no measurable difference")
                }
                None => (Tone::Faint, "not measured in every round"),
            };
            let ratio = outcome.estimate.map(
                |Estimate {
                     ratio,
                     interval: (low, high),
                     ..
                 }| {
                    format!("(tuned/untuned {ratio:.3}, 95%: {low:.3} to {high:.3})")
                },
            );
            page.gap();
            page.labelled(
                tone,
                &format!("{name}: {verdict}"),
                &ratio.unwrap_or_default(),
            );
            plot(outcome)
                .iter()
                .for_each(|line| page.line(Tone::Plain, &format!("  {line}")));
        }
        page.gap();
        let gpus = |round: &Round| {
            let load = round.gpus.iter().max_by_key(|load| load.celsius)?;
            let parts = [
                load.clock_mhz.map(|it| it.to_string()),
                load.celsius.map(|it| it.to_string()),
                load.power_mw.map(|it| it.to_string()),
            ];
            Some(Line::plain(
                Tone::Faint,
                [
                    "hottest GPU".to_owned(),
                    if round.tuned { "tuned" } else { "untuned" }.to_owned(),
                ]
                .into_iter()
                .chain(parts.into_iter().flatten()),
            ))
        };
        page.table(
            &self
                .rounds
                .iter()
                .filter(|_| detail == Detail::Everything)
                .filter_map(gpus)
                .collect::<Vec<_>>(),
        );
        page.gap();
        self.notes
            .iter()
            .for_each(|note| page.line(Tone::Plain, note));
    }
}
