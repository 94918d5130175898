//! The time that `--since` takes.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

pub fn parse(text: &str) -> Result<Timestamp, String> {
    let now = Timestamp::now();
    let Some(time) = time_in(text.trim(), now) else {
        let forms = "\"2026-03-01 14:00\", 2026-03-01T13:00:00Z, @1772370000 or 2h";
        return Err(format!("write a time like {forms}"));
    };
    if time > now {
        return Err("that is in the future, and would hide faults that are yet to come".to_owned());
    }
    Ok(time)
}

fn time_in(text: &str, now: Timestamp) -> Option<Timestamp> {
    if let Some(seconds) = text.strip_prefix('@') {
        return Timestamp::from_second(seconds.parse().ok()?).ok();
    }
    if let Ok(time) = text.parse() {
        return Some(time);
    }
    if let Ok(local) = text.parse::<DateTime>() {
        return TimeZone::system().to_timestamp(local).ok();
    }
    let ago: Span = text.parse().ok()?;
    let then = now
        .to_zoned_datetime(TimeZone::UTC)
        .checked_sub(ago.abs())
        .ok()?;
    Some(then.timestamp())
}
