//! swapon and swapoff, as in Linux 6.12. A swap area is a file that holds the signature.

use std::fs;

use nix::errno::Errno;

use super::Kernel;

const SWAPS: &str = "/proc/swaps";
const HEADING: &str = "Filename\tType\tSize\tUsed\tPriority\n";
const PREFER: i32 = 0x8000;
const PRIORITY_MASK: i32 = 0x7fff;

struct Area {
    /// With its spaces escaped.
    name: String,
    used: String,
    priority: i32,
}

impl Kernel {
    pub fn swapon(&self, path: &str, flags: &str) -> nix::Result<()> {
        self.check_exists(path)?;
        let name = path.replace(' ', "\\040");
        let mut areas = self.swap_areas();
        if areas.iter().any(|area| area.name == name) {
            return Err(Errno::EBUSY);
        }
        if self.get(path) != "SWAPSPACE2" {
            return Err(Errno::EINVAL);
        }
        let flags = i32::from_str_radix(flags.trim_start_matches("0x"), 16).unwrap();
        let priority = if flags & PREFER == 0 {
            areas.iter().map(|area| area.priority).fold(-1, i32::min) - 1
        } else {
            flags & PRIORITY_MASK
        };
        areas.push(Area {
            name,
            used: "0".to_owned(),
            priority,
        });
        self.set_swap_areas(areas);
        Ok(())
    }

    pub fn swapoff(&self, path: &str) -> nix::Result<()> {
        self.check_exists(path)?;
        let name = path.replace(' ', "\\040");
        let mut areas = self.swap_areas();
        let index = areas.iter().position(|area| area.name == name);
        let gone = areas.remove(index.ok_or(Errno::EINVAL)?);
        self.check_rejects(path)?;
        for area in &mut areas {
            if gone.priority < 0 && area.priority < gone.priority {
                area.priority += 1;
            }
        }
        self.set_swap_areas(areas);
        Ok(())
    }

    fn swap_areas(&self) -> Vec<Area> {
        let mut areas = vec![];
        for line in self.get(SWAPS).lines().skip(1) {
            let fields: Vec<&str> = line.split('\t').collect();
            areas.push(Area {
                name: fields[0].to_owned(),
                used: fields[3].to_owned(),
                priority: fields[4].parse().unwrap(),
            });
        }
        areas
    }

    /// The kernel lists them by slot, which means nothing. Sorted, they can be compared.
    fn set_swap_areas(&self, mut areas: Vec<Area>) {
        areas.sort_by(|a, b| a.name.cmp(&b.name));
        let mut text = HEADING.to_owned();
        for area in areas {
            let Area { name, used, .. } = &area;
            text += &format!("{name}\tfile\t16777212\t{used}\t{}\n", area.priority);
        }
        fs::write(self.file(SWAPS), text).unwrap();
    }
}
