//! What a model makes of the runs: many possible truths, each as likely as the others.

use super::noise::Noise;
use super::space::Configuration;
use super::terms::Term;

/// One possible truth.
pub struct Draw {
    /// The index of each term that matters in it, and that term's weight.
    pub weights: Vec<(usize, f64)>,
}

pub struct Posterior<'a> {
    pub terms: &'a [Term],
    pub draws: Vec<Draw>,
    pub noise: Noise,
}

impl Posterior<'_> {
    /// In each draw, the logarithm of its cost over the reference's.
    pub fn effects(&self, configuration: &Configuration) -> Vec<f64> {
        let mut effects = vec![];
        for draw in &self.draws {
            let mut effect = 0.0;
            for &(term, weight) in &draw.weights {
                effect += weight * self.terms[term].at(configuration);
            }
            effects.push(effect);
        }
        effects
    }

    /// For each term, the mean square of its weight.
    pub fn squared_weights(&self) -> Vec<f64> {
        let mut squares = vec![0.0; self.terms.len()];
        for draw in &self.draws {
            for &(term, weight) in &draw.weights {
                squares[term] += weight * weight / self.draws.len() as f64;
            }
        }
        squares
    }
}
