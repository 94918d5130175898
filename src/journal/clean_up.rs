//! Removing what killed runs have left, and what the journal no longer needs.
//!
//! Errors are ignored: nothing depends on these files being gone, and the next run tries again.

use std::collections::BTreeSet;

use super::Journal;
use super::forget::Forgotten;
use super::upgrade::UP_TO_DATE;
use crate::config::systemd;
use crate::error::Failure;
use crate::host::{Host, STATE};
use crate::knob::{BACKUPS, FORGOTTEN, Knob, ManagedFile, Receipt};
use crate::target::Program;

impl Journal {
    /// How every run that writes ends.
    pub fn save_and_clean_up(&mut self, host: &Host) -> Result<(), Failure> {
        self.save(host)?;
        self.clean_up(host);
        Ok(())
    }

    /// For a journal that is on disk as it is here.
    pub fn clean_up(&mut self, host: &Host) {
        for file in Knob::files(host) {
            host.discard_draft(&file.path);
        }
        // A link that was to mask a unit leaves no other sign of which unit that was.
        host.discard_drafts_in(systemd::LOCAL_UNITS);
        host.discard_drafts_in(STATE);
        self.clear_notes(host);
        self.remove_unused_backups(host);
        if !self.needs_program_copy(host) {
            host.remove(Program::Copy.path()).ok();
        }
        for folder in [BACKUPS, FORGOTTEN, STATE] {
            if host.list(folder).is_ok_and(|names| names.is_empty()) {
                host.remove_folder(folder).ok();
            }
        }
    }

    fn remove_unused_backups(&mut self, host: &Host) {
        // There is no telling which backups the record of an unknown knob refers to.
        if self
            .knobs()
            .iter()
            .any(|knob| knob.unknown_record().is_some())
        {
            return;
        }
        let mut needed = BTreeSet::new();
        for content in self.contents() {
            needed.insert(content.sha256.to_string());
        }
        for path in self.entries.keys().filter_map(Knob::path_on_disk) {
            needed.insert(Receipt::name(&path));
        }
        for file in Knob::files(host) {
            if Forgotten::of(host, &file.knob).is_some() {
                needed.insert(Receipt::name(&file.path));
            }
        }
        if self.depends_on_release() {
            needed.insert(UP_TO_DATE.to_owned());
        }
        for name in host.list(BACKUPS).unwrap_or_default() {
            if !needed.contains(&name) {
                host.remove(&format!("{BACKUPS}/{name}")).ok();
            }
        }
    }

    fn needs_program_copy(&self, host: &Host) -> bool {
        if self
            .active()
            .is_some_and(|target| target.boot == Some(Program::Copy))
        {
            return true;
        }
        // A unit that could not be removed still runs the copy.
        match host.text(ManagedFile::Unit.path()) {
            Ok(Some(unit)) => unit.contains(Program::Copy.path()),
            Ok(None) => false,
            Err(_) => true,
        }
    }
}
