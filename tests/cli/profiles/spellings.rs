//! Profiles as people save them give the clean file's result.

use serde_json::Value;

use crate::harness::{EVERY_TUNER, Machine, workstation};

#[track_caller]
fn plan(machine: &Machine, profile: impl AsRef<[u8]>) -> Vec<Value> {
    machine.outside.write("test.toml", profile);
    let rows: Vec<_> = machine
        .json("plan -p test.toml")
        .exits(0)
        .rows()
        .cloned()
        .collect();
    assert!(!rows.is_empty());
    rows
}

/// Puts each spelling in place of the `?`, and expects the plan of the first.
#[track_caller]
fn all_alike(template: &str, spellings: &[&str]) {
    let machine = workstation("");
    let clean = plan(&machine, template.replace('?', spellings[0]));
    for spelling in &spellings[1..] {
        assert_eq!(
            plan(&machine, template.replace('?', spelling)),
            clean,
            "{spelling}"
        );
    }
}

#[test]
fn encodings_line_ends_and_blank_space_do_not_matter() {
    let machine = workstation("");
    let clean = plan(&machine, EVERY_TUNER);
    let windows = format!("\u{feff}{}", EVERY_TUNER.replace('\n', "\r\n"));
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();

    for (name, bytes) in [
        ("BOM and CRLF", windows.clone().into_bytes()),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        (
            "tabs",
            EVERY_TUNER
                .replace(' ', "\t")
                .replace('\n', "\n\t")
                .into_bytes(),
        ),
        (
            "comments",
            EVERY_TUNER.replace('\n', " # note\n").into_bytes(),
        ),
    ] {
        assert_eq!(plan(&machine, bytes), clean, "{name}");
    }
}

#[test]
fn words_in_any_case() {
    all_alike(
        "[cpu]\ngovernor = '?'",
        &["performance", "Performance", "PERFORMANCE"],
    );
    all_alike("[hugepages]\ntransparent = '?'", &["always", "Always"]);
    all_alike(
        "[gpu]\npersistence = true\npower_limit = '?'",
        &["max", "Max"],
    );
}

#[test]
fn numbers_quoted_or_not() {
    all_alike(
        "[sysctl]\nvm.swappiness = ?",
        &["10", "'10'", "' 10 '", "{ value = 10 }"],
    );
    all_alike("[cpu]\nmax_idle_latency_us = ?", &["40", "'40'"]);
    all_alike("[hugepages]\npools = { 2MiB = ? }", &["64", "'64'"]);
}

#[test]
fn switches() {
    all_alike(
        "[gpu]\npersistence = ?",
        &["true", "'on'", "'yes'", "1", "'True'"],
    );
    all_alike("[numa]\nbalancing = ?", &["false", "'off'", "'no'", "0"]);
}

#[test]
fn page_sizes() {
    all_alike(
        "[hugepages]\npools = { '?' = 64 }",
        &["2MiB", "2M", "2MB", "2 MiB", "2048kB"],
    );
}

#[test]
fn watts() {
    all_alike(
        "[gpu]\npersistence = true\npower_limit = '?'",
        &["250W", "250 W", "250w"],
    );
}

#[test]
fn sysctl_keys_and_vectors() {
    all_alike(
        "[sysctl]\n? = 10",
        &["vm.swappiness", "'vm.swappiness'", "'vm/swappiness'"],
    );
    all_alike(
        "[sysctl]\nnet.ipv4.tcp_rmem = ?",
        &[
            "'4096 8192 16384'",
            "[4096, 8192, 16384]",
            "'4096\t8192   16384'",
        ],
    );
}
