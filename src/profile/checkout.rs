//! A folder of the caller's that stands in for /etc/dgx-tune/profiles, such as a git checkout.

use std::fs;
use std::path::{Path, PathBuf};

use super::source::Source;
use super::{FOLDER, Library};
use crate::error::{Failure, FailureKind};
use crate::host::cause;

#[derive(Debug, Clone)]
pub(super) struct Checkout {
    /// Empty for the working directory, so that its files are shown as the caller spelt them.
    pub folder: PathBuf,
    /// What `auto` means, if not the profile that matches this machine.
    pub auto: Option<Source>,
}

impl Checkout {
    pub fn profiles(&self) -> Result<Vec<Source>, Failure> {
        let paths = profiles_in(&self.folder)?;
        Ok(paths.into_iter().map(Source::Uninstalled).collect())
    }
}

impl Library<'_> {
    /// Names are looked up in `folder`, and this machine's own profiles do not count.
    pub fn with_folder(&self, folder: &Path) -> Self {
        Self {
            checkout: Some(Checkout {
                folder: folder.to_owned(),
                auto: None,
            }),
            ..*self
        }
    }

    /// The next step for a parent that a checkout lacks, if it is no slip of the pen.
    pub(super) fn hint_for_missing(&self, name: &str) -> Option<String> {
        self.checkout.as_ref()?;
        if name.contains('/') {
            return Some(format!(
                "a profile in {FOLDER} extends others by name only: \
                 put the parent beside this file, and give its name"
            ));
        }
        let installed = Library::new(self.host, self.machine).installed();
        if installed.iter().any(|own| own == name) {
            return Some(format!(
                "this machine has it in {FOLDER}, but another may not: put it beside this file"
            ));
        }
        None
    }
}

/// The name that a file has as a profile, once it is installed.
pub(super) fn name_of(file_name: &str) -> Option<&str> {
    if file_name.starts_with('.') {
        return None;
    }
    file_name.strip_suffix(".toml")
}

/// In the order of their names.
pub(super) fn profiles_in(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let unlisted = Path::new(".").join(folder);
    let entries = fs::read_dir(&unlisted).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|error| {
        Failure::new(
            FailureKind::Profile,
            format!("cannot list {}: {}", unlisted.display(), cause(&error)),
            "name a folder of profiles that you can read",
        )
    })?;
    let mut paths = vec![];
    for entry in entries {
        let file_name = entry.file_name();
        if name_of(&file_name.to_string_lossy()).is_some() {
            paths.push(folder.join(file_name));
        }
    }
    paths.sort();
    Ok(paths)
}
