//! Dropping the page cache before a large model is loaded.

use nix::errno::Errno;

use crate::harness::workstation;

const DROP_CACHES: &str = "/proc/sys/vm/drop_caches";

#[test]
fn it_drops_the_cache_then_compacts_and_journals_nothing() {
    let machine = workstation("");
    let before = machine.snapshot();
    let report = machine.json("reclaim");
    for moment in ["free_before_bytes", "free_after_bytes"] {
        assert_eq!(report.exits(0).json[moment], 257_697_984_u64 * 1024);
    }
    assert_eq!(
        machine.knob_writes(),
        [
            "/proc/sys/vm/drop_caches 3",
            "/proc/sys/vm/compact_memory 1"
        ]
    );
    machine.assert_is(&before);
}

#[test]
fn a_kernel_without_compaction_still_drops_the_cache() {
    let machine = workstation("");
    machine.remove("/proc/sys/vm/compact_memory");
    assert_eq!(machine.json("reclaim").exits(0).json["compacted"], false);
    assert!(!machine.has("/proc/sys/vm/compact_memory"));
}

#[test]
fn a_read_only_proc_is_an_error() {
    let mut machine = workstation("");
    machine
        .kernel
        .rejects
        .insert(DROP_CACHES.into(), Errno::EROFS as i32);
    machine
        .run("reclaim")
        .exits(2)
        .says(DROP_CACHES)
        .says("container");
}
