//! Boot parameters, module options, services and globs.

use super::Import;

/// The lines of the profile that set something, without their comments.
fn lines(import: &Import) -> Vec<&str> {
    let lines = import.toml().lines().filter_map(|it| it.split_once("  # "));
    lines.map(|(setting, _)| setting).collect()
}

#[test]
fn words_are_added_and_removed_in_order() {
    let import = Import::from_text(
        "[variables]\nmore=nosoftlockup iommu.passthrough=1\n[bootloader]\n\
         cmdline_a=+skew_tick=1 console=ttyS0,115200n8 pci=realloc=off\n  ${more}\n\
         cmdline_b=-skew_tick=1 quiet\n\
         cmdline_c=console=tty0 console=ttyS0,115200n8 pci=noaer",
    );
    assert_eq!(
        lines(&import),
        [
            r#"console = ["tty0", "ttyS0,115200n8"]"#,
            r#"pci = ["realloc=off", "noaer"]"#,
            "nosoftlockup = true",
            r#""iommu.passthrough" = 1"#,
        ]
    );
    assert_eq!(import.left_out(), [""; 0]);
    assert_eq!(
        import.without_effect(),
        [
            "4 overridden: [bootloader] cmdline_a = skew_tick=1",
            "4 overridden: [bootloader] cmdline_a = console=ttyS0,115200n8",
            "6 ignored: [bootloader] cmdline_b = -quiet",
        ]
    );
}

#[test]
fn a_word_that_is_computed_or_refused_takes_no_other_with_it() {
    let import = Import::from_text(
        "[bootloader]\ncmdline=isolcpus=${f:a: b ${f:c}} init=/bin/sh iommu=pt a=$(id) b=true\n\
         initrd_add_dir=/x",
    );
    assert_eq!(lines(&import), [r#"iommu = "pt""#]);
    assert_eq!(
        import.left_out(),
        [
            "2 computed: [bootloader] cmdline = isolcpus=${f:a: b ${f:c}}",
            "2 refused: [bootloader] cmdline = init=/bin/sh",
            "2 refused: [bootloader] cmdline = a=$(id)",
            "2 unsupported: [bootloader] cmdline = b=true",
            "3 unsupported: [bootloader] initrd_add_dir = /x",
        ]
    );
}

#[test]
fn a_count_of_huge_pages_stays_with_its_size() {
    let both = [r#"hugepagesz = ["2M", "1G"]"#, "hugepages = [5128, 2]"];
    let one = [r#"hugepagesz = "1G""#, "hugepages = 2"];
    for (words, expected, left_out) in [
        (
            "hugepagesz=2M hugepages=5128 hugepagesz=1G hugepages=2",
            both,
            0,
        ),
        (
            "default_hugepagesz=2M hugepages=5128 hugepagesz=1G hugepages=2",
            both,
            0,
        ),
        (
            "hugepagesz=2M hugepages=${f:x} hugepagesz=1G hugepages=2",
            one,
            2,
        ),
        (
            "hugepagesz=${f:x} hugepages=5128 hugepagesz=1G hugepages=2",
            one,
            2,
        ),
        ("hugepages=5128 hugepagesz=1G hugepages=2", one, 1),
        ("hugepagesz=2M hugepagesz=1G hugepages=2", one, 1),
    ] {
        let import = Import::from_text(format!("[bootloader]\ncmdline={words}"));
        assert_eq!(lines(&import)[..2], expected, "{words}");
        assert_eq!(import.left_out().len(), left_out, "{words}");
    }
}

#[test]
fn a_module_gets_its_options_and_is_loaded_if_tuned_would_load_it() {
    let import = Import::from_text("[modules]\nzram=+r num_devices=2 a=${f:x}\nkvm=nx=off\ndummy=");
    assert_eq!(
        import.settings,
        [
            "devices.modules.zram = true",
            "modprobe.kvm.nx = off",
            "modprobe.zram.num_devices = 2",
        ]
    );
    assert_eq!(import.left_out(), ["2 computed: [modules] zram = a=${f:x}"]);
    assert_eq!(import.without_effect(), ["4 ignored: [modules] dummy ="]);
}

#[test]
fn a_service_is_only_turned_off() {
    let import = Import::from_text(
        "[service]\nservice.irqbalance=stop, disable\nservice.cups=start,file:/x\n\
         service.cron=stop,enable",
    );
    assert_eq!(lines(&import), ["irqbalance.enabled = false"]);
    assert_eq!(
        import.left_out(),
        [
            "3 unsupported: [service] service.cups = start",
            "3 unsupported: [service] service.cups = file:/x",
            "4 unsupported: [service] service.cron = enable",
            "4 unsupported: [service] service.cron = stop",
        ]
    );
}

#[test]
fn a_glob_is_carried_with_its_exceptions() {
    let import = Import::from_text(
        "net.ipv4.conf.all.rp_filter=1\nnet/ipv4/conf/*/rp_filter=2\n-net.ipv4.conf.all.rp_filter",
    );
    assert_eq!(
        lines(&import),
        [
            r#""net.ipv4.conf.*.rp_filter" = 2"#,
            r#"net.ipv4.conf.all.rp_filter = "keep""#,
        ]
    );
    assert_eq!(import.left_out(), [""; 0]);
}

#[test]
fn a_count_of_default_pages_goes_if_their_size_does() {
    let import = Import::from_text("[bootloader]\ncmdline=default_hugepagesz=${a} hugepages=2 b");
    assert_eq!(lines(&import), ["b = true"]);
}

#[test]
fn what_plan_would_refuse_on_any_machine_is_left_out() {
    let import = Import::from_text(
        "[service]\nservice.ssh=stop\n[modules]\nnouveau=+r\ndemo=mode=true depth=1\n\
         iTCO_wdt=+r\nsp5100_tco=+r",
    );
    assert_eq!(import.settings, ["modprobe.demo.depth = 1"]);
    assert_eq!(import.left_out().len(), 5);
}

#[test]
fn only_the_first_count_of_a_size_is_carried() {
    for pools in [
        "hugepages=4 hugepages=8",
        "hugepagesz=1G hugepages=4 hugepagesz=1024M hugepages=8",
    ] {
        let import = Import::from_text(format!("[bootloader]\ncmdline={pools}"));
        assert!(lines(&import).contains(&"hugepages = 4"), "{pools}");
        assert!(import.without_effect().pop().unwrap().ends_with("=8"));
    }
}

#[test]
fn the_arguments_of_init_are_no_boot_parameters() {
    let import = Import::from_text("[bootloader]\ncmdline=nosmt -- foo");
    assert_eq!(lines(&import), ["nosmt = true"]);
    assert_eq!(import.left_out().len(), 2);
}
