//! The files and links under /etc for variables, the limits of logins, and our boot units.

use serde::{Deserialize, Serialize};

use super::nccl_block::NcclBlock;
use crate::config::limits::{self, Limit};
use crate::config::systemd::UnitFolders;
use crate::host::{Host, file_name};
use crate::knob::kind::{Activation, Behaviour, Kind, Label};
use crate::knob::{Clue, Effect, Fault, Knob, OurFile, Stage, Value, WholeFile};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub file: ManagedFile,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ManagedFile {
    Env,
    Shell,
    EnrootEnv,
    EnrootMounts,
    /// Where format 1 kept the limits. Any name that starts with a letter sorts after it, and wins.
    #[serde(rename = "limits")]
    EarlyLimits,
    #[serde(rename = "last_limits")]
    Limits,
    Unit,
    LateUnit,
    UnitLink,
    LateUnitLink,
}

impl ManagedFile {
    const ALL: [Self; 10] = [
        Self::Env,
        Self::Shell,
        Self::EnrootEnv,
        Self::EnrootMounts,
        Self::EarlyLimits,
        Self::Limits,
        Self::Unit,
        Self::LateUnit,
        Self::UnitLink,
        Self::LateUnitLink,
    ];

    pub fn path(self) -> &'static str {
        match self {
            Self::Env => "/etc/dgx-tune/env",
            Self::Shell => "/etc/profile.d/dgx-tune.sh",
            Self::EnrootEnv => "/etc/enroot/environ.d/90-dgx-tune.env",
            Self::EnrootMounts => "/etc/enroot/mounts.d/90-dgx-tune.fstab",
            Self::EarlyLimits => "/etc/security/limits.d/99-dgx-tune.conf",
            Self::Limits => "/etc/security/limits.d/zz-dgx-tune.conf",
            Self::Unit => "/etc/systemd/system/dgx-tune.service",
            Self::LateUnit => "/etc/systemd/system/dgx-tune-late.service",
            Self::UnitLink => "/etc/systemd/system/multi-user.target.wants/dgx-tune.service",
            Self::LateUnitLink => {
                "/etc/systemd/system/multi-user.target.wants/dgx-tune-late.service"
            }
        }
    }

    pub fn is_ours(path: &str) -> bool {
        Self::ALL.iter().any(|file| file.path() == path)
    }

    pub fn knob(self) -> Knob {
        File { file: self }.into()
    }

    /// The file's value when it holds `lines`.
    pub fn value(self, lines: &str) -> Value {
        if self.has_header() {
            WholeFile::value(lines)
        } else {
            WholeFile::bare_value(lines)
        }
    }

    /// The env file stays bare, for readers that know no comments.
    fn has_header(self) -> bool {
        self != Self::Env
    }

    /// The key that it goes by, in reports and in `--only`.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Env | Self::Shell | Self::EnrootEnv | Self::EnrootMounts => "env",
            Self::EarlyLimits | Self::Limits => "devices.limits",
            Self::Unit | Self::LateUnit | Self::UnitLink | Self::LateUnitLink => "boot",
        }
    }

    /// For a link: the unit that it enables.
    fn enables(self) -> Option<Self> {
        if self == Self::UnitLink {
            Some(Self::Unit)
        } else if self == Self::LateUnitLink {
            Some(Self::LateUnit)
        } else {
            None
        }
    }
}

impl Kind for File {
    fn label(&self) -> Label {
        Label::new(self.file.path())
    }

    fn behaviour(&self) -> Behaviour {
        self.whole().behaviour(self.activation())
    }

    fn read(&self, host: &Host) -> Result<Value, Fault> {
        self.whole().read(host)
    }

    fn write(&self, host: &Host, value: &Value) -> Result<(), Fault> {
        self.whole().write(host, value)
    }

    fn effect(&self, host: &Host, _value: &Value) -> Result<Option<Effect>, Fault> {
        if matches!(self.file, ManagedFile::Limits | ManagedFile::EarlyLimits) {
            return Ok(effect_of_limits(&limits::read(host)?, self.file.path()));
        }
        if self.file == ManagedFile::Unit {
            return effect_of_unit(host);
        }
        Ok(None)
    }

    /// A unit is enabled only while all else is in place.
    fn stage(&self, value: &Value) -> Stage {
        if self.file.enables().is_none() {
            Stage::Files
        } else if *value == Value::Absent {
            Stage::Prepare
        } else {
            Stage::Finish
        }
    }

    fn files() -> Vec<OurFile> {
        let mut files = vec![];
        for file in ManagedFile::ALL {
            files.push(OurFile {
                knob: file.knob(),
                path: file.path().to_owned(),
                setting: file.setting().to_owned(),
                has_header: file.has_header(),
            });
        }
        files
    }

    fn clues(&self, now: &Value) -> Vec<Clue> {
        if let Some(unit) = self.file.enables()
            && matches!(now, Value::Link { link } if link == unit.path())
        {
            return vec![Clue::Stray(unit.knob()), Clue::Absent(unit.knob())];
        }
        if self.file == ManagedFile::Env && now.content().is_some() {
            return vec![
                Clue::AsWanted,
                Clue::Stray(ManagedFile::Shell.knob()),
                Clue::Stray(ManagedFile::EnrootEnv.knob()),
                Clue::Stray(NcclBlock {}.into()),
            ];
        }
        vec![]
    }

    fn needs_format_2(&self) -> bool {
        self.file == ManagedFile::Limits
    }
}

impl File {
    fn activation(&self) -> Activation {
        use ManagedFile::*;
        match self.file {
            Env | EnrootEnv | EnrootMounts => Activation::NextProgram,
            Shell | EarlyLimits | Limits => Activation::NextLogin,
            Unit | LateUnit | UnitLink | LateUnitLink => Activation::NextBoot,
        }
    }

    fn whole(&self) -> WholeFile {
        WholeFile::at(self.file.path())
    }
}

fn effect_of_unit(host: &Host) -> Result<Option<Effect>, Fault> {
    let name = file_name(ManagedFile::Unit.path());
    // With its drop-ins, which may replace the command.
    let Some(unit) = UnitFolders::list(host)?.read(name)? else {
        return Ok(None);
    };
    // systemd skips the unit without a word if this one has gone.
    let mut programs = Vec::from_iter(unit.last("Unit", "ConditionFileIsExecutable"));
    let mut runs_boot = false;
    for command in unit.list("ExecStart") {
        programs.extend(command.split_whitespace().next());
        let mut words = command.split([' ', '\t', '"', '\'']);
        runs_boot |= words.any(|it| file_name(it) == "dgx-tune") && words.any(|it| it == "boot");
    }
    for program in programs {
        if program.starts_with('/') && host.lacks_program(program)? {
            let why = format!("it runs {program}, which is gone");
            return Ok(Some(Effect::Overruled(why)));
        }
    }
    if runs_boot {
        return Ok(None);
    }
    let why = "a drop-in replaces its command with one that is not `dgx-tune boot`";
    Ok(Some(Effect::Unverifiable(why.to_owned())))
}

fn effect_of_limits(all: &[Limit], our_file: &str) -> Option<Effect> {
    if let Some(line) = limits::overruling(all, our_file) {
        let Limit { item, amount, .. } = line;
        let source = line.source();
        let why = format!("{source} sets {item} to {amount} after this file, and wins");
        return Some(Effect::Overruled(why));
    }
    let line = limits::lower_for_some_users(all, our_file)?;
    let Limit { domain, item, .. } = line;
    let why = format!("{} gives {domain} a lower {item}", line.source());
    Some(Effect::Limited(why))
}
