//! Transparent huge pages, and pools of reserved ones.

use std::fmt;
use std::str::FromStr;

use super::field::{Count, Field, canonical, one_of};
use super::{by_rule, typed};
use crate::error::Invalid;
use crate::host::{Reading, Unreadable};
use crate::knob::{Knob, Pool, THP, Value};
use crate::machine::Machine;
use crate::target::{Request, Rule, Setting, Target};
use crate::units::{Bytes, Percent};

const POOLS: &str = "hugepages.pools";
const MOST: Percent = Percent(80);
/// Where the GPU lives in the same memory, a pool is taken from the GPU.
const MOST_WHEN_UNIFIED: Percent = Percent(25);

pub const FIELDS: &[Field] = &[
    Field::new("transparent", |text| {
        one_of("a THP mode", text, &["always", "madvise", "never"])
    }),
    Field::new("defrag", |text| {
        one_of(
            "a defrag mode",
            text,
            &["always", "defer", "defer+madvise", "madvise", "never"],
        )
    }),
    Field::new("pools", canonical::<Amount>)
        .ordered()
        .for_each(canonical::<PageSize>, "{ \"2MiB\" = 512 }"),
    Field::new("max_share", |text| {
        share(text).map(|share| share.to_string())
    }),
];

pub struct PageSize(pub Bytes);

impl FromStr for PageSize {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.parse()? {
            size @ Bytes(65536..) if size.0.is_power_of_two() => Ok(Self(size)),
            _ => Err(Invalid::new(
                format!("no kernel has huge pages of {text}"),
                "use a size like \"2MiB\" or \"1GiB\"",
            )),
        }
    }
}

impl fmt::Display for PageSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub fn share(text: &str) -> Result<Percent, Invalid> {
    match text.parse()? {
        share @ Percent(..=100) => Ok(share),
        _ => Err(Invalid::new(
            format!("{text} is more than the whole"),
            "use a share like \"10%\"",
        )),
    }
}

/// A pool's size: a number of pages, or a share of CPU memory.
enum Amount {
    Pages(u64),
    Share(Percent),
}

impl FromStr for Amount {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.ends_with('%') {
            share(text).map(Self::Share)
        } else {
            let hint =
                "write a number of pages, like 512, or a share of memory, like \"10%\"".to_owned();
            text.parse()
                .map(|Count(pages)| Self::Pages(pages))
                .map_err(|invalid| Invalid { hint, ..invalid })
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pages(pages) => pages.fmt(f),
            Self::Share(share) => share.fmt(f),
        }
    }
}

pub fn settings(target: &Target, machine: &Machine) -> Vec<Setting> {
    let choice = |key, knob| {
        target
            .rule(key)
            .map(|rule| Setting::new(rule, Request::Set(knob, Value::new(&rule.value))))
    };
    let mode = choice(
        "hugepages.transparent",
        Knob::from(crate::knob::kinds::thp_mode::ThpMode {}),
    )
    .map(|setting| match thp_cost(&setting, machine) {
        Some(cost) => setting.noting(cost),
        None => setting,
    });
    mode.into_iter()
        .chain(choice(
            "hugepages.defrag",
            Knob::from(crate::knob::kinds::thp_defrag::ThpDefrag {}),
        ))
        .chain(pools(target, machine))
        .collect()
}

/// With 64 KiB base pages, a THP has 512 MiB, and the kernel's reserve for them reaches its 5% cap.
fn thp_cost(setting: &Setting, machine: &Machine) -> Option<&'static str> {
    (setting.asked != "never" && machine.has(&format!("{THP}/hugepages-524288kB")))
        .then_some("on this 64K kernel, THP makes the kernel keep up to 5% of memory free")
}

fn pools(target: &Target, machine: &Machine) -> Vec<Setting> {
    let rules: Vec<&Rule> = target.below(POOLS).map(|(_, rule)| rule).collect();
    if rules.is_empty() {
        return vec![];
    }
    let mut settings = by_rule(rules.iter().copied(), |rule| {
        typed(rule, |amount| spread(rule, &amount, machine))
    });
    let objection = match too_much(&settings, target, machine) {
        Ok(None) => return settings,
        Ok(Some(refusal)) => Request::Refused(refusal),
        Err(unreadable) => unreadable.into(),
    };
    let placed: Vec<Setting> = settings
        .extract_if(.., |setting| setting.knob().is_some())
        .collect();
    for rule in rules
        .into_iter()
        .filter(|rule| placed.iter().any(|setting| setting.key == rule.key))
    {
        settings.push(Setting::new(rule, objection.clone()));
    }
    settings
}

/// Spreads a machine total evenly; the first nodes take what does not divide.
fn spread(rule: &Rule, amount: &Amount, machine: &Machine) -> Reading<Vec<Setting>> {
    let offered = machine.pools()?;
    let pools: Vec<&Pool> = offered
        .iter()
        .filter(|pool| rule.key.below(POOLS) == Some(&pool.page.to_string()))
        .collect();
    let Some(page) = pools.first().map(|pool| pool.page) else {
        let mut sizes: Vec<String> = offered.iter().map(|pool| pool.page.to_string()).collect();
        sizes.dedup();
        let offers = if sizes.is_empty() {
            "no huge page pools".to_owned()
        } else {
            format!("only {}", sizes.join(", "))
        };
        return Ok(vec![Setting::new(
            rule,
            Request::Unsupported(format!("this kernel offers {offers}")),
        )]);
    };
    let total = match amount {
        Amount::Pages(pages) => *pages,
        Amount::Share(share) => cpu_memory(machine)?.share(*share).0 / page.0,
    };
    let nodes = pools.len() as u64;
    let on_node = |(pool, index): (&Pool, u64)| {
        let pages = total / nodes + u64::from(index < total % nodes);
        Setting::new(rule, Request::Set(Knob::from(*pool), Value::new(pages)))
    };
    Ok(pools.into_iter().zip(0..).map(on_node).collect())
}

fn cpu_memory(machine: &Machine) -> Reading<Bytes> {
    machine.cpu_memory()?.ok_or_else(|| {
        Unreadable::because("/proc/meminfo", "it does not say how much memory there is")
    })
}

/// Counts every pool on the machine, ours or not. Pools that only shrink are never refused.
fn too_much(settings: &[Setting], target: &Target, machine: &Machine) -> Reading<Option<Invalid>> {
    let mut now = vec![];
    let mut after = vec![];
    for pool in machine.pools()? {
        let pages = machine.pages_in(pool)?;
        let wanted = settings.iter().find_map(|setting| match &setting.request {
            Request::Set(knob, asked) if *knob == Knob::from(pool) => {
                setting.bound.resolve(asked, &Value::new(pages)).parse()
            }
            _ => None,
        });
        now.push(pool.page.times(pages));
        after.push(pool.page.times(wanted.unwrap_or(pages)));
    }
    let now: Bytes = now.into_iter().sum();
    let after: Bytes = after.into_iter().sum();
    if after <= now {
        return Ok(None);
    }

    let memory = cpu_memory(machine)?;
    let unified = machine.has_unified_memory()?;
    let most = target
        .rule("hugepages.max_share")
        .and_then(|rule| rule.value.parse().ok());
    let most = most.unwrap_or(if unified { MOST_WHEN_UNIFIED } else { MOST });
    let taken = format!("the huge page pools would take {}", after.rounded());
    let smaller = "ask for fewer pages, or leave the pools out with --skip hugepages.pools";
    if after > memory.share(most) {
        let whose = if unified {
            "memory that the GPU shares, and CUDA cannot use a pool"
        } else {
            "CPU memory"
        };
        let percent = after.times(100).0 / memory.0;
        let message = format!(
            "{taken}, {percent}% of the {} of {whose}; the limit is {most}",
            memory.rounded()
        );
        return Ok(Some(Invalid::new(
            message,
            format!("{smaller}; hugepages.max_share moves the limit"),
        )));
    }
    Ok(machine
        .pool_shortage(after.minus(now))?
        .map(|why| Invalid::new(format!("{taken}, and {why}"), smaller)))
}
