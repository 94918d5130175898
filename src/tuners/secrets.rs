//! Variables that look like secrets. What a profile sets ends up in files that every user can read.

use crate::error::{Failure, Invalid};
use crate::target::{Rule, Target, is_secret};

fn secrets(target: &Target) -> impl Iterator<Item = (&str, &Rule)> {
    target
        .below("env")
        .filter(|(name, rule)| is_secret(name, &rule.value))
}

/// Refuses to take a secret out of a profile that not everyone can read.
pub fn require_publishable(target: &Target) -> Result<(), Failure> {
    let Some((name, rule)) = secrets(target).find(|(_, rule)| rule.about.private) else {
        return Ok(());
    };
    let invalid = Invalid::new(
        format!(
            "{name} looks like a secret from a private profile, \
             and every user could read it once set"
        ),
        "set it in the job itself, or start the job with `run -p`, which stores and prints \
         nothing; if it is no secret, make the profile readable by all",
    );
    Err(invalid.at(rule.about.location.clone()))
}

pub fn warnings(target: &Target) -> Vec<String> {
    let mut warnings = vec![];
    for (name, _) in secrets(target) {
        warnings.push(format!(
            "{name} looks like a secret, and every user can read it in /etc and the journal"
        ));
    }
    warnings
}
