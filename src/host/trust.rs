//! Whose files root may believe, and whose links it may follow.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::geteuid;

use super::{Host, cause, is_missing, open_own, shell_word};
use crate::error::{Failure, FailureKind};

const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY: u32 = 0o1000;
pub(super) const MOST_LINKS: usize = 40;

/// Refuses a file that anyone but root and `keeper` could have written.
pub fn require_unshared(path: &str, file: &Metadata, keeper: u32) -> Result<(), Failure> {
    if file.uid() != 0 && file.uid() != keeper {
        let problem = format!("it belongs to user {}", file.uid());
        return Err(untrusted(path, &problem, "chown root"));
    }
    if file.mode() & WRITABLE_BY_OTHERS != 0 {
        let problem = format!("others can write to it (mode {:o})", file.mode() & 0o7777);
        return Err(untrusted(path, &problem, "chmod go-w"));
    }
    Ok(())
}

fn untrusted(path: &str, problem: &str, fix: &str) -> Failure {
    let word = shell_word(path);
    Failure::new(
        FailureKind::Permission,
        format!("root will not trust {path}: {problem}"),
        format!("check what it holds, then as root: {fix} {word}"),
    )
}

/// Code that an option names. It runs with the caller's rights, so it has to be theirs alone.
#[derive(Clone, Copy)]
pub(super) enum NamedCode {
    NvmlLibrary,
    StandIn,
}

impl NamedCode {
    fn refusal(self, path: &Path, kind: FailureKind, why: &str) -> Failure {
        let (option, noun) = match self {
            Self::NvmlLibrary => ("--nvml-library", "library"),
            Self::StandIn => ("--stand-in", "program"),
        };
        Failure::new(
            kind,
            format!("cannot use {} as {option}: {why}", path.display()),
            format!("name a {noun} file that you own and that others cannot write"),
        )
    }
}

pub(super) fn open_named(path: &Path, code: NamedCode) -> Result<File, Failure> {
    open_code(path, code, &[geteuid().as_raw()])
}

/// For the NVML worker, whose parent may have chosen a library of root's.
pub(super) fn open_library(path: &Path) -> Result<File, Failure> {
    open_code(path, NamedCode::NvmlLibrary, &[0, geteuid().as_raw()])
}

fn open_code(path: &Path, code: NamedCode, owners: &[u32]) -> Result<File, Failure> {
    use FailureKind::{Permission, Usage};
    let file = open_own(path).map_err(|error| code.refusal(path, Usage, &cause(&error)))?;
    let found = file
        .metadata()
        .map_err(|error| code.refusal(path, Usage, &cause(&error)))?;
    if !found.is_file() {
        return Err(code.refusal(path, Usage, "it is not a regular file"));
    }
    if !owners.contains(&found.uid()) {
        return Err(code.refusal(path, Permission, "it is not owned by you"));
    }
    if found.mode() & WRITABLE_BY_OTHERS != 0 {
        return Err(code.refusal(path, Permission, "others can write to it"));
    }
    Ok(file)
}

/// Whoever called sudo; else root.
pub fn sudo_caller() -> u32 {
    std::env::var("SUDO_UID")
        .ok()
        .and_then(|uid| uid.parse().ok())
        .unwrap_or(0)
}

/// Whether it belongs to root, or to whoever runs this command.
pub(super) fn is_callers(file: &Metadata) -> bool {
    [0, geteuid().as_raw(), sudo_caller()].contains(&file.uid())
}

/// Whether no other user can move or replace the caller's files in this folder.
pub(super) fn is_guarded(folder: &Metadata) -> bool {
    // Ubuntu's umask lets a user's own group write.
    let others = if folder.gid() == folder.uid() {
        0o002
    } else {
        WRITABLE_BY_OTHERS
    };
    is_callers(folder) && (folder.mode() & others == 0 || folder.mode() & STICKY != 0)
}

impl Host {
    /// Whoever owns a `--root` tree is its root.
    fn keeper(&self) -> u32 {
        self.metadata("/").map_or(0, |root| root.uid())
    }

    /// As root, refuses `path` if another user could have put it there or changed it.
    pub fn require_trusted(&self, path: &str) -> Result<(), Failure> {
        if !geteuid().is_root() {
            return Ok(());
        }
        match self.resolve(path).and_then(|real| self.metadata(&real)) {
            Ok(file) => require_unshared(&self.outside_path(path), &file, self.keeper()),
            Err(error) if is_missing(&error) => Ok(()),
            Err(error) => Err(Failure::new(
                FailureKind::Permission,
                format!("root will not trust {path}: {}", cause(&error)),
                "remove the link, or make it and its folder root's alone",
            )),
        }
    }

    /// Whether only root can replace `path` or any folder above it.
    pub fn only_root_can_replace(&self, path: &str) -> bool {
        for part in Path::new(path).ancestors().filter_map(Path::to_str) {
            let Ok(file) = self.link_metadata(part) else {
                return false;
            };
            if require_unshared(part, &file, self.keeper()).is_err() {
                return false;
            }
        }
        true
    }

    /// `path` without links. Its end need not exist.
    /// Fails at a link that another user could have planted.
    pub fn resolve(&self, path: &str) -> io::Result<String> {
        let mut real = String::new();
        let mut ahead = parts_last_first(path);
        let mut links = 0;
        while let Some(part) = ahead.pop() {
            if part.is_empty() || part == "." {
                continue;
            }
            if part == ".." {
                real.truncate(real.rfind('/').unwrap_or(0));
                continue;
            }
            let next = format!("{real}/{part}");
            let Some(link) = self.link_metadata(&next).ok().filter(Metadata::is_symlink) else {
                real = next;
                continue;
            };
            links += 1;
            if links > MOST_LINKS {
                return Err(Errno::ELOOP.into());
            }
            self.refuse_planted(&next, &link, &format!("{real}/"))?;
            let target = self.link(&next)?;
            if target.starts_with('/') {
                real.clear();
            }
            ahead.extend(parts_last_first(&target));
        }
        if real.is_empty() {
            real.push('/');
        }
        Ok(real)
    }

    fn refuse_planted(&self, path: &str, link: &Metadata, folder: &str) -> io::Result<()> {
        let keeper = self.keeper();
        let trusted = [0, keeper].contains(&link.uid())
            && require_unshared(folder, &self.metadata(folder)?, keeper).is_ok();
        if trusted || !geteuid().is_root() {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "{path} is a link that another user could have planted"
        )))
    }
}

fn parts_last_first(path: &str) -> Vec<String> {
    path.rsplit('/').map(str::to_owned).collect()
}
