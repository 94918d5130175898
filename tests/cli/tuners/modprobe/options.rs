//! The file, and whether its options are in force.

use super::{APPLY, FILE, install, lines, modules_folder, reboot_and_load_demo, with_demo};

const DEPTH: &str = "modprobe.demo.depth = 8";

#[test]
fn a_module_that_is_not_loaded_awaits_nothing() {
    let machine = with_demo("[modprobe.demo]\nfast = true\ndepth = 8");
    machine.round_trip(|apply| {
        apply.has(FILE, "changed").says("when it is loaded");
        assert_eq!(apply.json["reboot_required"], false);
        assert_eq!(lines(&machine), ["options demo depth=8 fast=1"]);
    });
}

#[test]
fn a_loaded_module_awaits_a_restart_both_ways() {
    let mut machine = with_demo("[modprobe.demo]\nfast = true\ndepth = 8");
    machine.by_hand("modprobe -- demo");
    let plan = machine.json("plan -p test.toml");
    assert_eq!(plan.exits(0).json["reboot_required"], true);
    let apply = machine.json(APPLY);
    apply.exits(0).has(FILE, "awaits_restart");
    apply.says("demo lacks depth=8 fast=1 until the machine restarts");
    machine.json("verify").exits(1).has(FILE, "awaits_restart");

    reboot_and_load_demo(&mut machine);
    machine.json("verify").exits(0).has(FILE, "ok");
    assert_eq!(machine.steps(), [""; 0], "verify ran a program");
    for _ in 0..2 {
        let rollback = machine.json("rollback");
        rollback.exits(0).has(FILE, "awaits_restart");
        rollback.says("demo keeps depth=8 fast=1");
    }
    assert!(!machine.has(FILE) && !machine.has("/var/lib/dgx-tune"));
    reboot_and_load_demo(&mut machine);
    machine.json("rollback").exits(0).lacks(FILE);
}

#[test]
fn what_a_module_had_without_us_does_not_linger() {
    let mut machine = with_demo("[modprobe.demo]\ndepth = 1\nsecret = 2");
    machine.by_hand("modprobe -- demo");
    machine.run(APPLY).exits(0).omits("lacks depth");
    machine.json("rollback").exits(0).has(FILE, "restored");

    machine.set(
        "/lib/modprobe.d/site.conf",
        "options demo depth=1 secret=0x2",
    );
    machine.run(APPLY).exits(0);
    reboot_and_load_demo(&mut machine);
    machine.json("rollback").exits(0).has(FILE, "restored");
}

#[test]
fn a_hidden_option_is_unverifiable_once_the_module_was_loaded_with_it() {
    let mut machine = with_demo("modprobe.demo.secret = 2");
    machine.by_hand("modprobe -- demo");
    machine.json(APPLY).exits(0).has(FILE, "awaits_restart");
    reboot_and_load_demo(&mut machine);
    let verify = machine.json("verify");
    verify.exits(0).has(FILE, "unverifiable").says("not show");
    machine.json("rollback").has(FILE, "awaits_restart");
}

#[test]
fn a_value_that_differs_after_a_reboot_is_drift() {
    let mut machine = with_demo(DEPTH);
    machine.run(APPLY).exits(0);
    reboot_and_load_demo(&mut machine);
    let depth = "/sys/module/demo/parameters/depth";
    machine.set(depth, 4);
    let verify = machine.json("verify");
    verify.exits(1).has(FILE, "drift").says("but has 4");
    machine.remove(depth);
    machine.folder(depth);
    machine.json("verify").exits(2).has(FILE, "unknown");
}

#[test]
fn an_option_that_the_module_lacks_is_drift_until_it_has_it() {
    let mut machine = with_demo("modprobe.demo.opt1 = 'noop'");
    let apply = machine.json(APPLY);
    apply.exits(1).has(FILE, "drift").says("no option opt1");
    reboot_and_load_demo(&mut machine);
    machine.json("verify").exits(1).says("no option opt1");
    machine.json("rollback").exits(0).has(FILE, "restored");

    machine.reboot();
    machine.run(APPLY).exits(1);
    install(&machine, "updates/demo.ko", "parm opt1 charp");
    machine.run(APPLY).exits(0);
}

#[test]
fn a_value_that_would_keep_the_module_from_loading_is_not_written() {
    for option in ["depth = 'many'", "depth = 4294967296", "fast = 2"] {
        let machine = with_demo(&format!("modprobe.demo.{option}"));
        let before = machine.snapshot();
        machine.run(APPLY).exits(1).says("would not load");
        machine.assert_is(&before);
    }
}

#[test]
fn only_what_kmod_reads_later_wins() {
    let machine = with_demo(DEPTH);
    machine.set("/etc/modprobe.d/nvidia.conf", "options demo depth=2");
    machine.set("/etc/modprobe.d/zzz.conf.old", "options demo depth=2");
    machine.run(APPLY).exits(0);

    let late = "/lib/modprobe.d/zzz.conf";
    machine.set(late, "options demo fast=1 depth=0x8");
    machine.run("verify").exits(0);
    machine.set(late, "options demo fast=1 \\\n depth=3");
    machine
        .json("verify")
        .exits(1)
        .has(FILE, "drift")
        .says(late);
    machine.set("/dev/null", "");
    machine.link("/etc/modprobe.d/zzz.conf", "/dev/null");
    machine.run("verify").exits(0);

    machine.set("/proc/cmdline", "ro demo.depth=5 quiet");
    machine.run("verify").exits(1).says("kernel command line");
}

#[test]
fn the_vendors_options_are_read_from_the_drivers_own_list() {
    let mut machine = with_demo(
        "[modprobe.nvidia-current]\nNVreg_EnablePCIERelaxedOrderingMode = 1\n\
         NVreg_RestrictProfilingToAdminUsers = false\nNVreg_GrdmaPciTopoCheckOverride = 1\n\
         NVreg_CoherentGPUMemoryMode = 'driver'\nNVreg_CreateImexChannel0 = 1\n\
         NVreg_RegistryDwords = 'a=1;b=2'\n\
         [modprobe.cppc-cpufreq]\nauto-sel-mode = 1\n[modprobe.acpi_power_meter]\nforce_cap_on = 'y'",
    );
    let nvidia = "NVreg_CoherentGPUMemoryMode=driver NVreg_CreateImexChannel0=1 \
                  NVreg_EnablePCIERelaxedOrderingMode=1 NVreg_GrdmaPciTopoCheckOverride=1 \
                  NVreg_RegistryDwords=\"a=1;b=2\" NVreg_RestrictProfilingToAdminUsers=0";
    let mut declared = String::new();
    for word in nvidia.split(' ') {
        declared += &format!("parm {} charp\n", word.split('=').next().unwrap());
    }
    install(&machine, "updates/nvidia-current.ko", &declared);
    install(
        &machine,
        "kernel/cppc_cpufreq.ko",
        "parm auto_sel_mode bool N",
    );
    install(
        &machine,
        "kernel/acpi_power_meter.ko",
        "parm force_cap_on bool N",
    );
    machine.json(APPLY).exits(0).has(FILE, "awaits_restart");
    let expected = [
        "options acpi_power_meter force_cap_on=y".to_owned(),
        "options cppc_cpufreq auto_sel_mode=1".to_owned(),
        format!("options nvidia {nvidia}"),
        format!("options nvidia_current {nvidia}"),
    ];
    assert_eq!(lines(&machine), expected);

    machine.reboot();
    machine.by_hand("modprobe -- cppc_cpufreq");
    machine.by_hand("modprobe -- acpi_power_meter");
    machine.set(
        "/proc/driver/nvidia/params",
        "RmProfilingAdminOnly: 0\nEnablePCIERelaxedOrderingMode: 1\nCreateImexChannel0: 1\n\
         GrdmaPciTopoCheckOverride: 1\nCoherentGPUMemoryMode: \"driver\"\n\
         RegistryDwords: \"a=1;b=2\"\nRegistryDwordsPerDevice: \"\"",
    );
    machine.json("verify").exits(0).has(FILE, "ok");
}

#[test]
fn a_built_in_or_missing_module_stays_out_of_the_file() {
    let machine = with_demo("[modprobe]\ndemo.depth = 8\ndeno.depth = 8\n'loop.max_loop' = 8");
    let index = format!("{}/modules.builtin", modules_folder(&machine));
    machine.set(&index, "kernel/drivers/block/loop.ko");
    machine.round_trip(|apply| {
        apply.has("modprobe.deno.depth", "unsupported");
        apply.says("did you mean demo?");
        apply.has("modprobe.loop.max_loop", "unsupported");
        apply.says("[cmdline]");
        assert_eq!(lines(&machine), ["options demo depth=8"]);
    });
}

#[test]
fn no_name_or_value_can_add_to_the_file() {
    for (setting, reason) in [
        (r#"demo.depth = "1\ninstall demo /bin/sh""#, "plain word"),
        ("demo.depth = '1 fast=1'", "plain word"),
        (r"demo.depth = '1\'", "plain word"),
        (r#"demo.depth = '1"'"#, "plain word"),
        ("demo.depth = '1#'", "plain word"),
        ("demo.depth = '$(id)'", "plain word"),
        ("demo.depth = ''", "plain word"),
        ("demo.'depth=1 fast' = 1", "module's option"),
        ("demo.depth.more = 1", "module's option"),
        ("'demo x'.depth = 1", "name of a module"),
        ("demo = 'depth=1'", "table of options"),
        ("demo.helper = '/tmp/run'", "run or load"),
        ("nfs.cache-getent = 'run'", "run or load"),
        ("demo.depth = { at_least = 1 }", "at_least"),
    ] {
        let machine = with_demo(&format!("[modprobe]\n{setting}"));
        machine.refuses(APPLY).says(reason);
    }
}

#[test]
fn one_option_can_be_set_skipped_captured_and_rolled_back() {
    let machine = with_demo(DEPTH);
    let set = format!("{APPLY} --set modprobe.demo.fast=true");
    machine
        .run(&format!("{set} --skip modprobe.demo.depth"))
        .exits(0);
    assert_eq!(lines(&machine), ["options demo fast=1"]);
    machine.run(&format!("{set} --only modprobe.demo")).exits(0);
    assert_eq!(lines(&machine), ["options demo depth=8 fast=1"]);

    let captured = machine.run("profile capture");
    captured.says("[modprobe]\ndemo.depth = 8\ndemo.fast = 1\n");
    machine.run("profile show test.toml").exits(0).says("depth");
    machine.run("rollback --only modprobe.demo.fast").exits(0);
    assert_eq!(lines(&machine), ["options demo depth=8"]);
    machine.run("rollback --only modprobe.demo").exits(0);
    assert!(!machine.has(FILE));
}

#[test]
fn a_boot_parameter_of_the_same_profile_may_not_overrule_an_option() {
    let machine = with_demo("modprobe.demo.depth = 8").with_grub();
    let refusal = machine.refuses(&format!("{APPLY} --set cmdline.demo.depth=5"));
    refusal.says("cmdline.demo.depth = 5 would win over modprobe.demo.depth");
    machine
        .run(&format!("{APPLY} --set cmdline.demo.depth=8"))
        .exits(0);
}
