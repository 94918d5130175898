//! From the runs so far to what each setting may be worth.
//!
//! The logarithm of a run's cost is a sum of terms, noise, and perhaps an outlier. Each term has
//! one of a few sizes, and a Gibbs sampler walks over the choices of size, with the terms' weights
//! integrated out. So each run informs on every setting, and a stall is not taken for an effect.

use fastrand::Rng;
use nalgebra::DVector;
use statrs::function::gamma::ln_gamma;

use super::fit::{Fit, Solution, dot};
use super::noise::{Noise, normal};
use super::posterior::{Draw, Posterior};
use super::prior::{PriorGroup, Size};
use super::space::Configuration;
use super::terms::{Family, Term};

/// With many settings there are thousands of pairs, and each sweep takes only some of them.
const MOST_PAIRS_IN_A_SWEEP: usize = 150;
const MOST_TRIPLES_IN_A_SWEEP: usize = 30;
const SWEEPS_PER_NOISE: usize = 4;
const COOLING_STAGES: u32 = 10;
const DRAWS_TO_SETTLE: usize = 32;

#[derive(Clone)]
pub struct Model<'a> {
    terms: &'a [Term],
    /// One for each family, and then that of the outliers.
    groups: Vec<PriorGroup>,
    /// One for each term, and then one for each run's outlier.
    columns: Vec<Column>,
    /// As logarithms.
    costs: Vec<f64>,
    noise: Noise,
}

#[derive(Clone)]
struct Column {
    entries: Vec<(usize, f64)>,
    group: usize,
    /// An index into its group's sizes.
    size: usize,
}

impl<'a> Model<'a> {
    pub fn new(terms: &'a [Term]) -> Self {
        let mut groups = vec![];
        for family in Family::ALL {
            let members = terms.iter().filter(|term| term.family == family).count();
            groups.push(PriorGroup::of_terms(family, members));
        }
        groups.push(PriorGroup::of_outliers());
        let mut model = Self {
            terms,
            groups,
            columns: vec![],
            costs: vec![],
            noise: Noise::USUAL,
        };
        for term in terms {
            model.add_column(term.family as usize, vec![]);
        }
        model
    }

    pub fn add(&mut self, configuration: &Configuration, cost: f64) {
        let run = self.costs.len();
        self.costs.push(cost.ln());
        for (term, column) in self.terms.iter().zip(&mut self.columns) {
            let value = term.at(configuration);
            if value != 0.0 {
                column.entries.push((run, value));
            }
        }
        self.add_column(Family::ALL.len(), vec![(run, 1.0)]);
    }

    fn add_column(&mut self, group: usize, entries: Vec<(usize, f64)>) {
        let (_, count) = &mut self.groups[group].sizes[0];
        *count += 1.0;
        self.columns.push(Column {
            entries,
            group,
            size: 0,
        });
    }

    /// Goes on from where the last call ended, so a few draws after each run are enough.
    pub fn sample(&mut self, count: usize, random: &mut Rng) -> Posterior<'a> {
        let mut draws = vec![];
        let mut scatters = 0.0;
        while draws.len() < count {
            let mut fit = self.resample_noise(random);
            for _ in 0..SWEEPS_PER_NOISE {
                self.sweep_outliers(&mut fit, random);
                self.sweep_terms(&mut fit, random);
                draws.push(self.draw(&fit, random));
                scatters += self.noise.scatter;
            }
        }
        let noise = Noise {
            scatter: scatters / draws.len() as f64,
            drift: self.noise.drift,
        };
        Posterior {
            terms: self.terms,
            draws,
            noise,
        }
    }

    fn size_of(&self, column: &Column) -> Size {
        let (size, _) = self.groups[column.group].sizes[column.size];
        size
    }

    /// Fitting afresh also clears the rounding errors of the sweeps.
    fn fit(&self) -> Fit {
        self.solve(self.noise).into_fit()
    }

    /// One Metropolis step.
    fn resample_noise(&mut self, random: &mut Rng) -> Fit {
        let present = self.solve(self.noise);
        let noise = self.noise.nudged(random);
        let nudged = self.solve(noise);
        if random.f64() < (nudged.score - present.score).exp() {
            self.noise = noise;
            return nudged.into_fit();
        }
        present.into_fit()
    }

    fn solve(&self, noise: Noise) -> Solution {
        let runs = self.costs.len();
        let mut covariance = noise.covariance(runs);
        let mut left = DVector::from_column_slice(&self.costs).add_scalar(-self.costs[0]);
        for column in self.columns.iter().filter(|column| column.size != 0) {
            let Size { mean, spread } = self.size_of(column);
            for &(run, value) in &column.entries {
                left[run] -= mean * value;
                let with_run = &mut covariance.as_mut_slice()[run * runs..];
                for &(other, other_value) in &column.entries {
                    with_run[other] += spread * spread * value * other_value;
                }
            }
        }
        let mut solution = Solution::new(covariance, &left);
        solution.score += noise.prior();
        solution
    }

    /// A quiet job can trap the sampler in calling a real effect a row of outliers. This starts
    /// afresh, without outliers and with a noise that falls slowly, and keeps the likelier result.
    pub fn reconsider(&mut self, random: &mut Rng) {
        let mut fresh = self.clone();
        let mut fit = fresh.fit();
        for index in 0..fresh.columns.len() {
            fresh.resize(index, 0, &mut fit);
        }
        let excess = (Noise::USUAL.scatter / self.noise.scatter).max(1.0);
        for stage in (0..COOLING_STAGES).rev() {
            let heat = excess.powf(f64::from(stage) / f64::from(COOLING_STAGES - 1));
            fresh.noise.scatter = self.noise.scatter * heat;
            let mut fit = fresh.fit();
            for _ in 0..SWEEPS_PER_NOISE {
                fresh.sweep_terms(&mut fit, random);
            }
        }
        fresh.sample(DRAWS_TO_SETTLE, random);
        if fresh.plausibility() > self.plausibility() {
            *self = fresh;
        }
    }

    /// The logarithm of the present state's probability, but for a constant.
    fn plausibility(&self) -> f64 {
        let mut score = self.solve(self.noise).score;
        for group in &self.groups {
            for &(_, count) in &group.sizes {
                score += ln_gamma(count);
            }
        }
        score
    }

    fn sweep_outliers(&mut self, fit: &mut Fit, random: &mut Rng) {
        for index in self.terms.len()..self.columns.len() {
            self.resample_size(index, fit, random);
        }
    }

    fn sweep_terms(&mut self, fit: &mut Fit, random: &mut Rng) {
        let mut first = 0;
        for members in self.terms.chunk_by(|one, next| one.family == next.family) {
            let most = match members[0].family {
                Family::Single | Family::Shape => members.len(),
                Family::Both | Family::Either => MOST_PAIRS_IN_A_SWEEP,
                Family::AllOfThree | Family::AnyOfThree => MOST_TRIPLES_IN_A_SWEEP,
            };
            let stride = members.len().div_ceil(most);
            for member in (random.usize(..stride)..members.len()).step_by(stride) {
                self.resample_size(first + member, fit, random);
            }
            first += members.len();
        }
    }

    fn resample_size(&mut self, index: usize, fit: &mut Fit, random: &mut Rng) {
        let column = &self.columns[index];
        let evidence = fit.evidence(&column.entries).without(self.size_of(column));
        // The highest score, after Gumbel's noise is added to each, is a draw by their odds.
        let mut chosen = column.size;
        let mut top = f64::NEG_INFINITY;
        for (choice, &(size, count)) in self.groups[column.group].sizes.iter().enumerate() {
            let others = if choice == column.size {
                count - 1.0
            } else {
                count
            };
            let score = evidence.score(size) + (others / -random.f64().ln()).ln();
            if score > top {
                top = score;
                chosen = choice;
            }
        }
        self.resize(index, chosen, fit);
    }

    fn resize(&mut self, index: usize, choice: usize, fit: &mut Fit) {
        let column = &mut self.columns[index];
        if choice == column.size {
            return;
        }
        let sizes = &mut self.groups[column.group].sizes;
        let (old, count) = sizes[column.size];
        sizes[column.size] = (old, count - 1.0);
        let (new, count) = sizes[choice];
        sizes[choice] = (new, count + 1.0);
        column.size = choice;
        fit.resize(&column.entries, old, new);
    }

    /// Draws weights from their prior, and corrects them by what the runs show (Matheron's rule).
    fn draw(&self, fit: &Fit, random: &mut Rng) -> Draw {
        let mut imagined = self.noise.simulate(self.costs.len(), random);
        let mut weights = vec![];
        for (index, column) in self.columns.iter().enumerate() {
            if column.size != 0 {
                let weight = self.size_of(column).spread * normal(random);
                for &(run, value) in &column.entries {
                    imagined[run] += weight * value;
                }
                weights.push((index, weight));
            }
        }
        let correction = &fit.weighted_residuals - &fit.precision * imagined;
        weights.retain(|(index, _)| *index < self.terms.len());
        for (index, weight) in &mut weights {
            let column = &self.columns[*index];
            let Size { mean, spread } = self.size_of(column);
            *weight += mean + spread * spread * dot(&column.entries, correction.as_slice());
        }
        Draw { weights }
    }
}
