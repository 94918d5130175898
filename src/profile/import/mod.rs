//! TuneD's profiles and sysctl.d files as a profile of ours.
//!
//! Each line ends up as a setting, or as a comment that says why it is none. Nothing is run, and
//! nothing depends on the hardware or the kernel of the machine that does the import.

mod bootloader;
mod cpu;
mod draft;
mod huge_pages;
mod inputs;
mod modules;
mod omission;
mod output;
mod plugins;
mod sections;
mod sysctl;
mod sysfs;
mod translation;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::source::LARGEST;
use crate::config::key_value::KeyValue;
use crate::config::tuned;
use crate::error::{Failure, FailureKind};
use crate::host::BestEffort;
use crate::machine::Machine;
use draft::Draft;
use inputs::ImportFiles;

pub use inputs::with_import_advice;
pub use omission::{Omission, OmissionKind};

#[derive(Serialize, JsonSchema)]
pub struct Imported {
    pub toml: String,
    /// All that were read, in the order that they lie over each other.
    pub files: Vec<String>,
    /// How many settings the profile has.
    pub count: usize,
    /// What the files set and the profile does not. Each is a comment in the profile.
    pub left_out: Vec<Omission>,
    /// What the files' owner does not apply either. Each is a comment in the profile.
    pub without_effect: Vec<Omission>,
}

pub fn import(paths: &[PathBuf], machine: &Machine) -> Result<Imported, Failure> {
    let inputs = ImportFiles::read(paths)?;
    let mut draft = Draft::new(machine);
    if !inputs.tuned.is_empty() {
        let merged = tuned::merge(&BestEffort::new(machine.host), &inputs.tuned);
        sections::carry(&merged, &mut draft)?;
    }
    // TuneD applies sysctl.d again after its own profile, so these win.
    sysctl::carry_files(&inputs.sysctl, &mut draft);
    for link in &inputs.dangling {
        let path = link.display().to_string();
        let line = KeyValue::at(&path, 1, "").with_value("(the whole file)");
        let reason = "it links to a missing file; copy that file into the link's place";
        draft.omit(&line, OmissionKind::MissingFile, reason);
    }

    let imported = output::finish(draft);
    if imported.count == 0 {
        return Err(nothing_to_carry(&imported));
    }
    if imported.toml.len() as u64 > LARGEST.0 {
        return Err(Failure::new(
            FailureKind::Profile,
            format!("the profile would be larger than {LARGEST}, which no profile may be"),
            "import fewer lines at a time",
        ));
    }
    Ok(imported)
}

fn nothing_to_carry(imported: &Imported) -> Failure {
    let files = imported.files.join(", ");
    let mut message = format!("nothing in {files} can be carried over");
    if let Some(first) = imported
        .left_out
        .iter()
        .chain(&imported.without_effect)
        .next()
    {
        let count = imported.left_out.len() + imported.without_effect.len();
        message += &format!(
            "; {count} left out, first `{}` at {}:{}: {}",
            first.text, first.file, first.line, first.reason
        );
    }
    let hint = "import it together with files that set something, or keep it with its own program";
    Failure::new(FailureKind::Profile, message, hint)
}
