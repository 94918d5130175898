//! From the runs so far to what each setting may be worth.
//!
//! The logarithm of a run's cost is a sum of terms, noise, and perhaps a mishap. Each term has one
//! of a few sizes, and a Gibbs sampler walks over the choices of size, with the terms' weights
//! integrated out. So each run informs on every setting, and a stall is not taken for an effect.

use fastrand::Rng;
use nalgebra::{DMatrix, DVector};

use super::belief::{Belief, Draw};
use super::fit::{Fit, dot};
use super::noise::{Noise, normal};
use super::prior::{PriorGroup, Size};
use super::space::Configuration;
use super::terms::{Family, Term};

/// With many settings there are thousands of pairs, and each sweep takes only some of them.
const MOST_PAIRS_IN_A_SWEEP: usize = 300;
const SWEEPS_PER_NOISE: usize = 4;

pub struct Model<'a> {
    terms: &'a [Term],
    /// One for each family, and then that of the mishaps.
    groups: Vec<PriorGroup>,
    /// One for each term, and then one for each run's mishap.
    columns: Vec<Column>,
    /// As logarithms.
    costs: Vec<f64>,
    noise: Noise,
}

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
        groups.push(PriorGroup::of_mishaps());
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
    pub fn sample(&mut self, count: usize, random: &mut Rng) -> Belief<'a> {
        let mut draws = vec![];
        let mut scatters = 0.0;
        while draws.len() < count {
            let mut fit = self.resample_noise(random);
            for _ in 0..SWEEPS_PER_NOISE {
                self.sweep(&mut fit, random);
                draws.push(self.draw(&fit, random));
                scatters += self.noise.scatter;
            }
        }
        let noise = Noise {
            scatter: scatters / draws.len() as f64,
            drift: self.noise.drift,
        };
        Belief {
            terms: self.terms,
            draws,
            noise,
        }
    }

    fn size_of(&self, column: &Column) -> Size {
        let (size, _) = self.groups[column.group].sizes[column.size];
        size
    }

    /// One Metropolis step. Fitting afresh also clears the rounding errors of the sweeps.
    fn resample_noise(&mut self, random: &mut Rng) -> Fit {
        let runs = self.costs.len();
        let mut explained = DMatrix::zeros(runs, runs);
        let mut left = DVector::from_column_slice(&self.costs).add_scalar(-self.costs[0]);
        for column in self.columns.iter().filter(|column| column.size != 0) {
            let Size { mean, spread } = self.size_of(column);
            for &(run, value) in &column.entries {
                left[run] -= mean * value;
                let with_run = &mut explained.as_mut_slice()[run * runs..];
                for &(other, other_value) in &column.entries {
                    with_run[other] += spread * spread * value * other_value;
                }
            }
        }
        let mut accepted = None;
        let mut bar = f64::NEG_INFINITY;
        for noise in [self.noise, self.noise.nudged(random)] {
            let Some(factors) = (noise.covariance(runs) + &explained).cholesky() else {
                continue;
            };
            let surprise = factors.solve(&left);
            let score = noise.prior() - 0.5 * (factors.ln_determinant() + surprise.dot(&left));
            if score > bar {
                bar = score + random.f64().max(f64::MIN_POSITIVE).ln();
                self.noise = noise;
                accepted = Some((factors, surprise));
            }
        }
        let (factors, surprise) = accepted.expect("the scatter keeps the covariance positive");
        Fit {
            precision: factors.inverse(),
            surprise,
        }
    }

    fn sweep(&mut self, fit: &mut Fit, random: &mut Rng) {
        let first_pair = self.terms.partition_point(|term| !term.family.is_pair());
        let pairs = self.terms.len() - first_pair;
        for index in (0..first_pair).chain(self.terms.len()..self.columns.len()) {
            self.resample_size(index, fit, random);
        }
        let stride = pairs.div_ceil(MOST_PAIRS_IN_A_SWEEP).max(1);
        for pair in (random.usize(..stride)..pairs).step_by(stride) {
            self.resample_size(first_pair + pair, fit, random);
        }
    }

    fn resample_size(&mut self, index: usize, fit: &mut Fit, random: &mut Rng) {
        let column = &mut self.columns[index];
        let sizes = &mut self.groups[column.group].sizes;
        let (old, count) = &mut sizes[column.size];
        let old = *old;
        *count -= 1.0;
        let evidence = fit.evidence(&column.entries).without(old);

        // The highest score, after Gumbel's noise is added to each, is a draw by their odds.
        let mut chosen = column.size;
        let mut top = f64::NEG_INFINITY;
        for (choice, &(size, count)) in sizes.iter().enumerate() {
            let score = evidence.score(size) + (count / -random.f64().ln()).ln();
            if score > top {
                top = score;
                chosen = choice;
            }
        }
        let (new, count) = &mut sizes[chosen];
        *count += 1.0;
        if chosen != column.size {
            column.size = chosen;
            fit.resize(&column.entries, old, *new);
        }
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
        let correction = &fit.surprise - &fit.precision * imagined;
        weights.retain(|(index, _)| *index < self.terms.len());
        for (index, weight) in &mut weights {
            let column = &self.columns[*index];
            let Size { mean, spread } = self.size_of(column);
            *weight += mean + spread * spread * dot(&column.entries, correction.as_slice());
        }
        Draw { weights }
    }
}
