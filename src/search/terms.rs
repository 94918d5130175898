//! The ways in which settings may change a job's cost. The model finds which of them do.

use super::space::{Configuration, Factor, Level, Order, all_tweaks};

/// Terms of one family are expected to be alike, in how often they matter and how much.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// One value of one setting.
    Single,
    /// A bend or a jump that many values of one setting share.
    Shape,
    /// Two settings together.
    Both,
    /// Either of two settings, where the second adds nothing to the first.
    Either,
}

impl Family {
    pub const ALL: [Self; 4] = [Self::Single, Self::Shape, Self::Both, Self::Either];

    pub fn is_pair(self) -> bool {
        matches!(self, Self::Both | Self::Either)
    }
}

/// A term is 0 at the reference, and at most 1.
pub struct Term {
    pub family: Family,
    /// Two for a pair, and else one.
    parts: Vec<Part>,
}

#[derive(Clone)]
struct Part {
    factor: usize,
    by_level: Vec<f64>,
}

impl Term {
    pub fn at(&self, configuration: &Configuration) -> f64 {
        let first = self.parts[0].at(configuration);
        match self.family {
            Family::Single | Family::Shape => first,
            Family::Both => first * self.parts[1].at(configuration),
            Family::Either => first.max(self.parts[1].at(configuration)),
        }
    }
}

/// The pairs come last.
pub fn terms(factors: &[Factor]) -> Vec<Term> {
    let mut terms = vec![];
    for tweak in all_tweaks(factors) {
        let levels = factors[tweak.factor].levels;
        let parts = vec![Part::only(tweak.factor, levels, tweak.level)];
        let family = Family::Single;
        terms.push(Term { family, parts });
    }
    for (index, factor) in factors.iter().enumerate() {
        for part in shapes(index, factor) {
            let family = Family::Shape;
            let parts = vec![part];
            terms.push(Term { family, parts });
        }
    }
    let sides = sides_of_pairs(factors);
    for (index, first) in sides.iter().enumerate() {
        for second in &sides[..index] {
            if first.factor != second.factor {
                for family in [Family::Both, Family::Either] {
                    let parts = vec![first.clone(), second.clone()];
                    terms.push(Term { family, parts });
                }
            }
        }
    }
    terms
}

fn shapes(index: usize, factor: &Factor) -> Vec<Part> {
    let levels = factor.levels;
    if levels <= 2 {
        return vec![];
    }
    let mut shapes = vec![Part::jump(index, levels, 1)];
    if factor.order == Order::Unordered {
        return shapes;
    }
    for level in 1..levels - 1 {
        let ramp = Part::ramp(index, levels, level);
        if factor.order == Order::Sorted {
            shapes.push(ramp.mirrored());
        }
        shapes.push(ramp);
        if level > 1 {
            let jump = Part::jump(index, levels, level);
            if factor.order == Order::Sorted {
                shapes.push(jump.mirrored());
            }
            shapes.push(jump);
        }
    }
    shapes
}

fn sides_of_pairs(factors: &[Factor]) -> Vec<Part> {
    let mut sides = vec![];
    for (index, &Factor { levels, order }) in factors.iter().enumerate() {
        for level in 1..levels {
            sides.push(match order {
                Order::Caps => Part::jump(index, levels, level),
                Order::Sorted | Order::Unordered => Part::only(index, levels, level),
            });
        }
    }
    sides
}

impl Part {
    fn at(&self, configuration: &Configuration) -> f64 {
        self.by_level[configuration.level(self.factor)]
    }

    fn only(factor: usize, levels: usize, level: Level) -> Self {
        let mut by_level = vec![0.0; levels];
        by_level[level] = 1.0;
        Self { factor, by_level }
    }

    /// 1 from this level on.
    fn jump(factor: usize, levels: usize, first: Level) -> Self {
        let mut by_level = vec![0.0; levels];
        by_level[first..].fill(1.0);
        Self { factor, by_level }
    }

    /// Rising evenly from this level on, as the cost of a cap does once it binds.
    fn ramp(factor: usize, levels: usize, first: Level) -> Self {
        let mut by_level = vec![0.0; first];
        for level in first..levels {
            by_level.push((level + 1 - first) as f64 / (levels - first) as f64);
        }
        Self { factor, by_level }
    }

    /// The same from the other end. The present value keeps its place.
    fn mirrored(&self) -> Self {
        let mut mirrored = self.clone();
        mirrored.by_level[1..].reverse();
        mirrored
    }
}
