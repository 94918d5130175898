//! What a test asks of the fake kernel. Paths in the tree are written as on a machine.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The variable that holds the rules, as JSON.
pub const RULES_VARIABLE: &str = "FAKE_KERNEL";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Rules {
    /// The tree that is given to `--root`.
    pub root: PathBuf,
    /// Gets one line a step: `set /proc/sys/vm/swappiness 10`, `write`, `fsync`, `rename`,
    /// `unlink`, and the stand-in's `run modprobe -- tcp_bbr`.
    pub log: PathBuf,
    /// Knobs that answer every write with this errno. So do mount points, and `/sys/module/NAME`.
    pub rejects: BTreeMap<String, i32>,
    /// Knobs that silently round down to a multiple of this.
    pub rounds: BTreeMap<String, u64>,
    /// The most huge pages of one size that a node grants.
    pub huge_page_limit: Option<u64>,
    pub disk_full: bool,
    pub interrupt: Option<Interrupt>,
}

/// A signal for the process, just before one of its steps. The first step is 0.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Interrupt {
    pub step: usize,
    pub signal: i32,
}
