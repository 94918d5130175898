//! Environment variables in the system's own files.

use crate::knob::NcclConf;
use crate::machine::Machine;

/// A variable that a system file sets for everyone.
#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    /// As its reader sees it.
    pub value: String,
    pub file: String,
    pub line: usize,
    pub ours: bool,
}

impl Machine<'_> {
    /// In each file, in the order of its lines.
    pub fn variables(&self) -> Vec<Variable> {
        let conf = self.host.read_bytes(NcclConf::PATH).unwrap_or_default();
        let in_conf = NcclConf::new(&conf).definitions().into_iter();
        let mut found: Vec<Variable> = in_conf
            .map(|it| Variable {
                name: it.name,
                value: it.value,
                file: NcclConf::PATH.to_owned(),
                line: it.line,
                ours: it.ours,
            })
            .collect();
        let folders = [
            ("/etc/profile.d", ".sh"),
            ("/etc/environment.d", ".conf"),
            ("/etc/enroot/environ.d", ".env"),
        ];
        let in_folder = |(folder, ending): (&'static str, &'static str)| {
            self.names(folder)
                .into_iter()
                .filter(move |name| name.ends_with(ending))
                .map(move |name| format!("{folder}/{name}"))
        };
        let files = [
            "/etc/environment",
            "/etc/profile",
            "/etc/bash.bashrc",
            "/etc/dgx-tune/env",
        ]
        .map(str::to_owned);
        for file in files
            .into_iter()
            .chain(folders.into_iter().flat_map(in_folder))
        {
            for (line, number) in self.text(&file).lines().zip(1..) {
                // An indented line of a script is under some condition, and a lower-case name is the script's own.
                let private = line.starts_with([' ', '\t']) || line.starts_with("nccl_");
                let Some((name, value)) = line
                    .trim()
                    .trim_start_matches("export")
                    .trim_start()
                    .split_once('=')
                else {
                    continue;
                };
                if !private && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                    let value = value
                        .split(" #")
                        .next()
                        .unwrap_or(value)
                        .trim()
                        .trim_matches(['"', '\''])
                        .to_owned();
                    found.push(Variable {
                        name: name.to_owned(),
                        value,
                        file: file.clone(),
                        line: number,
                        ours: file.contains("dgx-tune"),
                    });
                }
            }
        }
        found
    }
}
