//! The numa and hugepages tuners.

use crate::fixtures::platforms::{GB200, GH200, SPARK};
use crate::harness::{Machine, THP, workstation};

const TWO_MIB: u64 = 2048;
const ONE_GIB: u64 = 1 << 20;

fn pool(node: u32, kib: u64) -> String {
    format!("/sys/devices/system/node/node{node}/hugepages/hugepages-{kib}kB/nr_hugepages")
}

fn layout(machine: &Machine, kib: u64) -> [String; 2] {
    [0, 1].map(|node| machine.get(&pool(node, kib)))
}

fn pools(pools: &str) -> String {
    format!("[hugepages]\npools = {{ {pools} }}\n")
}

#[test]
fn numa_balancing_comes_back_as_the_bit_mask_it_was() {
    let machine = workstation("[numa]\nbalancing = false\nzone_reclaim_mode = 1");
    machine.set_sysctl("kernel.numa_balancing", "3");
    machine.round_trip(|_| {
        assert_eq!(machine.sysctl("kernel.numa_balancing"), "0");
        assert_eq!(machine.sysctl("vm.zone_reclaim_mode"), "1");
    });
}

#[test]
fn thp_mode_and_defrag_are_chosen() {
    let machine = workstation("[hugepages]\ntransparent = 'never'\ndefrag = 'defer+madvise'");
    machine.round_trip(|_| {
        assert_eq!(machine.get(THP), "always madvise [never]");
        assert!(
            machine
                .get(&THP.replace("enabled", "defrag"))
                .contains("[defer+madvise]")
        );
    });
}

#[test]
fn the_reserve_that_thp_recomputed_comes_back() {
    let machine = workstation("[hugepages]\ntransparent = 'always'");
    machine.round_trip(|_| assert_ne!(machine.sysctl("vm.min_free_kbytes"), "45167"));
}

#[test]
fn a_wanted_reserve_outlasts_the_thp_write() {
    let machine =
        workstation("[sysctl]\nvm.min_free_kbytes = 65536\n[hugepages]\ntransparent = 'always'");
    machine.round_trip(|_| assert_eq!(machine.sysctl("vm.min_free_kbytes"), "65536"));
}

#[test]
fn a_pool_is_a_total_spread_over_the_nodes() {
    let machine = workstation(&pools("2MiB = 513, 1GiB = 4"));
    machine.round_trip(|apply| {
        assert_eq!(
            apply.column("hugepages.pools.2MiB", "instance"),
            ["node0", "node1"]
        );
        assert_eq!(layout(&machine, TWO_MIB), ["257", "256"]);
        assert_eq!(layout(&machine, ONE_GIB), ["2", "2"]);
    });
}

#[test]
fn an_uneven_pool_gets_its_layout_back() {
    let machine = workstation(&pools("2MiB = 64"));
    machine.set(&pool(0, TWO_MIB), 20);
    machine.set(&pool(0, TWO_MIB).replace("nr_", "free_"), 20);
    machine.round_trip(|_| assert_eq!(layout(&machine, TWO_MIB), ["32", "32"]));
}

#[test]
fn gpu_memory_nodes_get_no_pages() {
    let machine = Machine::new(GB200).with_profile(&pools("512MiB = 4"));
    machine.run("apply -p test.toml").exits(0);
    assert_eq!(
        machine.knob_writes(),
        [0, 1].map(|node| pool(node, ONE_GIB / 2) + " 2")
    );
}

#[test]
fn a_size_that_the_kernel_lacks_is_unsupported_and_the_others_are_named() {
    let machine = Machine::new(GH200).with_profile(&pools("1GiB = 4"));
    machine
        .json("plan -p test.toml")
        .exits(0)
        .has("hugepages.pools.1GiB", "unsupported")
        .says("512");
}

#[test]
fn a_short_grant_is_retried_after_compaction_and_then_fails() {
    let mut machine = Machine::new(GH200).with_profile(&pools("2MiB = 64"));
    machine.kernel.huge_page_limit = Some(2);
    let before = machine.snapshot();

    machine
        .run("apply -p test.toml")
        .exits(1)
        .says("granted 2 of 64");
    let writes = machine.knob_writes();
    let attempts = writes
        .iter()
        .filter(|write| write.ends_with("nr_hugepages 64"))
        .count();
    assert!((2..=10).contains(&attempts), "{writes:#?}");
    assert!(writes[1].contains("/compact"), "{writes:#?}");
    machine.assert_is(&before);
}

#[test]
fn a_short_grant_that_was_kept_is_still_rolled_back() {
    let mut machine = workstation(&pools("1GiB = 64"));
    machine.kernel.huge_page_limit = Some(2);
    let before = machine.snapshot();

    machine
        .json("apply -p test.toml --keep-going")
        .exits(1)
        .has("hugepages.pools.1GiB", "failed");
    assert_eq!(layout(&machine, ONE_GIB), ["2", "2"]);
    machine.run("verify").exits(1);
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_pool_that_starves_the_machine_is_refused_before_any_write() {
    let machine = workstation(&(pools("1GiB = 220") + "[sysctl]\nvm.swappiness = 10"));
    machine
        .json("plan -p test.toml")
        .exits(2)
        .has("hugepages.pools.1GiB", "refused");
    machine.refuses("apply -p test.toml");
    machine.run("apply -p test.toml --skip hugepages").exits(0);
}

#[test]
fn pools_of_all_sizes_count_together() {
    workstation(&pools("1GiB = 120, 2MiB = 61440")).refuses("apply -p test.toml");
}

#[test]
fn gpu_memory_does_not_count_as_room_for_a_pool() {
    // 420 GiB is under 80% of MemTotal, but not of the 480 GiB that the CPU has.
    Machine::new(GH200)
        .with_profile(&pools("512MiB = 840"))
        .refuses("apply -p test.toml");
}

#[test]
fn a_spark_keeps_its_memory_for_the_gpu_unless_told_otherwise() {
    let machine = Machine::new(SPARK).with_profile(&pools("1GiB = 64"));
    machine.refuses("apply -p test.toml").says("GPU");

    let machine = machine.with_profile(&(pools("1GiB = 64") + "max_share = '60%'"));
    machine.round_trip(|_| assert_eq!(machine.get(&pool(0, ONE_GIB)), "64"));
}
