//! The kernel's lockdown mode.

use crate::host::{Host, Reading};

/// `none`, `integrity` or `confidentiality`. The file has the one in force in brackets.
pub fn mode(host: &Host) -> Reading<Option<String>> {
    let modes = host.text("/sys/kernel/security/lockdown")?;
    if let Some(modes) = &modes
        && let Some((_, rest)) = modes.split_once('[')
        && let Some((chosen, _)) = rest.split_once(']')
    {
        return Ok(Some(chosen.to_owned()));
    }
    Ok(None)
}
