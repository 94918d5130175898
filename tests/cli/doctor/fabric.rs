//! NVLink, and the services of a switched fabric.

use super::{as_it_is, diagnose, diagnose_with, enter_container};
use crate::fixtures::platforms::{
    AZURE_NDV5, CLOUD_B200, DGX_STATION, GB200, GH200, HGX_B200, HGX_H100,
};
use crate::fixtures::software::pid_of;
use crate::harness::Machine;
use crate::nvml::{Effect, Fabric, NvLink};

const MANAGER: &str = "nv-fabricmanage";

fn cut_a_link(machine: &Machine) {
    machine.change_gpu(0, |gpu| gpu.nvlinks[0].far_end = None);
}

fn damage(machine: &Machine, errors: u64, recoveries: u64) {
    machine.change_gpu(1, |gpu| {
        (gpu.nvlinks[7].errors, gpu.nvlinks[7].recoveries) = (errors, recoveries)
    });
}

fn stop(machine: &Machine, daemon: &str) {
    machine.remove(&format!("/proc/{}", pid_of(daemon)));
}

fn fabric(machine: &Machine, change: fn(&mut Fabric)) {
    machine.change_gpu(1, |gpu| change(gpu.fabric.as_mut().unwrap()));
}

fn health(machine: &Machine, mask: u32) {
    machine.change_gpu(1, |gpu| {
        gpu.fabric.as_mut().unwrap().health_mask = Some(mask)
    });
}

fn go_back_to_535(machine: &Machine) {
    machine.driver(|driver| driver.version = "535.216.03".into());
    machine.install_package("nvidia-fabricmanager-580", "535.216.03");
}

#[test]
fn links_to_switches() {
    diagnose(
        HGX_H100,
        "nvlink.links",
        &[
            ("ok", "18 links", as_it_is),
            ("fail", "GPU 0: 17 of 18", cut_a_link),
            ("fail", "GPU 0: 0 of 18", |it| {
                it.change_gpu(0, |gpu| gpu.nvlinks.clear())
            }),
            ("ok", "18 links", |it| {
                it.change_gpu(0, |gpu| gpu.mig = Some(true))
            }),
        ],
    );
    diagnose(
        CLOUD_B200,
        "nvlink.links",
        &[("ok", "18", as_it_is), ("fail", "17 of 18", cut_a_link)],
    );
}

#[test]
fn links_between_gpus() {
    diagnose(
        DGX_STATION,
        "nvlink.links",
        &[("ok", "4", as_it_is), ("fail", "3 of 4", cut_a_link)],
    );
    diagnose(
        GH200,
        "nvlink.links",
        &[("not_applicable", "wired", as_it_is)],
    );
}

#[test]
fn a_board_whose_links_are_all_down() {
    let cut_all = |it: &Machine| {
        it.driver(|driver| {
            driver
                .gpus
                .iter_mut()
                .for_each(|gpu| gpu.nvlinks.fill(NvLink::default()))
        });
    };
    for platform in [HGX_H100, GB200] {
        diagnose(platform, "nvlink.links", &[("fail", "0 of 18", cut_all)]);
    }
}

#[test]
fn a_board_whose_driver_reports_no_link_at_all() {
    fn forget_links(machine: &Machine) {
        for index in 0..machine.gpus().len() {
            machine.change_gpu(index, |gpu| (gpu.nvlinks, gpu.fabric) = (vec![], None));
        }
    }
    diagnose_with(
        "doctor",
        AZURE_NDV5,
        "nvlink.links",
        &[("fail", "no link is up", forget_links)],
    );
    for platform in [HGX_H100, GB200] {
        diagnose(
            platform,
            "nvlink.links",
            &[
                ("fail", "no link is up", forget_links),
                ("not_applicable", "", |it| {
                    forget_links(it);
                    it.set(
                        "/proc/driver/nvidia/params",
                        "NvLinkDisable: 1\nEnableUserNUMAManagement: 0",
                    );
                }),
                ("not_applicable", "", |it| {
                    forget_links(it);
                    it.driver(|driver| driver.confidential_computing = true);
                }),
            ],
        );
    }
    // Driver 535 tells of confidential computing through another call.
    let machine = Machine::new(HGX_H100);
    forget_links(&machine);
    machine.driver(|driver| driver.confidential_computing = true);
    machine.driver(|driver| driver.version = "535.216.03".into());
    let report = machine.json("doctor");
    assert_eq!(report.check("nvlink.links")["status"], "not_applicable");
}

#[test]
fn the_gpu_that_is_apart_from_the_others_is_named() {
    let machine = Machine::new(GB200);
    machine.change_gpu(0, |gpu| gpu.fabric.as_mut().unwrap().clique = 9);
    machine.change_gpu(2, |gpu| gpu.fabric = None);
    let line = machine.run("doctor --format oneline").stdout;
    assert_eq!(line, "FAIL: fabric.state fail (GPU 0, GPU 2)\n");
}

#[test]
fn link_errors_by_the_old_counters_and_the_new() {
    for platform in [HGX_H100, HGX_B200] {
        diagnose(
            platform,
            "nvlink.errors",
            &[
                ("ok", "", |it| damage(it, 99, 0)),
                ("warn", "GPU 1: link 7 has 100 errors", |it| {
                    damage(it, 100, 0)
                }),
                ("warn", "GPU 1: link 7", |it| damage(it, 0, 1)),
            ],
        );
    }
}

#[test]
fn fabric_manager() {
    diagnose(
        HGX_H100,
        "fabric.manager",
        &[
            ("ok", "running", as_it_is),
            ("fail", "not running", |it| stop(it, MANAGER)),
            ("fail", "580.82.07", |it| {
                it.install_package("nvidia-fabricmanager-580", "580.82.07")
            }),
            ("fail", "not installed", |it| {
                stop(it, MANAGER);
                it.remove("/var/lib/dpkg");
            }),
            ("ok", "joined", |it| {
                stop(it, MANAGER);
                enter_container(it);
            }),
        ],
    );
    diagnose(
        HGX_B200,
        "fabric.manager",
        &[("fail", "not running", |it| stop(it, MANAGER))],
    );
    for platform in [CLOUD_B200, GB200, DGX_STATION] {
        diagnose(
            platform,
            "fabric.manager",
            &[("not_applicable", "", as_it_is)],
        );
    }
}

#[test]
fn nvlsm() {
    diagnose(
        HGX_B200,
        "fabric.nvlsm",
        &[
            ("ok", "running", as_it_is),
            ("fail", "not running", |it| stop(it, "nvlsm")),
        ],
    );
    for platform in [HGX_H100, CLOUD_B200, GB200] {
        diagnose(
            platform,
            "fabric.nvlsm",
            &[("not_applicable", "", as_it_is)],
        );
    }
}

#[test]
fn fabric_state() {
    diagnose(
        GB200,
        "fabric.state",
        &[
            ("ok", "clique 2", as_it_is),
            ("fail", "has not joined", |it| {
                fabric(it, |fabric| fabric.state = 2)
            }),
            ("fail", "could not join", |it| {
                fabric(it, |fabric| fabric.status = 10)
            }),
            ("fail", "clique 7", |it| {
                fabric(it, |fabric| fabric.clique = 7)
            }),
            ("warn", "degraded", |it| {
                fabric(it, |fabric| fabric.degraded = true)
            }),
        ],
    );
    diagnose(
        CLOUD_B200,
        "fabric.state",
        &[("not_applicable", "", as_it_is)],
    );
}

#[test]
fn fabric_health_mask() {
    diagnose(
        GB200,
        "fabric.state",
        &[
            ("ok", "clique 2", |it| health(it, 0x1aa)),
            ("ok", "clique 2", |it| health(it, 0)),
            ("warn", "GPU 1: a route is being", |it| health(it, 0x1a6)),
            ("fail", "GPU 1: a route is unhealthy", |it| {
                health(it, 0x19a)
            }),
            ("fail", "access timeout", |it| health(it, 0x16a)),
            ("fail", "no partition", |it| health(it, 0x4aa)),
            ("fail", "configured wrongly", |it| health(it, 0x7aa)),
            ("fail", "insufficient resources", |it| {
                fabric(it, |fabric| fabric.status = 23)
            }),
            ("unknown", "GetGpuFabricInfoV", |it| {
                let call = Some("nvmlDeviceGetGpuFabricInfoV");
                it.break_nvml(call, Some(1), Effect::DriverNotLoaded)
            }),
        ],
    );
}

#[test]
fn fabric_state_on_driver_535() {
    diagnose(
        HGX_H100,
        "fabric.state",
        &[
            ("ok", "completed", go_back_to_535),
            ("fail", "GPU 1: has not joined", |it| {
                go_back_to_535(it);
                fabric(it, |fabric| fabric.state = 2);
            }),
        ],
    );
}

#[test]
fn imex() {
    diagnose(
        GB200,
        "fabric.imex",
        &[
            ("ok", "running", as_it_is),
            ("warn", "not running", |it| stop(it, "nvidia-imex")),
            ("warn", "channel", |it| {
                it.remove("/dev/nvidia-caps-imex-channels")
            }),
        ],
    );
    diagnose(HGX_H100, "fabric.imex", &[("not_applicable", "", as_it_is)]);
}

#[test]
fn links_that_the_driver_was_told_to_leave_down() {
    diagnose(
        HGX_H100,
        "nvlink.links",
        &[("not_applicable", "NvLinkDisable", |it| {
            cut_a_link(it);
            it.set("/proc/driver/nvidia/params", "NvLinkDisable: 1");
        })],
    );
}
