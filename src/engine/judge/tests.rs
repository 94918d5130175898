//! The specification of the statuses: `ok` means read back, and in force.

use super::Action::{HandOver, Preserve, RecordOnly, Renew, Restore, Set};
use super::*;
use crate::engine::examples::{self, change, observed};
use crate::knob::GpuKnob;

const WRITTEN: Option<Result<(), Fault>> = Some(Ok(()));
const MISSING: Fault = Fault::Missing(String::new());
const BUSY: Fault = Fault::Unavailable(String::new());
const REFUSED: Fault = Fault::Failed(String::new());

fn status(change: &Change, after: &AfterWrite) -> Option<Status> {
    Some(write(change, after).row(change, after)?.status)
}

#[test]
fn a_value_is_ok_only_if_it_reads_right_and_takes_effect() {
    let plain = examples::sysctl();
    let lock = examples::gpu(GpuKnob::LockedClocks);
    let why = String::new;
    for (knob, now, effect, expected) in [
        (&plain, "1", Ok(None), Status::Ok),
        (&plain, "2", Ok(None), Status::Drift),
        (&plain, "1", Ok(Some(Effect::Limited(why()))), Status::Ok),
        (&plain, "1", Ok(Some(Effect::Lapsed(why()))), Status::Drift),
        (
            &plain,
            "1",
            Ok(Some(Effect::Overruled(why()))),
            Status::Drift,
        ),
        (&plain, "1", Err(REFUSED), Status::Unknown),
        (&lock, "1", Ok(None), Status::Unverifiable),
        (
            &lock,
            "1",
            Ok(Some(Effect::Limited(why()))),
            Status::Unverifiable,
        ),
        (&lock, "1", Ok(Some(Effect::Lapsed(why()))), Status::Drift),
    ] {
        let seen = observed(knob, None, now, "1").seen;
        assert_eq!(
            value(&seen, &effect).row(&seen).status,
            expected,
            "{now} {effect:?}"
        );
    }
}

#[test]
fn a_write_from_60_to_10_is_judged_by_what_is_read_back() {
    for (action, write, reads, expected) in [
        (Set, WRITTEN, Ok(10), Status::Changed),
        (Set, WRITTEN, Ok(8), Status::Failed),
        (Set, WRITTEN, Err(REFUSED), Status::Unknown),
        (Set, None, Ok(60), Status::Drift),
        (Set, Some(Err(MISSING)), Ok(60), Status::Unsupported),
        (Set, Some(Err(BUSY)), Ok(60), Status::Failed),
        (Set, Some(Err(REFUSED)), Ok(60), Status::Failed),
        (Set, Some(Err(REFUSED)), Ok(10), Status::Failed),
        (Restore, WRITTEN, Ok(10), Status::Restored),
        (Restore, WRITTEN, Ok(60), Status::Failed),
        (Restore, WRITTEN, Err(MISSING), Status::Pending),
        (Restore, Some(Err(BUSY)), Ok(60), Status::Pending),
    ] {
        let change = change(&examples::sysctl(), action, "60", "10");
        let after = AfterWrite::new(write, reads.map(Value::new));
        assert_eq!(
            status(&change, &after),
            Some(expected),
            "{action:?} {after:?}"
        );
    }
}

#[test]
fn a_knob_that_read_right_before_is_judged_by_its_write() {
    for (action, write, expected) in [
        (Set, WRITTEN, Status::Ok),
        (Restore, WRITTEN, Status::Ok),
        (Renew, WRITTEN, Status::Changed),
        (Renew, Some(Err(BUSY)), Status::Failed),
    ] {
        let change = change(&examples::sysctl(), action, "10", "10");
        let after = AfterWrite::new(write, Ok(Value::new(10)));
        assert_eq!(
            status(&change, &after),
            Some(expected),
            "{action:?} {after:?}"
        );
    }
}

#[test]
fn an_undo_that_reads_right_is_pending_while_its_pages_are_in_use() {
    let change = change(&examples::pool(), Restore, "512", "0");
    let mut after = AfterWrite::new(WRITTEN, Ok(Value::new(0)));
    after.unfinished_undo = Some("in use".to_owned());
    assert_eq!(
        write(&change, &after),
        WriteResult::Pending("in use".to_owned())
    );
}

#[test]
fn a_companion_that_held_1() {
    use WriteResult::{ChangedByKernel, Restored, StaleCompanion, Unremarkable};
    for (action, wanted, reads, expected) in [
        (RecordOnly, "1", "1", Unremarkable),
        (RecordOnly, "1", "2", ChangedByKernel),
        (RecordOnly, "1", "absent", Unremarkable),
        (Preserve, "1", "1", Unremarkable),
        (HandOver, "0", "0", Restored),
        (HandOver, "0", "2", ChangedByKernel),
        (Restore, "0", "0", Restored),
        // A tunable has gone with its governor, or a folder of ours holds other files now.
        (Restore, "0", "absent", StaleCompanion),
        (Restore, "absent", "1", StaleCompanion),
    ] {
        let mut change = change(&examples::sysctl(), action, "1", wanted);
        change.seen.cause.companion = true;
        let after = AfterWrite::new(WRITTEN, Ok(examples::value(reads)));
        assert_eq!(
            write(&change, &after),
            expected,
            "{action:?} to {wanted} reads {reads}"
        );
    }
}
