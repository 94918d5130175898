//! From a run that failed to the fewest changes that make the job fail.

use statrs::distribution::{Discrete, Hypergeometric};

use super::logbook::{Halt, Logbook, Phase};
use super::space::{Configuration, Space, Tweak};

/// A job that fails so often with nothing changed is broken, and not merely unreliable.
pub const TRIES_OF_REFERENCE: usize = 3;

/// A change is blamed for failures that come only at times if chance is less likely than this.
const CHANCE: f64 = 0.02;
const TRIES_ALONE: usize = 3;
const FEWEST_INTERMITTENT: usize = 4;

/// Looks into the last run, which failed. None if it seems to have failed by chance.
pub fn find(space: Space, logbook: &mut Logbook) -> Result<Option<Vec<Tweak>>, Halt> {
    let failed = logbook.failed();
    let earlier = unexplained(space, &failed).len() - 1;
    let mut tweaks = failed[failed.len() - 1].tweaks();
    let mut bisection = Bisection { space, logbook };
    if tweaks.is_empty() {
        require_working_reference(space, bisection.logbook)?;
        return Ok(None);
    }

    tweaks.sort_by_key(|&tweak| bisection.passes_with(&[tweak]));
    // Where chance is likely, one run spares a search for what is not there.
    let is_doubtful = earlier > 0 || bisection.passes_with(&tweaks[..1]) > 0;
    if is_doubtful && !bisection.fails(&tweaks)? {
        return Ok(None);
    }
    let Some(mut culprit) = bisection.narrow(tweaks)? else {
        return Ok(None);
    };
    culprit.sort();

    // A passing outage fails a few runs in a row, so the last proof comes after a good run.
    require_working_reference(space, bisection.logbook)?;
    let failed = unexplained(space, &bisection.logbook.failed());
    let is_unreliable = earlier > 0 || failed.iter().any(|run| run.is_reference());
    let has_passed = bisection.passes_with(&culprit) > 0;
    // Chance makes a long list look needed more easily than a short one.
    let needed =
        1 + culprit.len().min(3) + 2 * usize::from(is_unreliable) + usize::from(has_passed);
    loop {
        if !bisection.fails(&culprit)? {
            return Ok(None);
        }
        if bisection.failures_with(&culprit) >= needed {
            return Ok(Some(culprit));
        }
    }
}

/// A full disk fails every run, whatever its settings.
fn require_working_reference(space: Space, logbook: &mut Logbook) -> Result<(), Halt> {
    let reference = Configuration::reference(space.factors);
    for _ in 0..TRIES_OF_REFERENCE {
        if logbook.run(&reference, Phase::Diagnosis)? {
            return Ok(());
        }
    }
    Err(Halt::Broken)
}

/// The one change that was in every failed run, if that is too many to be chance. A bisection
/// misses it if the job also passes with it. Earlier culprits of several changes may be its work.
pub fn intermittent(space: Space, logbook: &mut Logbook) -> Result<Option<Tweak>, Halt> {
    let Some(tweak) = in_every_failure(space, logbook) else {
        return Ok(None);
    };
    require_working_reference(space, logbook)?;
    // It is in every failure too if it fails only with one of several partners.
    let alone = Configuration::of(space.factors, &[tweak]);
    for _ in 0..TRIES_ALONE {
        if !logbook.run(&alone, Phase::Diagnosis)? {
            return Ok(Some(tweak));
        }
    }
    Ok(None)
}

fn in_every_failure(space: Space, logbook: &Logbook) -> Option<Tweak> {
    let mut failed = logbook.failed();
    let sure: Vec<&Vec<Tweak>> = space.culprits.iter().filter(|it| it.len() == 1).collect();
    failed.retain(|run| !sure.iter().any(|culprit| run.takes(culprit)));
    if failed.len() < FEWEST_INTERMITTENT {
        return None;
    }
    let [tweak] = common_tweaks(&failed)[..] else {
        return None;
    };
    let passed = logbook.passed();
    let passes = passed.iter().filter(|run| run.takes(&[tweak])).count() as u64;
    let failures = failed.len() as u64;
    let runs = failures + passed.len() as u64;
    let by_chance = Hypergeometric::new(runs, failures + passes, failures).ok()?;
    (by_chance.pmf(failures) < CHANCE).then_some(tweak)
}

/// The failed runs that no culprit accounts for.
pub fn unexplained<'a>(space: Space, failed: &[&'a Configuration]) -> Vec<&'a Configuration> {
    let mut unexplained = failed.to_vec();
    unexplained.retain(|configuration| space.allows(configuration));
    unexplained
}

/// The changes that all of these runs have.
pub fn common_tweaks(runs: &[&Configuration]) -> Vec<Tweak> {
    let Some(first) = runs.first() else {
        return vec![];
    };
    let mut tweaks = first.tweaks();
    tweaks.retain(|&tweak| runs.iter().all(|run| run.takes(&[tweak])));
    tweaks
}

struct Bisection<'a, 'b> {
    space: Space<'a>,
    logbook: &'a mut Logbook<'b>,
}

impl Bisection<'_, '_> {
    /// Bisects for the shortest beginning of `suspects` that still fails. Its last tweak is needed,
    /// and if the tweaks found so far do not fail by themselves, so is another one before it.
    fn narrow(&mut self, mut suspects: Vec<Tweak>) -> Result<Option<Vec<Tweak>>, Halt> {
        let mut needed = vec![];
        loop {
            let mut passing = 0;
            let mut failing = suspects.len();
            let unproven = suspects.partition_point(|&tweak| self.passes_with(&[tweak]) == 0);
            while failing - passing > 1 {
                let mut middle = passing.midpoint(failing);
                // A tweak that has been in no good run is the likeliest.
                if (passing + 1..middle).contains(&unproven) {
                    middle = unproven;
                }
                if self.fails(&[&needed, &suspects[..middle]].concat())? {
                    failing = middle;
                } else {
                    passing = middle;
                }
            }
            needed.push(suspects[failing - 1]);
            suspects.truncate(failing - 1);
            if suspects.is_empty() || self.fails(&needed)? {
                return Ok(Some(needed));
            }
            let all = [needed.as_slice(), &suspects].concat();
            if self.failures_with(&all) < 2 && !self.fails(&all)? {
                return Ok(None);
            }
        }
    }

    fn fails(&mut self, tweaks: &[Tweak]) -> Result<bool, Halt> {
        let configuration = Configuration::of(self.space.factors, tweaks);
        Ok(!self.logbook.run(&configuration, Phase::Diagnosis)?)
    }

    fn passes_with(&self, tweaks: &[Tweak]) -> usize {
        let passed = self.logbook.passed();
        passed.iter().filter(|run| run.takes(tweaks)).count()
    }

    fn failures_with(&self, tweaks: &[Tweak]) -> usize {
        let failed = unexplained(self.space, &self.logbook.failed());
        failed.iter().filter(|run| run.takes(tweaks)).count()
    }
}
