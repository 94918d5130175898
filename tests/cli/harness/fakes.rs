//! Builds the fake libraries, once for the whole test run.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use nix::unistd::geteuid;
use serde_json::Value;
use tempfile::NamedTempFile;

pub struct Fakes {
    pub nvml: PathBuf,
    pub cuda: PathBuf,
    pub kernel: PathBuf,
    pub stand_in: PathBuf,
}

pub static FAKES: LazyLock<Fakes> = LazyLock::new(|| {
    // `cargo test --test cli` builds no examples, and would leave stale ones in place.
    let output = Command::new(env!("CARGO"))
        .args(["build", "--offline", "--message-format=json"])
        .args([
            "--example=fake_nvml",
            "--example=fake_cuda",
            "--example=fake_kernel",
            "--example=stand_in",
        ])
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .arg("--target-dir")
        .arg(scratch().parent().unwrap())
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .expect("cargo runs");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "the fakes do not build:\n{errors}");

    let messages = String::from_utf8_lossy(&output.stdout);
    Fakes {
        nvml: install(&artifact(&messages, "fake_nvml"), "libnvidia-ml.so.1"),
        cuda: install(&artifact(&messages, "fake_cuda"), "libfake-cuda.so"),
        kernel: install(&artifact(&messages, "fake_kernel"), "libfake-kernel.so"),
        stand_in: install(&artifact(&messages, "stand_in"), "stand-in"),
    }
});

fn scratch() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

fn artifact(messages: &str, name: &str) -> PathBuf {
    let messages = messages.lines().flat_map(serde_json::from_str::<Value>);
    let mut ours = messages.filter(|message| message["target"]["name"] == name);
    ours.find_map(|message| message["filenames"][0].as_str().map(PathBuf::from))
        .expect("cargo names what it built")
}

/// dgx-tune loads only a library that its user owns and nobody else can write, whoever built it.
fn install(library: &Path, name: &str) -> PathBuf {
    let folder = scratch().join(format!("fakes-{}", geteuid()));
    fs::create_dir_all(&folder).unwrap();
    let copy = NamedTempFile::new_in(&folder).unwrap();
    fs::copy(library, &copy).unwrap();
    for path in [&folder, copy.path()] {
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    copy.persist(folder.join(name)).unwrap();
    folder.join(name)
}
