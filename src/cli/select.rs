//! The options `-p`, `--set`, `--only` and `--skip`, and the report of a command that takes them.

use std::path::PathBuf;

use super::Context;
use super::rivals::{self, OurTuning};
use crate::engine::{Row, Status};
use crate::error::Failure;
use crate::host::shell_word;
use crate::journal::Journal;
use crate::knob::ManagedFile;
use crate::profile::{Active, Choice, Origin, Selection};
use crate::report::{Settings, View};
use crate::tuners;

#[derive(clap::Args, Clone, Default)]
pub struct Select {
    /// A profile's name or file; several are layered left to right
    /// [default: the active one, else auto]
    #[arg(short, long = "profile", value_name = "NAME|FILE")]
    pub profiles: Vec<String>,
    /// Set one key of a profile, on top of the others: gpu.power_limit=200W. Can be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Only these tuners, which are a profile's sections (cpu, sysctl, gpu, cmdline), or settings
    /// (cpu.governor, vm.swappiness)
    #[arg(long, value_name = "X,..", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Leave these tuners or settings as they are
    #[arg(long, value_name = "X,..", value_delimiter = ',')]
    pub skip: Vec<String>,
    /// From `--without`, which only plan and apply have.
    #[arg(skip)]
    pub without: Vec<String>,
    /// From `apply --dry-run --profile-folder`.
    #[arg(skip)]
    pub folder: Option<PathBuf>,
}

impl Select {
    /// The same options for another command, each with a space before it.
    pub fn words(&self) -> String {
        let mut words = String::new();
        for (flag, values) in [
            ("-p", &self.profiles),
            ("--set", &self.set),
            ("--only", &self.only),
            ("--skip", &self.skip),
            ("--without", &self.without),
        ] {
            for value in values {
                words += &format!(" {flag} {}", shell_word(value));
            }
        }
        words
    }

    pub fn selection(&self) -> Selection<'_> {
        Selection {
            profiles: &self.profiles,
            sets: &self.set,
            only: &self.only,
            skip: &self.skip,
            without: &self.without,
        }
    }

    pub fn is_empty(&self) -> bool {
        let options = [&self.profiles, &self.set, &self.only, &self.skip];
        options.iter().all(|option| option.is_empty())
    }
}

impl Context<'_> {
    /// For a command that stores or prints the values.
    pub fn choose(
        &self,
        select: &Select,
        journal: &Journal,
        how: Active,
    ) -> Result<Choice, Failure> {
        let mut library = self.library();
        if let Some(folder) = &select.folder {
            library = library.with_folder(folder);
        }
        let choice = library.choose(select.selection(), journal, how)?;
        tuners::require_publishable(&choice.target)?;
        Ok(choice)
    }

    /// Adds to `rows` the expectations, what was left out, and who else sets the same knobs.
    pub fn report_on(&self, choice: &Choice, view: View, mut rows: Vec<Row>) -> Settings {
        // An apply that has given up has a more pressing thing to say, and may be asked to stop.
        if view != View::Abandoned {
            rows.extend(self.expectations(choice));
        }
        self.report_on_measured(choice, view, rows)
    }

    pub fn expectations(&self, choice: &Choice) -> Vec<Row> {
        let expectations = tuners::expectations(&choice.target, self.machine);
        expectations.into_iter().map(Row::from).collect()
    }

    pub fn our_tuning(&self, choice: &Choice, report: &Settings) -> OurTuning {
        let unit = Some(ManagedFile::Unit.knob());
        let mut rows = report.settings.iter();
        let unit_goes = rows.any(|row| row.is_undo && row.knob == unit);
        // A profile that was read again may have settings that no rollback knows of.
        let mut files = report.settings.iter().filter(|row| row.is_on_disk());
        let is_in_place = choice.origin == Origin::Reread && files.all(|it| it.actual == it.wanted);
        OurTuning {
            is_applied: report.view == View::Done || choice.origin == Origin::Stored || is_in_place,
            has_boot_unit: choice.target.boot.is_some()
                || (self.machine.has(ManagedFile::Unit.path()) && !unit_goes),
        }
    }

    /// As `report_on`, for `rows` that have the expectations already.
    pub fn report_on_measured(&self, choice: &Choice, view: View, mut rows: Vec<Row>) -> Settings {
        let Choice {
            target,
            scope,
            origin,
        } = choice;
        for key in scope.skip.iter().filter(|key| scope.asks_for(key)) {
            let mut row = Row::bare(key, Status::Excluded);
            if target.has_rule_under(key) {
                row = row.with_detail(format!(
                    "left as an earlier apply set it; `rollback --only {key}` undoes that"
                ));
            }
            rows.push(row);
        }
        let mut report = Settings {
            profile: Some(target.profile.clone()),
            profile_source: Some(*origin),
            profile_hash: Some(target.hash()),
            rivals: tuners::rivals(target, self.machine, scope),
            ..self.report(view, rows)
        };
        let ours = self.our_tuning(choice, &report);
        rivals::advise(&mut report, &self.host.hints(), ours);
        let mut expectations = report.settings.iter().filter(|row| !row.is_setting());
        if expectations.any(|row| row.status == Status::Drift) {
            let doctor = self.host.hints().reading("doctor");
            report.note(format!(
                "This machine is not what the profile expects. To look for a fault: {doctor}"
            ));
        }
        report
    }
}
