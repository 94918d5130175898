//! What the kinds that are ordinary files have in common.

use std::io;

use nix::fcntl::OFlag;

use super::{Content, Fault};
use crate::host::{Access, Host, is_missing, read_bounded};
use crate::units::Bytes;

const LARGEST: Bytes = Bytes(16 << 20);

/// None if there is no such file.
pub fn read(host: &Host, path: &str) -> io::Result<Option<(Vec<u8>, Access)>> {
    let file = match host.open(path, OFlag::O_RDONLY) {
        Ok(file) => file,
        Err(error) if is_missing(&error) => return Ok(None),
        Err(error) => return Err(error),
    };
    let bytes = read_bounded(&file, LARGEST)?;
    Ok(Some((bytes, Access::of(&file.metadata()?))))
}

/// The journal holds only a digest, and the bytes come from a backup beside it.
pub fn bytes_of(content: &Content) -> Result<&[u8], Fault> {
    match &content.bytes {
        Some(bytes) => Ok(bytes),
        None => Err(Fault::Failed(format!(
            "its backup {} is missing or damaged",
            content.sha256
        ))),
    }
}
