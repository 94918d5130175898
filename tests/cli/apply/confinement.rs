//! Nothing leads out of `--root`, file modes are ours to choose, and root trusts only root.

use std::process::Command;

use nix::unistd::geteuid;

use crate::harness::{
    ENV_FILE, EVERY_TUNER, FAKES, JOURNAL, NCCL_CONF, Run, SHELL_FILE, workstation,
};

#[test]
fn no_link_leads_out_of_the_tree() {
    for (path, target) in [
        (NCCL_CONF, "outside/file"),
        ("/proc/sys/vm/swappiness", "outside/file"),
        ("/etc/profile.d", "outside"),
        ("/var/lib", "outside"),
        ("/run", "outside"),
    ] {
        for absolute in [true, false] {
            let machine = workstation(EVERY_TUNER);
            machine.outside.set("outside/file", 77);
            let up = "../".repeat(path.matches('/').count());
            machine.remove(path);
            machine.link(
                path,
                if absolute {
                    machine.outside.path(target)
                } else {
                    (up + target).into()
                },
            );

            let apply = machine.run("apply -p test.toml --keep-going");
            assert_eq!(machine.outside.get("outside/file"), "77", "{path}: {apply}");
            assert_eq!(
                machine.outside.path("outside").read_dir().unwrap().count(),
                1,
                "{path}: {apply}"
            );
        }
    }
}

#[test]
fn an_absolute_link_is_followed_inside_the_tree() {
    let machine = workstation(EVERY_TUNER);
    machine.set("/opt/site/nccl.conf", "NCCL_IB_HCA=mlx5");
    machine.link(NCCL_CONF, "/opt/site/nccl.conf");
    machine.round_trip(|_| {
        assert!(
            machine
                .read("/opt/site/nccl.conf")
                .contains("NCCL_DEBUG=WARN")
        )
    });
}

#[test]
fn a_root_that_does_not_exist_is_refused() {
    let machine = workstation(EVERY_TUNER);
    machine.remove("/");
    machine
        .run("apply -p test.toml")
        .exits(2)
        .says(machine.root.to_str().unwrap());
    assert!(!machine.root.exists());
}

#[test]
fn file_modes_do_not_depend_on_the_umask() {
    for umask in ["000", "077"] {
        let machine = workstation(EVERY_TUNER);
        let apply = machine.command("apply -p test.toml");
        let mut sh = Command::new("/bin/sh");
        sh.args(["-c", r#"umask "$0"; exec "$@""#, umask])
            .arg(apply.get_program())
            .args(apply.get_args());
        sh.envs(
            apply
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        Run::of(sh.current_dir(&machine.outside.root)).exits(0);

        assert_eq!(
            [JOURNAL, ENV_FILE, SHELL_FILE, NCCL_CONF].map(|file| machine.mode(file)),
            [0o644; 4]
        );
        assert_eq!(
            ["/etc/dgx-tune", "/var/lib/dgx-tune"].map(|folder| machine.mode(folder)),
            [0o755; 2]
        );
        assert_eq!(machine.mode("/run/dgx-tune/lock"), 0o600);
    }
}

#[test]
fn a_private_file_does_not_leak_into_the_public_journal() {
    let machine = workstation(EVERY_TUNER);
    machine.set(ENV_FILE, "TOKEN=private");
    machine.chmod(ENV_FILE, 0o600);
    machine.round_trip(|apply| {
        assert!(!machine.read(JOURNAL).contains("private"));
        assert!(!apply.json.to_string().contains("private"));
    });
}

/// What root must refuse is an ordinary user's own business.
fn code_for_untrusted_input() -> i32 {
    if geteuid().is_root() { 2 } else { 0 }
}

#[test]
fn root_refuses_a_journal_that_others_can_write() {
    for (path, mode) in [(JOURNAL, 0o666), ("/var/lib/dgx-tune", 0o777)] {
        let machine = workstation(EVERY_TUNER);
        machine.run("apply -p test.toml").exits(0);
        machine.chmod(path, mode);
        machine.run("rollback").exits(code_for_untrusted_input());
    }
}

#[test]
fn root_refuses_a_profile_folder_that_others_can_write() {
    let machine = workstation("");
    machine.install_profile("mine", EVERY_TUNER);
    machine.chmod("/etc/dgx-tune/profiles", 0o777);
    machine
        .run("apply -p mine")
        .exits(code_for_untrusted_input());
}

#[test]
fn root_follows_no_link_that_another_user_could_have_planted() {
    let machine = workstation(EVERY_TUNER);
    machine.set("/etc/precious", "untouched");
    machine.link("/srv/shared/nccl.conf", "/etc/precious");
    machine.chmod("/srv/shared", 0o777);
    machine.link(NCCL_CONF, "/srv/shared/nccl.conf");

    let apply = machine.run("apply -p test.toml");
    assert_eq!(
        machine.get("/etc/precious") == "untouched",
        geteuid().is_root(),
        "{apply}"
    );
}

#[test]
fn a_library_that_another_user_owns_is_not_loaded() {
    let mut machine = workstation(EVERY_TUNER);
    machine.has_nvml = false;
    let library = if geteuid().is_root() {
        let copy = machine.outside.path("theirs.so");
        std::fs::copy(&FAKES.nvml, &copy).unwrap();
        std::os::unix::fs::chown(&copy, Some(65534), None).unwrap();
        copy
    } else {
        "/bin/sh".into()
    };
    Run::of(
        machine
            .command("plan -p test.toml --nvml-library")
            .arg(&library),
    )
    .exits(2)
    .says(library.to_str().unwrap());
    assert_eq!(machine.nvml_calls(), [""; 0]);
}

#[test]
fn a_library_that_its_group_can_write_is_not_loaded() {
    let mut machine = workstation(EVERY_TUNER);
    machine.has_nvml = false;
    std::fs::copy(&FAKES.nvml, machine.outside.path("shared.so")).unwrap();
    machine.outside.chmod("shared.so", 0o775);
    machine
        .refuses("plan -p test.toml --nvml-library shared.so")
        .says("others can write");
    machine.outside.chmod("shared.so", 0o755);
    machine
        .json("plan -p test.toml --nvml-library shared.so")
        .exits(0)
        .has("gpu.persistence", "drift");
}
