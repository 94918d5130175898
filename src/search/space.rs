//! What can be tried: settings with a few values each, and one choice of values for them all.

/// One value of a setting. Level 0 is the value that the machine has now.
pub type Level = usize;

pub const PRESENT: Level = 0;

/// One setting.
#[derive(Debug, Clone)]
pub struct Factor {
    /// The present value counts.
    pub levels: usize,
    pub order: Order,
}

/// Values that lie near each other tend to act alike, so a run of one says something of the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Unordered,
    /// The levels after the present one are sorted. The present one may lie anywhere.
    Sorted,
    /// Each level is a lower cap than the one before.
    Caps,
}

/// One setting at a value other than its present one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tweak {
    pub factor: usize,
    pub level: Level,
}

/// A level for each factor.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Configuration(Vec<Level>);

impl Configuration {
    /// The machine as it is.
    pub fn reference(factors: &[Factor]) -> Self {
        Self(vec![PRESENT; factors.len()])
    }

    pub fn of(factors: &[Factor], tweaks: &[Tweak]) -> Self {
        let mut configuration = Self::reference(factors);
        for tweak in tweaks {
            configuration.0[tweak.factor] = tweak.level;
        }
        configuration
    }

    pub fn level(&self, factor: usize) -> Level {
        self.0[factor]
    }

    pub fn with(&self, factor: usize, level: Level) -> Self {
        let mut changed = self.clone();
        changed.0[factor] = level;
        changed
    }

    /// How it differs from the reference.
    pub fn tweaks(&self) -> Vec<Tweak> {
        let mut tweaks = vec![];
        for (factor, &level) in self.0.iter().enumerate() {
            if level != PRESENT {
                tweaks.push(Tweak { factor, level });
            }
        }
        tweaks
    }

    pub fn is_reference(&self) -> bool {
        self.0.iter().all(|&level| level == PRESENT)
    }

    pub fn takes(&self, tweaks: &[Tweak]) -> bool {
        tweaks
            .iter()
            .all(|tweak| self.0[tweak.factor] == tweak.level)
    }
}

/// Every change that can be made to the reference.
pub fn all_tweaks(factors: &[Factor]) -> Vec<Tweak> {
    let mut tweaks = vec![];
    for (factor, Factor { levels, .. }) in factors.iter().enumerate() {
        for level in 1..*levels {
            tweaks.push(Tweak { factor, level });
        }
    }
    tweaks
}

/// The configurations that are still worth running: all but those that make the job fail.
#[derive(Clone, Copy)]
pub struct Space<'a> {
    pub factors: &'a [Factor],
    pub culprits: &'a [Vec<Tweak>],
}

impl Space<'_> {
    pub fn allows(&self, configuration: &Configuration) -> bool {
        !self
            .culprits
            .iter()
            .any(|tweaks| configuration.takes(tweaks))
    }

    /// The changes that may work, and are in none of these runs.
    pub fn untried(&self, runs: &[&Configuration]) -> Vec<Tweak> {
        let mut untried = all_tweaks(self.factors);
        untried.retain(|&tweak| self.allows(&Configuration::of(self.factors, &[tweak])));
        untried.retain(|&tweak| !runs.iter().any(|run| run.takes(&[tweak])));
        untried
    }

    /// Those that differ from `configuration` in this one factor.
    pub fn neighbours(&self, configuration: &Configuration, factor: usize) -> Vec<Configuration> {
        let mut neighbours = vec![];
        for level in 0..self.factors[factor].levels {
            let neighbour = configuration.with(factor, level);
            if level != configuration.level(factor) && self.allows(&neighbour) {
                neighbours.push(neighbour);
            }
        }
        neighbours
    }
}
