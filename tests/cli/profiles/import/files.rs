//! Files as people save them, files of neither format, and what is printed.

use super::Import;
use crate::harness::workstation;

const TUNED: &str = "[main]\nsummary=Fast\n\n[cpu]\ngovernor=performance\nmin_perf_pct=100\n\
                     [sysctl]\nvm.swappiness=30\nvm.swappiness=10\nkernel.sched_nr_migrate=8\n\
                     [script]\nscript=go.sh\n";
const SYSCTL: &str = "vm.swappiness = 10\nnet.ipv4.tcp_tw_recycle = 1\n";

#[test]
fn the_profile_goes_to_stdout_and_the_count_to_stderr() {
    let machine = workstation("");
    machine.outside.write("fast/tuned.conf", TUNED);
    let run = machine.run("profile import fast -q");
    assert_eq!(
        run.exits(0).stdout,
        "\
# Imported by dgx-tune from these files, in this order:
#   fast/tuned.conf
description = \"Fast\"

[cpu]
governor = \"performance\"  # fast/tuned.conf:5

[sysctl]
vm.swappiness = 10  # fast/tuned.conf:9

# Left out:
# fast/tuned.conf:6: [cpu] min_perf_pct = 100
#     dgx-tune has no such setting
# fast/tuned.conf:10: [sysctl] kernel.sched_nr_migrate = 8
#     it left /proc/sys in Linux 5.13, and dgx-tune writes nothing in debugfs
# fast/tuned.conf:12: [script] script = go.sh
#     dgx-tune runs no script, since it could not undo one

# Without effect in the original files too:
# fast/tuned.conf:8: [sysctl] vm.swappiness = 30
#     fast/tuned.conf:9 overrides it
"
    );
    let count = "warning: 2 settings imported, 3 left out (1 unsupported, 1 script, 1 dead key), \
                 1 without effect";
    assert!(run.stderr.starts_with(count), "{}", run.stderr);

    machine.outside.write("test.toml", &run.stdout);
    machine.round_trip(|_| assert_eq!(machine.sysctl("vm.swappiness"), "10"));
}

#[test]
fn encodings_line_ends_and_indentation_do_not_matter() {
    for clean in [TUNED, SYSCTL] {
        let expected = Import::from_text(clean);
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        for (name, bytes) in [
            ("BOM and CRLF", windows.clone().into_bytes()),
            (
                "UTF-16LE",
                windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            ),
            (
                "UTF-16BE",
                windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            ),
            ("CR", clean.replace('\n', "\r").into_bytes()),
            ("comments", clean.replace('\n', " # a=b\n").into_bytes()),
            (
                "indented",
                format!("\t{}", clean.replace('\n', "\n\t")).into_bytes(),
            ),
            ("Latin-1 comment", [clean.as_bytes(), b"# \xe9"].concat()),
        ] {
            assert_eq!(Import::from_text(bytes).toml(), expected.toml(), "{name}");
        }
    }
}

#[test]
fn a_line_that_is_indented_by_mistake_spoils_no_value() {
    let import = Import::from_text("[sysctl]\nvm.swappiness=1\n vm.page-cluster=0\nfs.file-max=9");
    assert_eq!(import.settings, ["fs.file-max = 9"]);
    assert_eq!(
        import.left_out(),
        ["2 malformed: [sysctl] vm.swappiness = 1\\nvm.page-cluster=0"]
    );
}

#[test]
fn text_stays_text() {
    let odd = "\x1b[2J\u{9b}\u{202e}\u{2028}\u{85}\"\\\0";
    let machine = workstation("");
    let file = "d/a\nfs.file-max=1\x1b.conf";
    machine.outside.write(
        file,
        format!(
            "[main]\nsummary=a{odd}\n [env]\n A=1\ndescription={odd}\n A=1\n[b{odd}]\nc{odd}=d{odd}\n\
             [sysctl]\nvm.swappiness=1\nvm.a{odd}=1\nvm.b=\u{202e}1\n{odd}\n[cpu]\ngovernor={odd}"
        ),
    );
    let import = Import::of(&machine, "d");
    assert_eq!(import.settings, ["vm.swappiness = 1"]);
    assert_eq!(import.left_out().len(), 4);
    assert_eq!(import.without_effect().len(), 1);
    for format in ["text", "json"] {
        let run = machine.run(&format!("profile import d --format {format}"));
        let all = format!("{}{}", run.exits(0).stdout, run.stderr);
        assert!(
            all.chars().all(|c| matches!(c, ' '..='~' | '\n')),
            "{all:?}"
        );
    }
}

#[test]
fn the_summary_keeps_its_accents() {
    let import = Import::from_text("[main]\nsummary=Cafe\u{301}\u{a0}\"é\"\n[cpu]\nboost=1");
    let description = "description = \"Cafe\u{301} \\\"é\\\"\"\n";
    assert!(import.toml().contains(description), "{}", import.toml());
}

#[test]
fn a_file_of_neither_format_or_with_nothing_to_carry_is_an_error() {
    let machine = workstation("");
    for (text, expected) in [
        ("[Unit]\nDescription=x", "neither a TuneD profile nor"),
        ("NCCL_DEBUG=INFO", "neither a TuneD profile nor"),
        ("v\0m\0.\0a\0=\x001\0", "UTF-16"),
        ("# only a comment", "nothing in in.conf can be carried over"),
        ("[script]\nscript=go.sh", "runs no script"),
    ] {
        machine.outside.write("in.conf", text);
        let run = machine.refuses("profile import in.conf");
        assert_eq!(run.says(expected).says("help:").stdout, "");
    }
    machine
        .refuses("profile import absent")
        .says("cannot read absent");
    machine.outside.folder("empty");
    machine
        .refuses("profile import empty")
        .says("has no .conf file");
}

#[test]
fn giving_one_as_a_profile_points_to_the_import() {
    let machine = workstation("");
    for (file, text) in [
        ("fast/tuned.conf", TUNED),
        ("copy.toml", TUNED),
        ("valid-toml.conf", "[vm]\ndirty_ratio = 10"),
        ("sysctl.conf", SYSCTL),
        ("90-net.conf", "net.core.default_qdisc=fq"),
    ] {
        machine.outside.write(file, text);
        let advice = format!("profile import {file}`");
        machine.refuses(&format!("apply -p {file}")).says(&advice);
        machine
            .refuses(&format!("profile check {file}"))
            .says(&advice);
    }
    machine
        .refuses("plan -p ./fast")
        .says("profile import ./fast`");

    machine
        .outside
        .write("slip.toml", "[cpu]\ngovernor = performance");
    machine.refuses("plan -p slip.toml").omits("profile import");
}
