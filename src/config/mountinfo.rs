//! The NFS mounts in the kernel's mount table. Nothing here touches a mount, so a server that has
//! stopped answering cannot hang a command.

use crate::host::{Host, Reading, Unreadable};

const PATH: &str = "/proc/self/mountinfo";

pub struct NfsMount {
    /// `major:minor`. The mounts of one file system share it.
    pub device: String,
    /// As the kernel writes it, with `\040` for a space.
    pub mount_point: String,
}

pub fn nfs_mounts(host: &Host) -> Reading<Vec<NfsMount>> {
    let table = host
        .read_bytes(PATH)
        .map_err(|error| Unreadable::new(PATH, &error))?;
    let table = String::from_utf8_lossy(&table);
    Ok(table.lines().filter_map(nfs_mount).collect())
}

/// `36 25 0:53 / /data rw shared:1 - nfs4 server:/data rw`. procfs's reader splits at any white
/// space, but the kernel escapes only ASCII's in a name.
fn nfs_mount(line: &str) -> Option<NfsMount> {
    let (mount, file_system) = line.split_once(" - ")?;
    let (file_system_type, _) = file_system.split_once(' ')?;
    if file_system_type != "nfs" && file_system_type != "nfs4" {
        return None;
    }
    let fields: Vec<&str> = mount.split(' ').collect();
    Some(NfsMount {
        device: fields.get(2)?.to_string(),
        mount_point: fields.get(4)?.to_string(),
    })
}
