//! A small record beside the journal, of what was made from one of our files. All can read it.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::fault::{ErrnoPolicy, Fault};
use crate::host::{Access, Host, Reading};

pub trait StampFile: Default + Serialize + DeserializeOwned {
    const PATH: &str;

    /// A damaged one reads as the default, which vouches for nothing, so the work is done again.
    fn read(host: &Host) -> Reading<Option<Self>> {
        let text = host.text(Self::PATH)?;
        Ok(text.map(|text| serde_json::from_str(&text).unwrap_or_default()))
    }

    fn write(&self, host: &Host) -> Result<(), Fault> {
        let text = serde_json::json!(self).to_string();
        host.replace(Self::PATH, text.as_bytes(), Access::PUBLIC)
            .map_err(|error| ErrnoPolicy::Strict.fault(Self::PATH, &error))
    }

    fn remove(host: &Host) -> Result<(), Fault> {
        host.remove(Self::PATH)
            .map_err(|error| ErrnoPolicy::Strict.fault(Self::PATH, &error))
    }
}
