//! From a run that failed to the fewest changes that make the job fail.

use super::logbook::{Halt, Logbook, Phase};
use super::space::{Configuration, Space, Tweak};

/// A job that fails so often with nothing changed is broken, and not merely unreliable.
pub const TRIES_OF_REFERENCE: usize = 3;

/// Looks into the last run, which failed. None if it seems to have failed by chance.
pub fn find(space: Space, logbook: &mut Logbook) -> Result<Option<Vec<Tweak>>, Halt> {
    let failed = logbook.failed();
    let earlier = unexplained(space, &failed).len() - 1;
    let mut tweaks = failed[failed.len() - 1].tweaks();
    let mut inquiry = Inquiry { space, logbook };
    if tweaks.is_empty() {
        inquiry.require_working_reference()?;
        return Ok(None);
    }

    tweaks.sort_by_key(|&tweak| inquiry.passes_with(&[tweak]));
    // Where chance is likely, one run spares a search for what is not there.
    let is_doubtful = earlier > 0 || inquiry.passes_with(&tweaks[..1]) > 0;
    if is_doubtful && !inquiry.fails(&tweaks)? {
        return Ok(None);
    }
    let Some(mut culprit) = inquiry.narrow(tweaks)? else {
        return Ok(None);
    };
    culprit.sort();

    let has_passed = inquiry.passes_with(&culprit) > 0;
    let needed = 2 + usize::from(earlier > 0) + usize::from(has_passed);
    while inquiry.failures_with(&culprit) < needed {
        if !inquiry.fails(&culprit)? {
            return Ok(None);
        }
    }
    // A full disk fails every run, whatever its settings.
    inquiry.require_working_reference()?;
    Ok(Some(culprit))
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

struct Inquiry<'a, 'b> {
    space: Space<'a>,
    logbook: &'a mut Logbook<'b>,
}

impl Inquiry<'_, '_> {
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

    fn require_working_reference(&mut self) -> Result<(), Halt> {
        for _ in 0..TRIES_OF_REFERENCE {
            if !self.fails(&[])? {
                return Ok(());
            }
        }
        Err(Halt::Broken)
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
