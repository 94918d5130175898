//! Debian's database of packages.

use std::collections::BTreeMap;

use crate::host::{BestEffort, Host, Reading};

const STATUS: &str = "/var/lib/dpkg/status";

/// The installed packages, each with its upstream version.
pub fn installed(files: &BestEffort) -> BTreeMap<String, String> {
    parse(&files.text(STATUS))
}

/// The upstream version of one package, if it is installed.
pub fn version(host: &Host, package: &str) -> Reading<Option<String>> {
    let status = host.text(STATUS)?.unwrap_or_default();
    let heading = format!("Package: {package}\n");
    let mut stanzas = status.split("\n\n");
    let stanza = stanzas.find(|stanza| stanza.starts_with(&heading));
    Ok(parse(stanza.unwrap_or_default()).remove(package))
}

fn parse(status: &str) -> BTreeMap<String, String> {
    let mut packages = BTreeMap::new();
    for stanza in status.split("\n\n") {
        if let Some(state) = field(stanza, "Status: ")
            && state.ends_with(" installed")
            && let Some(name) = field(stanza, "Package: ")
            && let Some(version) = field(stanza, "Version: ")
        {
            packages.insert(name.to_owned(), upstream(version).to_owned());
        }
    }
    packages
}

fn field<'a>(stanza: &'a str, label: &str) -> Option<&'a str> {
    stanza.lines().find_map(|line| line.strip_prefix(label))
}

/// Without the epoch and Debian's revision.
fn upstream(version: &str) -> &str {
    let version = version.split_once(':').map_or(version, |(_, rest)| rest);
    version.split(['-', '+', '~']).next().unwrap_or(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_package_is_not_installed() {
        let status = "\
            Package: docker-ce\nStatus: install ok installed\nVersion: 5:28.3.3-1~ubuntu\n\n\
            Package: kubelet\nStatus: deinstall ok config-files\nVersion: 1.31.0-1\n\n\
            Package: nvlsm\nStatus: install ok not-installed\nVersion: 1\n";
        let docker = ("docker-ce".to_owned(), "28.3.3".to_owned());
        assert_eq!(parse(status), BTreeMap::from([docker]));
    }
}
