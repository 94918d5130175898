//! Automatic NUMA balancing and zone reclaim. Both are bit masks to the kernel.

use super::field::{Field, Switch};
use crate::error::Invalid;
use crate::knob::{Knob, SysctlKey, Value};
use crate::target::{Request, Setting, Target};

pub const FIELDS: &[Field] = &[
    Field::new("balancing", |text| mask(text, 3)),
    Field::new("zone_reclaim_mode", |text| mask(text, 7)),
];

fn mask(text: &str, highest: u8) -> Result<String, Invalid> {
    let bits = text
        .parse()
        .map(|Switch(on)| u8::from(on))
        .ok()
        .or(text.parse().ok())
        .filter(|bits| *bits <= highest);
    bits.map(|bits| bits.to_string()).ok_or_else(|| {
        Invalid::new(
            format!("`{text}` is neither a switch nor a bit mask"),
            format!("write true, false or a number up to {highest}"),
        )
    })
}

pub fn settings(target: &Target) -> Vec<Setting> {
    let setting = |key: SysctlKey| {
        let rule = target.rule(key.name())?;
        Some(Setting::new(
            rule,
            Request::Set(
                Knob::from(crate::knob::kinds::sysctl::Sysctl { key, ifindex: None }),
                Value::new(&rule.value),
            ),
        ))
    };
    ["kernel.numa_balancing", "vm.zone_reclaim_mode"]
        .map(SysctlKey::builtin)
        .into_iter()
        .filter_map(setting)
        .collect()
}
