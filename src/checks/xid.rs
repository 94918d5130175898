//! The driver's error reports, graded by the immediate action in NVIDIA's Xid catalogue.

use std::collections::BTreeMap;

use super::presence::recovery_asked_for;
use super::{Facts, Verdict};
use crate::host::nvml::RecoveryAction;
use crate::machine::inventory::LogLine;

/// The catalogue says to reset the GPU or restart the machine. 48 and 74 have procedures of their
/// own, which come to the same.
const NEED_A_RESET: [u32; 18] = [
    46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 151, 155, 156, 158,
];
/// It says to ignore these. 45 only follows another one, or a program that was killed.
const HARMLESS: [u32; 22] = [
    14, 37, 38, 43, 44, 45, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, 157, 160,
    161,
];
const CONTEXT_SWITCH_TIMEOUT: u32 = 109;
const NVLINK_5: std::ops::RangeInclusive<u32> = 144..=150;
const RECOVERY_ACTION_CHANGED: u32 = 154;

const REBOOT: &str = "drain its jobs, and reset the GPU or reboot; \
    if it returns, run nvidia-bug-report.sh";
const LOOK_UP: &str = "restart the program, and look the code up in NVIDIA's Xid catalogue; \
    13 and 31 are mostly a program's own fault";

/// A line such as `NVRM: Xid (PCI:0000:3b:00): 79, pid=..`. An NVSwitch's says `SXid`.
struct XidLine<'a> {
    is_from_switch: bool,
    device: &'a str,
    code: u32,
    message: &'a str,
}

impl<'a> XidLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (before, report) = line.split_once("Xid (")?;
        let (device, message) = report.split_once("):")?;
        let code = message.trim_start().split([',', ' ']).next()?;
        Some(Self {
            is_from_switch: before.ends_with('S'),
            device: device.trim_start_matches("PCI:"),
            code: code.parse().ok()?,
            message,
        })
    }

    fn evidence(&self) -> String {
        let kind = if self.is_from_switch { "SXid" } else { "Xid" };
        format!("{kind} {} on {}", self.code, self.device)
    }

    /// None if the line does not say. The last such word counts, since a program's name comes
    /// before it.
    fn is_fatal(&self) -> Option<bool> {
        for word in self.message.rsplit([',', ' ']) {
            match word {
                "Fatal" => return Some(true),
                "Nonfatal" | "Non-fatal" => return Some(false),
                _ => {}
            }
        }
        None
    }

    /// From `GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)`.
    fn recovery_action(&self) -> Option<RecoveryAction> {
        let (_, action) = self.message.rsplit_once(" to 0x")?;
        let number = u64::from_str_radix(action.split(' ').next()?, 16).ok()?;
        Some(RecoveryAction::numbered(number))
    }
}

pub(super) fn judge(facts: &Facts, lines: &[LogLine]) -> Option<Verdict> {
    let mut verdicts = vec![];
    let mut last_actions = BTreeMap::new();
    for LogLine { message, .. } in lines {
        let Some(xid) = XidLine::parse(message) else {
            verdicts.extend(fallen_off(message));
            continue;
        };
        if xid.code == RECOVERY_ACTION_CHANGED && !xid.is_from_switch {
            last_actions.insert(xid.device, xid);
        } else {
            verdicts.push(grade(facts, &xid).naming(&xid.evidence()));
        }
    }
    for xid in last_actions.values() {
        let action = xid.recovery_action().unwrap_or(RecoveryAction::Other);
        verdicts.push(match recovery_asked_for(action) {
            Some(verdict) => verdict.about(&xid.evidence()),
            None => Verdict::ok(format!("{}, which has recovered", xid.evidence())),
        });
    }
    Verdict::worst(verdicts)
}

fn fallen_off(message: &str) -> Option<Verdict> {
    if !message.contains("NVRM") || !message.contains("fallen off the bus") {
        return None;
    }
    let mut words = message.split([' ', '\\']);
    let address = words.find(|word| word.matches(':').count() >= 2);
    let device = address.unwrap_or("GPU").trim_end_matches(':');
    Some(Verdict::fail("it has fallen off the bus", REBOOT).about(device))
}

fn grade(facts: &Facts, xid: &XidLine) -> Verdict {
    let evidence = xid.evidence();
    let harmless = Verdict::ok(format!("{evidence}, which needs no action"));
    if xid.is_from_switch {
        return match xid.is_fatal() {
            Some(true) => Verdict::fail(evidence, REBOOT),
            Some(false) | None => Verdict::warn(evidence, "look it up in Fabric Manager's guide"),
        };
    }
    if NVLINK_5.contains(&xid.code) {
        return match xid.is_fatal() {
            Some(true) => Verdict::fail(evidence, REBOOT),
            Some(false) => harmless,
            None => Verdict::warn(evidence, LOOK_UP),
        };
    }
    // Desktop programs often raise this one.
    if xid.code == CONTEXT_SWITCH_TIMEOUT && facts.can_drive_a_display(xid.device) {
        return Verdict::warn(evidence, "restart the program; if it returns, reboot");
    }
    if NEED_A_RESET.contains(&xid.code) {
        Verdict::fail(evidence, REBOOT)
    } else if HARMLESS.contains(&xid.code) {
        harmless
    } else {
        Verdict::warn(evidence, LOOK_UP)
    }
}
