//! Rollback and its journal, whatever has happened since the apply.

mod conflicts;
mod edits;
mod exactness;
mod forgetting;
mod grub;
mod interfaces;
pub mod interruptions;
mod journal;
mod meddling;
mod newer_journal;
mod sequences;
mod stored_journal;
