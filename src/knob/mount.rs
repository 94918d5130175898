//! A hugetlbfs mount together with its folder.

use super::namespace::require_hosts_path;
use super::{Fault, Value};
use crate::host::{Host, if_present};
use crate::units::Bytes;

pub(super) fn read(host: &Host, path: &str) -> Result<Value, Fault> {
    let is_mounted = if_present(path, host.is_mount_point(path))?;
    if is_mounted == Some(true) {
        return Ok(Value::new("mounted"));
    }
    // It may be mounted all the same, in a namespace that this process is not in.
    require_hosts_path(host, path)?;
    Ok(if is_mounted.is_some() {
        Value::new("unmounted")
    } else {
        Value::Absent
    })
}

pub(super) fn write(host: &Host, path: &str, page: Bytes, value: &Value) -> Result<(), Fault> {
    let fault = |error| Fault::io(path, &error);
    if value.text() == Some("mounted") {
        host.make_folder(path, 0o755).map_err(fault)?;
        return host.mount_hugetlbfs(path, page).map_err(fault);
    }
    if if_present(path, host.is_mount_point(path))? == Some(true) {
        if !host.list(path)?.is_empty() {
            return Err(Fault::Away(format!(
                "{path} holds files, which unmounting would destroy"
            )));
        }
        host.unmount(path).map_err(fault)?;
    }
    if *value == Value::Absent {
        host.remove_folder(path).map_err(fault)
    } else {
        Ok(())
    }
}
