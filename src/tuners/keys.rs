//! What the reader of a profile asks about a key, whichever section it is in.

use super::field::{self, Field, Form};
use super::{Written, cpu, fields, gpu, open_section, sysctl, sysctl_policy, variables, yields_to};
use crate::error::Invalid;
use crate::knob::kinds::twins::Pair;
use crate::machine::Machine;
use crate::target::{Key, Rule, Tuner};

/// The one key for what a profile wrote at `path` in a section, however it was spelt.
pub fn key(section: Tuner, path: &[&str], machine: &Machine) -> Result<Key, Invalid> {
    if path.is_empty() {
        return Ok(section.into());
    }
    if section == Tuner::Sysctl {
        return sysctl::key(path, machine);
    }
    if section == Tuner::Env {
        return variables::key(path);
    }
    if section == Tuner::Services {
        return super::services::key(path, machine);
    }
    if let Some(open) = open_section(section) {
        return (open.key)(path);
    }
    let fields = fields(section);
    // `[gpu.0] power_limit` is `gpu.power_limit.0`.
    if section == Tuner::Gpu
        && let [gpu, name] = *path
        && fields.iter().any(|field| field.name == name)
    {
        return field::key(section, fields, &[name, gpu]);
    }
    field::key(section, fields, path)
}

/// A value in its canonical spelling.
pub fn value(key: &Key, written: &Written) -> Result<String, Invalid> {
    let section = key.tuner();
    if section == Tuner::Sysctl {
        sysctl::value(key, written)
    } else if section == Tuner::Env {
        variables::value(key, written)
    } else if let Some(open) = open_section(section) {
        (open.value)(key, written)
    } else {
        field::value(fields(section), key, &written.to_string())
    }
}

/// Whether `at_least` and `at_most` mean something for it.
pub fn is_ordered(key: &Key, value: &str) -> bool {
    if key.tuner() == Tuner::Sysctl {
        return sysctl::is_ordered(key, value);
    }
    if let Some(open) = open_section(key.tuner()) {
        return (open.is_ordered)(key);
    }
    field_of(key).is_some_and(|field| field.ordered)
}

/// The keys in earlier layers that a rule for `key` replaces: itself, and its other names.
pub fn replaced_by(key: &Key) -> Vec<Key> {
    if let Some(pair) = Pair::of(key) {
        return pair.names().map(Key::new).into();
    }
    let Some(variable) = key.below("env") else {
        return vec![key.clone()];
    };
    let names = yields_to(variable).into_iter();
    names.map(|name| Key::new(format!("env.{name}"))).collect()
}

/// The setting for the whole machine that `key` is or narrows, such as `gpu.power_limit` for
/// `gpu.power_limit.H100`.
pub fn narrowable(key: &Key) -> Option<Key> {
    let field = field_of(key)?;
    matches!(field.form, Form::Narrowable(_)).then(|| key_of(key.tuner(), field))
}

/// Whether there can be rules below `key`, as `hugepages.pools.2MiB` is below `hugepages.pools`.
pub fn has_parts(key: &Key) -> bool {
    key.part().is_none() && field_of(key).is_some_and(Field::has_parts)
}

/// For two parts of one setting: whether `key` could win over `other` in one layer, on some
/// machine, by being the closer name of a GPU, a core or a device that has both.
pub fn may_be_closer(key: &Key, other: &Key) -> bool {
    let Some((part, other_part)) = key.part().zip(other.part()) else {
        return key.part().is_some();
    };
    if key.tuner() == Tuner::Gpu {
        gpu::may_be_closer(part, other_part)
    } else if key.tuner() == Tuner::Cpu {
        cpu::is_model(part) && !cpu::is_model(other_part)
    } else {
        true
    }
}

/// Whether it is written to a file that the kernel, a module or a service reads as it starts.
pub fn needs_restart(key: &Key) -> bool {
    match key.tuner() {
        Tuner::Cmdline | Tuner::Modprobe | Tuner::Services | Tuner::Systemd | Tuner::Boot => true,
        Tuner::Memory => ["memory.floor", "memory.protect"].contains(&key.field()),
        Tuner::Cpu | Tuner::Numa | Tuner::Hugepages | Tuner::Sysctl | Tuner::Gpu => false,
        Tuner::Env | Tuner::Devices | Tuner::Expect => false,
    }
}

/// Whether a list of names at this key switches each of them on.
pub fn is_name_list(key: &Key) -> bool {
    let is_list = field_of(key).is_some_and(|field| matches!(field.form, Form::NameList(..)));
    is_list && key.part().is_none()
}

/// Every key that is the same on all machines.
pub fn fixed_keys() -> Vec<Key> {
    let mut keys = vec![];
    for section in Tuner::SECTIONS {
        keys.extend(fields(section).iter().map(|field| key_of(section, field)));
    }
    keys.extend(Tuner::SECTIONS.map(Key::from));
    keys
}

/// Whether this version understands all of a stored rule.
pub(super) fn is_known(rule: &Rule) -> bool {
    if !rule.unknown.is_empty() {
        return false;
    }
    let path: Vec<&str> = rule.key.split('.').collect();
    let section = rule.key.tuner();
    match section {
        Tuner::Sysctl => sysctl_policy::AREAS.contains(&path[0]),
        Tuner::Env => path.len() == 2,
        Tuner::Expect | Tuner::Boot => false,
        Tuner::Cmdline | Tuner::Modprobe | Tuner::Services => {
            let written = Written::Text(rule.value.clone());
            open_section(section).is_some_and(|open| {
                (open.key)(&path[1..]).is_ok_and(|key| key == rule.key)
                    && (open.value)(&rule.key, &written).is_ok()
            })
        }
        Tuner::Cpu
        | Tuner::Numa
        | Tuner::Hugepages
        | Tuner::Gpu
        | Tuner::Devices
        | Tuner::Memory
        | Tuner::Systemd => {
            let fields = fields(section);
            field::key(section, fields, &path[1..]).is_ok_and(|key| key == rule.key)
                && field::value(fields, &rule.key, &rule.value).is_ok()
        }
    }
}

fn field_of(key: &Key) -> Option<&'static Field> {
    field::find(fields(key.tuner()), key)
}

fn key_of(section: Tuner, field: &Field) -> Key {
    Key::new(format!("{}.{}", section.name(), field.name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::About;

    #[test]
    fn a_stored_rule_is_known_only_if_its_field_would_take_it() {
        for (key, value, expected) in [
            ("cpu.governor", "performance", true),
            ("cpu.governor", "newer", false),
            ("cpu.governor.X925", "performance", false),
            ("cpu.newer", "true", false),
            ("gpu.power_limit.H100", "450 W", true),
            ("hugepages.pools.2MiB", "512", true),
            ("hugepages.pools", "512", false),
            ("vm.any_name", "1", true),
            ("newer.section", "1", false),
        ] {
            let mut rule = Rule::new(Key::new(key), About::default());
            rule.value = value.to_owned();
            assert_eq!(is_known(&rule), expected, "{key} = {value}");
        }
    }

    #[test]
    fn each_value_has_one_spelling() {
        for (key, written, expected) in [
            ("cpu.boost", " On ", "true"),
            ("cpu.energy_preference", "Balance-Power", "balance_power"),
            ("numa.balancing", "off", "0"),
            ("gpu.compute_mode.0", "KEEP", "keep"),
            ("devices.limits.memlock", "infinity", "unlimited"),
            ("net.ipv4.tcp_rmem", "0x10\t 2", "16 2"),
        ] {
            let canonical = value(&Key::new(key), &Written::Text(written.to_owned()));
            assert_eq!(canonical.as_deref(), Ok(expected), "{key}");
        }
    }
}
