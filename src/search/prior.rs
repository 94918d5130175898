//! What is expected before any run: most settings do nothing, some a little, and a few a lot.
//!
//! All sizes are of the cost's logarithm, so 0.05 is about 5% slower.

use super::terms::Family;

/// One guess at how much something matters.
#[derive(Debug, Clone, Copy)]
pub struct Size {
    pub mean: f64,
    pub spread: f64,
}

const NONE: Size = Size::new(0.0, 0.0);
const SMALL_GAIN: Size = Size::new(-0.015, 0.007);
const SMALL_LOSS: Size = Size::new(0.015, 0.007);
const SMALL: Size = Size::new(0.0, 0.015);
const MEDIUM: Size = Size::new(0.0, 0.05);
const LARGE: Size = Size::new(0.0, 0.4);
const HUGE: Size = Size::new(0.0, 1.5);
const STALL: Size = Size::new(0.09, 0.05);
const WILD: Size = Size::new(0.2, 0.5);

impl Size {
    const fn new(mean: f64, spread: f64) -> Self {
        Self { mean, spread }
    }
}

/// Things that are expected to be alike. It has the sizes that they can have, none at all first.
///
/// Each size has a count, as if so many members had been seen to have it. The real members add to
/// the counts, so a job with several small gains is expected to have more.
#[derive(Clone)]
pub struct PriorGroup {
    pub sizes: Vec<(Size, f64)>,
}

impl PriorGroup {
    /// Where a family has many `members`, each is the less likely to matter.
    pub fn of_terms(family: Family, members: usize) -> Self {
        let members = members.max(1) as f64;
        let sizes = match family {
            Family::Single => vec![
                (NONE, 2.5),
                (SMALL_GAIN, 0.4),
                (SMALL_LOSS, 0.3),
                (MEDIUM, 0.6),
                (LARGE, 0.2),
                (HUGE, 0.03),
            ],
            Family::Shape => vec![
                (NONE, 0.5 * members),
                (SMALL, 0.3),
                (MEDIUM, 0.7),
                (LARGE, 0.5),
            ],
            Family::Both => vec![(NONE, 2.0 * members), (MEDIUM, 0.9), (LARGE, 0.15)],
            Family::Either => vec![(NONE, 2.0 * members), (MEDIUM, 0.6), (LARGE, 0.1)],
            Family::AllOfThree | Family::AnyOfThree => {
                vec![(NONE, 2.0 * members), (MEDIUM, 0.15), (LARGE, 0.03)]
            }
        };
        Self { sizes }
    }

    /// A run may stall, or be wild for no known reason.
    pub fn of_outliers() -> Self {
        Self {
            sizes: vec![(NONE, 50.0), (STALL, 1.5), (WILD, 0.3), (HUGE, 0.03)],
        }
    }
}
