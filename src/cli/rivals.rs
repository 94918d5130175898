//! What a text report says of the other owners: which of them win, and what to do about that.

use crate::engine::{Row, Status};
use crate::host::{Hints, shell_word};
use crate::knob::Value;
use crate::machine::OtherOwner;
use crate::report::Settings;
use crate::tuners::Rival;

/// Gives advice to those that win whenever they run.
pub fn advise(report: &mut Settings, hints: &Hints, ours: OurTuning) {
    for rival in &mut report.rivals {
        let wins = match rival.owner {
            OtherOwner::WinningLine | OtherOwner::Tuned | OtherOwner::GpuService => true,
            OtherOwner::FileRewriter => !ours.has_boot_unit,
            OtherOwner::LosingLine | OtherOwner::SysctlFile | OtherOwner::VendorUnit => false,
        };
        if wins {
            rival.advice = Some(advice(rival, hints, ours));
        }
    }
}

/// One that runs only before us has run again, if a knob has drifted to its value.
pub fn advise_on_drift(report: &mut Settings, hints: &Hints, ours: OurTuning) {
    for rival in &mut report.rivals {
        if report.settings.iter().any(|row| has_its_value(row, rival)) {
            rival.advice = Some(advice(rival, hints, ours));
        }
    }
}

#[derive(Clone, Copy)]
pub struct OurTuning {
    /// Whether our values have been written, so that `--skip` would leave them there.
    pub is_applied: bool,
    pub has_boot_unit: bool,
}

fn has_its_value(row: &Row, rival: &Rival) -> bool {
    let actual = row.actual.as_ref().and_then(|shown| shown.value.as_ref());
    row.status == Status::Drift
        && rival.settings.contains(&row.setting)
        && actual == Some(&Value::new(&rival.value))
}

fn advice(rival: &Rival, hints: &Hints, ours: OurTuning) -> String {
    let keys: Vec<&str> = rival.settings.iter().map(|key| &**key).collect();
    let keys = shell_word(&keys.join(","));
    let leave = if ours.is_applied {
        hints.own(&format!("rollback --only {keys}"))
    } else {
        format!("apply with --skip {keys}")
    };
    // A plain rollback would call a value that they have written a conflict.
    let keep_theirs = hints.own(&format!("rollback --forget --only {keys}"));
    let disable = format!("systemctl disable --now {}", shell_word(&rival.source));
    match rival.owner {
        OtherOwner::WinningLine | OtherOwner::LosingLine => {
            format!("That line wins. Remove it, or leave the setting to it: {leave}")
        }
        OtherOwner::SysctlFile => format!(
            "That file may have been loaded again. Remove the line, or leave the setting to it: \
             {keep_theirs}"
        ),
        OtherOwner::VendorUnit => {
            format!("That unit may have run again. To leave the setting to it: {keep_theirs}")
        }
        OtherOwner::FileRewriter => format!(
            "dgx-tune's lines are then lost. To put them back at each boot: {}",
            hints.own("apply --persist")
        ),
        OtherOwner::Tuned => format!(
            "TuneD wins whenever it starts. To stop it: {}",
            hints.other("systemctl disable --now tuned")
        ),
        OtherOwner::GpuService if rival.is_clock_cap() => lift_cap(rival, hints, disable),
        OtherOwner::GpuService => format!(
            "It wins whenever it starts. To stop it: {}",
            hints.other(&disable)
        ),
    }
}

fn lift_cap(rival: &Rival, hints: &Hints, disable: String) -> String {
    let lift = hints.others(&[disable, "nvidia-smi -rgc".to_owned()]);
    let mut advice = format!(
        "That cap is never exceeded, and may be there to prevent power-offs. To lift it: {lift}"
    );
    if !rival.settings.is_empty() {
        advice += "\nThen apply again, since that reset also ends any lock of the profile.";
    }
    advice
}
