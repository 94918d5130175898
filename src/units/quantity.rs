//! A number and a unit: `2 MiB`, `450W`, `2.2GHz`.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Invalid;

/// The spellings of a unit in lower case, and its factor. An empty spelling allows a bare number.
type Unit = (&'static [&'static str], u64);

/// Reads a decimal number times the factor of its unit, as a dividend and a divisor.
fn parse_fraction(text: &str, units: &[Unit]) -> Option<(u128, u128)> {
    let text = text.trim().to_lowercase();
    let number_end = text
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(text.len());
    let (number, unit) = text.split_at(number_end);
    let (_, factor) = units
        .iter()
        .find(|(spellings, _)| spellings.contains(&unit.trim()))?;

    // In integers, so that nothing is rounded: 2.2 GHz is 22 * 1000 / 10 MHz.
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    Some((digits.checked_mul(u128::from(*factor))?, divisor))
}

/// The same, if it is a whole number.
fn parse_scaled<T: TryFrom<u128>>(text: &str, units: &[Unit]) -> Option<T> {
    let (product, divisor) = parse_fraction(text, units)?;
    if !product.is_multiple_of(divisor) {
        return None;
    }
    T::try_from(product / divisor).ok()
}

macro_rules! quantity {
    ($name:ident($inner:ty), $what:literal, $example:literal, $units:expr) => {
        #[derive(
            Debug,
            Clone,
            Copy,
            Default,
            PartialEq,
            Eq,
            PartialOrd,
            Ord,
            Serialize,
            Deserialize,
            JsonSchema,
        )]
        pub struct $name(pub $inner);

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                match parse_scaled(text, &$units) {
                    Some(value) => Ok(Self(value)),
                    None => Err(Invalid::new(
                        format!("`{text}` is not {}", $what),
                        concat!("write it like ", $example),
                    )),
                }
            }
        }
    };
}

// The kernel writes kB for 1024 bytes, so every prefix is binary.
const SIZES: [Unit; 5] = [
    (&["b"], 1),
    (&["k", "kb", "kib"], 1 << 10),
    (&["m", "mb", "mib"], 1 << 20),
    (&["g", "gb", "gib"], 1 << 30),
    (&["t", "tb", "tib"], 1 << 40),
];

quantity!(
    Bytes(u64),
    "a size with a unit",
    "\"2MiB\" or \"1GiB\"",
    SIZES
);
quantity!(
    MegabitsPerSecond(u32),
    "a rate with a unit",
    "\"400Gb/s\"",
    [
        (&["mb/s", "mb/sec", "mbit/s", "mbps"], 1),
        (
            &["g", "gb", "gb/s", "gb/sec", "gbit", "gbit/s", "gbps"],
            1000
        ),
        (&["tb/s", "tb/sec", "tbit/s", "tbps"], 1_000_000)
    ]
);
quantity!(
    Milliwatts(u32),
    "a power with a unit",
    "\"450W\"",
    [(&["w", "watt", "watts"], 1000), (&["kw"], 1_000_000)]
);
quantity!(
    Megahertz(u32),
    "a frequency",
    "\"2200MHz\" or \"2.2GHz\"",
    [(&["", "mhz"], 1), (&["ghz"], 1000)]
);
quantity!(
    Celsius(u32),
    "a temperature",
    "85 or \"85C\"",
    [(&["", "c", "°c"], 1)]
);
quantity!(
    Microseconds(u64),
    "a number of microseconds",
    "40",
    [(&["", "us", "µs"], 1), (&["ms"], 1000)]
);
quantity!(Percent(u32), "a whole percentage", "\"25%\"", [(&["%"], 1)]);

impl Bytes {
    const UNITS: [(&str, u64); 4] = [
        ("TiB", 1 << 40),
        ("GiB", 1 << 30),
        ("MiB", 1 << 20),
        ("KiB", 1 << 10),
    ];

    pub const MIB: Self = Self(1 << 20);
    pub const GIB: Self = Self(1 << 30);

    /// Takes what [`Self::rounded`] prints too, which need not be a whole number of bytes.
    pub fn parse_rounded(text: &str) -> Result<Self, Invalid> {
        if let Some((product, divisor)) = parse_fraction(text, &SIZES)
            && !product.is_multiple_of(divisor)
            && let Ok(bytes) = u64::try_from(product / divisor)
        {
            return Ok(Self(bytes).floor_to(Self::MIB));
        }
        text.parse()
    }

    pub const fn floor_to(self, step: Self) -> Self {
        Self(self.0 / step.0 * step.0)
    }

    /// To one decimal, where a tenth of a TiB would be too coarse: `2015.4 GiB`.
    pub fn in_gib(self) -> String {
        format!("{:.1} GiB", self.0 as f64 / Self::GIB.0 as f64)
    }

    pub const fn from_kib(kib: u64) -> Self {
        Self(kib.saturating_mul(1024))
    }

    pub const fn kib(self) -> u64 {
        self.0 / 1024
    }

    pub const fn times(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count))
    }

    pub const fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub fn share(self, percent: Percent) -> Self {
        Self(self.times(percent.0.into()).0 / 100)
    }

    /// To one decimal, for reading: `119.7 GiB`.
    pub fn rounded(self) -> String {
        let (unit, size) = Self::UNITS
            .into_iter()
            .find(|(_, size)| self.0 >= *size)
            .unwrap_or(("B", 1));
        let number = format!("{:.1}", self.0 as f64 / size as f64);
        format!("{} {unit}", number.trim_end_matches(".0"))
    }
}

impl std::iter::Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        Self(sizes.fold(0, |total, size| total.saturating_add(size.0)))
    }
}

/// Exact, in the largest unit that divides it: `2MiB`.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (unit, size) in Self::UNITS {
            if self.0 >= size && self.0.is_multiple_of(size) {
                return write!(f, "{}{unit}", self.0 / size);
            }
        }
        write!(f, "{}B", self.0)
    }
}

impl Milliwatts {
    /// Rounded down to whole watts, as nvidia-smi would set it.
    pub fn share(self, percent: Percent) -> Self {
        let watts = (self.0 / 1000).saturating_mul(percent.0) / 100;
        Self(watts.saturating_mul(1000))
    }
}

impl fmt::Display for Milliwatts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} W", f64::from(self.0) / 1000.0)
    }
}

impl fmt::Display for MegabitsPerSecond {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} Gb/s", f64::from(self.0) / 1000.0)
    }
}

impl Megahertz {
    pub fn from_khz(khz: u64) -> Self {
        Self((khz / 1000).try_into().unwrap_or(u32::MAX))
    }

    pub fn khz(self) -> u64 {
        u64::from(self.0) * 1000
    }
}

impl fmt::Display for Megahertz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} MHz", self.0)
    }
}

impl fmt::Display for Celsius {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} C", self.0)
    }
}

impl fmt::Display for Microseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_spelling_of_a_page_size_is_the_same_size() {
        for text in ["2M", "2MB", "2 MiB", "2048kB", "2m", " 2.0 mib "] {
            assert_eq!(text.parse(), Ok(Bytes(2 << 20)), "{text}");
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for text in ["2048", "1,5G", "2 MiB each", "-1M", "", "1.2.3M"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
        assert!("450".parse::<Milliwatts>().is_err());
        assert!("2.2".parse::<Megahertz>().is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn quantities_survive_printing(size: u64, power: u32) {
            prop_assert_eq!(Bytes(size).to_string().parse(), Ok(Bytes(size)));
            prop_assert_eq!(Milliwatts(power).to_string().parse(), Ok(Milliwatts(power)));
        }

        #[test]
        fn whatever_is_accepted_prints_as_itself(text in "[0-9.]{0,45} ?[kKmMgGtT]?i?B?") {
            if let Ok(size) = text.parse::<Bytes>() {
                prop_assert_eq!(size.to_string().parse(), Ok(size));
            }
        }
    }
}
