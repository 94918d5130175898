//! The lines of sysctl.d files, and those of TuneD's `[sysctl]`.

use wildmatch::WildMatch;

use super::draft::Draft;
use super::omission::OmissionKind;
use super::proposal::{Proposal, bounded};
use crate::config::key_value::KeyValue;
use crate::config::saved::SavedFile;
use crate::config::sysctl_d;
use crate::config::tuned;
use crate::profile::writing::literal;

const WILDCARDS: [char; 3] = ['*', '?', '['];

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
    if name.contains(WILDCARDS) {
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
    let mut assignments = vec![];
    let mut exclusions = vec![];
    for (index, file) in files.iter().enumerate() {
        // Debian links sysctl.conf into sysctl.d.
        if files[index + 1..]
            .iter()
            .any(|it| it.identity == file.identity)
        {
            continue;
        }
        draft.files.push(file.path.clone());
        let lines = sysctl_d::parse(&file.path, &file.text);
        for line in &lines.malformed {
            draft.omit(
                line,
                OmissionKind::Malformed,
                "it is no `name = value` line",
            );
        }
        if let Some(hider) = sysctl_d::hider_of(file, files) {
            for line in lines.assignments.iter().chain(&lines.exclusions) {
                draft.overridden(line, &hider.path);
            }
            continue;
        }
        assignments.extend(lines.assignments);
        exclusions.extend(lines.exclusions);
    }
    for line in &assignments {
        let name = dotted_name(&line.name);
        if let Some(exclusion) = exclusions.iter().find(|it| is_exception_to(&name, it)) {
            let reason = format!(
                "a glob in a profile would also set the key that {} keeps from it",
                exclusion.source()
            );
            draft.omit(line, OmissionKind::Unsupported, &reason);
            continue;
        }
        let value = fields(&line.value);
        carry(line, &line.name, &value, &literal(&value), draft);
    }
    for line in &exclusions {
        let reason = "it only keeps globs from that key, and no glob that matches it is imported";
        draft.omit(line, OmissionKind::Ignored, reason);
    }
}

fn is_exception_to(name: &str, exclusion: &KeyValue) -> bool {
    // WildMatch has no classes. To match too much only leaves one more line out.
    let pattern = match name.split_once('[') {
        Some((start, _)) => format!("{start}*"),
        None => name.to_owned(),
    };
    name.contains(WILDCARDS) && WildMatch::new(&pattern).matches(&dotted_name(&exclusion.value))
}

/// One blank between fields. The kernel stops reading at a ` ;`, so people put comments there.
fn fields(value: &str) -> String {
    let words = value.split_whitespace();
    let words: Vec<&str> = words.take_while(|word| !word.starts_with(';')).collect();
    words.join(" ")
}

/// With a `/` for each dot inside a name. The first separator says which form `written` has.
fn dotted_name(written: &str) -> String {
    // A leading minus only says that a failure is to be ignored.
    let name = written.trim_start_matches('-').trim_start();
    let name = name.strip_prefix("/proc/sys/").unwrap_or(name);
    if name.matches(['.', '/']).next() != Some("/") {
        return name.to_owned();
    }
    let parts: Vec<String> = name.split('/').map(|it| it.replace('.', "/")).collect();
    parts.join(".")
}

/// `request` is the right-hand side that asks for `value`.
fn carry(line: &KeyValue, name: &str, value: &str, request: &str, draft: &mut Draft) -> bool {
    let name = dotted_name(name);
    if let Some(reason) = why_dead(&name) {
        draft.omit(line, OmissionKind::DeadKey, reason);
        return false;
    }
    let path: Vec<&str> = if name.contains(WILDCARDS) {
        vec![&name]
    } else {
        name.split('.').collect()
    };
    let proposal = Proposal::new("sysctl", &path, request);
    // A key that is refused is the better reason.
    if let Some(reason) = why_garbled(value)
        && (value.contains('\\') || draft.check(&proposal).is_ok())
    {
        draft.omit(line, OmissionKind::Malformed, reason);
        return false;
    }
    draft.carry(line, proposal)
}

/// A profile takes any text for a sysctl, so a slip in the file would show only at the apply.
fn why_garbled(value: &str) -> Option<&'static str> {
    if value.contains('\\') {
        return Some("a backslash joins no lines here; write the value on one line");
    }
    if value.contains(['#', ';', '\'', '=', '<', '>', '$', '`', '%']) {
        return Some("the kernel would not take this value");
    }
    None
}
