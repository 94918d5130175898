//! The swap areas in /etc/fstab, as `swapon -a` reads them.

use crate::host::{Discard, Host, Reading, unescape_path};

const TAGS: [(&str, &str); 4] = [
    ("UUID=", "/dev/disk/by-uuid"),
    ("LABEL=", "/dev/disk/by-label"),
    ("PARTUUID=", "/dev/disk/by-partuuid"),
    ("PARTLABEL=", "/dev/disk/by-partlabel"),
];

/// None if the area is not listed. `area` is a path without links.
pub fn discard_of(host: &Host, area: &str) -> Reading<Option<Discard>> {
    for line in host.text("/etc/fstab")?.unwrap_or_default().lines() {
        let fields: Vec<&str> = line.split_whitespace().collect();
        if let [source, _, "swap", rest @ ..] = &fields[..]
            && !source.starts_with('#')
            && host
                .resolve(&path_of(source))
                .is_ok_and(|real| real == area)
        {
            return Ok(Some(discard(rest.first().unwrap_or(&""))));
        }
    }
    Ok(None)
}

fn path_of(source: &str) -> String {
    let source = unescape_path(source);
    for (tag, folder) in TAGS {
        if let Some(name) = source.strip_prefix(tag) {
            return format!("{folder}/{}", name.trim_matches('"').replace(' ', "\\x20"));
        }
    }
    source
}

fn discard(options: &str) -> Discard {
    let mut options = options.split(',');
    match options.find(|option| option.starts_with("discard")) {
        Some("discard") => Discard::Both,
        Some("discard=once") => Discard::Once,
        Some("discard=pages") => Discard::Pages,
        Some(_) | None => Discard::Never,
    }
}
