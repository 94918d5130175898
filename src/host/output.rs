//! Where `--output` goes. It is found before any work is done, and never by a way that another user has laid.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat, readlinkat, renameat};
use nix::sys::stat::Mode;
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::unistd::{UnlinkatFlags, geteuid, unlinkat};

use super::container::mount_id;
use super::trust::{MOST_LINKS, is_callers, is_guarded};

pub struct Destination {
    pub path: PathBuf,
    place: Place,
}

enum Place {
    /// A terminal, a pipe or /dev/null, which is simply written.
    Stream(File),
    /// Replaced by renaming, so that a reader never sees half of it.
    File {
        folder: File,
        name: OsString,
        mode: u32,
    },
}

impl Destination {
    pub fn open(path: &Path) -> io::Result<Self> {
        let place = find(path)?;
        if let Place::File { folder, .. } = &place {
            let (name, _) = draft(folder)?;
            unlinkat(folder, name.as_str(), UnlinkatFlags::NoRemoveDir)?;
        }
        Ok(Self {
            path: path.to_owned(),
            place,
        })
    }

    pub fn write(&self, text: &str) -> io::Result<()> {
        match &self.place {
            Place::Stream(stream) => (&*stream).write_all(text.as_bytes()),
            Place::File { folder, name, mode } => {
                let (draft_name, mut file) = draft(folder)?;
                let written = file
                    .write_all(text.as_bytes())
                    .and_then(|()| file.set_permissions(Permissions::from_mode(*mode)))
                    .and_then(|()| {
                        Ok(renameat(
                            folder,
                            draft_name.as_str(),
                            folder,
                            name.as_os_str(),
                        )?)
                    });
                if written.is_err() {
                    unlinkat(folder, draft_name.as_str(), UnlinkatFlags::NoRemoveDir).ok();
                }
                written
            }
        }
    }
}

fn draft(folder: &File) -> io::Result<(String, File)> {
    let name = format!(".dgx-tune-{:016x}", fastrand::u64(..));
    let file = open_in(
        folder,
        name.as_ref(),
        OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL,
    )?;
    Ok((name, file))
}

fn open_in(folder: &File, name: &OsStr, flags: OFlag) -> io::Result<File> {
    Ok(openat(
        folder,
        name,
        flags | OFlag::O_CLOEXEC,
        Mode::S_IRUSR | Mode::S_IWUSR,
    )?
    .into())
}

/// The parts of a path, last first. `/` and a final slash each count as one.
fn parts(path: &Path) -> Vec<OsString> {
    let final_slash = path
        .as_os_str()
        .as_bytes()
        .ends_with(b"/")
        .then(|| OsString::from("."));
    final_slash
        .into_iter()
        .chain(path.iter().rev().map(OsStr::to_owned))
        .collect()
}

/// Walks from one open folder to the next, so that nothing can be swapped between a check and its use.
fn find(path: &Path) -> io::Result<Place> {
    let mut folder = File::from(openat(
        AT_FDCWD,
        ".",
        OFlag::O_PATH | OFlag::O_CLOEXEC,
        Mode::empty(),
    )?);
    let mut ahead = parts(path);
    let mut links = 0;
    while let Some(name) = ahead.pop() {
        let is_last = ahead.is_empty();
        let mut next = match open_in(&folder, &name, OFlag::O_PATH | OFlag::O_NOFOLLOW) {
            Err(error) if is_last && error.kind() == io::ErrorKind::NotFound => {
                return Ok(Place::File {
                    folder,
                    name,
                    mode: 0o644,
                });
            }
            other => other?,
        };
        let found = next.metadata()?;
        let trusted =
            is_callers(&found) && (!geteuid().is_root() || is_guarded(&folder.metadata()?));
        if !found.is_symlink() {
            if is_last && found.is_file() && mount_id(&next) != mount_id(&folder) {
                return Err(io::Error::other(
                    "it is a mount point, which cannot be replaced; mount its folder",
                ));
            } else if is_last {
                return existing(folder, name, &found, trusted);
            }
        } else if !trusted && is_last {
            return Ok(Place::File {
                folder,
                name,
                mode: 0o644,
            });
        } else if !trusted && geteuid().is_root() {
            return Err(io::Error::other(format!(
                "{} is a link that another user could have planted",
                name.display()
            )));
        } else if fstatfs(&folder)?.filesystem_type() == PROC_SUPER_MAGIC {
            // /dev/stdout leads to a link that only the kernel can follow.
            next = open_in(&folder, &name, OFlag::O_PATH)?;
            if is_last {
                return stream(&folder, &name, &next.metadata()?);
            }
        } else {
            links += 1;
            if links > MOST_LINKS {
                return Err(Errno::ELOOP.into());
            }
            ahead.extend(parts(readlinkat(&next, "")?.as_ref()));
            continue;
        }
        folder = next;
    }
    Err(Errno::ENOENT.into())
}

fn existing(folder: File, name: OsString, found: &Metadata, trusted: bool) -> io::Result<Place> {
    if found.is_file() {
        let mode = if found.uid() == geteuid().as_raw() {
            found.mode() & 0o777
        } else {
            0o644
        };
        Ok(Place::File { folder, name, mode })
    } else if trusted || found.is_dir() {
        stream(&folder, &name, found)
    } else {
        Err(io::Error::other(
            "it is a pipe or a device that another user could have planted",
        ))
    }
}

fn stream(folder: &File, name: &OsStr, found: &Metadata) -> io::Result<Place> {
    if found.file_type().is_block_device() {
        return Err(io::Error::other("it is a block device"));
    }
    open_in(
        folder,
        name,
        OFlag::O_WRONLY | OFlag::O_APPEND | OFlag::O_NOCTTY,
    )
    .map(Place::Stream)
}
