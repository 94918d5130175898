//! What `--help` adds to the options: the commands in groups, and examples.

use clap::builder::styling::Styles;
use clap::{Command, CommandFactory};

use super::args::Cli;

const EXIT_CODES: &str = "Exit codes: 0 if all is well, 1 for drift or a setting that failed, \
                          2 if it could not start or could not tell.";

const GROUPS: [(&str, &[&str]); 6] = [
    ("Tune, check and undo", &["apply", "verify", "rollback"]),
    ("Look first", &["plan", "status", "profile"]),
    ("Find a fault", &["doctor", "inspect", "topo", "compare"]),
    ("Start a job", &["run", "env", "reclaim"]),
    ("Measure the gain", &["bench", "optimize"]),
    ("Other", &["boot", "help"]),
];

/// What each line does, and the line.
fn examples(command: &str) -> &'static [(&'static str, &'static str)] {
    match command {
        "apply" => &[
            ("Tune until the next reboot", "sudo dgx-tune apply"),
            ("Tune now and at each boot", "sudo dgx-tune apply --persist"),
            ("Add the overlay cool", "sudo dgx-tune apply -p cool"),
            ("Take it off again", "sudo dgx-tune apply --without cool"),
        ],
        "verify" => &[
            ("Check the active profile", "dgx-tune verify"),
            (
                "Check this profile, and look for faults",
                "dgx-tune verify -p dgx-spark --health",
            ),
        ],
        "rollback" => &[
            ("Undo everything", "sudo dgx-tune rollback"),
            ("Undo the last apply", "sudo dgx-tune rollback --last"),
            (
                "Undo one setting",
                "sudo dgx-tune rollback --only vm.swappiness",
            ),
        ],
        "plan" => &[
            ("See what apply would change, and the cost", "dgx-tune plan"),
            (
                "See what the overlay cool would add",
                "dgx-tune plan -p cool",
            ),
        ],
        "status" => &[("See what is tuned, and since when", "dgx-tune status")],
        "profile" | "profile list" => &[(
            "See which profile matches this machine",
            "dgx-tune profile list",
        )],
        "profile show" => &[(
            "See why each setting is there",
            "dgx-tune profile show dgx-spark",
        )],
        "profile check" => &[(
            "Find the mistakes in a file",
            "dgx-tune profile check site.toml",
        )],
        "profile capture" => &[(
            "Save this machine as a profile",
            "dgx-tune profile capture --output good.toml",
        )],
        "profile import" => &[(
            "Turn these files into a profile",
            "dgx-tune profile import /etc/sysctl.d",
        )],
        "doctor" => &[(
            "Run all checks, also those that need root",
            "sudo dgx-tune doctor",
        )],
        "inspect" => &[(
            "Describe this machine for a ticket",
            "dgx-tune inspect --mask --format markdown",
        )],
        "topo" => &[
            (
                "See which cores and NICs are near each GPU",
                "dgx-tune topo",
            ),
            (
                "Print the addresses for a cable between Sparks",
                "dgx-tune topo --netplan",
            ),
        ],
        "compare" => &[(
            "Compare two of inspect's JSON reports",
            "dgx-tune compare one.json two.json",
        )],
        "run" => &[(
            "Run on the fastest cores",
            "dgx-tune run --cores performance -- ./job",
        )],
        "env" => &[(
            "Print the options for docker run",
            "dgx-tune env --for docker",
        )],
        "reclaim" => &[(
            "Give the page cache back to the GPU",
            "sudo dgx-tune reclaim",
        )],
        "bench" => &[
            ("Measure memory and the GPU", "dgx-tune bench"),
            (
                "Time a job, tuned and untuned",
                "sudo dgx-tune bench --ab -- ./job",
            ),
        ],
        "optimize" => &[
            (
                "Find the fastest settings",
                "sudo dgx-tune optimize -- ./job",
            ),
            (
                "Find the cap that saves most",
                "sudo dgx-tune optimize --goal energy -- ./job",
            ),
        ],
        "boot" => &[(
            "Tune a device that has come since the boot",
            "sudo dgx-tune boot",
        )],
        _ => &[],
    }
}

pub fn command() -> Command {
    let top = Cli::command();
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{}{}\n{{options}}{{after-help}}",
        commands_in_groups(&top),
        heading("Options")
    );
    let top = top.help_template(template).after_help(format!(
        "Start with `dgx-tune plan`, which changes nothing. Each command's --help has examples.\n\
         {EXIT_CODES}"
    ));
    top.mut_subcommands(|command| with_examples(command, ""))
}

fn heading(text: &str) -> String {
    let styles = Styles::default();
    let style = styles.get_header();
    format!("{style}{text}:{style:#}")
}

fn commands_in_groups(top: &Command) -> String {
    let styles = Styles::default();
    let style = styles.get_literal();
    let mut text = String::new();
    for (title, names) in GROUPS {
        text += &format!("{}\n", heading(title));
        for name in names {
            // clap adds `help` by itself, and only later.
            let about = match top.find_subcommand(name).and_then(Command::get_about) {
                Some(about) => about.to_string(),
                None => "Show the help of a command".to_owned(),
            };
            text += &format!("  {style}{name:<8}{style:#}  {about}\n");
        }
        text += "\n";
    }
    text
}

/// `above` is the start of the command's whole name, such as `profile `.
fn with_examples(command: Command, above: &str) -> Command {
    let name = format!("{above}{}", command.get_name());
    if command.is_hide_set() {
        return command;
    }
    // A comment beside its line would be broken up on a narrow terminal, and in a man page.
    let mut text = heading("Examples");
    for (what, line) in examples(&name) {
        text += &format!("\n  # {what}\n  {line}");
    }
    let above = format!("{name} ");
    command
        .after_help(text)
        .mut_subcommands(|inner| with_examples(inner, &above))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visible(command: &Command) -> Vec<&Command> {
        let all = command.get_subcommands();
        all.filter(|inner| !inner.is_hide_set()).collect()
    }

    #[test]
    fn each_command_is_in_one_group() {
        let top = command();
        let mut known: Vec<&str> = visible(&top).into_iter().map(Command::get_name).collect();
        known.push("help");
        known.sort_unstable();
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        grouped.sort_unstable();
        assert_eq!(grouped, known);
    }

    /// clap takes the doc comment of a deferred command's options for that of the command.
    #[test]
    fn each_command_is_described_as_in_the_list() {
        let mut built = command();
        built.build();
        for listed in visible(&command()) {
            let own = built.find_subcommand(listed.get_name()).unwrap();
            assert_eq!(own.get_about(), listed.get_about());
        }
    }

    fn assert_has_valid_examples(name: &str) {
        assert!(!examples(name).is_empty(), "{name} has no example");
        for (_, line) in examples(name) {
            let line = line.trim_start_matches("sudo ");
            assert!(line.starts_with(&format!("dgx-tune {name}")), "{line}");
            if let Err(error) = command().try_get_matches_from(line.split(' ')) {
                panic!("{line}: {error}");
            }
        }
    }

    #[test]
    fn each_command_has_a_valid_example() {
        for outer in visible(&command()) {
            let name = outer.get_name();
            assert_has_valid_examples(name);
            for inner in visible(outer) {
                assert_has_valid_examples(&format!("{name} {}", inner.get_name()));
            }
        }
    }
}
