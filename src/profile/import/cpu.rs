//! TuneD's `[cpu]`.

use super::draft::Draft;
use super::omission::OmissionKind;
use super::plugins::unsupported;
use super::translation::Translation;
use crate::config::key_value::KeyValue;
use crate::config::tuned::Section;

const IDLE_STATES: &str =
    "TuneD asks the kernel for this latency; dgx-tune turns off slower idle states.";

pub(super) fn carry(section: &Section, line: &KeyValue, value: &str, draft: &mut Draft) -> bool {
    match line.name.as_str() {
        "governor" => first_choice(line, "governor", value, draft),
        "energy_performance_preference" => first_choice(line, "energy_preference", value, draft),
        "boost" => draft.carry(line, boost(value, Sense::Boost)),
        "no_turbo" => draft.carry(line, boost(value, Sense::NoTurbo)),
        "force_latency" => latency(line, value, draft),
        "pm_qos_resume_latency_us" => resume_latency(section, line, value, draft),
        _ => unsupported(line, draft),
    }
}

/// Of `a|b`, TuneD takes the first that the machine offers. A profile of ours names one.
fn first_choice(line: &KeyValue, key: &str, value: &str, draft: &mut Draft) -> bool {
    let mut choices = value.split('|').map(str::trim);
    while let Some(choice) = choices.next() {
        if draft.carry(
            &line.with_value(choice),
            Translation::text("cpu", &[key], choice),
        ) {
            omit_fallbacks(line, choice, choices, draft);
            return true;
        }
    }
    false
}

fn omit_fallbacks<'a>(
    line: &KeyValue,
    chosen: &str,
    fallbacks: impl Iterator<Item = &'a str>,
    draft: &mut Draft,
) {
    let reason = format!("TuneD falls back on this without `{chosen}`; a profile names one value");
    for fallback in fallbacks {
        draft.omit(
            &line.with_value(fallback),
            OmissionKind::Conditional,
            &reason,
        );
    }
}

/// What a switch that is on means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sense {
    Boost,
    NoTurbo,
}

pub(super) fn boost(value: &str, sense: Sense) -> Translation {
    let is_on = match value.to_lowercase().as_str() {
        "1" | "y" | "yes" | "t" | "true" | "on" | "enabled" => true,
        "0" | "n" | "no" | "f" | "false" | "off" | "disabled" => false,
        // Our reader says what is wrong with it.
        _ => return Translation::text("cpu", &["boost"], value),
    };
    let translation = Translation::new("cpu", &["boost"], is_on == (sense == Sense::Boost));
    match sense {
        Sense::Boost => translation,
        Sense::NoTurbo => translation.with_note("no_turbo is Intel's; this is for any CPU."),
    }
}

/// TuneD takes the first of `cstate.id:1|3` that gives a number of microseconds on the machine.
fn latency(line: &KeyValue, value: &str, draft: &mut Draft) -> bool {
    let mut choices = value.split('|').map(str::trim);
    while let Some(choice) = choices.next() {
        let part = line.with_value(choice);
        if choice.eq_ignore_ascii_case("none") {
            draft.omit(&part, OmissionKind::Ignored, "it sets no limit");
            return false;
        }
        if choice.starts_with("cstate.") {
            let reason = "TuneD prefers that idle state's latency, which differs between \
                          machines; to match it, set cpu.max_idle_latency_us to the number in \
                          its /sys/devices/system/cpu/cpu0/cpuidle/state*/latency";
            draft.omit(&part, OmissionKind::Conditional, reason);
            continue;
        }
        let translation = Translation::text("cpu", &["max_idle_latency_us"], choice);
        if draft.carry(&part, translation.with_note(IDLE_STATES)) {
            omit_fallbacks(line, choice, choices, draft);
            return true;
        }
    }
    false
}

/// To the kernel, `0` here means no limit, and `n/a` a limit of 0.
fn resume_latency(section: &Section, line: &KeyValue, value: &str, draft: &mut Draft) -> bool {
    if section.get("force_latency").is_some() {
        let reason = "a profile has one limit on idle latency, which force_latency gives";
        draft.omit(line, OmissionKind::Unsupported, reason);
        return false;
    }
    let mut choices = vec![];
    for choice in value.split('|') {
        choices.push(match choice.trim() {
            "0" => "none",
            "n/a" => "0",
            other => other,
        });
    }
    latency(line, &choices.join("|"), draft)
}
