//! Bad input is refused before the first run.

use super::{arguments, write_job};
use crate::harness::workstation;

#[test]
fn each_mistake_has_its_own_message() {
    let machine = workstation("");
    write_job(&machine, ": >ran");
    for (options, message) in [
        ("--try env.A", "write a key and its values"),
        ("--try env.A=1,,2", "a value is missing"),
        ("--try THREADS=4", "env.THREADS"),
        ("--try env.LD_PRELOAD=x.so", "is refused"),
        ("--try env.HF_TOKEN=abcdef", "looks like a secret"),
        ("--try expect.gpus=2", "takes one setting"),
        ("--try vm.no_such_knob=1", "cannot try vm.no_such_knob"),
        ("--try gpu.power_limit=5W", "accepts"),
        ("--try gpu.persistence=true,false", "GPU's other settings"),
        (
            "--try vm.swappiness=60",
            "nothing to try; vm.swappiness = 60",
        ),
        (
            "--try gpu.power_limit=200W --try gpu.power_limit.0=250W",
            "set the same thing",
        ),
        (
            "--try vm.dirty_ratio=5 --try vm.dirty_bytes=8192",
            "set the same thing",
        ),
        ("-p test.toml", "nothing to try"),
        ("--try env.A=1 --runs 3", "--runs"),
        ("--try env.A=1 --max-slowdown 5%", "add --goal energy"),
        ("--goal energy --max-slowdown 0.05", "with its sign"),
        (
            "--try env.A=1 --save no/such/best.toml",
            "cannot save to no/such/best.toml",
        ),
    ] {
        machine.refuses(&arguments(options)).says(message);
        assert!(!machine.outside.has("ran"), "{options}");
    }
}
