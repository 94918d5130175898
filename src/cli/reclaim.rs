//! `dgx-tune reclaim`: an action with nothing to undo, so it is not journaled.

use super::Context;
use crate::error::{Failure, FailureKind};
use crate::host::{cause, is_missing};
use crate::report::{Exit, Reclaimed};

const PAGE_CACHE_AND_SLABS: &str = "3";

pub fn run(context: &Context) -> anyhow::Result<Exit> {
    context.require_root(
        "reclaim",
        "`dgx-tune inspect --format json` shows free memory",
    )?;
    let unable = |what: &str, why: String| {
        Failure::new(
            FailureKind::Io,
            format!("cannot {what}: {why}"),
            "run it on the host, not in a container",
        )
    };
    let free = || {
        context
            .machine
            .meminfo("MemFree")?
            .ok_or_else(|| unable("read /proc/meminfo", "it has no MemFree".to_owned()))
    };
    let free_before_bytes = free()?;
    // Dirty pages cannot be dropped.
    context.host.sync();
    context
        .host
        .write_attribute("/proc/sys/vm/drop_caches", PAGE_CACHE_AND_SLABS)
        .map_err(|error| unable("write /proc/sys/vm/drop_caches", cause(&error)))?;
    let compacted = match context
        .host
        .write_attribute("/proc/sys/vm/compact_memory", "1")
    {
        Err(error) if !is_missing(&error) => {
            return Err(unable("write /proc/sys/vm/compact_memory", cause(&error)).into());
        }
        result => result.is_ok(),
    };
    Ok(context.console.print(&Reclaimed {
        free_before_bytes,
        free_after_bytes: free()?,
        compacted,
    }))
}
