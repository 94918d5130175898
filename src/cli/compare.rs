//! `dgx-tune compare`

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow};

use super::Context;
use crate::checks::fleet::{self, Description, Saved};
use crate::error::{Failure, FailureKind};
use crate::host::{cause, decode};
use crate::machine::inventory::MASKED;
use crate::report::{Exit, FleetReport};

const LARGEST: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct CompareArgs {
    /// Files saved from `inspect` or `bench`, with `--format json`
    #[arg(required = true, num_args = 2.., value_name = "FILE")]
    files: Vec<PathBuf>,
}

struct SavedReport<'a> {
    path: &'a Path,
    /// None if it is masked.
    host_name: Option<String>,
    description: Description,
}

pub fn run(context: &Context, args: &CompareArgs) -> anyhow::Result<Exit> {
    let mut reports = vec![];
    let mut skipped = vec![];
    for path in &args.files {
        match read(path) {
            Ok(report) => reports.push(report),
            Err(why) => {
                context.warn(format!("{} is left out: {why:#}", path.display()));
                skipped.push(path.display().to_string());
            }
        }
    }
    if reports.len() < 2 {
        let hint = "save one on each machine with: dgx-tune inspect --format json > NAME.json";
        return Err(
            Failure::new(FailureKind::Usage, "it takes two reports to compare", hint).into(),
        );
    }
    // Host names are of no use if they are masked, or if one machine is compared with its past.
    let host_names: BTreeSet<&String> = reports.iter().flat_map(|it| &it.host_name).collect();
    let are_names_distinct = host_names.len() == reports.len();
    let mut machines = vec![];
    for report in reports {
        let name = match report.host_name {
            Some(name) if are_names_distinct => name,
            _ => report.path.display().to_string(),
        };
        machines.push((name, report.description));
    }
    let (differences, same) = fleet::compare(&machines);
    Ok(context.print(&FleetReport {
        machines: machines.into_iter().map(|(name, _)| name).collect(),
        differences,
        same,
        skipped,
    }))
}

/// A pipe is welcome here: `compare <(ssh a dgx-tune inspect --format json) b.json`.
fn read(path: &Path) -> anyhow::Result<SavedReport<'_>> {
    let mut bytes = vec![];
    File::open(path)
        .and_then(|file| file.take(LARGEST).read_to_end(&mut bytes))
        .map_err(|error| anyhow!(cause(&error)))?;
    let saved: Saved = serde_json::from_str(&decode(&bytes))
        .map_err(|error| anyhow!("it is not a JSON report of dgx-tune's ({error})"))?;
    let description = saved
        .description()
        .with_context(|| format!("this report of `{}` has nothing to compare", saved.command))?;
    let host_name = saved.host().filter(|name| *name != MASKED);
    Ok(SavedReport {
        path,
        host_name: host_name.map(str::to_owned),
        description,
    })
}
