//! `dgx-tune generate`: what is derived from the code, for packages and docs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Cli;
use crate::report::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// Gets man/, completions/ and commands.md
    folder: PathBuf,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    write_all(&args.folder)
        .with_context(|| format!("cannot write into {}", args.folder.display()))?;
    Ok(Exit::Fine)
}

fn write_all(folder: &Path) -> std::io::Result<()> {
    let [man, completions] = ["man", "completions"].map(|name| folder.join(name));
    [&man, &completions].into_iter().try_for_each(fs::create_dir_all)?;
    clap_mangen::generate_to(Cli::command(), man)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut Cli::command(), "dgx-tune", &completions)?;
    }
    let mut top = Cli::command().term_width(100).disable_help_subcommand(true);
    top.build();
    let preface = "# Commands\n\nThis page is generated from the program's own help. The global options work with every command.\n";
    fs::write(folder.join("commands.md"), format!("{preface}{}", reference(top, true)))
}

fn reference(command: clap::Command, is_top: bool) -> String {
    let inner: String = command
        .get_subcommands()
        .filter(|it| !it.is_hide_set())
        .map(|it| reference(it.clone(), false))
        .collect();
    let name = command.get_bin_name().unwrap_or(command.get_name()).to_owned();
    let mut own = command.mut_args(|arg| {
        let hidden = !is_top && (arg.is_global_set() || arg.get_id() == "help");
        arg.hide(hidden)
    });
    let help = own.render_long_help().to_string();
    format!(
        "\n## {name}\n\n```text\n{}\n```\n{inner}",
        help.lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim_end()
    )
}
