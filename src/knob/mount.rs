//! A hugetlbfs mount together with its folder.

use super::{Fault, Value};
use crate::host::Host;
use crate::units::Bytes;

pub(super) fn read(host: &Host, path: &str) -> Value {
    match (host.exists(path), host.is_mount_point(path)) {
        (false, _) => Value::Absent,
        (true, false) => Value::new("unmounted"),
        (true, true) => Value::new("mounted"),
    }
}

pub(super) fn write(host: &Host, path: &str, page: Bytes, value: &Value) -> Result<(), Fault> {
    let fault = |error| Fault::io(path, &error);
    if value.text() == Some("mounted") {
        host.make_folder(path, 0o755).map_err(fault)?;
        return host.mount_hugetlbfs(path, page).map_err(fault);
    }
    if host.is_mount_point(path) {
        if !host.list(path).is_empty() {
            return Err(Fault::Away(format!("{path} holds files, which unmounting would destroy")));
        }
        host.unmount(path).map_err(fault)?;
    }
    if *value == Value::Absent { host.remove_folder(path).map_err(fault) } else { Ok(()) }
}
