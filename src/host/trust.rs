//! Whose files root may believe, and whose links it may follow.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::geteuid;

use super::{Host, is_missing, shell_word};
use crate::error::{Failure, FailureKind};

pub(super) const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY: u32 = 0o1000;
pub(super) const MOST_LINKS: usize = 40;

/// Refuses a file that anyone but root and `keeper` could have written.
pub fn require_unshared(path: &str, file: &Metadata, keeper: u32) -> Result<(), Failure> {
    let (problem, fix) = if file.uid() != 0 && file.uid() != keeper {
        (format!("it belongs to user {}", file.uid()), "chown root")
    } else if file.mode() & WRITABLE_BY_OTHERS != 0 {
        (
            format!("others can write to it (mode {:o})", file.mode() & 0o7777),
            "chmod go-w",
        )
    } else {
        return Ok(());
    };
    let hint = format!(
        "check what it holds, then as root: {fix} {}",
        shell_word(path)
    );
    Err(Failure::new(
        FailureKind::Permission,
        format!("root will not trust {path}: {problem}"),
        hint,
    ))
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
                format!("root will not trust {path}: {}", super::cause(&error)),
                "remove the link, or make it and its folder root's alone",
            )),
        }
    }

    /// Whether only root can replace `path` or any folder above it.
    pub fn only_root_can_replace(&self, path: &str) -> bool {
        Path::new(path)
            .ancestors()
            .filter_map(Path::to_str)
            .all(|part| {
                self.link_metadata(part)
                    .is_ok_and(|file| require_unshared(part, &file, self.keeper()).is_ok())
            })
    }

    /// `path` without links. Its end need not exist. Fails at a link that another user could have planted.
    pub fn resolve(&self, path: &str) -> io::Result<String> {
        let parts = |path: &str| path.rsplit('/').map(str::to_owned).collect::<Vec<_>>();
        let (mut real, mut ahead, mut links) = (String::new(), parts(path), 0);
        while let Some(part) = ahead.pop() {
            let next = format!("{real}/{part}");
            match part.as_str() {
                "" | "." => {}
                ".." => real.truncate(real.rfind('/').unwrap_or(0)),
                _ => match self.link_metadata(&next) {
                    Ok(link) if link.is_symlink() => {
                        links += 1;
                        if links > MOST_LINKS {
                            return Err(Errno::ELOOP.into());
                        }
                        self.refuse_planted(&next, &link, &format!("{real}/"))?;
                        let target = self.link(&next)?;
                        if target.starts_with('/') {
                            real.clear();
                        }
                        ahead.extend(parts(&target));
                    }
                    _ => real = next,
                },
            }
        }
        Ok(if real.is_empty() {
            "/".to_owned()
        } else {
            real
        })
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
