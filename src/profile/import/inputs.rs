//! The files to import, and whose each is. The content decides that, not the name.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::config::saved::SavedFile;
use crate::config::{sysctl_d, tuned};
use crate::error::{Failure, FailureKind};
use crate::host::{Host, cause, shell_word};
use crate::tuners::SYSCTL_AREAS;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Content {
    Tuned,
    Sysctl,
    /// Comments at most, like the sysctl.conf of most distributions.
    Empty,
    Other,
}

fn content_of(text: &str) -> Content {
    if tuned::is_profile(text) {
        return Content::Tuned;
    }
    let lines = sysctl_d::parse("", text);
    let mut names: Vec<&str> = lines.assignments.iter().map(|it| &*it.name).collect();
    names.extend(lines.exclusions.iter().map(|it| &*it.value));
    if names.iter().any(|name| is_sysctl(name)) {
        Content::Sysctl
    } else if names.is_empty() && lines.malformed.is_empty() {
        Content::Empty
    } else {
        Content::Other
    }
}

fn is_sysctl(name: &str) -> bool {
    let name = name
        .trim_start_matches('-')
        .trim_start_matches("/proc/sys/");
    let parts = name.split_once(['.', '/']);
    parts.is_some_and(|(area, _)| SYSCTL_AREAS.contains(&area))
}

#[derive(Default)]
pub(super) struct ImportFiles {
    /// In the order that they were given.
    pub tuned: Vec<SavedFile>,
    /// In the order that they are applied.
    pub sysctl: Vec<SavedFile>,
    /// The links in a folder that lead nowhere, as 99-sysctl.conf does in a copy of sysctl.d.
    pub dangling: Vec<PathBuf>,
}

impl ImportFiles {
    pub fn read(arguments: &[PathBuf]) -> Result<Self, Failure> {
        let mut files = Self::default();
        for argument in arguments {
            for path in files_of(argument)? {
                if path != *argument && path.is_symlink() && !path.exists() {
                    files.dangling.push(path);
                    continue;
                }
                let file = SavedFile::own(&path).map_err(|error| unreadable(&path, &error))?;
                match content_of(&file.text) {
                    Content::Tuned => files.tuned.push(file),
                    Content::Sysctl | Content::Empty => files.sysctl.push(file),
                    Content::Other => return Err(neither(&file)),
                }
            }
        }
        sysctl_d::sort(&mut files.sysctl);
        // systemd reads sysctl.conf at the place of Debian's link to it. Only TuneD reads it last.
        if files.tuned.is_empty()
            && let Some((last, earlier)) = files.sysctl.split_last()
            && last.name() == "sysctl.conf"
            && earlier.iter().any(|file| file.identity == last.identity)
        {
            files.sysctl.pop();
        }
        Ok(files)
    }
}

/// A folder is a TuneD profile if it has a tuned.conf, and else is taken for a sysctl.d.
fn files_of(argument: &Path) -> Result<Vec<PathBuf>, Failure> {
    if !argument.is_dir() {
        return Ok(vec![argument.to_owned()]);
    }
    let profile = argument.join("tuned.conf");
    if profile.exists() {
        return Ok(vec![profile]);
    }
    let mut files = vec![];
    for entry in fs::read_dir(argument).map_err(|error| unreadable(argument, &error))? {
        let entry = entry.map_err(|error| unreadable(argument, &error))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(".conf") && !name.starts_with('.') {
            files.push(entry.path());
        }
    }
    if files.is_empty() {
        return Err(Failure::new(
            FailureKind::Profile,
            format!("{} has no .conf file", argument.display()),
            "name the folder of one TuneD profile, a sysctl.d folder, or the files themselves",
        ));
    }
    files.sort();
    Ok(files)
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::new(
        FailureKind::Profile,
        format!("cannot read {}: {}", path.display(), cause(error)),
        "give the path of a file or folder that you can read; \
         TuneD's profiles are under /etc/tuned and /usr/lib/tuned",
    )
}

fn neither(file: &SavedFile) -> Failure {
    let hint = if file.text.contains('\0') {
        "it has NUL bytes, like UTF-16 without a byte order mark: save it as UTF-8"
    } else {
        "a tuned.conf has sections like [main] or [sysctl], \
         and a sysctl.d file has lines like vm.swappiness = 10"
    };
    let message = format!(
        "{} is neither a TuneD profile nor a sysctl.d file",
        file.path
    );
    Failure::new(FailureKind::Profile, message, hint)
}

/// Points to `profile import` if what failed as a profile of ours is another program's.
pub fn with_import_advice(failure: Failure, path: &Path, text: &str, host: &Host) -> Failure {
    // A profile of ours with a slip in it can look like TuneD's, but never has a [main].
    let is_named_ours = path.extension().is_some_and(|ending| ending == "toml");
    let has_main = text.lines().any(|line| line.trim() == "[main]");
    let has_sections = text.lines().any(|line| line.trim().starts_with('['));
    let content = content_of(text);
    let what = if path.join("tuned.conf").is_file() {
        "a TuneD profile's folder"
    } else if path.is_dir() && files_of(path).is_ok() {
        "a sysctl.d folder"
    } else if content == Content::Tuned && (has_main || !is_named_ours) {
        "a TuneD profile"
    } else if content == Content::Sysctl && !has_sections {
        "a sysctl.d file"
    } else {
        return failure;
    };
    let file = shell_word(&path.display().to_string());
    let command = host.hints().reading(&format!("profile import {file}"));
    let hint = format!(
        "this looks like {what}: `{command}` prints it as a profile; otherwise, {}",
        failure.hint
    );
    Failure { hint, ..failure }
}
