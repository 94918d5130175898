//! RDMA links that flap, or that damage what they carry.

use std::time::Duration;

use super::{Facts, Verdict};
use crate::machine::inventory::PortErrors;

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

/// Azure's node health checks fail a node at five flaps in a day.
const FLAPS: Limit = Limit {
    count: 5,
    period: DAY,
};
/// NVSentinel allows 120 in an hour, for InfiniBand's bit error rate of one in 10^12.
const SYMBOL_ERRORS: Limit = Limit {
    count: 121,
    period: HOUR,
};

/// The fewest errors in a period that are too many.
struct Limit {
    count: u64,
    period: Duration,
}

impl Limit {
    /// A counter does not say when it grew, so this goes by the average since boot. Over
    /// more than a week, a burst would vanish in it, and the counters stop at 255 and 65535.
    fn is_reached(&self, count: u64, uptime: Option<Duration>) -> bool {
        let time = uptime.unwrap_or(self.period).clamp(self.period, WEEK);
        let periods = time.div_duration_f64(self.period);
        count as f64 >= self.count as f64 * periods
    }
}

pub(super) fn errors(facts: &Facts) -> Verdict {
    let errors = &facts.health.rdma_errors;
    let mut verdicts = vec![];
    for port in &errors.ports {
        verdicts.extend(errors_of(port, errors.uptime));
    }
    Verdict::worst(verdicts).unwrap_or_else(|| Verdict::not_applicable("no RDMA port has counters"))
}

fn errors_of(errors: &PortErrors, uptime: Option<Duration>) -> Option<Verdict> {
    errors.link_downed.or(errors.symbol_errors)?;
    let mut faults = vec![];
    if let Some(count) = errors.link_downed
        && FLAPS.is_reached(count, uptime)
    {
        faults.push(format!("the link has gone down {count} times"));
    }
    // A port without a link carries nothing that could be damaged.
    if let Some(count) = errors.symbol_errors
        && errors.port.active
        && SYMBOL_ERRORS.is_reached(count, uptime)
    {
        faults.push(format!("{count} symbol errors"));
    }
    if faults.is_empty() {
        return Some(Verdict::ok("no link flaps or has many symbol errors"));
    }
    let next_step = "watch link_downed and symbol_error in the port's counters; \
                     if they grow, clean, reseat or replace the cable";
    Some(Verdict::warn(faults.join(", with "), next_step).about(&errors.port.label()))
}
