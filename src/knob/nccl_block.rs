//! Our lines in /etc/nccl.conf, as a knob.

use std::os::unix::fs::MetadataExt;

use super::file::{bytes_of, file_fault, read_file};
use super::namespace::require_hosts_path;
use super::nccl_conf::END;
use super::{Content, Effect, Fault, NcclConf, Receipt, Value};
use crate::host::{Access, Host, decode};

const PATH: &str = NcclConf::PATH;

/// A file that /etc/nccl.conf leads to, or led to when we wrote.
struct Holder {
    /// Without links, so that a link of root's stays.
    place: String,
    bytes: Vec<u8>,
    /// None if there is no such file.
    access: Option<Access>,
}

impl Holder {
    fn at(host: &Host, path: &str) -> Result<Self, Fault> {
        let place = host
            .resolve(path)
            .map_err(|error| file_fault(path, &error))?;
        let (bytes, access) = read_file(host, &place)?.unzip();
        let bytes = bytes.unwrap_or_default();
        if bytes.contains(&0)
            && NcclConf::new(decode(&bytes).as_bytes()).has_ours()
            && !NcclConf::new(&bytes).has_ours()
        {
            return Err(Fault::Failed(format!(
                "{place} is now UTF-16, which NCCL cannot read; save it as UTF-8"
            )));
        }
        Ok(Self {
            place,
            bytes,
            access,
        })
    }

    fn leave_receipt(&self, host: &Host, conf: &NcclConf, block: &[u8]) -> Result<(), Fault> {
        Receipt {
            folder: folder_of(host, &self.place),
            ..conf.receipt(&self.place, block)
        }
        .write(host, PATH)
    }

    /// Puts `block` in the place of our lines. `may_go` lets a file go that holds nothing else.
    fn write(&self, host: &Host, conf: &NcclConf, block: &[u8], may_go: bool) -> Result<(), Fault> {
        let new = conf.with_block(block);
        let written = if new == self.bytes {
            Ok(())
        } else if new.is_empty() && may_go {
            host.remove(&self.place)
        } else {
            host.replace(&self.place, &new, self.access.unwrap_or(Access::PUBLIC))
        };
        written.map_err(|error| file_fault(&self.place, &error))
    }
}

fn folder_of(host: &Host, place: &str) -> Option<u64> {
    let (folder, _) = place.rsplit_once('/')?;
    host.metadata(&format!("{folder}/"))
        .ok()
        .map(|folder| folder.ino())
}

struct Holders {
    current: Holder,
    /// Where a link has been pointed elsewhere, or replaced by a file.
    former: Option<Holder>,
    receipt: Option<Receipt>,
}

impl Holders {
    fn read(host: &Host) -> Result<Self, Fault> {
        require_hosts_path(host, PATH)?;
        let receipt = Receipt::read(host, PATH)?;
        let current = Holder::at(host, PATH)?;
        let former = receipt
            .as_ref()
            .map(|receipt| Holder::at(host, &receipt.place))
            .transpose()?;
        if let (Some(receipt), Some(Holder { access: None, .. })) = (&receipt, &former)
            && receipt.place != PATH
            && receipt
                .folder
                .is_some_and(|folder| folder_of(host, &receipt.place) != Some(folder))
        {
            return Err(Fault::Failed(format!(
                "our block went into {}, whose folder has gone; mount its disk, or if it is gone for good, remove {}",
                receipt.place,
                Receipt::path(PATH)
            )));
        }
        Ok(Self {
            former: former.filter(|former| former.place != current.place),
            current,
            receipt,
        })
    }

    fn split<'a>(&self, holder: &'a Holder) -> NcclConf<'a> {
        match &self.receipt {
            Some(receipt) => NcclConf::knowing(&holder.bytes, receipt),
            None => NcclConf::new(&holder.bytes),
        }
    }
}

/// Absent without a file, and empty in a file that has nothing of ours.
pub(super) fn read(host: &Host) -> Result<Value, Fault> {
    let holders = Holders::read(host)?;
    let mut ours = holders.split(&holders.current).ours();
    let left_behind = holders
        .former
        .as_ref()
        .map(|former| holders.split(former).ours())
        .unwrap_or_default();
    if left_behind != ours {
        ours.extend(left_behind);
    }
    if ours.is_empty() && holders.current.access.is_none() {
        return Ok(Value::Absent);
    }
    Ok(Value::File(Content::new(&ours, None)))
}

pub(super) fn write(host: &Host, value: &Value) -> Result<(), Fault> {
    let holders = Holders::read(host)?;
    let conf = holders.split(&holders.current);
    if conf.has_lone_marker() && holders.receipt.is_none() {
        let advice =
            format!("put `# BEGIN dgx-tune` and `{END}` back around them, or remove them by hand");
        return Err(Fault::Failed(format!(
            "a marker is lost, and nothing else says which lines are ours: {advice}"
        )));
    }
    let block = match value {
        Value::File(block) if !block.is_empty() => bytes_of(block)?,
        _ => b"",
    };
    let may_go = *value == Value::Absent;
    if let Some(former) = &holders.former {
        former.write(host, &holders.split(former), b"", may_go)?;
    }
    if block.is_empty() {
        holders.current.write(host, &conf, block, may_go)?;
        return Receipt::remove(host, PATH);
    }
    // Until the file is replaced, it has our old lines, and perhaps no markers around them.
    holders
        .current
        .leave_receipt(host, &conf, &[&conf.ours(), block].concat())?;
    holders.current.write(host, &conf, block, may_go)?;
    holders.current.leave_receipt(host, &conf, block)
}

pub(super) fn effect(host: &Host) -> Result<Option<Effect>, Fault> {
    let holders = Holders::read(host)?;
    let conf = holders.split(&holders.current);
    if let Some(former) = &holders.former
        && holders.split(former).has_ours()
        && !conf.has_ours()
    {
        let why = format!(
            "our block is in {}, but the link now leads to {}",
            former.place, holders.current.place
        );
        return Ok(Some(Effect::Lapsed(why)));
    }
    if let Some(theirs) = conf.overruling() {
        let why = format!(
            "{PATH}:{} sets {} above our block, and the first one wins",
            theirs.line, theirs.name
        );
        return Ok(Some(Effect::Lapsed(why)));
    }
    let is_private = holders
        .current
        .access
        .is_some_and(|access| access.mode & 0o004 == 0);
    Ok(is_private
        .then(|| Effect::Limited("it reaches only the users who can read this file".to_owned())))
}

/// Makes up for the receipt that the version which wrote `lines` did not leave, if they are still to be found.
pub fn recover_receipt(host: &Host, lines: &str) -> Result<(), Fault> {
    let Holders {
        current,
        receipt: None,
        ..
    } = Holders::read(host)?
    else {
        return Ok(());
    };
    if memchr::memmem::find(&current.bytes, lines.as_bytes()).is_none() {
        return Ok(());
    }
    let ours = Receipt {
        ours: lines.lines().map(str::to_owned).collect(),
        ..Receipt::default()
    };
    current.leave_receipt(
        host,
        &NcclConf::knowing(&current.bytes, &ours),
        lines.as_bytes(),
    )
}
