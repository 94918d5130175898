//! What a knob's own value does not tell: whether it takes effect, and what undoing it would leave.

use super::{
    Fault, GpuKnob, Knob, ManagedFile, Syntax, SysctlKey, Value, clock_lock, gpu, nccl_block,
};
use crate::config::limits::{self, Limit};
use crate::host::{Host, decode};

/// Why a knob that reads right may still not do what was asked.
pub enum Effect {
    /// Writing it again may help.
    Lapsed(String),
    /// Another setting wins, whatever we write.
    Overruled(String),
    /// It holds, within a limit that is not ours to move.
    Limited(String),
}

impl Knob {
    pub fn effect(&self, host: &Host, value: &Value) -> Result<Option<Effect>, Fault> {
        match self {
            Self::Gpu { uuid, what } => Ok(what.effect(host, uuid, value)),
            Self::NcclBlock => nccl_block::effect(host),
            Self::File {
                file: file @ (ManagedFile::Limits | ManagedFile::EarlyLimits),
            } => Ok(overruled_limit(&limits::read(host)?, file.path())),
            Self::File {
                file: ManagedFile::Unit,
            } => missing_program(host, value),
            Self::Hugetlbfs { .. } if !host.is_beside_state(&self.path().unwrap_or_default()) => {
                Ok(Some(Effect::Limited(
                    "it is mounted only in this mount namespace, and ends with it".to_owned(),
                )))
            }
            Self::Sysctl { key, .. } => overruled_by_all(host, key, value),
            _ => Ok(None),
        }
    }

    /// Why `wanted` cannot be written over `now`. The kernel would take a short vector, or half of a bad one.
    pub fn objection(&self, host: &Host, now: &Value, wanted: &Value) -> Option<String> {
        if now != wanted
            && let Some(theirs) = self
                .wipes(wanted)
                .iter()
                .find_map(|lock| lock.owners_lock(host))
        {
            return Some(format!(
                "without persistence, the GPU would lose the clock cap that {} sets",
                theirs.unit
            ));
        }
        let Self::Sysctl { key, .. } = self else {
            return None;
        };
        if key.syntax() != Syntax::Fields {
            return None;
        }
        let fields = now.numbers()?.len();
        let text = wanted.text()?;
        let fits = wanted
            .numbers()
            .is_some_and(|numbers| numbers.len() == fields);
        let takes = if fields == 1 {
            "one whole number".to_owned()
        } else {
            format!("{fields} whole numbers")
        };
        (!fits).then(|| format!("{key} takes {takes}, but the profile gives `{text}`"))
    }

    /// Why rollback leaves this knob as it is rather than write `baseline`.
    pub fn reason_to_keep(&self, host: &Host, baseline: &Value) -> Option<&'static str> {
        match self {
            Self::Module { .. } => Some("a module is never unloaded; it goes at the next boot"),
            Self::Gpu {
                uuid,
                what: GpuKnob::Persistence,
            } if baseline.text() == Some("0") && gpu::has_numa_memory(host, uuid) => {
                Some("persistence stays on: turning it off would take the GPU's memory offline")
            }
            _ => None,
        }
    }

    fn owners_lock(&self, host: &Host) -> Option<clock_lock::OwnersLock> {
        let Self::Gpu {
            uuid,
            what: GpuKnob::LockedClocks,
        } = self
        else {
            return None;
        };
        clock_lock::owners_lock(host, host.nvml.find(uuid).ok()?)
    }

    /// Whether it may hold a clock lock of someone else's that nothing tells of.
    pub fn may_hide_a_lock(&self, host: &Host) -> bool {
        self.is_blind() && self.owners_lock(host).is_none()
    }

    /// What the knob is left with, where that is more than `value` says.
    pub fn left_after_undo(&self, host: &Host, value: &Value) -> Option<String> {
        let theirs = self.owners_lock(host).filter(|_| *value == Value::Absent)?;
        Some(format!(
            "the clock is locked to {}, as {} sets it",
            theirs.range, theirs.unit
        ))
    }

    /// What a plan must say beforehand about undoing a write over `now`.
    pub fn caveat(&self, host: &Host, now: &Value) -> Option<String> {
        let inexact = match self {
            Self::Gpu {
                what: GpuKnob::LockedClocks,
                ..
            } => match self.owners_lock(host) {
                Some(theirs) => {
                    return Some(format!(
                        "it never goes above the {} of {}, which undo puts back",
                        theirs.range.max, theirs.unit
                    ));
                }
                None => "a lock cannot be read back, so undo is a reset",
            },
            Self::Gpu {
                what: GpuKnob::Persistence,
                ..
            } if now.text() == Some("1") => {
                "the GPU then forgets its power limit and compute mode, until a rollback puts them back"
            }
            Self::MaxFrequency { .. } => {
                "undo writes back the limit seen now, which heat may have lowered"
            }
            Self::Pool(pool)
                if now.parse::<u64>().is_some_and(|pages| pages > 0)
                    && pool.page.kib() >= 1 << 19 =>
            {
                "giant pages that are freed may not be granted again"
            }
            Self::Sysctl { key, .. } => match key.name() {
                "vm.min_free_kbytes" => {
                    "the kernel keeps any written value as a hidden floor until reboot"
                }
                "net.ipv4.tcp_congestion_control" => {
                    "the algorithm stays loaded and open to all users until reboot"
                }
                _ => return None,
            },
            _ => {
                return self
                    .reason_to_keep(host, now)
                    .map(|why| format!("on rollback, {why}"));
            }
        };
        Some(inexact.to_owned())
    }

    /// What is still to happen after the knob has been put back.
    pub fn unfinished_undo(&self, host: &Host) -> Option<String> {
        let Self::Pool(pool) = self else { return None };
        match pool.unreleased(host) {
            Ok(0) => None,
            Ok(pages) => Some(format!(
                "{pages} pages are in use; their release is pending until their programs exit"
            )),
            Err(unreadable) => Some(unreadable.to_string()),
        }
    }
}

/// systemd skips the unit without a word if its program has gone. An image may be given the program later.
fn missing_program(host: &Host, unit: &Value) -> Result<Option<Effect>, Fault> {
    let text = decode(
        unit.content()
            .and_then(|unit| unit.bytes.as_deref())
            .unwrap_or_default(),
    );
    let Some(program) = text
        .lines()
        .find_map(|line| line.strip_prefix("ConditionFileIsExecutable="))
    else {
        return Ok(None);
    };
    let is_missing = host.lacks_program(program)?;
    Ok(is_missing.then(|| Effect::Overruled(format!("it runs {program}, which is gone"))))
}

/// For these keys the kernel uses the larger of the interface's value and `all`.
fn overruled_by_all(host: &Host, key: &SysctlKey, value: &Value) -> Result<Option<Effect>, Fault> {
    let Some((folder @ "net.ipv4.conf", interface, setting)) = key.by_interface() else {
        return Ok(None);
    };
    if ["all", "default"].contains(&interface)
        || !["rp_filter", "arp_ignore", "arp_announce", "arp_filter"].contains(&setting)
    {
        return Ok(None);
    }
    let Some(all) = SysctlKey::for_interface(folder, "all", setting) else {
        return Ok(None);
    };
    match (host.parsed::<i64>(&all.path())?, value.parse()) {
        (Some(effective), Some(own)) if effective > own => Ok(Some(Effect::Overruled(format!(
            "the effective value is {effective}, from {all}"
        )))),
        _ => Ok(None),
    }
}

/// pam_limits takes the last line for a domain, and a line for a user or a group over one for `*`.
fn overruled_limit(all: &[Limit], our_file: &str) -> Option<Effect> {
    let mut exception = None;
    for ours in all.iter().filter(|line| line.file == our_file) {
        let last = all
            .iter()
            .rfind(|line| line.sets(&ours.domain, ours.side, &ours.item))?;
        if last.amount != ours.amount {
            let Limit { item, amount, .. } = last;
            return Some(Effect::Overruled(format!(
                "{} sets {item} to {amount} after our file, and wins",
                last.source()
            )));
        }
        exception = exception.or(all.iter().find(|line| {
            !["*", "root"].contains(&line.domain.as_str())
                && line.item == ours.item
                && line.amount < ours.amount
        }));
    }
    exception.map(|line| {
        Effect::Limited(format!(
            "{} gives {} a lower {}",
            line.source(),
            line.domain,
            line.item
        ))
    })
}
