//! Naming the settings under which the job fails.

use serde_json::json;

use super::{runs, search, text, write_job};
use crate::harness::{Report, workstation};

const SWITCHES: &str = "--try env.A=1 --try env.B=1 --try env.C=1 --try env.D=1 --try env.E=1 \
                        --try vm.swappiness=7 --runs 40";

fn failed_runs(report: &Report) -> usize {
    runs(report)
        .iter()
        .filter(|run| run["value"].is_null())
        .count()
}

#[test]
fn the_culprit_is_named_in_few_runs_and_the_search_goes_on() {
    let machine = workstation("");
    write_job(
        &machine,
        r#"[ $(knob swappiness) != 7 ] || { echo out of memory; exit 3; }
           [ -z "$C" ] || rate=1100"#,
    );
    let report = search(&machine, SWITCHES);
    let json = &report.exits(0).json;
    assert_eq!(json["culprits"].as_array().unwrap().len(), 1);
    assert_eq!(
        json["culprits"][0]["settings"],
        json!({"vm.swappiness": "7"})
    );
    assert_eq!(json["chosen"], json!({"env.C": "1"}));
    assert!(failed_runs(&report) <= 4, "{json}");
    text(&machine, &format!("{SWITCHES} -q"))
        .says("The job fails with vm.swappiness = 7")
        .says("out of memory");
}

#[test]
fn two_that_fail_only_together_are_named_together_and_never_chosen_together() {
    let machine = workstation("");
    write_job(
        &machine,
        r#"[ "$B$D" != 11 ] || exit 1; rate=$((1000 + ${B:-0}00 + 2 * ${D:-0}00))"#,
    );
    let report = search(&machine, SWITCHES);
    let json = &report.exits(0).json;
    assert_eq!(
        json["culprits"][0]["settings"],
        json!({"env.B": "1", "env.D": "1"})
    );
    assert_eq!(json["chosen"], json!({"env.D": "1"}));
}

#[test]
fn a_run_that_hangs_is_ended_and_blamed() {
    let machine = workstation("");
    write_job(&machine, r#"[ "$A" != hang ] || exec sleep 600"#);
    text(&machine, "--try env.A=hang,fine --timeout 2")
        .exits(0)
        .says("The job fails with env.A = hang")
        .says("no end after 2 s");
}

#[test]
fn a_hang_has_a_limit_without_being_given_one() {
    let machine = workstation("");
    write_job(
        &machine,
        r#"[ -z "$A" ] || [ -e met ] || { : >met; exec sleep 600; }"#,
    );
    search(&machine, "--try env.A=1")
        .exits(0)
        .says("no end after 1");
}

#[test]
fn one_failure_by_chance_blames_no_setting() {
    let machine = workstation("");
    write_job(&machine, "echo >>met; [ $(wc -l <met) != 3 ] || exit 1");
    let report = search(&machine, SWITCHES);
    assert_eq!(report.exits(0).json["culprits"], json!([]));
    assert_eq!(report.json["unexplained_failures"], 1);
}

#[test]
fn a_job_that_breaks_for_good_blames_no_setting_and_is_no_result() {
    for passes in [0, 1, 5] {
        let machine = workstation("");
        write_job(
            &machine,
            &format!("echo >>met; [ $(wc -l <met) -le {passes} ] || exit 9"),
        );
        text(&machine, SWITCHES)
            .exits(1)
            .says("exit status: 9")
            .omits("The job fails with");
        assert!(machine.outside.read("met").len() <= passes + 10);
    }
}

#[test]
fn a_job_that_breaks_late_in_the_confirmation_is_no_result() {
    let machine = workstation("");
    write_job(
        &machine,
        r#"echo >>met; [ $(wc -l <met) -le 34 ] || exit 9; [ -z "$A" ] || rate=1200"#,
    );
    let report = search(&machine, "--try env.A=1 --runs 40");
    assert_eq!(report.exits(1).json["outcome"], "job_broken");
}

#[test]
fn a_candidate_that_fails_in_the_confirmation_is_not_chosen() {
    let machine = workstation("");
    write_job(
        &machine,
        r#"echo >>met
           [ -n "$A" ] || exit 0
           rate=1200
           [ $(wc -l <met) -lt 16 ] || [ -e once ] || { : >once; exit 1; }"#,
    );
    let report = search(&machine, "--try env.A=1");
    assert_eq!(report.exits(0).json["outcome"], "candidate_failed");
    assert_eq!(report.json["chosen"], json!({}));
}

#[test]
fn a_setting_that_fails_only_at_times_is_named_and_not_chosen() {
    let machine = workstation("");
    write_job(
        &machine,
        r#"rate=$((1000 + ${A:-0}00 + ${D:-0}00))
           [ -z "$D" ] || { echo >>met; [ $(($(wc -l <met) % 2)) = 0 ] || exit 1; }"#,
    );
    let report = search(&machine, &SWITCHES.replace("40", "60"));
    let json = &report.exits(0).json;
    assert_eq!(json["culprits"][0]["settings"], json!({"env.D": "1"}));
    assert_eq!(json["chosen"], json!({"env.A": "1"}));
}

#[test]
fn a_job_that_the_active_profile_breaks_is_led_to_its_culprit() {
    let machine = workstation("sysctl.vm.swappiness = 7\nenv.A = 1");
    write_job(&machine, "[ $(knob swappiness) != 7 ] || exit 3");
    let bench = machine.run("bench --ab -p test.toml --skip cpu -- /bin/sh job");
    bench
        .exits(1)
        .says("optimize -p test.toml --skip cpu -- CMD");
    machine.run("apply -p test.toml").exits(0);
    text(&machine, "")
        .exits(1)
        .says("rollback` and then")
        .says("test.toml -- CMD");
    machine.run("rollback").exits(0);
    text(&machine, "-p test.toml").says("The job fails with vm.swappiness = 7");
}

#[test]
fn a_passing_outage_blames_no_setting() {
    for last in [4, 5, 6] {
        let machine = workstation("");
        let outage = format!("[ $run -lt 3 ] || [ $run -gt {last} ] || exit 1");
        write_job(
            &machine,
            &format!("echo >>met; run=$(wc -l <met); {outage}"),
        );
        let report = search(&machine, "--try env.A=1");
        assert_eq!(report.json["culprits"], json!([]), "{last}");
    }
}

#[test]
fn a_number_too_large_to_reckon_with_fails_its_run() {
    let machine = workstation("");
    write_job(&machine, &format!("rate=1{}", "0".repeat(300)));
    text(&machine, "--try env.A=1")
        .exits(1)
        .says("--metric picked");
}
