//! Azure's NCCL settings, and enroot's drop-ins.

use crate::fixtures::platforms::AZURE_NDV5;
use crate::harness::{ENV_FILE, Machine, NCCL_CONF, workstation};

const TOPOLOGY: &str = "/opt/microsoft/ndv5-topo.xml";
const ENROOT_ENV: &str = "/etc/enroot/environ.d/90-dgx-tune.env";
const ENROOT_MOUNTS: &str = "/etc/enroot/mounts.d/90-dgx-tune.fstab";
const FOR_JOBS: [&str; 4] = [
    "NCCL_P2P_NET_CHUNKSIZE=2097152\n",
    "NCCL_MIN_NCHANNELS=32\n",
    "NCCL_IB_QPS_PER_CONNECTION=4\n",
    "NCCL_PXN_DISABLE=1\n",
];

fn azure_with_enroot() -> Machine {
    Machine::new(AZURE_NDV5).with_profile("extends = ['auto']\nenv.enroot = true")
}

#[test]
fn azure_gets_two_variables_for_the_host_and_four_for_jobs() {
    let machine = Machine::new(AZURE_NDV5);
    let theirs = machine.read(NCCL_CONF);
    machine.round_trip_with("", |apply| {
        let conf = machine.read(NCCL_CONF);
        let ours = conf
            .strip_suffix(&theirs)
            .expect("the image's lines stay, after ours");
        assert!(ours.contains(&format!("NCCL_TOPO_FILE={TOPOLOGY}\n")));
        assert!(ours.contains("NCCL_IGNORE_CPU_AFFINITY=1\n"));
        for line in FOR_JOBS {
            assert!(
                machine.read(ENV_FILE).contains(line) && !conf.contains(line),
                "{line}"
            );
        }
        apply
            .lacks("numa.zone_reclaim_mode")
            .lacks("vm.zone_reclaim_mode");
        assert!(!machine.has("/etc/enroot"), "enroot is opt-in");
    });
}

#[test]
fn a_missing_topology_file_is_reported_and_not_mounted() {
    let machine = azure_with_enroot();
    machine.remove(TOPOLOGY);
    machine.round_trip(|apply| {
        apply
            .has("env.NCCL_TOPO_FILE", "unsupported")
            .says(TOPOLOGY);
        assert!(!machine.has(ENROOT_MOUNTS));
    });
}

#[test]
fn enroot_gets_every_variable_and_the_topology_file() {
    let machine = azure_with_enroot();
    machine.round_trip(|_| {
        for line in machine.read(ENV_FILE).lines() {
            assert!(machine.read(ENROOT_ENV).contains(&format!(" {line}\n")));
        }
        let mount = format!("{TOPOLOGY} {TOPOLOGY} none x-create=file,bind,ro,nofail\n");
        assert!(machine.read(ENROOT_MOUNTS).ends_with(&mount));
    });
}

#[test]
fn a_value_that_enroot_would_expand_is_refused() {
    let machine = workstation("[env]\nenroot = true\nMODEL_CACHE = '${HOME}/models'");
    machine
        .refuses("apply -p test.toml")
        .says("enroot")
        .says("MODEL_CACHE");
}
