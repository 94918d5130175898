//! `dgx-tune compare`

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Context;
use crate::checks::fleet::{self, Attributes, Saved};
use crate::error::{Failure, FailureKind};
use crate::host::{cause, decode};
use crate::report::{Exit, FleetReport};

const LARGEST: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Files saved from `inspect` or `bench`, with `--format json`
    #[arg(required = true, num_args = 2.., value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(context: &Context, args: &Args) -> anyhow::Result<Exit> {
    let (mut reports, mut skipped) = (vec![], vec![]);
    for path in &args.files {
        match read(path) {
            Ok((host, attributes)) => reports.push((host, path, attributes)),
            Err(why) => {
                context
                    .console
                    .warn(format!("{} is left out: {why}", path.display()));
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
    let hosts: BTreeSet<&String> = reports
        .iter()
        .filter_map(|(host, ..)| host.as_ref())
        .collect();
    let by_host = hosts.len() == reports.len();
    let name = |(host, path, attributes): (Option<String>, &PathBuf, _)| {
        (
            host.filter(|_| by_host)
                .unwrap_or_else(|| path.display().to_string()),
            attributes,
        )
    };
    let machines: Vec<(String, Attributes)> = reports.into_iter().map(name).collect();
    let (differences, same) = fleet::compare(&machines);
    Ok(context.console.print(&FleetReport {
        machines: machines.into_iter().map(|(name, _)| name).collect(),
        differences,
        same,
        skipped,
    }))
}

/// A pipe is welcome here: `compare <(ssh a dgx-tune inspect --format json) b.json`.
fn read(path: &Path) -> Result<(Option<String>, Attributes), String> {
    let mut bytes = vec![];
    File::open(path)
        .and_then(|file| file.take(LARGEST).read_to_end(&mut bytes))
        .map_err(|error| cause(&error))?;
    let saved: Saved = serde_json::from_str(&decode(&bytes))
        .map_err(|error| format!("it is not a JSON report of dgx-tune's ({error})"))?;
    let attributes = saved
        .attributes()
        .ok_or_else(|| format!("this report of `{}` has nothing to compare", saved.command))?;
    Ok((
        saved
            .host()
            .filter(|host| *host != "masked")
            .map(str::to_owned),
        attributes,
    ))
}
