//! Where `--output` goes. It is found before any work is done, and never through a link that
//! another user could have planted.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat, readlinkat, renameat};
use nix::sys::stat::Mode;
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::unistd::{UnlinkatFlags, geteuid, unlinkat};

use super::files::discard;
use super::mounts::mount_id;
use super::trust::{MOST_LINKS, is_callers, is_guarded};

const NEW_FILE_MODE: u32 = 0o644;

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
            // A folder that takes no new file is better found out now than after the work.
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
            Place::File { folder, name, mode } => replace(folder, name, *mode, text),
        }
    }
}

fn replace(folder: &File, name: &OsStr, mode: u32, text: &str) -> io::Result<()> {
    let (draft_name, file) = draft(folder)?;
    let replaced = fill(file, text, mode)
        .and_then(|()| Ok(renameat(folder, draft_name.as_str(), folder, name)?));
    if replaced.is_err() {
        discard(folder, &draft_name);
    }
    replaced
}

fn fill(mut file: File, text: &str, mode: u32) -> io::Result<()> {
    file.write_all(text.as_bytes())?;
    file.set_permissions(Permissions::from_mode(mode))
}

fn draft(folder: &File) -> io::Result<(String, File)> {
    let name = format!(".dgx-tune-{:016x}", fastrand::u64(..));
    let create = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
    let file = open_in(folder, name.as_ref(), create)?;
    Ok((name, file))
}

fn open_in(folder: impl AsFd, name: &OsStr, flags: OFlag) -> io::Result<File> {
    let private = Mode::S_IRUSR | Mode::S_IWUSR;
    Ok(openat(folder, name, flags | OFlag::O_CLOEXEC, private)?.into())
}

/// The parts of a path, last first. `/` and a final slash each count as one.
fn parts(path: &Path) -> Vec<OsString> {
    let mut parts: Vec<OsString> = path.iter().map(OsStr::to_owned).collect();
    if path.as_os_str().as_bytes().ends_with(b"/") {
        parts.push(".".into());
    }
    parts.reverse();
    parts
}

/// Walks from one open folder to the next, so nothing can be swapped between a check and its use.
fn find(path: &Path) -> io::Result<Place> {
    let mut folder = open_in(AT_FDCWD, ".".as_ref(), OFlag::O_PATH)?;
    let mut ahead = parts(path);
    let mut links = 0;
    while let Some(name) = ahead.pop() {
        let is_last = ahead.is_empty();
        let entry = match open_in(&folder, &name, OFlag::O_PATH | OFlag::O_NOFOLLOW) {
            Err(error) if is_last && error.kind() == io::ErrorKind::NotFound => {
                return Ok(new_file(folder, name));
            }
            other => other?,
        };
        let found = entry.metadata()?;
        if !found.is_symlink() {
            if is_last {
                return existing(folder, name, &entry);
            }
            folder = entry;
            continue;
        }
        if !is_trusted(&found, &folder)? {
            if is_last {
                // The link is replaced, and not followed.
                return Ok(new_file(folder, name));
            }
            if geteuid().is_root() {
                let link = name.display();
                let why = format!("{link} is a link that another user could have planted");
                return Err(io::Error::other(why));
            }
        }
        if fstatfs(&folder)?.filesystem_type() == PROC_SUPER_MAGIC {
            // /dev/stdout leads to a link that only the kernel can follow.
            let target = open_in(&folder, &name, OFlag::O_PATH)?;
            if is_last {
                return stream(&folder, &name, &target.metadata()?);
            }
            folder = target;
            continue;
        }
        links += 1;
        if links > MOST_LINKS {
            return Err(Errno::ELOOP.into());
        }
        ahead.extend(parts(readlinkat(&entry, "")?.as_ref()));
    }
    Err(Errno::ENOENT.into())
}

/// Whether it is the caller's own. Root also asks that no other user could have moved it there.
fn is_trusted(entry: &Metadata, folder: &File) -> io::Result<bool> {
    if !is_callers(entry) {
        return Ok(false);
    }
    Ok(!geteuid().is_root() || is_guarded(&folder.metadata()?))
}

fn new_file(folder: File, name: OsString) -> Place {
    let mode = NEW_FILE_MODE;
    Place::File { folder, name, mode }
}

/// `entry` is what `name` holds now, and is no link.
fn existing(folder: File, name: OsString, entry: &File) -> io::Result<Place> {
    let found = entry.metadata()?;
    if !found.is_file() {
        // Opening a folder fails with the right error.
        if found.is_dir() || is_trusted(&found, &folder)? {
            return stream(&folder, &name, &found);
        }
        let why = "it is a pipe or a device that another user could have planted";
        return Err(io::Error::other(why));
    }
    if mount_id(entry) != mount_id(&folder) {
        let why = "it is a mount point, which cannot be replaced; mount its folder";
        return Err(io::Error::other(why));
    }
    if found.uid() != geteuid().as_raw() {
        return Ok(new_file(folder, name));
    }
    let mode = found.mode() & 0o777;
    Ok(Place::File { folder, name, mode })
}

fn stream(folder: &File, name: &OsStr, found: &Metadata) -> io::Result<Place> {
    if found.file_type().is_block_device() {
        return Err(io::Error::other("it is a block device"));
    }
    let flags = OFlag::O_WRONLY | OFlag::O_APPEND | OFlag::O_NOCTTY;
    Ok(Place::Stream(open_in(folder, name, flags)?))
}
