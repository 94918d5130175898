//! Governor, idle states, boost, energy preference, frequency caps and prefetchers.

use super::field::{Field, Switch, canonical, one_of};
use super::{each, typed};
use crate::engine::{Aim, Setting};
use crate::error::Invalid;
use crate::journal::{Rule, Target};
use crate::knob::{Knob, Tuner, Value};
use crate::machine::{Machine, Policy};
use crate::units::{Megahertz, Microseconds};

const GOVERNORS: &[&str] = &["performance", "powersave", "schedutil", "ondemand", "conservative", "userspace"];
// The kernel also takes `default`, but reads it back as another word.
const PREFERENCES: &[&str] = &["performance", "balance_performance", "balance_power", "power"];
const CORE_TYPES: &[&str] = &["performance", "efficiency", "X925", "A725"];
const NO_CPUFREQ: &str = "this machine has no cpufreq";

pub const FIELDS: &[Field] = &[
    Field::new("governor", |text| one_of("a governor", text, GOVERNORS)),
    Field::new("max_idle_latency_us", canonical::<Microseconds>),
    Field::new("boost", canonical::<Switch>),
    Field::new("energy_preference", |text| one_of("an energy preference", text, PREFERENCES)),
    Field::new("prefetch", canonical::<Switch>),
    Field::new("max_frequency", canonical::<Megahertz>)
        .ordered()
        .or_for_each(|text| one_of("a core type", text, CORE_TYPES)),
];

pub fn settings(target: &Target, machine: &Machine) -> Vec<Setting> {
    let of = |rule: &Rule| match &*rule.key {
        "cpu.governor" => governor(rule, machine),
        "cpu.max_idle_latency_us" => typed(rule, |limit| idle_states(rule, limit, machine)),
        "cpu.boost" => typed(rule, |Switch(on)| {
            let aim = |knob| Aim::Set(Knob::clone(&knob), Value::new(u8::from(on != (knob == Knob::NoTurbo))));
            each(rule, machine.boost_switches().into_iter().map(aim), "this machine has no boost switch")
        }),
        "cpu.energy_preference" => {
            let knobs = machine.policy_ids().into_iter().map(|policy| Knob::EnergyPreference { policy });
            let offered = knobs.filter(|knob| knob.path().is_some_and(|path| machine.has(&path)));
            each(
                rule,
                offered.map(|knob| Aim::Set(knob, Value::new(&rule.value))),
                "these CPUs have no energy preference",
            )
        }
        "cpu.prefetch" => typed(rule, |Switch(on)| {
            let aims = machine.prefetchers().into_iter().map(|knob| Aim::Set(knob, Value::new(u8::from(on))));
            each(rule, aims, "this kernel has no prefetch_control")
        }),
        _ => typed(rule, |cap| {
            let own = machine
                .policies()
                .iter()
                .filter(|policy| cap_for(policy, target, machine).is_some_and(|it| it.key == rule.key));
            each(
                rule,
                own.map(|policy| frequency_cap(policy.id, cap, machine)),
                "no cpufreq policy is left for this cap",
            )
        }),
    };
    target.of(Tuner::Cpu).flat_map(of).collect()
}

fn governor(rule: &Rule, machine: &Machine) -> Vec<Setting> {
    // A machine has one cpufreq driver, so all of its policies offer the same governors.
    let policies = machine.policy_ids();
    let offered = policies.iter().find_map(|policy| machine.policy_text(*policy, "scaling_available_governors"));
    let aim = |policy| match &offered {
        Some(offered) if !offered.split(' ').any(|name| name == rule.value) => {
            Aim::Unsupported(format!("the kernel offers only: {offered}"))
        }
        _ => Aim::Set(Knob::Governor { policy }, Value::new(&rule.value)),
    };
    each(rule, policies.into_iter().map(aim), NO_CPUFREQ)
}

fn idle_states(rule: &Rule, limit: Microseconds, machine: &Machine) -> Vec<Setting> {
    let states = machine.idle_states();
    if !states.is_empty() && states.iter().all(|state| state.exit_latency <= limit) {
        return vec![Setting::new(rule, Aim::Met("no idle state is slower to leave".to_owned()))];
    }
    let slow = states.into_iter().filter(|state| state.exit_latency > limit);
    each(
        rule,
        slow.filter_map(|state| Some(Aim::Set(machine.idle_switch(&state)?, Value::new(1)))),
        "this machine has no cpuidle states",
    )
}

/// The rule that names the policy's cores most closely: by design, by speed class, or not at all.
fn cap_for<'a>(policy: &Policy, target: &'a Target, machine: &Machine) -> Option<&'a Rule> {
    let types = machine.core_types();
    let rank = types.iter().position(|kind| !kind.cpus.is_disjoint(&policy.cpus));
    let names =
        [rank.and_then(|rank| types[rank].name), rank.map(|rank| if rank == 0 { "performance" } else { "efficiency" })];
    let own = names.into_iter().flatten().find_map(|name| target.rule(&format!("cpu.max_frequency.{name}")));
    own.or_else(|| target.rule("cpu.max_frequency"))
}

/// The highest frequency within the cap that the policy can read back.
fn frequency_cap(policy: u32, cap: Megahertz, machine: &Machine) -> Aim {
    let limit = |file| machine.policy_khz(policy, file).first().copied();
    if let Some(lowest) = limit("cpuinfo_min_freq").filter(|lowest| *lowest > cap.khz()) {
        let lowest = Megahertz::from_khz(lowest);
        let message = format!("policy{policy} runs at {lowest} or more, but the profile caps it at {cap}");
        return Aim::Refused(Invalid::new(message, format!("use at least \"{lowest}\"")));
    }
    let khz = cap.khz().min(limit("cpuinfo_max_freq").unwrap_or(u64::MAX));
    let steps = ["scaling_available_frequencies", "scaling_boost_frequencies"]
        .map(|file| machine.policy_khz(policy, file))
        .concat();
    Aim::Set(
        Knob::MaxFrequency { policy },
        Value::new(steps.into_iter().filter(|step| *step <= khz).max().unwrap_or(khz)),
    )
}
