//! What Linux does with a write to a knob, for the knobs where that is more than storing it.

use std::fs;
use std::path::PathBuf;

use nix::errno::Errno;

use crate::rules::Rules;

const EPP: &str = "energy_performance_preference";

/// Setting one of a pair zeroes the other.
const TWINS: [(&str, &str); 3] = [
    ("dirty_ratio", "dirty_bytes"),
    ("dirty_background_ratio", "dirty_background_bytes"),
    ("overcommit_ratio", "overcommit_kbytes"),
];

/// `vm.min_free_kbytes` as khugepaged wants it, and as it is without khugepaged.
const RESERVE_WITH_THP: u64 = 90112;
const RESERVE_WITHOUT_THP: u64 = 22528;

/// A file under `/proc` or `/sys` of the tree.
pub struct Knob<'a> {
    rules: &'a Rules,
    path: String,
}

impl<'a> Knob<'a> {
    pub fn at(rules: &'a Rules, path: &str) -> Option<Self> {
        let path = path.to_owned();
        (path.starts_with("/proc/") || path.starts_with("/sys/")).then_some(Self { rules, path })
    }

    /// A cpufreq policy whose CPUs are all offline can be neither read nor written.
    pub fn check_online(&self) -> nix::Result<()> {
        let in_policy = self.path.contains("/cpufreq/policy");
        if in_policy && self.sibling("affected_cpus").get().as_deref() == Some("") {
            return Err(Errno::EBUSY);
        }
        Ok(())
    }

    pub fn store(&self, value: &str) -> nix::Result<()> {
        self.check_online()?;
        if let Some(&errno) = self.rules.rejects.get(&self.path) {
            return Err(Errno::from_raw(errno));
        }
        if let Some(step) = self.rules.rounds.get(&self.path) {
            return self.put(number(value)? / step * step);
        }
        match self.name() {
            "compact" | "compact_memory" | "drop_caches" => Ok(()),
            "scaling_governor" => self.store_governor(value),
            EPP => self.store_energy_preference(value),
            "nr_hugepages" => self.store_pool(number(value)?),
            "ipfrag_low_thresh" | "ipfrag_high_thresh" => self.store_threshold(number(value)?),
            "ignore_routes_with_linkdown" if self.path.contains("/ipv6/conf/all/") => {
                self.store_on_every_interface(value)
            }
            "defrag" => self.choose(value).map(drop),
            "enabled" if self.path.contains("/transparent_hugepage/") => self.store_thp(value),
            _ => match self.twin() {
                Some(twin) => self.store_twin(number(value)?, &twin),
                None => self.store_fields(value),
            },
        }
    }

    fn store_governor(&self, governor: &str) -> nix::Result<()> {
        self.sibling("scaling_available_governors")
            .offers(governor)?;
        if governor == "performance" && self.sibling(EPP).get().is_some() {
            self.sibling(EPP).put("performance")?;
        }
        self.put(governor)
    }

    fn store_energy_preference(&self, preference: &str) -> nix::Result<()> {
        let choices = self.sibling("energy_performance_available_preferences");
        choices.offers(preference)?;
        let pinned = self.sibling("scaling_governor").get().as_deref() == Some("performance");
        if pinned && preference != "performance" {
            return Err(Errno::EBUSY);
        }
        self.put(preference)
    }

    /// A short grant is still a successful write.
    fn store_pool(&self, asked: u64) -> nix::Result<()> {
        let granted = asked.min(self.rules.huge_page_limit.unwrap_or(asked));
        self.sibling("free_hugepages").put(granted)?;
        self.put(granted)
    }

    fn store_thp(&self, value: &str) -> nix::Result<()> {
        let reserve = self.other("/proc/sys/vm/min_free_kbytes".into());
        match (self.choose(value)?, reserve.get()) {
            (_, None) => Ok(()),
            ("never", _) => reserve.put(RESERVE_WITHOUT_THP),
            (_, Some(now)) => reserve.put(number(&now)?.max(RESERVE_WITH_THP)),
        }
    }

    /// The low threshold may never pass the high one.
    fn store_threshold(&self, value: u64) -> nix::Result<()> {
        let mut low = value;
        let mut high = value;
        if self.name() == "ipfrag_low_thresh" {
            high = self.sibling("ipfrag_high_thresh").get_number()?;
        } else {
            low = self.sibling("ipfrag_low_thresh").get_number()?;
        }
        if low > high {
            return Err(Errno::EINVAL);
        }
        self.put(value)
    }

    fn store_on_every_interface(&self, value: &str) -> nix::Result<()> {
        const CONF: &str = "/proc/sys/net/ipv6/conf";
        let interfaces = fs::read_dir(self.other(CONF.into()).file()).map_err(|_| Errno::EIO)?;
        for interface in interfaces.flatten() {
            let path = format!("{CONF}/{}/{}", interface.file_name().display(), self.name());
            self.other(path).put(value)?;
        }
        Ok(())
    }

    fn store_twin(&self, value: u64, twin: &Self) -> nix::Result<()> {
        let minimum = match self.name() {
            "dirty_bytes" => 8192,
            "dirty_background_bytes" => 1,
            _ => 0,
        };
        if value < minimum {
            return Err(Errno::EINVAL);
        }
        // Only the foreground pair looks at whether the value changed.
        let foreground = matches!(self.name(), "dirty_ratio" | "dirty_bytes");
        if !(foreground && self.get() == Some(value.to_string())) {
            twin.put(0)?;
        }
        self.put(value)
    }

    /// The kernel prints a vector with tabs, however it was written.
    fn store_fields(&self, value: &str) -> nix::Result<()> {
        let fields: Vec<_> = value.split_whitespace().collect();
        if fields.iter().all(|field| field.parse::<i128>().is_ok()) {
            return self.put(fields.join("\t"));
        }
        self.put(value)
    }

    /// Moves the brackets of `always [madvise] never`. `value` is a word, or such a line.
    fn choose<'v>(&self, value: &'v str) -> nix::Result<&'v str> {
        let choice = value.split(['[', ']']).nth(1).unwrap_or(value);
        self.offers(choice)?;
        let marked = self.choices().into_iter().map(|word| match word {
            word if word == choice => format!("[{word}]"),
            word => word,
        });
        self.put(marked.collect::<Vec<_>>().join(" "))?;
        Ok(choice)
    }

    fn offers(&self, choice: &str) -> nix::Result<()> {
        let offered = self.choices().iter().any(|word| word == choice);
        offered.then_some(()).ok_or(Errno::EINVAL)
    }

    fn choices(&self) -> Vec<String> {
        let line = self.get().unwrap_or_default().replace(['[', ']'], "");
        line.split_whitespace().map(String::from).collect()
    }

    fn twin(&self) -> Option<Self> {
        for (first, second) in TWINS {
            if self.name() == first {
                return Some(self.sibling(second));
            }
            if self.name() == second {
                return Some(self.sibling(first));
            }
        }
        None
    }

    fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn sibling(&self, name: &str) -> Self {
        let folder = &self.path[..self.path.len() - self.name().len()];
        self.other(format!("{folder}{name}"))
    }

    fn other(&self, path: String) -> Self {
        let rules = self.rules;
        Self { rules, path }
    }

    fn file(&self) -> PathBuf {
        self.rules.root.join(&self.path[1..])
    }

    fn get(&self) -> Option<String> {
        Some(fs::read_to_string(self.file()).ok()?.trim().to_owned())
    }

    fn get_number(&self) -> nix::Result<u64> {
        number(&self.get().unwrap_or_default())
    }

    fn put(&self, value: impl ToString) -> nix::Result<()> {
        fs::write(self.file(), value.to_string() + "\n").map_err(|_| Errno::EIO)
    }
}

fn number(value: &str) -> nix::Result<u64> {
    value.parse().map_err(|_| Errno::EINVAL)
}
