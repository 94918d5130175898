//! The text of an imported profile.

use super::Imported;
use super::draft::{Carried, Draft};
use super::omission::{Omission, escaped};
use crate::profile::writing::quoted;
use crate::target::Tuner;

pub(super) fn finish(mut draft: Draft) -> Imported {
    let files: Vec<String> = draft.files.iter().map(|file| escaped(file)).collect();
    let mut omissions = std::mem::take(&mut draft.omissions);
    omissions.sort_by_key(|it| (files.iter().position(|file| *file == it.file), it.line));
    let left_out: Vec<Omission> = omissions.extract_if(.., |it| it.is_loss()).collect();

    let mut toml = head(&draft, &files);
    for section in Tuner::SECTIONS {
        toml += &settings(section, &draft.carried);
    }
    toml += &comments("Left out:", &left_out);
    toml += &comments("Without effect in the original files too:", &omissions);
    Imported {
        toml,
        files,
        count: draft.carried.len(),
        left_out,
        without_effect: omissions,
    }
}

fn head(draft: &Draft, files: &[String]) -> String {
    let mut text = "# Imported by dgx-tune from these files, in this order:\n".to_owned();
    for file in files {
        text += &format!("#   {file}\n");
    }
    if let Some(remark) = &draft.remark {
        text += &format!("# {}\n", on_one_line(remark));
    }
    let description = draft.description.as_deref().unwrap_or("Imported settings");
    text + &format!("description = {}\n", quoted(&on_one_line(description)))
}

fn on_one_line(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    escaped(&words.join(" "))
}

fn settings(section: Tuner, carried: &[Carried]) -> String {
    let mut lines = String::new();
    for setting in carried {
        if setting.translation.section != section.name() {
            continue;
        }
        if let Some(note) = setting.translation.note {
            lines += &format!("# {note}\n");
        }
        let mut sources: Vec<String> = setting.sources.iter().map(|it| it.source()).collect();
        sources.dedup();
        let sources = escaped(&sources.join(", "));
        lines += &format!("{}  # {sources}\n", setting.translation.line());
    }
    if lines.is_empty() {
        return lines;
    }
    format!("\n[{}]\n{lines}", section.name())
}

fn comments(title: &str, omissions: &[Omission]) -> String {
    if omissions.is_empty() {
        return String::new();
    }
    let mut text = format!("\n# {title}\n");
    for omission in omissions {
        text += &format!("# {}:{}: {}\n", omission.file, omission.line, omission.text);
        text += &format!("#     {}\n", omission.reason);
    }
    text
}
