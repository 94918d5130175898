//! Finding a profile by name or path, and turning its bytes into text.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use nix::unistd::geteuid;

use crate::error::{Failure, FailureKind, Invalid};
use crate::host::{Host, cause, decode, open_own, read_bounded, require_unshared, sudo_caller};
use crate::machine::Machine;
use crate::units::Bytes;

const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/profiles.rs"));
const FOLDER: &str = "/etc/dgx-tune/profiles";
const LARGEST: Bytes = Bytes(1 << 20);

/// Who chose a profile file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// The caller, just now.
    Named,
    /// The journal. Someone else may have put another file there since.
    Remembered,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Source {
    BuiltIn(&'static str),
    /// In /etc/dgx-tune/profiles.
    Installed(String),
    /// The caller's own path, even under `--root`.
    File(PathBuf),
}

impl Source {
    pub fn name(&self) -> String {
        match self {
            Self::BuiltIn(name) => (*name).to_owned(),
            Self::Installed(name) => name.clone(),
            Self::File(path) => path
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
        }
    }

    /// As messages show it.
    pub fn file(&self) -> String {
        match self {
            Self::BuiltIn(name) => format!("{name}.toml (built in)"),
            Self::Installed(name) => format!("{FOLDER}/{name}.toml"),
            Self::File(path) => path.display().to_string(),
        }
    }

    /// What finds it again from any working directory.
    pub fn reference(&self) -> String {
        match self {
            Self::File(path) => std::path::absolute(path)
                .unwrap_or_else(|_| path.clone())
                .display()
                .to_string(),
            named => named.name(),
        }
    }
}

pub(super) struct Contents {
    pub text: String,
    /// Whether some user may not read it.
    pub private: bool,
}

pub struct Library<'a> {
    pub host: &'a Host,
    pub machine: &'a Machine<'a>,
}

impl Library<'_> {
    /// Installed profiles hide built-in ones of the same name.
    pub(super) fn all(&self) -> Result<Vec<Source>, Failure> {
        if self.host.exists(FOLDER)? {
            self.host.require_trusted("/etc/dgx-tune")?;
            self.host.require_trusted(FOLDER)?;
        }
        let files = self.host.list(FOLDER)?;
        let installed: Vec<&str> = files
            .iter()
            .filter(|file| !file.starts_with('.'))
            .filter_map(|file| file.strip_suffix(".toml"))
            .collect();
        let built_in = BUILT_IN
            .iter()
            .filter(|(name, _)| !installed.contains(name))
            .map(|(name, _)| Source::BuiltIn(name));
        let mut all: Vec<Source> = built_in
            .chain(
                installed
                    .iter()
                    .map(|name| Source::Installed((*name).to_owned())),
            )
            .collect();
        all.sort_by_key(Source::name);
        Ok(all)
    }

    /// Looks up what `-p`, or the `extends` of `child`, says.
    pub(super) fn find(&self, reference: &str, child: Option<&Source>) -> Result<Source, Failure> {
        let is_path = reference.contains('/') || reference.to_lowercase().ends_with(".toml");
        let name = match child {
            Some(Source::File(path)) if is_path => {
                return Ok(Source::File(path.with_file_name("").join(reference)));
            }
            None if is_path => return Ok(Source::File(reference.into())),
            _ if reference == "auto" => return self.auto(),
            None if reference.contains(',') => {
                return Err(Failure::new(
                    FailureKind::Usage,
                    format!("`{reference}` is a list, and -p takes one profile"),
                    format!("repeat it: -p {}", reference.replace(',', " -p ")),
                ));
            }
            _ => reference.trim_start_matches("./").trim_end_matches(".toml"),
        };
        // A profile that hides a built-in one may extend it.
        let hidden = BUILT_IN.iter().find(|(built_in, _)| {
            *built_in == name && child == Some(&Source::Installed(name.to_owned()))
        });
        let all = self.all()?;
        let found = hidden
            .map(|(name, _)| Source::BuiltIn(name))
            .or_else(|| all.iter().find(|source| source.name() == name).cloned());
        found
            .or_else(|| {
                (child.is_none() && Path::new(reference).is_file())
                    .then(|| Source::File(reference.into()))
            })
            .ok_or_else(|| {
                let names: Vec<String> = all.iter().map(Source::name).collect();
                Invalid::unknown(
                    "profile",
                    reference,
                    &names.iter().map(String::as_str).collect::<Vec<_>>(),
                )
                .of(FailureKind::Profile)
            })
    }

    pub(super) fn read(&self, source: &Source, trust: Trust) -> Result<Contents, Failure> {
        let unreadable = |error: io::Error| {
            let hint = match trust {
                Trust::Named => {
                    format!(
                        "give a TOML file of at most 1 MiB, or a name from `{}`",
                        self.host.hints().reading("profile list")
                    )
                }
                Trust::Remembered => {
                    "the active profile came from it: put it back, or name a profile with -p"
                        .to_owned()
                }
            };
            Failure::new(
                FailureKind::Profile,
                format!(
                    "cannot read the profile {}: {}",
                    source.file(),
                    cause(&error)
                ),
                hint,
            )
        };
        let file = match source {
            Source::BuiltIn(name) => {
                let text = BUILT_IN
                    .iter()
                    .filter(|(known, _)| known == name)
                    .map(|(_, text)| *text)
                    .collect();
                return Ok(Contents {
                    text,
                    private: false,
                });
            }
            Source::Installed(_) => {
                self.host.require_trusted(&source.file())?;
                self.host
                    .open(&source.file(), OFlag::O_RDONLY)
                    .map_err(unreadable)?
            }
            Source::File(path) => {
                let file = open_own(path).map_err(unreadable)?;
                if trust == Trust::Remembered {
                    require_callers(&source.file(), &file)?;
                }
                file
            }
        };
        let bytes = read_bounded(&file, LARGEST).map_err(unreadable)?;
        let private = file.metadata().map_err(unreadable)?.mode() & 0o044 != 0o044;
        Ok(Contents {
            text: decode(&bytes).replace("\r\n", "\n").replace('\r', "\n"),
            private,
        })
    }
}

/// Root reads a remembered file again only if it is root's, or that of whoever called sudo.
fn require_callers(path: &str, file: &File) -> Result<(), Failure> {
    let caller = sudo_caller();
    // Ubuntu's umask lets a user's own group write.
    let own_group = |file: &std::fs::Metadata| {
        file.uid() == caller && file.gid() == caller && file.mode() & 0o002 == 0
    };
    match file.metadata() {
        Ok(file) if geteuid().is_root() && !own_group(&file) => {
            require_unshared(path, &file, caller).map_err(|failure| Failure {
                hint: format!("check what it holds, then name it again: -p {path}"),
                ..failure
            })
        }
        _ => Ok(()),
    }
}
