//! Buffers on a chosen kind of page, and what the kernel really gave.

use std::{fmt, io};

use memmap2::{Advice, MmapMut, MmapOptions};
use procfs::process::Process;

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
        match self {
            Self::Pool(page) => options
                .len(size.0.next_multiple_of(page.0) as usize)
                .huge(Some(page.0.trailing_zeros() as u8)),
            _ => options.len(size.0 as usize),
        };
        let cannot = |error| format!("cannot map {}: {}", size.rounded(), cause(&error));
        let buffer = options.map_anon().map_err(cannot)?;
        // A kernel without THP refuses the advice; smaps then tells.
        match self {
            Self::Base => _ = buffer.advise(Advice::NoHugePage),
            Self::Transparent => _ = buffer.advise(Advice::HugePage),
            // Past a cgroup's limit on huge pages, a touch would be SIGBUS. Before Linux 5.14 we cannot ask.
            Self::Pool(_) => match buffer.advise(Advice::PopulateWrite) {
                Err(error) if error.kind() != io::ErrorKind::InvalidInput => {
                    return Err("this cgroup may not use so many huge pages".to_owned());
                }
                _ => {}
            },
            Self::Default => {}
        }
        Ok(buffer)
    }
}

/// From smaps: `512 MiB on 4 KiB pages`, `512 MiB, 99% on THP`.
pub fn backing(buffer: &MmapMut) -> String {
    let (start, size) = (
        buffer.as_ptr().addr() as u64,
        Bytes(buffer.len() as u64).rounded(),
    );
    let maps = Process::myself().and_then(|process| process.smaps());
    let Some(map) = maps
        .into_iter()
        .flatten()
        .find(|map| (map.address.0..map.address.1).contains(&start))
    else {
        return format!("{size}; smaps does not tell on which pages");
    };
    let field = |name: &str| map.extension.map.get(name).copied().unwrap_or(0);
    match field("AnonHugePages") {
        0 => format!(
            "{size} on {} pages",
            Bytes(field("KernelPageSize")).rounded()
        ),
        huge => format!("{size}, {}% on THP", huge * 100 / field("Rss").max(huge)),
    }
}
