//! The active profile's files as they are now, held against what the journal has of them.

use std::collections::BTreeSet;

use super::choice::with_trust;
use super::{Library, Trust};
use crate::error::{Failure, FailureKind};
use crate::target::{Key, Target, Tuner};

/// What the sources of the active profile resolve to now.
pub enum Sources {
    Same(Target),
    /// With the keys that differ.
    Changed(Target, BTreeSet<Key>),
    /// A file is gone, or is no valid profile.
    Broken(Failure),
    /// The files may be as they were, but this process cannot tell.
    OutOfReach(Failure),
    /// Root does not trust a file, and something in it differs from what root applied.
    Untrusted {
        refusal: Failure,
        /// Only its expectations, and only if they are the applied ones.
        expectations: Option<Target>,
    },
}

impl Sources {
    /// None if it cannot be told.
    pub fn is_stale(&self) -> Option<bool> {
        match self {
            Self::Same(_) => Some(false),
            Self::Changed(..) | Self::Broken(_) => Some(true),
            Self::OutOfReach(_) | Self::Untrusted { .. } => None,
        }
    }
}

impl Library<'_> {
    pub fn sources_of(&self, active: &Target) -> Sources {
        let mut now = match self.resolve(&with_trust(&active.sources, Trust::Remembered)) {
            Ok(now) => now,
            Err(failure) if failure.kind == FailureKind::Permission => {
                return self.untrusted_sources_of(active, failure);
            }
            Err(failure) if self.is_out_of_reach(&failure) => return Sources::OutOfReach(failure),
            Err(failure) => return Sources::Broken(failure),
        };
        now.withdraw(&active.excluded);
        let changed = changed_keys(active, &now);
        if changed.is_empty() {
            return Sources::Same(now);
        }
        // A built-in profile may have taken the place of the host's own of that name.
        if self.host.looks_like_container() && !self.has_site_folder() {
            return Sources::OutOfReach(Failure::new(
                FailureKind::Io,
                "the host's profiles are not visible from this container",
                "mount the host's /etc/dgx-tune here",
            ));
        }
        Sources::Changed(now, changed)
    }

    /// Whoever owns a file, expectations with the stored digest are those that root applied.
    /// Nothing else may come out of such a file, not even a message on why it does not load.
    fn untrusted_sources_of(&self, active: &Target, refusal: Failure) -> Sources {
        if active.hardware_digest.is_none() {
            return Sources::OutOfReach(refusal);
        }
        let mut expectations = None;
        if let Ok(mut now) = self.resolve_named(&active.sources) {
            now.withdraw(&active.excluded);
            if changed_keys(active, &now).is_empty() {
                return Sources::Same(now);
            }
            if now.digest_of_expectations() == active.hardware_digest {
                now.rules.retain(|rule| !rule.is_setting());
                expectations = Some(now);
            }
        }
        Sources::Untrusted {
            refusal,
            expectations,
        }
    }

    fn is_out_of_reach(&self, failure: &Failure) -> bool {
        failure.is_access_denied
            || failure.kind == FailureKind::Io
            || self.host.looks_like_container()
    }
}

/// Neither target has rules for what `active` excludes, unless an earlier apply has left them.
fn changed_keys(active: &Target, now: &Target) -> BTreeSet<Key> {
    let mut changed = BTreeSet::new();
    for rule in &active.rules {
        if !rule.key.is_within(&active.excluded) && !now.has_rule(rule) {
            changed.insert(rule.key.clone());
        }
    }
    // The journal does not say what `--only` named, so a new key looks like one that it left out.
    if !active.partial {
        for rule in now.settings() {
            if !active.has_rule(rule) {
                changed.insert(rule.key.clone());
            }
        }
    }
    if active.hardware_digest != now.digest_of_expectations() {
        changed.insert(Tuner::Expect.into());
    }
    changed
}
