//! `dgx-tune profile check`

use std::path::Path;

use super::Context;
use crate::error::Failure;
use crate::host::shell_word;
use crate::profile::FOLDER;
use crate::report::{CheckedFile, CheckedProfiles, ProfileCheck, ValidProfile};
use crate::tuners;

pub fn check(context: &Context, references: &[String]) -> Result<ProfileCheck, Failure> {
    let mut files = vec![];
    for reference in references {
        match context.library().files_in(reference) {
            Some(in_folder) => files.extend(in_folder),
            None => files.push(reference.clone()),
        }
    }
    if let [file] = references
        && files == references
    {
        return Ok(ProfileCheck::One(one(context, file)?));
    }
    Ok(ProfileCheck::Several(several(context, files)))
}

fn one(context: &Context, file: &str) -> Result<ValidProfile, Failure> {
    let loaded = context.library().check_alone(file)?;
    let target = loaded.target;
    context.warn_all(tuners::warnings(&target, context.machine));
    context.warn_all(loaded.warning);
    let mut plan = format!("plan -p {}", shell_word(file));
    if let Some(folder) = loaded.needs_folder {
        context.warn(format!(
            "-p does not look beside a file for its parents' names: install them in {FOLDER}"
        ));
        plan = preview_from(&folder, &target.profile);
    }
    Ok(ValidProfile {
        count: target.rules.len(),
        profile: target.profile,
        file: file.to_owned(),
        valid: true,
        plan_command: context.host.hints().reading(&plan),
    })
}

fn preview_from(folder: &Path, name: &str) -> String {
    let mut folder = folder.display().to_string();
    if folder.is_empty() {
        folder.push('.');
    }
    let folder = shell_word(&folder);
    format!(
        "apply --dry-run --profile-folder {folder} -p {}",
        shell_word(name)
    )
}

fn several(context: &Context, files: Vec<String>) -> CheckedProfiles {
    let mut checked = vec![];
    for file in files {
        let loaded = context.library().check_for_install(&file);
        if let Ok(target) = &loaded {
            for warning in tuners::warnings(target, context.machine) {
                context.warn(format!("{file}: {warning}"));
            }
        }
        checked.push(CheckedFile::new(file, loaded));
    }
    CheckedProfiles::new(checked)
}
