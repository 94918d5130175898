//! One file a subsystem: its profile section and the machine's facts give settings.
//!
//! A tuner describes. It does not write, and it does not know about the journal.

mod boot;
mod cpu;
mod devices;
mod env;
mod field;
mod gpu;
mod hugepages;
mod limits;
mod numa;
mod rivals;
mod secrets;
mod survey;
mod sysctl;
mod sysctl_policy;
mod variables;

use crate::error::Invalid;
use crate::host::Reading;
use crate::knob::kinds::twins::Pair;
use crate::machine::Machine;
use crate::target::{Key, Request, Rule, Scope, Setting, Target, Tuner};
use field::Field;

pub use env::{job_variables, variables};
pub use field::{Switch, Written};
pub use rivals::{Rival, rivals};
pub use secrets::{is_secret, require_publishable};
pub use survey::survey;
pub use sysctl_policy::settable;
pub use variables::{nccl_doubt, yields_to};

pub fn fields(tuner: Tuner) -> &'static [Field] {
    match tuner {
        Tuner::Cpu => cpu::FIELDS,
        Tuner::Numa => numa::FIELDS,
        Tuner::Hugepages => hugepages::FIELDS,
        Tuner::Gpu => gpu::FIELDS,
        Tuner::Devices => devices::FIELDS,
        Tuner::Sysctl | Tuner::Env | Tuner::Boot => &[],
    }
}

/// What `target` asks of this machine. A tuner outside `scope` does not even look.
pub fn settings(target: &Target, machine: &Machine, scope: &Scope) -> Vec<Setting> {
    // A rule that a later version stored must not pass for checked, or for one of ours with a similar name.
    let mut known = target.clone();
    let unknown: Vec<Rule> = known.rules.extract_if(.., |rule| !is_known(rule)).collect();
    let target = &known;
    let asked = |tuner: &Tuner| {
        target.of(*tuner).any(|rule| {
            scope.includes(&rule.key) || *tuner == Tuner::Env || *tuner == Tuner::Devices
        })
    };
    let of = |tuner| match tuner {
        Tuner::Cpu => cpu::settings(target, machine),
        Tuner::Numa => numa::settings(target),
        Tuner::Hugepages => hugepages::settings(target, machine),
        Tuner::Sysctl => sysctl::settings(target, machine),
        Tuner::Gpu => gpu::settings(target, machine),
        Tuner::Env => env::settings(target, machine),
        Tuner::Devices => devices::settings(target, machine),
        Tuner::Boot => vec![],
    };
    let mut settings: Vec<Setting> = Tuner::SECTIONS
        .into_iter()
        .filter(asked)
        .flat_map(of)
        .collect();
    settings.extend(boot::settings(target, machine));
    for rule in &unknown {
        let why = "this dgx-tune does not know this stored setting; upgrade it, or apply the profile again";
        settings.push(Setting::new(rule, Request::Unknown(why.to_owned())));
    }
    // A setting outside the scope can still keep a file within it from being written.
    settings.retain(|setting| {
        scope.includes(&setting.key)
            || (setting.is_undecided()
                && setting
                    .key
                    .shared_file()
                    .is_some_and(|file| scope.includes(&file)))
    });
    settings
}

fn is_known(rule: &Rule) -> bool {
    let path: Vec<&str> = rule.key.split('.').collect();
    let section = rule.key.tuner();
    let has_key = match section {
        Tuner::Sysctl => sysctl_policy::AREAS.contains(&path[0]),
        Tuner::Env => path.len() == 2,
        Tuner::Boot => false,
        Tuner::Cpu | Tuner::Numa | Tuner::Hugepages | Tuner::Gpu | Tuner::Devices => {
            field::key(section, fields(section), &path[1..]).is_ok_and(|key| key == rule.key)
                && field::value(
                    fields(section),
                    &rule.key,
                    &Written::Text(rule.value.clone()),
                )
                .is_ok()
        }
    };
    has_key && rule.unknown.is_empty()
}

/// What is allowed, but probably not meant.
pub fn warnings(target: &Target, machine: &Machine) -> Vec<String> {
    [
        env::warnings(target, machine),
        gpu::warnings(target),
        sysctl::warnings(target, machine),
    ]
    .concat()
}

/// The one key for what a profile wrote at `path` in a section, however it was spelt.
pub fn key(section: Tuner, path: &[&str], machine: &Machine) -> Result<Key, Invalid> {
    match (section, path) {
        (_, []) => Ok(section.into()),
        (Tuner::Sysctl, _) => sysctl::key(path, machine),
        (Tuner::Env, _) => variables::key(path),
        (Tuner::Gpu, [gpu, name]) if gpu::FIELDS.iter().any(|field| field.name == *name) => {
            key(section, &[name, gpu], machine)
        }
        _ => field::key(section, fields(section), path),
    }
}

/// A value in its canonical spelling.
pub fn value(key: &Key, written: &Written) -> Result<String, Invalid> {
    match key.tuner() {
        Tuner::Sysctl => sysctl::value(key, written),
        Tuner::Env => variables::value(key, written),
        tuner => field::value(fields(tuner), key, written),
    }
}

/// Whether `at_least` and `at_most` mean something for it.
pub fn is_ordered(key: &Key, value: &str) -> bool {
    match key.tuner() {
        Tuner::Sysctl => sysctl::is_ordered(key, value),
        tuner => field::find(fields(tuner), key).is_some_and(|field| field.ordered),
    }
}

/// The keys in earlier layers that a rule for `key` takes the place of: itself, and its other names.
pub fn replaced_by(key: &Key) -> Vec<Key> {
    if let Some(pair) = Pair::of(key) {
        return pair.names().map(Key::new).into();
    }
    match key.below("env") {
        Some(name) => yields_to(name)
            .into_iter()
            .map(|name| Key::new(format!("env.{name}")))
            .collect(),
        None => vec![key.clone()],
    }
}

/// The setting for the whole machine that `key` is, or narrows: `gpu.power_limit` for `gpu.power_limit.H100`.
pub fn narrowable(key: &Key) -> Option<Key> {
    let field = field::find(fields(key.tuner()), key).filter(|field| field.can_be_narrowed())?;
    Some(Key::new(format!("{}.{}", key.tuner().name(), field.name)))
}

/// Whether a list of names at this key switches each of them on.
pub fn is_name_list(key: &Key) -> bool {
    &**key == devices::MODULES
}

/// Every key that is the same on all machines.
pub fn fixed_keys() -> Vec<Key> {
    let of = |tuner: Tuner| {
        fields(tuner)
            .iter()
            .map(move |field| Key::new(format!("{}.{}", tuner.name(), field.name)))
    };
    Tuner::SECTIONS
        .into_iter()
        .flat_map(of)
        .chain(Tuner::SECTIONS.map(Key::from))
        .collect()
}

/// One setting for each aim, or a single one that says why the machine has none.
fn each(rule: &Rule, aims: impl IntoIterator<Item = Request>, lacking: &str) -> Vec<Setting> {
    let settings: Vec<Setting> = aims
        .into_iter()
        .map(|aim| Setting::new(rule, aim))
        .collect();
    if settings.is_empty() {
        vec![Setting::new(rule, Request::Unsupported(lacking.to_owned()))]
    } else {
        settings
    }
}

/// The settings of each rule. A rule whose facts cannot be read is unknown, and does not stop the others.
fn by_rule<'a>(
    rules: impl Iterator<Item = &'a Rule>,
    of: impl Fn(&Rule) -> Reading<Vec<Setting>>,
) -> Vec<Setting> {
    let mut settings = vec![];
    for rule in rules {
        match of(rule) {
            Ok(own) => settings.extend(own),
            Err(unreadable) => settings.push(Setting::new(rule, unreadable.into())),
        }
    }
    settings
}

/// Hands `make` the rule's value as its type. Only an edited journal holds one that does not parse.
fn typed<T>(rule: &Rule, make: impl FnOnce(T) -> Reading<Vec<Setting>>) -> Reading<Vec<Setting>>
where
    T: std::str::FromStr<Err = Invalid>,
{
    rule.value.parse().map_or_else(
        |invalid| Ok(vec![Setting::new(rule, Request::Refused(invalid))]),
        make,
    )
}
