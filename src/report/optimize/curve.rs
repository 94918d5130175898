//! Speed, power, energy and heat at each cap, as the runs had them.

use schemars::JsonSchema;
use serde::Serialize;

use crate::optimize::{Menu, TriedRun};
use crate::report::bench::figure;
use crate::report::page::{Line, Page, Tone};
use crate::search::paired::median;
use crate::search::{Configuration, Order, Tweak};
use crate::target::Key;
use crate::units::{Celsius, Joules, Watts};

const BAR_WIDTH: usize = 16;

#[derive(Serialize, JsonSchema)]
pub struct Curve {
    setting: Key,
    /// The machine as it is comes first.
    points: Vec<Point>,
}

/// Medians of the runs at one value.
#[derive(Serialize, JsonSchema)]
struct Point {
    /// None for the machine as it is.
    value: Option<String>,
    chosen: bool,
    runs: usize,
    /// Over that of the machine as it is.
    speed: f64,
    mean_watts: Watts,
    joules: Joules,
    peak_celsius: Option<Celsius>,
}

impl Curve {
    /// Along the cap, or else the setting that has the most values.
    pub fn of(menu: &Menu, runs: &[TriedRun], chosen: Option<&Configuration>) -> Option<Self> {
        let dimensions = menu.dimensions.iter().enumerate();
        let (factor, dimension) =
            dimensions.max_by_key(|(_, one)| (one.order == Order::Caps, one.alternatives.len()))?;
        let mut points = vec![];
        for level in 0..=dimension.alternatives.len() {
            let mut own = vec![];
            for run in runs {
                if run.sample.is_some() && run.configuration.level(factor) == level {
                    own.push(run);
                }
            }
            let Some(mut point) = Point::of(&own) else {
                continue;
            };
            if level > 0 {
                let spellings = menu.spellings(&[Tweak { factor, level }]);
                point.value = spellings.values().next().map(ToString::to_string);
            }
            point.chosen = chosen.is_some_and(|chosen| chosen.level(factor) == level);
            points.push(point);
        }
        let reference = points.first().filter(|first| first.value.is_none())?.speed;
        for point in &mut points {
            point.speed /= reference;
        }
        let setting = dimension.key.clone();
        Some(Self { setting, points })
    }

    pub fn draw(&self, page: &mut Page) {
        let heads = [
            &self.setting,
            "speed",
            "",
            "mean power",
            "energy",
            "",
            "peak",
            "runs",
        ];
        let mut lines = vec![Line::plain(Tone::Faint, heads.map(str::to_owned))];
        let top_speed = self
            .points
            .iter()
            .map(|point| point.speed)
            .fold(0.0, f64::max);
        let top_energy = self
            .points
            .iter()
            .map(|point| point.joules.0)
            .fold(0.0, f64::max);
        for point in &self.points {
            let peak = point.peak_celsius.map(|peak| peak.to_string());
            let mut cells = vec![
                point.value.clone().unwrap_or("as it is".to_owned()),
                format!("{:5.1}%", 100.0 * point.speed),
                bar(point.speed / top_speed),
                figure(point.mean_watts.0, "W"),
                figure(point.joules.0, "J"),
                bar(point.joules.0 / top_energy),
                peak.unwrap_or("-".to_owned()),
                point.runs.to_string(),
            ];
            let mut tone = Tone::Plain;
            if point.chosen {
                cells.push("← chosen".to_owned());
                tone = Tone::Good;
            }
            lines.push(Line::plain(tone, cells));
        }
        page.table(&lines);
        page.line(
            Tone::Faint,
            "Each row has the medians and the peak of its runs, so a row of few runs is rough.",
        );
    }
}

impl Point {
    /// None without runs.
    fn of(runs: &[&TriedRun]) -> Option<Self> {
        if runs.is_empty() {
            return None;
        }
        let mut costs = vec![];
        let mut watts = vec![];
        let mut joules = vec![];
        for run in runs {
            costs.push(run.sample?.cost);
            watts.push(run.mean_watts?.0);
            joules.push(run.joules?.0);
        }
        Some(Self {
            value: None,
            chosen: false,
            runs: runs.len(),
            speed: median(&costs).recip(),
            mean_watts: Watts(median(&watts)),
            joules: Joules(median(&joules)),
            peak_celsius: runs.iter().filter_map(|run| run.peak_celsius).max(),
        })
    }
}

/// From zero, in eighths of a character.
fn bar(share: f64) -> String {
    const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (share * (8 * BAR_WIDTH) as f64).round() as usize;
    "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
}
