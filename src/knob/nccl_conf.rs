//! Our marked block in /etc/nccl.conf. The rest of that file belongs to others.

use std::ops::Range;

use super::file::{bytes_of, file_fault, read_file};
use super::{Content, Fault, Value};
use crate::host::{Access, Host};

// NCCL before 2.26 knows no comments, but skips any line without a `=`.
const BEGIN: &str = "# BEGIN dgx-tune (removed by dgx-tune rollback; put your own lines below END)";
const END: &str = "# END dgx-tune";

/// The file, split around our block.
pub struct NcclConf<'a> {
    bytes: &'a [u8],
    block: Range<usize>,
}

/// A `NAME=value` line, as NCCL reads it: no trimming, no unquoting.
pub struct Definition {
    pub line: usize,
    pub name: String,
    pub value: String,
    pub ours: bool,
}

impl<'a> NcclConf<'a> {
    pub const PATH: &'static str = "/etc/nccl.conf";

    pub fn block(lines: &str) -> Value {
        Value::File(Content::new(format!("{BEGIN}\n{lines}{END}\n").as_bytes(), None))
    }

    pub fn new(bytes: &'a [u8]) -> Self {
        let marked = |marker: &'static str| lines(bytes).filter(move |(_, line)| line.starts_with(marker.as_bytes()));
        let block = marked("# BEGIN dgx-tune").next().map_or(0..0, |(start, begin)| {
            // Without its end, nothing says which lines are ours, so only the marker is.
            let (last, line) = marked(END).find(|(at, _)| *at > start).unwrap_or((start, begin));
            start..last + line.len()
        });
        Self { bytes, block }
    }

    pub fn definitions(&self) -> Vec<Definition> {
        let define = |(index, (at, line)): (usize, (usize, &[u8]))| {
            let line = String::from_utf8_lossy(line);
            let (name, value) = line.trim_end_matches('\n').split_once('=').filter(|_| !line.starts_with('#'))?;
            Some(Definition {
                line: index + 1,
                name: name.to_owned(),
                value: value.to_owned(),
                ours: self.block.contains(&at),
            })
        };
        lines(self.bytes).enumerate().filter_map(define).collect()
    }

    /// The first definition wins, so the block goes first.
    fn with_block(&self, block: &[u8]) -> Vec<u8> {
        [block, &self.bytes[..self.block.start], &self.bytes[self.block.end..]].concat()
    }
}

/// Each line, with its newline, and where it starts.
fn lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    bytes.split_inclusive(|byte| *byte == b'\n').scan(0, |next, line| {
        *next += line.len();
        Some((*next - line.len(), line))
    })
}

/// The file that a link of root's leads to, so that the link stays.
fn real_path(host: &Host) -> Result<String, Fault> {
    host.resolve(NcclConf::PATH).map_err(|error| file_fault(NcclConf::PATH, &error))
}

/// Absent without a file, empty in a file without our block.
pub(super) fn read(host: &Host) -> Result<Value, Fault> {
    let Some((bytes, _)) = read_file(host, &real_path(host)?)? else { return Ok(Value::Absent) };
    Ok(Value::File(Content::new(&bytes[NcclConf::new(&bytes).block], None)))
}

pub(super) fn write(host: &Host, value: &Value) -> Result<(), Fault> {
    let path = real_path(host)?;
    let (old, access) = read_file(host, &path)?.unwrap_or((vec![], Access::PUBLIC));
    let conf = NcclConf::new(&old);
    if lines(&old[conf.block.clone()]).count() == 1 {
        return Err(Fault::Failed(format!("nothing says where our block ends: put the line `{END}` back after it")));
    }
    let new = conf.with_block(match value {
        Value::File(block) if !block.is_empty() => bytes_of(block)?,
        _ => b"",
    });
    if new.is_empty() && *value == Value::Absent { host.remove(&path) } else { host.replace(&path, &new, access) }
        .map_err(|error| file_fault(&path, &error))
}

/// Someone else's line above our block that wins over one of ours.
pub(super) fn overruling(host: &Host) -> Option<Definition> {
    let bytes = host.read_bytes(NcclConf::PATH).ok()?;
    let mut theirs = NcclConf::new(&bytes).definitions();
    let ours = theirs.split_off(theirs.iter().position(|line| line.ours)?);
    theirs.into_iter().find(|line| ours.iter().any(|our| our.ours && our.name == line.name && our.value != line.value))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_file_comes_back_byte_for_byte(theirs: Vec<u8>, above in "([A-Z_]{1,9}=[0-9]\r?\n){0,2}") {
            let block = format!("{BEGIN}\nNCCL_DEBUG=WARN\n{END}\n");
            let tuned = NcclConf::new(&theirs).with_block(block.as_bytes());
            prop_assert!(tuned.starts_with(block.as_bytes()));
            let edited = [above.as_bytes(), &tuned].concat();
            prop_assert_eq!(NcclConf::new(&edited).with_block(b""), [above.as_bytes(), &theirs].concat());
        }
    }
}
