//! The images of initramfs-tools. Each holds a copy of /etc/modprobe.d from when it was made, and
//! a module that is loaded from the image gets the options of that copy.

use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use super::stamp::Stamp;
use super::{PATH, options};
use crate::config::module_index::{self, ListedModule};
use crate::host::{Host, Reading, cause, if_present};
use crate::knob::{Fault, Value};

const PREFIX: &str = "initrd.img-";

/// One image as it is now. One that has been made anew does not equal it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub release: String,
    size: u64,
    /// Seconds and nanoseconds.
    modified: (i64, i64),
}

impl Image {
    pub fn all(host: &Host) -> Reading<Vec<Self>> {
        let mut images = vec![];
        for name in host.list("/boot")? {
            // This leaves out drafts and backups, whose names have an ending.
            if let Some(release) = name.strip_prefix(PREFIX)
                && host.exists(&format!("{}/{release}/modules.dep", module_index::FOLDER))?
            {
                images.extend(Self::of(host, release)?);
            }
        }
        Ok(images)
    }

    fn of(host: &Host, release: &str) -> Reading<Option<Self>> {
        let path = path(release);
        let Some(metadata) = if_present(&path, host.metadata(&path))? else {
            return Ok(None);
        };
        Ok(Some(Self {
            release: release.to_owned(),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }))
    }

    /// Whether it holds one of the modules in `file`, or an earlier copy of our file.
    fn is_concerned(&self, host: &Host, file: &Value) -> Result<bool, Fault> {
        let entries = host
            .list_initramfs(&path(&self.release))
            .map_err(|error| self.fault("list", &cause(&error)))?;
        let options = options(file);
        for entry in &entries {
            if Some(entry.as_str()) == PATH.strip_prefix('/') {
                return Ok(true);
            }
            if let Some(module) = ListedModule::parse(entry)
                && options.iter().any(|option| module.is(&option.module))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn regenerate(&self, host: &Host) -> Result<Self, Fault> {
        host.update_initramfs(&self.release)
            .map_err(|error| self.fault("update", &cause(&error)))?;
        match Self::of(host, &self.release)? {
            Some(new) if new != *self => Ok(new),
            // In both of these cases it exits 0.
            Some(_) | None => Err(self.fault(
                "update",
                "update-initramfs left it as it was; \
                 is /boot read-only, or does update-initramfs.conf say update_initramfs=no?",
            )),
        }
    }

    fn fault(&self, verb: &str, why: &str) -> Fault {
        Fault::Failed(format!("cannot {verb} {}: {why}", path(&self.release)))
    }
}

fn path(release: &str) -> String {
    format!("/boot/{PREFIX}{release}")
}

/// Makes every image right for `file`, which is in place, and records each in the stamp.
pub fn update(host: &Host, stamp: &mut Stamp, file: &Value) -> Result<(), Fault> {
    if Image::all(host)?.is_empty() {
        return Ok(());
    }
    host.wait_for_update_initramfs().map_err(|error| {
        let why = cause(&error);
        Fault::Failed(format!("an earlier update-initramfs may still run: {why}"))
    })?;
    for mut image in Image::all(host)? {
        if !stamp.vouches_for(&image, file) && image.is_concerned(host, file)? {
            image = image.regenerate(host)?;
        }
        stamp.record(&image, file);
    }
    Ok(())
}

/// The paths of the images that may not be right for `file`.
pub fn doubtful(host: &Host, stamp: &Stamp, file: &Value) -> Reading<Vec<String>> {
    let mut paths = vec![];
    if stamp.is_finished(file) {
        return Ok(paths);
    }
    for image in Image::all(host)? {
        if !stamp.vouches_for(&image, file) {
            paths.push(path(&image.release));
        }
    }
    Ok(paths)
}

/// An image that another tool has made, such as dracut.
pub fn foreign_image(host: &Host) -> Reading<Option<String>> {
    if host.exists("/usr/sbin/mkinitramfs")? {
        return Ok(None);
    }
    for name in host.list("/boot")? {
        if name.starts_with("initrd") || name.starts_with("initramfs") {
            return Ok(Some(format!("/boot/{name}")));
        }
    }
    Ok(None)
}
