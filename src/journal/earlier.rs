//! Notes of the files that we have replaced or removed while something was still running with them.
//!
//! They are in /run and not in the journal, since a reboot ends them and a rollback does not.

use serde::{Deserialize, Serialize};

use crate::host::{Access, Host, decode};
use crate::knob::{Knob, Name, Value, WholeFile};
use crate::target::Key;

const FOLDER: &str = "/run/dgx-tune/earlier";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierFile {
    pub knob: Knob,
    pub key: Key,
    text: String,
}

impl EarlierFile {
    pub fn new(knob: &Knob, key: &Key, value: &Value) -> Self {
        Self {
            knob: knob.clone(),
            key: key.clone(),
            text: decode(value.bytes()).into_owned(),
        }
    }

    /// Leaves out any that a later version wrote for a kind of its own.
    pub fn all(host: &Host) -> Vec<Self> {
        let mut notes = vec![];
        for name in host.list(FOLDER).unwrap_or_default() {
            if let Ok(bytes) = host.read_bytes(&format!("{FOLDER}/{name}"))
                && let Ok(note) = serde_json::from_slice(&bytes)
                && !notes.contains(&note)
            {
                notes.push(note);
            }
        }
        notes
    }

    pub fn value(&self) -> Value {
        WholeFile::bare_value(&self.text)
    }

    /// A full /run must not block a rollback, whose own report needs no note.
    pub fn save(&self, host: &Host) {
        let json = self.json();
        host.replace(&self.path(), json.as_bytes(), Access::PUBLIC)
            .ok();
    }

    pub fn remove(&self, host: &Host) {
        host.remove(&self.path()).ok();
    }

    fn json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    fn path(&self) -> String {
        format!("{FOLDER}/{}", Name::digest(self.json().as_bytes()))
    }
}
