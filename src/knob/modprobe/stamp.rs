//! What only programs can find out about our file, kept so that any user's verify can do without.
//!
//! It is written before the file, and removed once neither the file nor any image is ours.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::initramfs::Image;
use crate::config::modprobe_d::ModuleOption;
use crate::knob::stamp_file::StampFile;
use crate::knob::{Name, Value};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Stamp {
    /// The digest of the file, once every image is right for it. Later images are made from it.
    finished: Option<Name>,
    /// By kernel release: an image as it was seen, and the digest of the file that it is right for.
    images: BTreeMap<String, (Image, Name)>,
    /// The options that their modules do not have.
    pub ignored: Vec<ModuleOption>,
}

impl StampFile for Stamp {
    const PATH: &str = "/var/lib/dgx-tune/module-options.json";
}

impl Stamp {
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
}

fn digest(file: &Value) -> Name {
    Name::digest(file.bytes())
}
