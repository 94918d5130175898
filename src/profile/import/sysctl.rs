//! The lines of sysctl.d files, and those of TuneD's `[sysctl]`.

use wildmatch::WildMatch;

use super::draft::Draft;
use super::omission::OmissionKind;
use super::translation::{Translation, bounded};
use crate::config::key_value::KeyValue;
use crate::config::saved::SavedFile;
use crate::config::sysctl_d;
use crate::config::tuned;
use crate::knob::{Syntax, SysctlKey, SysctlPattern};
use crate::profile::writing::literal;
use crate::target::Key;
use crate::tuners::{KEEP_SYSCTL, means_keep};

/// Why a key is dead, and the keys that it is said of.
const DEAD: [(&str, &[&str]); 3] = [
    (
        "it left /proc/sys in Linux 5.13, and dgx-tune writes nothing in debugfs",
        &[
            "kernel.sched_latency_ns",
            "kernel.sched_min_granularity_ns",
            "kernel.sched_wakeup_granularity_ns",
            "kernel.sched_migration_cost_ns",
            "kernel.sched_nr_migrate",
            "kernel.sched_tunable_scaling",
            "kernel.sched_domain.*",
            "kernel.numa_balancing_scan_*",
        ],
    ),
    ("it was removed in Linux 4.12", &["net.ipv4.tcp_tw_recycle"]),
    (
        "no current kernel has this key",
        &[
            "kernel.exec-shield",
            "kernel.random.read_wakeup_threshold",
            "kernel.sched_compat_yield",
            "kernel.sched_migration_cost",
            "kernel.sched_shares_window_ns",
            "kernel.sched_time_avg_ms",
            "net.ipv4.ip_conntrack_max",
            "net.ipv4.netfilter.*",
            "net.ipv4.tcp_abc",
            "net.ipv4.tcp_frto_response",
            "net.ipv4.tcp_max_ssthresh",
            "net.ipv4.tcp_thin_dupack",
            "vm.block_dump",
            "vm.hugepages_treat_as_movable",
            "vm.nr_pdflush_threads",
        ],
    ),
];

pub(super) fn why_dead(name: &str) -> Option<&'static str> {
    for (why, patterns) in DEAD {
        if patterns.iter().any(|it| WildMatch::new(it).matches(name)) {
            return Some(why);
        }
    }
    None
}

pub(super) fn carry_tuned(line: &KeyValue, name: &str, value: &str, draft: &mut Draft) -> bool {
    if SysctlPattern::is_pattern(name) {
        let reason = "TuneD takes no glob in [sysctl]; a profile does, if one is meant";
        draft.omit(line, OmissionKind::Ignored, reason);
        return false;
    }
    let value = fields(value);
    let (_, plain) = tuned::split_operator(&value);
    carry(line, name, plain, &bounded(&value), draft)
}

/// `files` are in the order that they are applied.
pub(super) fn carry_files(files: &[SavedFile], draft: &mut Draft) {
    for (index, file) in files.iter().enumerate() {
        // Debian links sysctl.conf into sysctl.d.
        let mut later = files[index + 1..].iter();
        if later.any(|it| it.identity == file.identity) {
            continue;
        }
        draft.files.push(file.path.clone());
        let parsed = sysctl_d::parse(&file.path, &file.text);
        for line in &parsed.malformed {
            draft.omit(
                line,
                OmissionKind::Malformed,
                "it is no `name = value` line",
            );
        }
        let hider = sysctl_d::hider_of(file, files);
        let mut lines: Vec<&KeyValue> = parsed.assignments.iter().collect();
        lines.extend(&parsed.exclusions);
        lines.sort_by_key(|line| line.line);
        for line in lines {
            if let Some(hider) = hider {
                draft.overridden(line, &hider.path);
            } else if line.name.is_empty() && line.value.starts_with('-') {
                carry_exclusion(line, draft);
            } else {
                let value = fields(&line.value);
                carry(line, &line.name, &value, &literal(&value), draft);
            }
        }
    }
}

/// `-name` keeps every glob from that key, and takes back an earlier sysctl.d line for it.
fn carry_exclusion(line: &KeyValue, draft: &mut Draft) {
    let name = dotted_name(&line.value);
    if SysctlPattern::is_pattern(&name) {
        let reason = "only one whole key can be kept from the globs";
        return draft.omit(line, OmissionKind::Unsupported, reason);
    }
    // Only TuneD's lines have a section.
    let is_set_by_tuned = draft.carried.iter().any(|earlier| {
        !earlier.sources[0].section.is_empty() && earlier.translation.path.join(".") == name
    });
    if is_set_by_tuned {
        let reason = "the TuneD profile sets that key, so no glob does";
        return draft.omit(line, OmissionKind::Ignored, reason);
    }
    carry(line, &name, KEEP_SYSCTL, &literal(KEEP_SYSCTL), draft);
}

/// One blank between fields. The kernel stops reading at a ` ;`, so people put comments there.
fn fields(value: &str) -> String {
    let words = value.split_whitespace();
    let words: Vec<&str> = words.take_while(|word| !word.starts_with(';')).collect();
    words.join(" ")
}

/// A leading minus only says that a failure is to be ignored.
fn dotted_name(written: &str) -> String {
    SysctlKey::dotted(written.trim_start_matches('-'))
}

/// `request` is the right-hand side that asks for `value`.
fn carry(line: &KeyValue, name: &str, value: &str, request: &str, draft: &mut Draft) -> bool {
    let name = dotted_name(name);
    if let Some(reason) = why_dead(&name) {
        draft.omit(line, OmissionKind::DeadKey, reason);
        return false;
    }
    let path: Vec<&str> = if SysctlPattern::is_pattern(&name) {
        vec![&name]
    } else {
        name.split('.').collect()
    };
    let translation = Translation::new("sysctl", &path, request);
    let is_exclusion = line.name.is_empty();
    if means_keep(&Key::new(&name), value) && !is_exclusion {
        let reason = "in a profile, this word leaves the key as it is";
        draft.omit(line, OmissionKind::Unsupported, reason);
        return false;
    }
    // A key that is refused is the better reason.
    if let Some(reason) = why_garbled(&name, value)
        && (value.contains('\\') || draft.check(&translation).is_ok())
    {
        draft.omit(line, OmissionKind::Malformed, reason);
        return false;
    }
    draft.carry(line, translation)
}

/// A profile takes any text for a sysctl, so a slip in the file would show only at the apply.
fn why_garbled(name: &str, value: &str) -> Option<&'static str> {
    let syntax = name
        .parse::<SysctlKey>()
        .map_or(Syntax::Fields, |key| key.syntax());
    if value.is_empty() && syntax == Syntax::Fields {
        return Some("it has no value");
    }
    if value.contains('\\') {
        return Some("a backslash joins no lines here; write the value on one line");
    }
    if value.contains(['#', ';', '\'', '=', '<', '>', '$', '`', '%']) {
        return Some("the kernel would not take this value");
    }
    None
}
