//! What only programs can find out about our file, kept so that any user's verify can do without.
//!
//! It is written before the file, and removed once neither the file nor any image is ours.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::initramfs::Image;
use crate::config::modprobe_d::ModuleOption;
use crate::host::{Access, Host, Reading};
use crate::knob::fault::{ErrnoPolicy, Fault};
use crate::knob::{Name, Value};

const PATH: &str = "/var/lib/dgx-tune/module-options.json";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Stamp {
    /// The digest of the file, once every image is right for it. Later images are made from it.
    finished: Option<Name>,
    /// By kernel release: an image as it was seen, and the digest of the file that it is right for.
    images: BTreeMap<String, (Image, Name)>,
    /// The options that their modules do not have.
    pub ignored: Vec<ModuleOption>,
}

impl Stamp {
    /// A damaged one vouches for nothing, so that every image is looked at again.
    pub fn read(host: &Host) -> Reading<Option<Self>> {
        let text = host.text(PATH)?;
        Ok(text.map(|text| serde_json::from_str(&text).unwrap_or_default()))
    }

    /// For a machine on which we have written no such file.
    pub fn first(file: &Value) -> Self {
        let mut stamp = Self::default();
        stamp.finish(file);
        stamp
    }

    pub fn is_finished(&self, file: &Value) -> bool {
        self.finished == Some(digest(file))
    }

    /// Before the file changes from `old`.
    pub fn begin(&mut self, old: &Value, images: &[Image]) {
        if self.is_finished(old) {
            self.images.clear();
            for image in images {
                self.record(image, old);
            }
        }
        self.finished = None;
    }

    pub fn record(&mut self, image: &Image, file: &Value) {
        let record = (image.clone(), digest(file));
        self.images.insert(image.release.clone(), record);
    }

    pub fn finish(&mut self, file: &Value) {
        self.finished = Some(digest(file));
    }

    pub fn vouches_for(&self, image: &Image, file: &Value) -> bool {
        self.images.get(&image.release) == Some(&(image.clone(), digest(file)))
    }

    pub fn save(&self, host: &Host) -> Result<(), Fault> {
        let text = serde_json::json!(self).to_string();
        host.replace(PATH, text.as_bytes(), Access::PUBLIC)
            .map_err(|error| ErrnoPolicy::Strict.fault(PATH, &error))
    }

    pub fn remove(host: &Host) -> Result<(), Fault> {
        host.remove(PATH)
            .map_err(|error| ErrnoPolicy::Strict.fault(PATH, &error))
    }
}

fn digest(file: &Value) -> Name {
    Name::digest(file.bytes())
}
