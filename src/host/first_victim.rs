//! Marking this process as the first to be killed when memory runs out. It lasts through exec,
//! children inherit it, and it needs no root.

use std::{fs, io};

/// The highest `oom_score_adj`. It counts as much as holding all memory and swap.
pub const FIRST_VICTIM: u32 = 1000;

pub fn become_first_victim() -> io::Result<()> {
    fs::write("/proc/self/oom_score_adj", FIRST_VICTIM.to_string())
}
