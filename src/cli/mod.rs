//! One file a command: arguments in, a report and an exit code out.

mod apply;
mod args;
mod bench;
mod boot;
mod compare;
mod context;
mod doctor;
mod env;
mod generate;
mod inspect;
mod plan;
mod profile;
mod reclaim;
mod rollback;
mod run;
mod select;
mod status;
mod topo;
mod verify;

use clap::{CommandFactory, FromArgMatches};

use crate::error::{Failure, FailureKind};
use crate::host::{Host, nvml};
use crate::machine::Machine;
use crate::report::{Console, Detail, Exit, Format};
use args::{Cli, Command};
use context::Context;

pub fn main() -> Exit {
    let parsed = Cli::command()
        .try_get_matches()
        .and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let (cli, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => return usage(&error),
    };
    let words = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand())
        .map(|(word, _)| word);
    if let Err(failure) = cli.command.require_format(cli.global.format) {
        return Console::new(String::new(), Format::Text, Detail::Normal).fail(failure);
    }
    let mut console = cli.global.console(words.collect::<Vec<_>>().join(" "));
    if let Some(path) = &cli.global.output
        && let Err(failure) = console.send_to(path)
    {
        return console.fail(failure);
    }
    run(cli, &console).unwrap_or_else(|error| console.fail(error.into()))
}

fn run(Cli { global, command }: Cli, console: &Console) -> anyhow::Result<Exit> {
    let mut host = Host::new(global.root.as_deref(), global.nvml(console))?;
    if let Some(program) = &global.stand_in {
        host.use_stand_in(program)?;
    }
    let context = Context {
        host: &host,
        machine: &Machine::new(&host),
        console,
    };
    match command {
        Command::Plan(args) => plan::run(&context, &args, None),
        Command::Apply(args) => apply::run(&context, &args),
        Command::Verify(args) => verify::run(&context, &args),
        Command::Rollback(args) => rollback::run(&context, &args),
        Command::Status => status::run(&context),
        Command::Profile(command) => profile::run(&context, &command),
        Command::Inspect(args) => inspect::run(&context, &args),
        Command::Doctor(args) => doctor::run(&context, &args),
        Command::Compare(args) => compare::run(&context, &args),
        Command::Topo(args) => topo::run(&context, &args),
        Command::Env(args) => env::run(&context, &args),
        Command::Run(args) => run::run(&context, &args),
        Command::Bench(args) => bench::run(&context, &args),
        Command::Generate(args) => generate::run(&args),
        Command::CudaWorker => Ok(crate::bench::probes::serve_gpu().map(|()| Exit::Fine)?),
        Command::Reclaim => reclaim::run(&context),
        Command::Boot => boot::run(&context),
        Command::NvmlWorker { library } => Ok(nvml::serve(&library).map(|()| Exit::Fine)?),
    }
}

/// A caller that asked for JSON gets JSON, even when the rest of its arguments make no sense.
fn usage(error: &clap::Error) -> Exit {
    let arguments: Vec<_> = std::env::args_os().collect();
    let json = arguments
        .windows(2)
        .any(|pair| pair == ["--format", "json"])
        || arguments.iter().any(|word| word == "--format=json");
    if json && error.use_stderr() {
        let text = error.to_string();
        let message = text
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        return Console::new(String::new(), Format::Json, Detail::Normal).fail(Failure::new(
            FailureKind::Usage,
            message,
            "see dgx-tune --help",
        ));
    }
    error.print().ok();
    if error.use_stderr() {
        Exit::CouldNotTell
    } else {
        Exit::Fine
    }
}
