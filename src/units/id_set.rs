//! CPU and node numbers in the kernel's list form: `0-4,10-14`.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::error::Invalid;

/// Far above any kernel's NR_CPUS; keeps `0-4000000000` from filling memory.
const HIGHEST: u32 = 1 << 16;

#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, schemars::JsonSchema,
)]
#[serde(into = "String")]
pub struct IdSet(BTreeSet<u32>);

impl IdSet {
    pub fn union_of<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut ids = BTreeSet::new();
        for set in sets {
            ids.extend(&set.0);
        }
        Self(ids)
    }

    pub fn without(&self, others: &Self) -> Self {
        self.difference(others).copied().collect()
    }

    /// Reads a hex mask, with or without the kernel's commas between groups of 32 bits.
    pub fn from_mask(text: &str) -> Option<Self> {
        let mut digits = String::new();
        for group in text.trim_end_matches('\0').trim().split(',') {
            digits += &format!("{group:0>8}");
        }
        let mut ids = BTreeSet::new();
        for (position, digit) in (0..).zip(digits.chars().rev()) {
            let nibble = digit.to_digit(16)?;
            for bit in 0..4 {
                if nibble & (1 << bit) != 0 {
                    ids.insert(position * 4 + bit);
                }
            }
        }
        Some(Self(ids))
    }

    /// A hex mask of any length, as Slurm takes it.
    pub fn mask(&self) -> String {
        let highest = self.last().copied().unwrap_or(0);
        let mut mask = String::new();
        for position in (0..=highest / 4).rev() {
            let first = position * 4;
            let nibble: u32 = self.range(first..first + 4).map(|id| 1 << (id % 4)).sum();
            mask += &format!("{nibble:x}");
        }
        mask
    }
}

impl std::ops::Deref for IdSet {
    type Target = BTreeSet<u32>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl FromIterator<u32> for IdSet {
    fn from_iter<I: IntoIterator<Item = u32>>(ids: I) -> Self {
        Self(ids.into_iter().collect())
    }
}

impl From<IdSet> for String {
    fn from(set: IdSet) -> Self {
        set.to_string()
    }
}

impl FromStr for IdSet {
    type Err = Invalid;

    /// cpufreq separates its lists with spaces, the rest of sysfs with commas.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut ids = BTreeSet::new();
        // Some kernels end a list in sysfs with a NUL, after its newline.
        let list = text.trim_end_matches('\0').trim();
        for part in list.split([',', ' ']) {
            if part.is_empty() {
                continue;
            }
            let Some(range) = parse_range(part) else {
                return Err(Invalid::new(
                    format!("`{text}` is not a list of numbers"),
                    "write it like 0-3,8",
                ));
            };
            ids.extend(range);
        }
        Ok(Self(ids))
    }
}

/// `3-7`, or a single number.
fn parse_range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first: u32 = first.parse().ok()?;
    let last: u32 = last.parse().ok()?;
    if first > last || last > HIGHEST {
        return None;
    }
    Some(first..=last)
}

impl fmt::Display for IdSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<u32> = self.iter().copied().collect();
        let mut ranges = vec![];
        for run in ids.chunk_by(|id, next| id + 1 == *next) {
            match run {
                [first, .., last] => ranges.push(format!("{first}-{last}")),
                _ => ranges.push(run[0].to_string()),
            }
        }
        f.write_str(&ranges.join(","))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_both_of_the_kernels_forms() {
        assert_eq!("5 6 7 9\n".parse::<IdSet>().unwrap().to_string(), "5-7,9");
        assert_eq!("0,8,250-255".parse::<IdSet>().unwrap().len(), 8);
        assert_eq!("0-3\n\0".parse::<IdSet>().unwrap().len(), 4);
        assert!("0-3\0,8".parse::<IdSet>().is_err());
        assert!("3-1".parse::<IdSet>().is_err());
        assert!("0-4000000000".parse::<IdSet>().is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn survives_printing(ids in prop::collection::btree_set(0..300u32, 0..80)) {
            let set = IdSet(ids);
            prop_assert_eq!(IdSet::from_mask(&set.mask()), Some(set.clone()));
            prop_assert_eq!(set.to_string().parse(), Ok(set));
        }
    }
}
