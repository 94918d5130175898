//! Reports say which version of the program wrote them.

use crate::harness::workstation;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn every_json_report_has_it_and_so_has_an_error() {
    let machine = workstation("");
    for command in ["verify", "doctor", "inspect", "status", "plan -p absent"] {
        assert_eq!(machine.json(command).json["version"], VERSION, "{command}");
    }
}

#[test]
fn monitors_and_tickets_get_it_too() {
    let machine = workstation("");
    let metric = format!("dgx_tune_build_info{{command=\"doctor\",version=\"{VERSION}\"}} 1");
    machine.run("doctor --format prometheus").says(&metric);
    let property = format!("<property name=\"version\" value=\"{VERSION}\"/>");
    machine.run("verify --format junit").says(&property);
    for command in ["inspect", "inspect --format markdown"] {
        machine.run(command).says(&format!("dgx-tune {VERSION}"));
    }
}
