//! Who is behind this process.

use std::fs;

use nix::unistd::getuid;

/// What the kernel gives a process that no login has started.
const NO_LOGIN: u32 = u32::MAX;

/// The person who asked: the user behind sudo, or else the one who logged in, which `su` and
/// `sudo su -` do not change. A service has neither, and goes by its own user.
pub fn caller() -> String {
    if let Ok(name) = std::env::var("SUDO_USER")
        && !name.is_empty()
        && name != "root"
    {
        return name;
    }
    name_of(login_uid().unwrap_or(getuid().as_raw()))
}

fn login_uid() -> Option<u32> {
    let uid = procfs::process::Process::myself().ok()?.loginuid().ok()?;
    (uid != NO_LOGIN).then_some(uid)
}

/// Only the local file is read, since the C library may ask a directory server over the network.
fn name_of(uid: u32) -> String {
    let number = uid.to_string();
    let users = fs::read("/etc/passwd").unwrap_or_default();
    for line in super::decode(&users).lines() {
        let fields: Vec<&str> = line.split(':').collect();
        if fields.get(2) == Some(&&*number) {
            return fields[0].to_owned();
        }
    }
    format!("uid {uid}")
}
