//! The ways in which settings may change a job's cost. The model finds which of them do.

use super::space::{Configuration, Factor, Level, Order, Tweak, all_tweaks};

/// Terms of one family are expected to be alike, in how often they matter and how much.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// One value of one setting.
    Single,
    /// A bend or a jump that many values of one setting share.
    Shape,
    /// Two settings that act only together.
    Both,
    /// Two settings of which one is enough.
    Either,
    AllOfThree,
    AnyOfThree,
}

impl Family {
    pub const ALL: [Self; 6] = [
        Self::Single,
        Self::Shape,
        Self::Both,
        Self::Either,
        Self::AllOfThree,
        Self::AnyOfThree,
    ];
}

/// With more values than this, there are too many triples for any budget to tell apart.
const MOST_VALUES_FOR_TRIPLES: usize = 16;

/// A term is 0 at the reference, and at most 1.
pub struct Term {
    pub family: Family,
    parts: Vec<Part>,
}

#[derive(Clone)]
struct Part {
    factor: usize,
    by_level: Vec<f64>,
}

impl Term {
    pub fn at(&self, configuration: &Configuration) -> f64 {
        let values = self.parts.iter().map(|part| part.at(configuration));
        match self.family {
            Family::Single | Family::Shape | Family::Both | Family::AllOfThree => values.product(),
            Family::Either | Family::AnyOfThree => values.fold(0.0, f64::max),
        }
    }
}

/// In the order of their families.
pub fn terms(factors: &[Factor]) -> Vec<Term> {
    let mut terms = vec![];
    for family in Family::ALL {
        let members = match family {
            Family::Single => singles(factors),
            Family::Shape => all_shapes(factors),
            Family::Both | Family::Either => combinations(factors, 2),
            Family::AllOfThree | Family::AnyOfThree => triples(factors),
        };
        for parts in members {
            terms.push(Term { family, parts });
        }
    }
    terms
}

fn singles(factors: &[Factor]) -> Vec<Vec<Part>> {
    let mut singles = vec![];
    for Tweak { factor, level } in all_tweaks(factors) {
        singles.push(vec![Part::only(factor, factors[factor].levels, level)]);
    }
    singles
}

fn all_shapes(factors: &[Factor]) -> Vec<Vec<Part>> {
    let mut all = vec![];
    for (index, factor) in factors.iter().enumerate() {
        all.extend(shapes(index, factor).into_iter().map(|shape| vec![shape]));
    }
    all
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

fn triples(factors: &[Factor]) -> Vec<Vec<Part>> {
    if all_tweaks(factors).len() > MOST_VALUES_FOR_TRIPLES {
        return vec![];
    }
    combinations(factors, 3)
}

/// Each way to take values of so many different settings. A cap stands for the lower ones too.
fn combinations(factors: &[Factor], count: usize) -> Vec<Vec<Part>> {
    if count == 0 {
        return vec![vec![]];
    }
    let mut all = vec![];
    for (index, &Factor { levels, order }) in factors.iter().enumerate() {
        for earlier in combinations(&factors[..index], count - 1) {
            for level in 1..levels {
                let mut parts = earlier.clone();
                parts.push(match order {
                    Order::Caps => Part::jump(index, levels, level),
                    Order::Sorted | Order::Unordered => Part::only(index, levels, level),
                });
                all.push(parts);
            }
        }
    }
    all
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
