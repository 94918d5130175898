//! The drop-in for enroot, read as enroot reads it.

use std::collections::BTreeMap;

use regex_lite::{Captures, Regex};
use sha2::{Digest, Sha256};

use crate::harness::{ENV_FILE, JOURNAL, Machine, workstation};

const DROP_IN: &str = "/etc/enroot/environ.d/90-dgx-tune.env";
const PROFILE: &str = "[env]
enroot = true
NCCL_DEBUG = 'WARN'
PYTORCH_CUDA_ALLOC_CONF = 'ours'";

/// The container's variables. enroot expands `${NAME}` and nothing else, strips leading blanks,
/// drops what is no assignment, and takes the last line for each name.
fn in_container(machine: &Machine, callers: &[(&str, &str)]) -> String {
    let callers: BTreeMap<&str, &str> = callers.iter().copied().collect();
    let reference = Regex::new(r"\$\{([A-Za-z_]\w*)\}").unwrap();
    let assignment = Regex::new(r"^\s*([A-Za-z_]\w*)=(.*)$").unwrap();
    let mut variables = BTreeMap::new();
    for line in machine.read(DROP_IN).lines() {
        let line = reference.replace_all(line, |found: &Captures| {
            callers.get(&found[1]).copied().unwrap_or_default()
        });
        if let Some(found) = assignment.captures(&line) {
            variables.insert(found[1].to_owned(), format!("{}={}", &found[1], &found[2]));
        }
    }
    variables.into_values().collect::<Vec<_>>().join(" ")
}

fn sha256(text: &str) -> String {
    let digest = Sha256::digest(text);
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn the_callers_variable_wins() {
    let machine = workstation(PROFILE);
    machine.round_trip(|_| {
        assert_eq!(
            in_container(&machine, &[]),
            "NCCL_DEBUG=WARN PYTORCH_CUDA_ALLOC_CONF=ours"
        );
        let mine = [("NCCL_DEBUG", "INFO"), ("PYTORCH_ALLOC_CONF", "mine")];
        assert_eq!(
            in_container(&machine, &mine),
            "NCCL_DEBUG=INFO PYTORCH_CUDA_ALLOC_CONF=mine"
        );
        let both = [
            ("PYTORCH_CUDA_ALLOC_CONF", "a"),
            ("PYTORCH_ALLOC_CONF", "b"),
        ];
        assert_eq!(
            in_container(&machine, &both),
            "NCCL_DEBUG=WARN PYTORCH_CUDA_ALLOC_CONF=a"
        );
    });
}

#[test]
fn doctor_reads_the_value_that_a_job_gets_by_default() {
    let machine = workstation(
        "[env]\nenroot = true\nNCCL_TOPO_FILE = { value = '/opt/topo.xml', scope = 'job' }",
    );
    machine.run("apply -p test.toml").exits(0);
    machine.run("doctor").says("/opt/topo.xml").omits("${");
}

/// Leaves the drop-in and its entry as the first release did, with plain assignments.
fn apply_as_released(machine: &Machine) {
    machine.run("apply -p test.toml").exits(0);
    let present = machine.read(DROP_IN);
    let header = present.lines().next().unwrap();
    let former = format!("{header}\n{}", machine.read(ENV_FILE));
    machine.write(DROP_IN, &former);
    let journal = machine.read(JOURNAL);
    assert!(journal.contains(&sha256(&present)));
    machine.write(
        JOURNAL,
        journal.replace(&sha256(&present), &sha256(&former)),
    );
}

#[test]
fn the_first_releases_drop_in_verifies_and_rolls_back() {
    let machine = workstation(PROFILE);
    let before = machine.snapshot();
    apply_as_released(&machine);
    machine.run("verify").exits(0);
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn the_next_apply_replaces_it() {
    let machine = workstation(PROFILE);
    let before = machine.snapshot();
    apply_as_released(&machine);
    let mine = [("NCCL_DEBUG", "INFO")];
    assert!(in_container(&machine, &mine).contains("WARN"));
    machine.run("apply").exits(0).omits("edit");
    assert!(in_container(&machine, &mine).contains("INFO"));
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}
