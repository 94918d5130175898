//! A hugetlbfs mount together with its folder.

use super::{Fault, Value};
use crate::host::{Host, if_present};
use crate::units::Bytes;

pub(super) fn read(host: &Host, path: &str) -> Result<Value, Fault> {
    Ok(match if_present(path, host.is_mount_point(path))? {
        Some(true) => Value::new("mounted"),
        Some(false) => Value::new("unmounted"),
        None => Value::Absent,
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
            return Err(Fault::Away(format!("{path} holds files, which unmounting would destroy")));
        }
        host.unmount(path).map_err(fault)?;
    }
    if *value == Value::Absent { host.remove_folder(path).map_err(fault) } else { Ok(()) }
}
