//! A library that `--nvml-library` names. It runs as whoever loads it, so it has to be theirs alone.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::error::{Failure, FailureKind};
use crate::host::trust::WRITABLE_BY_OTHERS;
use crate::host::{cause, open_own};

pub fn open(path: &Path) -> Result<File, Failure> {
    let refuse = |kind, why: &str| {
        let message = format!("cannot use {} as --nvml-library: {why}", path.display());
        Failure::new(
            kind,
            message,
            "name a library file that you own and that others cannot write",
        )
    };
    let opened = open_own(path).and_then(|file| Ok((file.metadata()?, file)));
    let (found, file) = opened.map_err(|error| refuse(FailureKind::Usage, &cause(&error)))?;
    if !found.is_file() {
        Err(refuse(FailureKind::Usage, "it is not a regular file"))
    } else if found.uid() != nix::unistd::geteuid().as_raw() {
        Err(refuse(FailureKind::Permission, "it is not owned by you"))
    } else if found.mode() & WRITABLE_BY_OTHERS != 0 {
        Err(refuse(FailureKind::Permission, "others can write to it"))
    } else {
        Ok(file)
    }
}
