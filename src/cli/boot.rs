//! `dgx-tune boot`: the stored target again, from fresh baselines.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::boot_wait::{BootRun, WaitFor};
use super::{Context, boot_round};
use crate::config::systemd::running;
use crate::engine::{Row, Status};
use crate::error::{Failure, FailureKind};
use crate::host::cause;
use crate::journal::{DeviceWait, Presence, Run};
use crate::report::{Exit, View};
use crate::target::{Key, Tuner};

/// A transient unit, which nothing is ordered after.
const WAITING_UNIT: &str = "dgx-tune-wait.service";
/// A unit may meet a prolog, a pod's apply or the waiting unit, which is no reason to fail.
const WAIT_FOR_LOCK: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct BootArgs {
    /// How long to wait for an interface, a module or a driver that is not there yet
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    wait_for_devices: u16,
    /// In the boot unit, how long dgx-tune-wait.service then goes on waiting, beside the workloads
    #[arg(long, value_name = "SECONDS", default_value_t = 1200)]
    background_wait: u16,
    /// Set only what this boot has not found so far
    #[arg(long, hide = true)]
    resume: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Caller {
    /// docker, kubelet and slurmd start only once it has ended.
    BootUnit,
    LateUnit,
    Other,
}

/// How a wait has ended that leaves something missing.
#[derive(Clone, Copy)]
enum Ending {
    RanOut(Duration),
    Other(&'static str),
}

pub fn run(context: &Context, args: &BootArgs) -> anyhow::Result<Exit> {
    let mut boot = BootRun::default();
    let begun = Instant::now();
    let caller = caller(context);
    if !args.resume {
        let patience = match caller {
            Caller::BootUnit | Caller::LateUnit => WAIT_FOR_LOCK,
            Caller::Other => Duration::ZERO,
        };
        // Signals are not held yet: a first round that was stopped has not finished.
        boot.add(boot_round::run(context, &[], patience)?, &[]);
        if boot.missing.is_empty() || boot.failure.is_some() {
            return Ok(report(context, boot));
        }
    }

    // An open GPU would keep a driver container from replacing the module.
    context.host.nvml.stop();
    let stop = context.hold_signals()?;
    let mut limit = Duration::from_secs(args.wait_for_devices.into());
    let mut wait_for = WaitFor::Everything;
    match caller {
        Caller::BootUnit => wait_for = WaitFor::Hardware,
        Caller::LateUnit => limit = Duration::ZERO,
        Caller::Other => {}
    }
    // The first round counts, so that the wait fits into the timeout of every version's unit.
    boot.wait(context, wait_for, begun + limit, &stop);

    if boot.missing.is_empty() {
        return Ok(report(context, boot));
    }
    let is_only_locked = match &boot.failure {
        Some(failure) => failure.kind == FailureKind::Locked,
        None => true,
    };
    if stop.load(Ordering::Relaxed) {
        leave_pending(context, &mut boot, Ending::Other("a signal ended the wait"));
    } else if caller != Caller::Other && args.background_wait > 0 && is_only_locked {
        hand_over(context, &mut boot, args.background_wait);
    } else if boot.failure.is_some() {
        leave_pending(context, &mut boot, Ending::Other("an error ended the wait"));
    } else {
        boot.failure = give_up_waiting(context, &mut boot).err();
        leave_pending(context, &mut boot, Ending::RanOut(limit));
    }
    Ok(report(context, boot))
}

fn caller(context: &Context) -> Caller {
    if running::is_in_unit(context.host, "self", "dgx-tune.service") == Ok(true) {
        Caller::BootUnit
    } else if running::is_in_unit(context.host, "self", "dgx-tune-late.service") == Ok(true) {
        Caller::LateUnit
    } else {
        Caller::Other
    }
}

/// Leaves the rest of the wait, and the verdict on what is missing, to a unit of its own.
fn hand_over(context: &Context, boot: &mut BootRun, seconds: u16) {
    boot.failure = start_waiting_unit(context, boot, seconds).err();
    if boot.failure.is_some() {
        leave_pending(context, boot, Ending::Other("nothing waits for it"));
        return;
    }
    drop_rows_of_the_missing(boot);
    boot.notes.push(format!(
        "Not there yet, and so not set: {}. {WAITING_UNIT} waits up to {seconds} s for that.",
        boot.missing_names()
    ));
}

fn start_waiting_unit(context: &Context, boot: &BootRun, seconds: u16) -> Result<(), Failure> {
    let host = context.host;
    let Some(program) = boot.choice.as_ref().and_then(|it| it.target.boot) else {
        return Ok(());
    };
    if running::started(host, WAITING_UNIT)?.is_some() {
        return Ok(());
    }
    let limit = format!("--wait-for-devices={seconds}");
    let command = [program.path(), "boot", "--resume", &limit];
    let description = "Tune the devices that come late";
    host.start_transient_service(WAITING_UNIT, description, &command)
        .map_err(|error| {
            Failure::new(
                FailureKind::Io,
                format!("cannot start {WAITING_UNIT}: {}", cause(&error)),
                format!("once all is there: {}", context.command("boot")),
            )
        })
}

/// From now on an apply accepts what is missing, and a clone goes by its own devices.
fn give_up_waiting(context: &Context, boot: &mut BootRun) -> Result<(), Failure> {
    let _lock = context.wait_for_lock(Run::Boot, WAIT_FOR_LOCK, &AtomicBool::new(false))?;
    let mut journal = context.journal()?;
    for (key, presence) in journal.presence.iter_mut().flatten() {
        presence.is_awaited = false;
        if presence.wait == DeviceWait::Unconfirmed && boot.missing.remove(key).is_some() {
            presence.expected = presence.found;
            boot.notes.push(format!(
                "This clone has fewer devices for {key} than its original had."
            ));
        }
    }
    // A rollback may have removed the journal meanwhile.
    journal.save_and_clean_up(context.host)
}

fn leave_pending(context: &Context, boot: &mut BootRun, ending: Ending) {
    if boot.missing.is_empty() {
        return;
    }
    drop_rows_of_the_missing(boot);
    for (key, presence) in &boot.missing {
        let detail = match ending {
            Ending::RanOut(limit) => {
                format!(
                    "{} in {} s",
                    what_is_missing(key, presence),
                    limit.as_secs()
                )
            }
            Ending::Other(why) => format!("it is not yet set in full, and {why}"),
        };
        let row = Row::bare(key, Status::Pending).with_detail(detail);
        boot.rows.push(row);
    }
    // A GPU on the bus is always waited for.
    let mut apply = "apply";
    if boot.missing.keys().any(|key| key.tuner() == Tuner::Gpu) {
        apply = "apply --skip gpu";
    }
    boot.notes.push(format!(
        "Once it is there: {}. If it has gone for good: {}",
        context.command("boot"),
        context.command(apply)
    ));
}

fn what_is_missing(key: &Key, presence: &Presence) -> String {
    let Presence {
        expected, found, ..
    } = presence;
    if key.tuner() == Tuner::Gpu {
        "the GPU driver has not come".to_owned()
    } else if *found == 0 {
        "its interface, module or driver has not come".to_owned()
    } else {
        format!("only {found} of its {expected} devices have come")
    }
}

/// They would call unsupported, or unknown, what is only late.
fn drop_rows_of_the_missing(boot: &mut BootRun) {
    let keys: Vec<Key> = boot.missing.keys().cloned().collect();
    boot.rows.retain(|row| {
        let lacks_driver = row.tuner == Tuner::Gpu && row.status == Status::Unknown;
        let is_absent = lacks_driver || row.status == Status::Unsupported;
        !(is_absent && row.setting.is_within(&keys))
    });
}

fn report(context: &Context, boot: BootRun) -> Exit {
    let mut report = match &boot.choice {
        Some(choice) => context.report_on(choice, View::Done, boot.rows),
        None => context.report(View::Done, boot.rows),
    };
    report.notes.extend(boot.notes);
    report.failure = boot.failure;
    context.print(&report)
}
