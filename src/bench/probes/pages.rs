//! Buffers on a chosen kind of page, and what the kernel really gave.

use std::{fmt, io};

use memmap2::{Advice, MmapMut, MmapOptions};
use procfs::process::{MemoryMap, Process};

use crate::host::cause;
use crate::units::Bytes;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pages {
    /// What a program gets without asking: the THP mode decides.
    Default,
    Base,
    Transparent,
    Pool(Bytes),
}

impl fmt::Display for Pages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default_pages"),
            Self::Base => f.write_str("base_pages"),
            Self::Transparent => f.write_str("thp"),
            Self::Pool(page) => write!(f, "pool_{page}"),
        }
    }
}

impl Pages {
    pub fn map(self, size: Bytes) -> Result<MmapMut, String> {
        let mut options = MmapOptions::new();
        if let Self::Pool(page) = self {
            options.len(size.0.next_multiple_of(page.0) as usize);
            options.huge(Some(page.0.trailing_zeros() as u8));
        } else {
            options.len(size.0 as usize);
        }
        let buffer = options
            .map_anon()
            .map_err(|error| format!("cannot map {}: {}", size.rounded(), cause(&error)))?;
        // A kernel without THP refuses the advice; smaps then tells.
        match self {
            Self::Default => {}
            Self::Base => _ = buffer.advise(Advice::NoHugePage),
            Self::Transparent => _ = buffer.advise(Advice::HugePage),
            Self::Pool(_) => populate(&buffer)?,
        }
        Ok(buffer)
    }
}

/// Past a cgroup's limit on huge pages, a touch would be SIGBUS. Before Linux 5.14 we cannot ask.
fn populate(buffer: &MmapMut) -> Result<(), String> {
    if let Err(error) = buffer.advise(Advice::PopulateWrite)
        && error.kind() != io::ErrorKind::InvalidInput
    {
        return Err("this cgroup may not use so many huge pages".to_owned());
    }
    Ok(())
}

/// From smaps: `512 MiB on 4 KiB pages`, `512 MiB, 99% on THP`.
pub fn backing(buffer: &MmapMut) -> String {
    let size = Bytes(buffer.len() as u64).rounded();
    let Some(map) = mapping_at(buffer.as_ptr().addr() as u64) else {
        return format!("{size}; smaps does not tell on which pages");
    };
    let huge = field(&map, "AnonHugePages");
    if huge == 0 {
        let page = Bytes(field(&map, "KernelPageSize")).rounded();
        return format!("{size} on {page} pages");
    }
    let resident = field(&map, "Rss").max(huge);
    format!("{size}, {}% on THP", huge * 100 / resident)
}

fn mapping_at(address: u64) -> Option<MemoryMap> {
    let maps = Process::myself().ok()?.smaps().ok()?;
    maps.into_iter()
        .find(|map| (map.address.0..map.address.1).contains(&address))
}

fn field(map: &MemoryMap, name: &str) -> u64 {
    map.extension.map.get(name).copied().unwrap_or(0)
}
