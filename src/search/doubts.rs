//! What is still in doubt about the best configuration so far, and what settling it is worth.

use statrs::distribution::{Continuous, ContinuousCDF, Normal, StudentsT};
use statrs::statistics::Statistics;

use super::forecast::{Forecast, Prospect};
use super::space::{Configuration, Level, PRESENT, Space};

/// A level that is behind by so many standard deviations is not run again, unless later runs
/// speak for it. That is how a harmful setting is dropped.
const BEATEN: f64 = 3.5;
/// A smaller loss stays in the search, since it may turn into a gain beside other settings.
const GROSS_LOSS: f64 = 0.12;
/// A few draws understate a doubt, so none is taken to be less than this share of the scatter.
const LEAST_DOUBT: f64 = 0.2;
/// The share of its gain that is lost if the best turns out too slow, and the next best is taken.
const LOSS_OF_BEST: f64 = 0.3;

/// Whether one configuration beats another, or keeps within the limit beside it.
pub struct Doubt {
    pub one: Configuration,
    pub other: Configuration,
    /// What it is worth to take one unit of variance from their difference.
    pub worth: f64,
}

pub struct Doubts {
    pub all: Vec<Doubt>,
    /// For each factor, the levels that are worth running. There is always one.
    pub open_levels: Vec<Vec<Level>>,
}

/// By how much something is ahead.
struct Margin {
    mean: f64,
    spread: f64,
}

impl Doubts {
    pub fn about(
        space: Space,
        forecast: &Forecast,
        best: &Configuration,
        passed: &[&Configuration],
    ) -> Self {
        let mut doubts = Self {
            all: vec![],
            open_levels: vec![],
        };
        let own = forecast.of(best);
        let reference = Configuration::reference(space.factors);
        if let Some(room) = Margin::to_limit(forecast, &own) {
            let stake = LOSS_OF_BEST * own.value();
            doubts.add(best, &reference, stake * room.closeness() / room.spread);
        }
        let untried = space.untried(passed);
        for factor in 0..space.factors.len() {
            let mut open = vec![best.level(factor)];
            for rival in space.neighbours(best, factor) {
                let prospect = forecast.of(&rival);
                let lead = Margin::over(forecast, &prospect, &own);
                let mut worth = lead.closeness();
                let mut is_open = !lead.is_lost() || lead.mean > -GROSS_LOSS;
                if let Some(room) = Margin::to_limit(forecast, &prospect) {
                    let stake = lead.mean.max(0.0);
                    doubts.add(&rival, &reference, stake * room.closeness() / room.spread);
                    worth *= Normal::standard().cdf(room.mean / room.spread);
                    // Each slowdown is measured from the present value.
                    is_open = (is_open && !room.is_lost()) || rival.level(factor) == PRESENT;
                }
                doubts.add(&rival, best, worth);
                if is_open {
                    open.push(rival.level(factor));
                }
            }
            // Each level is run once before any is judged. So the second run has every switch on,
            // which shows at once what only many of them do together.
            if untried.iter().any(|tweak| tweak.factor == factor) {
                let own = untried.iter().filter(|tweak| tweak.factor == factor);
                open = own.map(|tweak| tweak.level).collect();
            }
            doubts.open_levels.push(open);
        }
        doubts
    }

    fn add(&mut self, one: &Configuration, other: &Configuration, worth: f64) {
        self.all.push(Doubt {
            one: one.clone(),
            other: other.clone(),
            worth,
        });
    }
}

impl Margin {
    fn of(forecast: &Forecast, draws: &[f64]) -> Self {
        Self {
            mean: draws.mean(),
            spread: draws
                .std_dev()
                .hypot(LEAST_DOUBT * forecast.time.noise.scatter),
        }
    }

    fn over(forecast: &Forecast, one: &Prospect, other: &Prospect) -> Self {
        let mut leads = vec![];
        for (one, other) in one.gains.iter().zip(&other.gains) {
            leads.push(one - other);
        }
        Self::of(forecast, &leads)
    }

    /// None if there is no limit.
    fn to_limit(forecast: &Forecast, prospect: &Prospect) -> Option<Self> {
        let limit = forecast.goal.limit()?;
        let slowdown = Self::of(forecast, &prospect.slowdowns);
        Some(Self {
            mean: limit - slowdown.mean,
            ..slowdown
        })
    }

    fn is_lost(&self) -> bool {
        self.mean < -BEATEN * self.spread
    }

    /// The density at no margin at all, with tails that allow for a wrong model.
    fn closeness(&self) -> f64 {
        let margin = StudentsT::new(self.mean, self.spread, 4.0).expect("the spread is positive");
        margin.pdf(0.0)
    }
}
