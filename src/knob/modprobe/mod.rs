//! What the file of module options reaches besides itself.

mod declared;
pub mod in_force;
pub mod initramfs;
mod loaded;
pub mod stamp;
pub mod write;

use super::Value;
use crate::config::modprobe_d::{self, ModuleOption};
use crate::host::decode;

/// kmod goes by the order of names, and the names of DGX OS's files sort after `99-`.
const FILE_NAME: &str = "zz-dgx-tune.conf";
pub const PATH: &str = "/etc/modprobe.d/zz-dgx-tune.conf";

fn options(file: &Value) -> Vec<ModuleOption> {
    modprobe_d::options_in(&decode(file.bytes()))
}
