//! The options that a module declares, as modinfo lists them.

use std::ops::RangeInclusive;

use super::loaded::{number, switch};
use crate::config::modprobe_d::ModuleOption;
use crate::config::module_index;
use crate::host::{Host, cause};
use crate::knob::Fault;

/// The kernel takes these for every module.
const COMMON: [&str; 2] = ["dyndbg", "async_probe"];

/// Gives the options that the kernel would ignore. It fails on a value that does not fit its
/// option's type, since the module would then not load at all.
pub fn check(host: &Host, options: &[ModuleOption]) -> Result<Vec<ModuleOption>, Fault> {
    let installed = module_index::loadable(host)?;
    let mut ignored = vec![];
    for options in options.chunk_by(|a, b| a.module == b.module) {
        let Some(module) = installed.iter().find(|it| it.is(&options[0].module)) else {
            continue;
        };
        let types = entries(host, &module.name, "parmtype")?;
        let descriptions = entries(host, &module.name, "parm")?;
        for option in options {
            if let Some(kind) = find(&types, option) {
                require_fit(option, kind)?;
            } else if find(&descriptions, option).is_none() && !COMMON.contains(&&*option.name) {
                ignored.push(option.clone());
            }
        }
    }
    Ok(ignored)
}

fn entries(host: &Host, module: &str, field: &str) -> Result<Vec<String>, Fault> {
    host.module_info(module, field)
        .map_err(|error| Fault::Failed(cause(&error)))
}

/// Each entry is `name:text`.
fn find<'a>(entries: &'a [String], option: &ModuleOption) -> Option<&'a str> {
    for entry in entries {
        if let Some((name, text)) = entry.split_once(':')
            && name.replace('-', "_") == option.name
        {
            return Some(text);
        }
    }
    None
}

fn require_fit(option: &ModuleOption, kind: &str) -> Result<(), Fault> {
    let is_right = match kind.strip_prefix("array of ") {
        Some(kind) => option.value.split(',').all(|item| fits(item, kind)),
        None => fits(&option.value, kind),
    };
    if is_right {
        return Ok(());
    }
    Err(Fault::Failed(format!(
        "{} would not load with {option}, since that option is of the type {kind}; \
         correct the profile",
        option.module
    )))
}

/// Types other than the kernel's own can take anything.
fn fits(value: &str, kind: &str) -> bool {
    let range: RangeInclusive<i128> = match kind {
        "bool" | "invbool" | "bint" | "bool_enable_only" => return switch(value).is_some(),
        "byte" => 0..=u8::MAX.into(),
        "short" => i16::MIN.into()..=i16::MAX.into(),
        "ushort" => 0..=u16::MAX.into(),
        "int" => i32::MIN.into()..=i32::MAX.into(),
        "uint" | "hexint" => 0..=u32::MAX.into(),
        "long" => i64::MIN.into()..=i64::MAX.into(),
        "ulong" | "ullong" => 0..=u64::MAX.into(),
        _ => return true,
    };
    number(value).is_some_and(|number| range.contains(&number))
}
