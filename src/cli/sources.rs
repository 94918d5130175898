//! What verify makes of the profiles' files: the expectations that only they hold, and warnings
//! that the profile under check may not be the intended one.

use super::Context;
use crate::engine::{Row, Status};
use crate::profile::{Choice, Sources};
use crate::report::first_names;
use crate::target::{Target, Tuner};

const MOST_NAMED_KEYS: usize = 3;

/// Adds the expectations to a stored target. Returns a row if it had some that are out of reach.
pub fn add_expectations(context: &Context, choice: &mut Choice, sources: &Sources) -> Option<Row> {
    let why = match sources {
        Sources::Same(now) | Sources::Changed(now, _) => {
            if now.of(Tuner::Expect).next().is_some() {
                choice.add_expectations_of(now);
                return None;
            }
            let apply = context.command("apply");
            format!("its files no longer have any\nif that is meant: {apply}")
        }
        Sources::Untrusted {
            refusal,
            expectations,
        } => {
            if let Some(applied) = expectations {
                choice.add_expectations_of(applied);
                return None;
            }
            format!("{refusal}\n{}", refusal.hint)
        }
        Sources::Broken(failure) => format!("{failure}\nmend or restore its files"),
        Sources::OutOfReach(failure) => {
            format!("{failure}\nmake its files readable from here, or add --skip expect")
        }
    };
    if choice.target.hardware_digest.is_none() || !choice.scope.touches(Tuner::Expect) {
        return None;
    }
    let row = Row::bare(&Tuner::Expect.into(), Status::Unknown);
    Some(row.with_detail(format!(
        "the applied profile's expectations cannot be read: {why}"
    )))
}

pub fn warn_if_stale(context: &Context, active: &Target, sources: &Sources) {
    let profile = &active.profile;
    match sources {
        Sources::Same(_) | Sources::OutOfReach(_) | Sources::Untrusted { .. } => {}
        Sources::Changed(_, keys) => {
            // `--only` may have kept a rule of another profile, with no change to any file.
            let how = if active.partial {
                "differs from what was applied"
            } else {
                "has changed since it was applied"
            };
            context.warn(format!(
                "the active profile, {profile}, {how} ({}); to take the changes: {}",
                first_names(keys, MOST_NAMED_KEYS),
                context.command("apply")
            ));
        }
        Sources::Broken(failure) => {
            let place = match &failure.location {
                Some(location) => format!(" at {location}"),
                None => String::new(),
            };
            context.warn(format!(
                "the active profile, {profile}, no longer loads: {failure}{place}; \
                 mend or restore its files, or choose another: {}",
                context.command("apply -p PROFILE")
            ));
        }
    }
}

/// For a verify that has neither `-p` nor a journal, and so checks `auto`.
pub fn warn_of_fallback(context: &Context, auto: &Target) {
    let profile = &auto.profile;
    let mut others = context.library().installed();
    others
        .retain(|name| name != profile && auto.rules.iter().all(|rule| rule.about.layer != *name));
    if !others.is_empty() {
        context.warn(format!(
            "no profile has been applied, so this checks `auto` ({profile}) and not what is \
             installed here ({}); name the right one with -p",
            others.join(", ")
        ));
    }
}
