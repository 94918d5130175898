//! What stays beside the journal for good: copies of others' edits to our files, and the files that were given up.

use super::FOLDER;
use crate::error::{Failure, Kind};
use crate::host::{Access, Host, cause};
use crate::knob::{Content, Knob};

const EDITS: &str = "/var/lib/dgx-tune/edits";
pub(super) const DISOWNED: &str = "/var/lib/dgx-tune/disowned";

/// The same edit always goes to the same place, so one that comes back at each boot is kept once.
pub fn copy_path(knob: &Knob, edit: &Content) -> String {
    let path = knob.path().unwrap_or_default();
    format!("{EDITS}/{}.{:.8}", path.rsplit('/').next().unwrap_or_default(), &*edit.sha256)
}

pub fn keep_copy(host: &Host, knob: &Knob, edit: &Content) -> Result<(), Failure> {
    store(host, EDITS, 0o700, &copy_path(knob, edit), edit.bytes.as_deref().unwrap_or_default())
}

pub(super) fn disowned_path(knob: &Knob) -> String {
    format!("{DISOWNED}/{}", knob.path().unwrap_or_default().trim_start_matches('/').replace('/', "_"))
}

/// Notes that a file stays as it is, although it bears our mark, until an apply writes it again.
pub fn disown(host: &Host, knob: &Knob) -> Result<(), Failure> {
    store(host, DISOWNED, 0o755, &disowned_path(knob), b"")
}

pub fn is_disowned(host: &Host, knob: &Knob) -> bool {
    host.exists(&disowned_path(knob)) != Ok(false)
}

/// Whether a journal that was set aside, damaged or not, says that we wrote this.
pub fn was_forgotten(host: &Host, content: &Content) -> bool {
    let ours = format!("\"observed\":{{\"sha256\":\"{}\"", content.sha256);
    let mut journals = host.list(FOLDER).unwrap_or_default();
    journals.retain(|name| name.starts_with("journal.json.forgotten"));
    journals
        .iter()
        .filter_map(|name| host.text(&format!("{FOLDER}/{name}")).ok()?)
        .any(|text| text.split_whitespace().collect::<String>().contains(&ours))
}

fn store(host: &Host, folder: &str, mode: u32, path: &str, bytes: &[u8]) -> Result<(), Failure> {
    host.require_trusted(folder)?;
    host.make_folder(folder, mode).and_then(|()| host.replace(path, bytes, Access::PRIVATE)).map_err(|error| {
        let hint = format!("make room in {FOLDER} or make it writable, then run the command again");
        Failure::new(Kind::Journal, format!("cannot write {path}: {}", cause(&error)), hint)
    })
}
