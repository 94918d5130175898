//! Where a finished report goes: stdout, or a file.

use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anstream::AutoStream;

pub fn put(bytes: &[u8]) -> io::Result<()> {
    // Styles are stripped beforehand, so that the report goes out in one write.
    let mut whole = AutoStream::new(Vec::new(), AutoStream::choice(&io::stdout()));
    whole.write_all(bytes)?;
    io::stdout().write_all(&whole.into_inner()).and_then(|()| io::stdout().flush())
}

/// By renaming, so that a reader never sees half of it. A device or a pipe is simply written.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    if path.metadata().is_ok_and(|file| !file.is_file()) || path.starts_with("/dev") && path.is_symlink() {
        return std::fs::write(path, text);
    }
    // A file that is there keeps its mode, and a link of the caller's own stays a link.
    let own = path.symlink_metadata().is_ok_and(|file| file.uid() == nix::unistd::geteuid().as_raw());
    let path = &path.canonicalize().ok().filter(|_| own).unwrap_or_else(|| path.to_owned());
    let permissions =
        path.metadata().ok().filter(|_| own).map_or(PermissionsExt::from_mode(0o644), |file| file.permissions());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(permissions)?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}
