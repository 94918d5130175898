//! An assignment as the text of an overlay.

use std::collections::BTreeMap;

use super::Assignment;
use super::writing::{dotted, literal, quoted, request_attributes};
use crate::target::{Bound, Key, Rule, Tuner};

/// The lines under each header. A section comes before the tables within it.
type Tables<'a> = BTreeMap<(Tuner, Vec<&'a str>), Vec<String>>;

/// It reads back as the same rules and unset keys. A key that is both set and unset is only set,
/// which comes to the same.
pub fn overlay_text(description: &str, assignment: &Assignment) -> String {
    let mut tables = Tables::new();
    for key in &assignment.unset {
        tables.insert((key.tuner(), path(key)), vec!["unset = true".to_owned()]);
    }
    for rule in &assignment.rules {
        let section = rule.key.tuner();
        let mut path = path(&rule.key);
        let attributes = attributes(rule);
        let is_plain = attributes.len() == 1 && rule.bound == Bound::Exactly;
        if is_plain && !needs_own_table(rule, assignment) {
            let line = format!("{} = {}", dotted(path.pop()), value(rule));
            tables.entry((section, path)).or_default().push(line);
        } else {
            tables.insert((section, path), attributes);
        }
    }

    let mut text = format!("description = {}\noverlay = true\n", quoted(description));
    for ((section, path), lines) in tables {
        let header = dotted([section.name()].into_iter().chain(path));
        text += &format!("\n[{header}]\n{}\n", lines.join("\n"));
    }
    text
}

/// The names that lead to `key` within its section.
fn path(key: &Key) -> Vec<&str> {
    let section = key.tuner();
    // As one name, a sysctl can be neither the group of another nor taken for an attribute.
    if section == Tuner::Sysctl {
        return vec![key];
    }
    let name = key.below(section.name()).unwrap_or(key);
    if key.is_one_name() {
        return vec![name];
    }
    if section == Tuner::Services {
        return name.split('.').collect();
    }
    let mut path: Vec<&str> = name.splitn(2, '.').collect();
    if section == Tuner::Gpu {
        path.reverse();
    }
    path
}

/// A setting and its parts can stand together only as tables. A GPU's are under its own name.
fn needs_own_table(rule: &Rule, assignment: &Assignment) -> bool {
    if assignment.unset.contains(&rule.key) {
        return true;
    }
    if rule.key.tuner() == Tuner::Gpu {
        return false;
    }
    let keys = assignment.rules.iter().map(|other| &other.key);
    keys.chain(&assignment.unset)
        .any(|other| other.below(&rule.key).is_some() || rule.key.below(other).is_some())
}

fn attributes(rule: &Rule) -> Vec<String> {
    let mut attributes = request_attributes(rule, &value(rule));
    if rule.required {
        attributes.push("required = true".to_owned());
    }
    for (name, note) in [
        ("why", &rule.about.why),
        ("cost", &rule.about.cost),
        ("evidence", &rule.about.evidence),
    ] {
        if let Some(note) = note {
            attributes.push(format!("{name} = {}", quoted(note)));
        }
    }
    attributes
}

fn value(rule: &Rule) -> String {
    // To a variable, `true` is text.
    if rule.key.tuner() != Tuner::Env && rule.value.parse::<bool>().is_ok() {
        return rule.value.clone();
    }
    literal(&rule.value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::profile::argument::tests::with_library;
    use crate::profile::assignment::tests::assignment;
    use crate::profile::parse::parse;

    const ARGUMENTS: &[&str] = &[
        "gpu.power_limit={ at_most = '80%', required = true }",
        "gpu.power_limit.GB10=keep",
        "gpu.locked_clocks=1500-2200MHz",
        "gpu.10de:2330.locked_clocks=2200MHz",
        "gpu.persistence={ unset = true }",
        "gpu.0.persistence=true",
        "cpu.boost=false",
        "cpu.max_frequency=2GHz",
        "cpu.max_frequency.X925=3GHz",
        "cpu.max_frequency.efficiency={ unset = true }",
        "numa.balancing=off",
        "hugepages.pools={ unset = true }",
        "hugepages.pools.2MiB={ at_least = 5 }",
        "hugepages.pools.1GiB=10%",
        "devices.pci_runtime_pm=true",
        "devices.pci_runtime_pm.vendor:15b3=false",
        "devices.modules={ unset = true }",
        "devices.modules.tcp_bbr=true",
        "devices.modules.sch_fq=false",
        "devices.limits.memlock=unlimited",
        "services.docker.limits.stack=64MiB",
        "services.snap.a.b.oom_score_adjust=-500",
        "services.fstrim.timer.enabled=false",
        "services.cups={ unset = true }",
        "systemd.limits.memlock=unlimited",
        "systemd.numa_mask=0,1",
        "net.core={ unset = true }",
        "net.core.rmem_max=4096",
        "net.ipv4.tcp_rmem=1 2 3",
        "net.ipv4.conf.eth0/1.arp_ignore=1",
        "\"net.ipv4.conf.scope.arp_ignore\"=1",
        "env.enroot=true",
        "env.value=true",
        "env.ZEROS=007",
        "env.NCCL_DEBUG={ value = 'WARN', scope = 'job' }",
        "env.QUOTES=a \"b\" 'c' # [d]",
        "cmdline.iommu=pt",
        "cmdline.iommu.passthrough=1",
        "cmdline.earlycon=true",
        "cmdline.console=['tty0', 'ttyS0,115200n8']",
        "expect.ecc=true",
        "expect.driver={ at_least = '570.10' }",
        "expect.rdma_ports=8",
        "expect.rdma_ports.ethernet=2",
    ];

    /// All that a profile says, in one order.
    fn contents(rules: &[Rule], unset: &[Key]) -> Vec<String> {
        let mut lines: Vec<String> = unset.iter().map(Key::to_string).collect();
        for rule in rules {
            let notes = [&rule.about.why, &rule.about.cost, &rule.about.evidence];
            lines.push(serde_json::json!([rule, notes]).to_string());
        }
        lines.sort();
        lines
    }

    #[track_caller]
    fn assert_reads_back(description: &str, assignment: &Assignment) {
        let text = overlay_text(description, assignment);
        let layer = with_library(|library| parse("saved", String::new(), &text, library.machine))
            .unwrap_or_else(|failure| panic!("{failure:?} in\n{text}"));
        assert!(layer.overlay);
        assert_eq!(layer.description, description);
        assert_eq!(
            contents(&layer.rules, &layer.unset),
            contents(&assignment.rules, &assignment.unset),
            "{text}"
        );
    }

    #[test]
    fn it_reads_like_a_shipped_overlay() {
        let assignment = assignment(&[
            "vm.swappiness=10",
            "gpu.power_limit={ at_most = '80%', why = 'less energy', evidence = 'measured' }",
            "gpu.GB10.power_limit=keep",
            "cpu.boost=off",
        ]);
        let expected = r#"description = "for one job"
overlay = true

[cpu]
boost = false

[sysctl]
"vm.swappiness" = 10

[gpu.GB10]
power_limit = "keep"

[gpu.power_limit]
at_most = "80%"
why = "less energy"
evidence = "measured"
"#;
        assert_eq!(overlay_text("for one job", &assignment), expected);
    }

    #[test]
    fn every_kind_of_key_reads_back_beside_the_others() {
        assert_reads_back("", &assignment(ARGUMENTS));
        assert_reads_back("\0\r\n\u{7f}\u{fffd}\\\"'''", &Assignment::default());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_choice_with_any_reasons_reads_back(
            arguments in prop::sample::subsequence(ARGUMENTS, 0..12),
            note in "(?s)(.|[\\x00-\\x7f\u{fffd}]){0,20}",
        ) {
            let mut assignment = assignment(&arguments);
            for rule in assignment.rules.iter_mut().step_by(3) {
                rule.about.why = Some(note.clone());
                rule.about.cost = Some(note.clone());
            }
            assert_reads_back(&note, &assignment);
        }
    }
}
