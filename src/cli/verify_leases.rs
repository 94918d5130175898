//! What leases mean to `verify`, which health checks run while jobs come and go.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::Context;
use super::select::Select;
use crate::engine::{Row, Status};
use crate::error::Failure;
use crate::host::Host;
use crate::journal::{self, Activity, Journal};
use crate::profile::{self, Choice};
use crate::target::Key;

/// Well within the 30 seconds that NHC gives all of its checks.
const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(50);

/// `choice` with the leases on top. Only the user's own `--skip` leaves out a lease's setting.
pub fn on_top(
    context: &Context,
    choice: &Choice,
    select: &Select,
    journal: &Journal,
) -> Result<Choice, Failure> {
    let mut leased = choice.with_all_of_leases(journal);
    let skipped = profile::keys(&select.skip, &leased.target, journal, context.machine)?;
    leased.target.exclude(&skipped);
    leased.scope.skip.clone_from(&leased.target.excluded);
    Ok(leased)
}

/// The journal has a lease a moment before the machine does. So `read` is repeated if what it found
/// `is_wrong`, and a lease may have started or ended meanwhile.
pub fn read_between_jobs<T>(
    host: &Host,
    read: impl Fn() -> Result<T, Failure>,
    is_wrong: impl Fn(&T) -> bool,
) -> Result<T, Failure> {
    let start = Instant::now();
    loop {
        let saved = journal::last_save(host);
        let found = read()?;
        if !is_wrong(&found) || start.elapsed() >= PATIENCE {
            return Ok(found);
        }
        if !Activity::of(host).is_lease() && journal::last_save(host) == saved {
            return Ok(found);
        }
        sleep(PAUSE);
    }
}

/// The enforced power limit follows ours, so it says nothing of the BMC while a lease sets that.
pub fn set_aside_power_expectation(choice: &mut Choice, journal: &Journal) -> Option<Row> {
    let expectation = Key::new("expect.enforced_power_limit");
    choice.target.rule(&expectation)?;
    if !choice.scope.includes(&expectation) {
        return None;
    }
    let mut leases = journal.leases_in_force();
    let lease = leases.find(|lease| lease.keys().any(|key| key.field() == "gpu.power_limit"))?;
    choice.target.rules.retain(|rule| rule.key != expectation);
    let why = format!("the lease {} sets a power limit", lease.name);
    Some(Row::bare(&expectation, Status::Excluded).with_detail(why))
}

/// For a verify that does not count the leases, and has found something wrong.
pub fn hint_at_leases(journal: &Journal) -> Option<String> {
    let name = &journal.leases_in_force().last()?.name;
    Some(format!(
        "The lease {name} lies on top of the profile. To count what leases set, add --with-leases."
    ))
}
