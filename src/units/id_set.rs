//! CPU and node numbers in the kernel's list form: `0-4,10-14`.

use std::collections::BTreeSet;
use std::fmt;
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
    /// Reads a hex mask, with or without the kernel's commas between groups of 32 bits.
    pub fn from_mask(text: &str) -> Option<Self> {
        let digits: String = text
            .trim()
            .split(',')
            .map(|group| format!("{group:0>8}"))
            .collect();
        let nibbles: Vec<u32> = digits
            .chars()
            .rev()
            .map(|digit| digit.to_digit(16))
            .collect::<Option<_>>()?;
        let bits = nibbles
            .into_iter()
            .flat_map(|nibble| (0..4).map(move |bit| nibble >> bit & 1 == 1));
        Some(
            bits.zip(0..)
                .filter_map(|(set, id)| set.then_some(id))
                .collect(),
        )
    }

    /// A hex mask of any length, as Slurm takes it.
    pub fn mask(&self) -> String {
        let nibble = |at: u32| self.range(at * 4..at * 4 + 4).map(|id| 1 << (id % 4)).sum();
        (0..=self.last().map_or(0, |last| last / 4))
            .rev()
            .filter_map(|at| char::from_digit(nibble(at), 16))
            .collect()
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
        let invalid = || {
            Invalid::new(
                format!("`{text}` is not a list of numbers"),
                "write it like 0-3,8",
            )
        };
        let number = |part: &str| {
            part.parse()
                .ok()
                .filter(|id| *id <= HIGHEST)
                .ok_or_else(invalid)
        };
        let mut ids = BTreeSet::new();
        for range in text
            .trim()
            .split([',', ' '])
            .filter(|range| !range.is_empty())
        {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last): (u32, u32) = (number(first)?, number(last)?);
            if first > last {
                return Err(invalid());
            }
            ids.extend(first..=last);
        }
        Ok(Self(ids))
    }
}

impl fmt::Display for IdSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<u32> = self.iter().copied().collect();
        let ranges = ids.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.write_str(&ranges.collect::<Vec<_>>().join(","))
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
