//! Governor, idle states, boost, energy preference, frequency caps and prefetchers.

use super::field::{Field, Switch, canonical, one_of};
use super::{by_rule, each, typed};
use crate::error::Invalid;
use crate::host::Reading;
use crate::knob::{Knob, Value};
use crate::machine::{CoreType, Machine, Policy};
use crate::target::{Request, Rule, Setting, Target, Tuner};
use crate::units::{Megahertz, Microseconds};

const GOVERNORS: &[&str] = &[
    "performance",
    "powersave",
    "schedutil",
    "ondemand",
    "conservative",
    "userspace",
];
// The kernel also takes `default`, but reads it back as another word.
const PREFERENCES: &[&str] = &[
    "performance",
    "balance_performance",
    "balance_power",
    "power",
];
const CORE_TYPES: &[&str] = &["performance", "efficiency", "X925", "A725"];
const NO_CPUFREQ: &str = "this machine has no cpufreq";

pub const FIELDS: &[Field] = &[
    Field::new("governor", |text| one_of("a governor", text, GOVERNORS)),
    Field::new("max_idle_latency_us", canonical::<Microseconds>),
    Field::new("boost", canonical::<Switch>),
    Field::new("energy_preference", |text| {
        one_of("an energy preference", text, PREFERENCES)
    }),
    Field::new("prefetch", canonical::<Switch>),
    Field::new("max_frequency", canonical::<Megahertz>)
        .ordered()
        .or_for_each(|text| one_of("a core type", text, CORE_TYPES)),
];

pub fn settings(target: &Target, machine: &Machine) -> Vec<Setting> {
    by_rule(target.of(Tuner::Cpu), |rule| match &*rule.key {
        "cpu.governor" => governor(rule, machine),
        "cpu.max_idle_latency_us" => typed(rule, |limit| idle_states(rule, limit, machine)),
        "cpu.boost" => typed(rule, |Switch(on)| {
            let aim = |knob| {
                Request::Set(
                    Knob::clone(&knob),
                    Value::new(u8::from(
                        on != (knob == Knob::from(crate::knob::kinds::no_turbo::NoTurbo {})),
                    )),
                )
            };
            Ok(each(
                rule,
                machine.boost_switches()?.into_iter().map(aim),
                "this machine has no boost switch",
            ))
        }),
        "cpu.energy_preference" => {
            let aims = machine
                .energy_preferences()?
                .into_iter()
                .map(|knob| Request::Set(knob, Value::new(&rule.value)));
            Ok(each(rule, aims, "these CPUs have no energy preference"))
        }
        "cpu.prefetch" => typed(rule, |Switch(on)| {
            let aims = machine
                .prefetchers()?
                .into_iter()
                .map(|knob| Request::Set(knob, Value::new(u8::from(on))));
            Ok(each(rule, aims, "this kernel has no prefetch_control"))
        }),
        _ => typed(rule, |cap| {
            let mut aims = vec![];
            for policy in machine.policies()? {
                if cap_for(policy, target, machine.core_types()?)
                    .is_some_and(|own| own.key == rule.key)
                {
                    aims.push(frequency_cap(policy.id, cap, machine)?);
                }
            }
            Ok(each(rule, aims, "no cpufreq policy is left for this cap"))
        }),
    })
}

fn governor(rule: &Rule, machine: &Machine) -> Reading<Vec<Setting>> {
    // A machine has one cpufreq driver, so all of its policies offer the same governors.
    let policies = machine.policy_ids()?;
    let mut lists = policies
        .iter()
        .map(|policy| machine.policy_text(*policy, "scaling_available_governors"));
    let offered = lists.find_map(Result::transpose).transpose()?;
    let aim = |policy| match &offered {
        Some(offered) if !offered.split(' ').any(|name| name == rule.value) => {
            Request::Unsupported(format!("the kernel offers only: {offered}"))
        }
        _ => Request::Set(
            Knob::from(crate::knob::kinds::governor::Governor { policy }),
            Value::new(&rule.value),
        ),
    };
    Ok(each(rule, policies.into_iter().map(aim), NO_CPUFREQ))
}

fn idle_states(rule: &Rule, limit: Microseconds, machine: &Machine) -> Reading<Vec<Setting>> {
    let states = machine.idle_states()?;
    if !states.is_empty() && states.iter().all(|state| state.exit_latency <= limit) {
        return Ok(vec![Setting::new(
            rule,
            Request::Met("no idle state is slower to leave".to_owned()),
        )]);
    }
    let mut aims = vec![];
    for state in states.iter().filter(|state| state.exit_latency > limit) {
        aims.extend(
            machine
                .idle_switch(state)?
                .map(|knob| Request::Set(knob, Value::new(1))),
        );
    }
    Ok(each(rule, aims, "this machine has no cpuidle states"))
}

/// The rule for the policy's cores, which it may name by design, by speed class, or not at all.
fn cap_for<'a>(policy: &Policy, target: &'a Target, types: &[CoreType]) -> Option<&'a Rule> {
    let rank = types
        .iter()
        .position(|kind| !kind.cpus.is_disjoint(&policy.cpus));
    let names = [
        rank.and_then(|rank| types[rank].name),
        rank.map(|rank| {
            if rank == 0 {
                "performance"
            } else {
                "efficiency"
            }
        }),
    ];
    target.rule_for("cpu.max_frequency", names.into_iter().flatten())
}

/// The highest frequency within the cap that the policy can read back.
fn frequency_cap(policy: u32, cap: Megahertz, machine: &Machine) -> Reading<Request> {
    if let Some(&lowest) = machine.policy_khz(policy, "cpuinfo_min_freq")?.first()
        && lowest > cap.khz()
    {
        let lowest = Megahertz::from_khz(lowest);
        let message =
            format!("policy{policy} runs at {lowest} or more, but the profile caps it at {cap}");
        return Ok(Request::Refused(Invalid::new(
            message,
            format!("use at least \"{lowest}\""),
        )));
    }
    let khz = machine
        .policy_khz(policy, "cpuinfo_max_freq")?
        .into_iter()
        .fold(cap.khz(), u64::min);
    let mut steps = machine.policy_khz(policy, "scaling_available_frequencies")?;
    steps.extend(machine.policy_khz(policy, "scaling_boost_frequencies")?);
    let step = steps.into_iter().filter(|step| *step <= khz).max();
    Ok(Request::Set(
        Knob::from(crate::knob::kinds::max_frequency::MaxFrequency { policy }),
        Value::new(step.unwrap_or(khz)),
    ))
}
