//! The menu in a grub.cfg, which grub-mkconfig writes with one statement a line.

use super::words_of;
use crate::config::cmdline::CommandLine;
use crate::host::{Host, Reading};

pub const GRUB_CFG: &str = "/boot/grub/grub.cfg";
const SAVED: &str = "/boot/grub/grubenv";

#[derive(Default)]
pub struct GrubMenu {
    entries: Vec<MenuEntry>,
    /// As written. It may be `${saved_entry}`.
    default: String,
}

#[derive(Default)]
pub struct MenuEntry {
    pub title: String,
    id: Option<String>,
    /// Ubuntu's cloud images have two in one entry: with an initramfs, and without.
    kernels: Vec<CommandLine>,
    /// A submenu's.
    entries: Vec<MenuEntry>,
}

impl GrubMenu {
    pub fn parse(text: &str) -> Self {
        let mut menu = Self::default();
        let mut open: Vec<MenuEntry> = vec![];
        for line in text.lines() {
            let words = words_of(line);
            let words: Vec<&str> = words.iter().map(String::as_str).collect();
            match words[..] {
                ["menuentry" | "submenu", title, ref options @ ..] => {
                    open.push(MenuEntry::new(title, options));
                }
                ["linux" | "linuxefi" | "linux16", _, ref parameters @ ..] => {
                    if let Some(entry) = open.last_mut() {
                        entry.kernels.push(CommandLine::of(parameters));
                    }
                }
                ["set", assignment] if open.is_empty() => {
                    if let Some(default) = assignment.strip_prefix("default=") {
                        default.clone_into(&mut menu.default);
                    }
                }
                _ => {}
            }
            if line.trim_end().rsplit([' ', '\t']).next() == Some("}")
                && let Some(entry) = open.pop()
            {
                match open.last_mut() {
                    Some(submenu) => submenu.entries.push(entry),
                    None => menu.entries.push(entry),
                }
            }
        }
        menu
    }

    pub fn boots_a_kernel(&self) -> bool {
        self.entries.iter().any(MenuEntry::boots_a_kernel)
    }

    /// The entry that boots if nobody chooses one.
    pub fn default_entry(&self, host: &Host) -> Reading<Option<&MenuEntry>> {
        if self.default != "${saved_entry}" {
            return Ok(self.entry(&self.default));
        }
        let saved = host.text(SAVED)?.unwrap_or_default();
        let mut lines = saved.lines();
        let path = lines.find_map(|line| line.strip_prefix("saved_entry="));
        Ok(self.entry(path.unwrap_or_default()))
    }

    /// `path` is like `1>2`, with numbers, titles or ids. GRUB takes the first entry for a name
    /// that it does not find.
    fn entry(&self, path: &str) -> Option<&MenuEntry> {
        let mut names = path.split('>');
        let mut entries = &self.entries;
        loop {
            let name = names.next().unwrap_or_default();
            let found = match name.parse::<usize>() {
                Ok(index) => entries.get(index),
                Err(_) => entries.iter().find(|entry| entry.is_called(name)),
            };
            let entry = found.or(entries.first())?;
            if entry.entries.is_empty() {
                return Some(entry);
            }
            entries = &entry.entries;
        }
    }
}

impl MenuEntry {
    fn new(title: &str, options: &[&str]) -> Self {
        let mut entry = Self {
            title: title.to_owned(),
            ..Self::default()
        };
        for pair in options.windows(2) {
            if let ["--id" | "$menuentry_id_option", id] = *pair {
                entry.id = Some(id.to_owned());
            }
        }
        entry
    }

    fn is_called(&self, name: &str) -> bool {
        self.title == name || self.id.as_deref() == Some(name)
    }

    fn boots_a_kernel(&self) -> bool {
        !self.kernels.is_empty() || self.entries.iter().any(Self::boots_a_kernel)
    }

    /// Those of `wanted` that its kernel would not obey.
    pub fn lacks(&self, wanted: &CommandLine) -> CommandLine {
        match self.kernels.first() {
            Some(line) => line.lacks(wanted),
            None => wanted.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MENU: &str = r"
function load_video {
  insmod all_video
}
menuentry 'Ubuntu' --class os $menuentry_id_option 'simple' {
	linux	/vmlinuz-2 ro a=1
}
submenu 'Advanced' $menuentry_id_option 'advanced' {
	menuentry 'It'\''s new' $menuentry_id_option 'new' {
		linux	/vmlinuz-2 ro a=1
	}
	menuentry 'Recovery' $menuentry_id_option 'recovery' {
		linux	/vmlinuz-2 ro single
	}
}
menuentry 'Firmware' { fwsetup; }
";

    #[test]
    fn the_default_is_found_by_number_title_or_id() {
        let menu = GrubMenu::parse(MENU);
        for (path, title) in [
            ("0", "Ubuntu"),
            ("gone", "Ubuntu"),
            ("1", "It's new"),
            ("1>1", "Recovery"),
            ("Advanced>It's new", "It's new"),
            ("advanced>recovery", "Recovery"),
            ("2", "Firmware"),
        ] {
            assert_eq!(menu.entry(path).unwrap().title, title, "{path}");
        }
    }
}
