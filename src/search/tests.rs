//! A few seeded searches of simulated jobs. `tests/search/run` has the rates, over thousands.

use super::noise::normal;
use super::*;

fn switches(count: usize) -> Vec<Factor> {
    let switch = Factor {
        levels: 2,
        order: Order::Unordered,
    };
    vec![switch; count]
}

fn on(factors: &[usize]) -> Vec<Tweak> {
    let tweaks = factors.iter().map(|&factor| Tweak { factor, level: 1 });
    tweaks.collect()
}

/// `time` is that of a run without noise, or None if it fails. Also gives every configuration run.
fn simulate(
    factors: &[Factor],
    budget: usize,
    time: impl Fn(&Configuration, usize) -> Option<f64>,
) -> (SearchFindings, Vec<Configuration>) {
    let mut noise = Rng::with_seed(1);
    let mut random = Rng::with_seed(2);
    let mut runs = vec![];
    let findings = search(
        factors,
        Objective::Speed,
        budget,
        &mut random,
        &mut |configuration, _| {
            runs.push(configuration.clone());
            Ok(time(configuration, runs.len()).map(|time| RunCost {
                cost: time * (0.01 * normal(&mut noise)).exp(),
                joules: None,
            }))
        },
    );
    assert!(runs.len() <= budget);
    (findings, runs)
}

fn times(configuration: &Configuration, factors: &[usize], by: f64) -> f64 {
    if configuration.takes(&on(factors)) {
        by
    } else {
        1.0
    }
}

#[test]
fn a_gain_that_takes_two_is_found_beside_a_large_harm_and_a_drift() {
    let (findings, runs) = simulate(&switches(8), 50, |configuration, run| {
        let drift = 1.0 + 0.002 * run as f64;
        Some(drift * times(configuration, &[1, 5], 0.9) * times(configuration, &[3], 3.0))
    });
    assert_eq!(findings.confirmed().unwrap().tweaks(), on(&[1, 5]));
    assert_eq!(findings.harms[0].tweak, on(&[3])[0]);
    assert!(runs.iter().filter(|run| run.takes(&on(&[3]))).count() <= 6);
}

#[test]
fn of_two_that_give_the_same_gain_one_is_enough() {
    let (findings, _) = simulate(&switches(4), 40, |configuration, _| {
        Some(times(configuration, &[0], 0.9).min(times(configuration, &[2], 0.9)))
    });
    assert_eq!(findings.confirmed().unwrap().tweaks().len(), 1);
}

#[test]
fn one_stall_hides_no_gain_but_frequent_ones_are_the_candidates_own() {
    for (every, stall, is_confirmed) in [(35, 1.2, true), (36, 1.2, true), (3, 1.5, false)] {
        let (findings, _) = simulate(&switches(1), 40, |configuration, run| {
            let stalls = run > 12 && run % every == 0;
            let slowed = if stalls {
                times(configuration, &[0], stall)
            } else {
                1.0
            };
            Some(slowed * times(configuration, &[0], 0.96))
        });
        assert_eq!(findings.confirmed().is_some(), is_confirmed, "{every}");
    }
}

#[test]
fn separate_culprits_among_thirty_are_each_found() {
    let (findings, runs) = simulate(&switches(30), 40, |configuration, _| {
        let fails = configuration.takes(&on(&[7])) || configuration.takes(&on(&[12, 25]));
        (!fails).then_some(1.0)
    });
    assert_eq!(findings.culprits, [on(&[7]), on(&[12, 25])]);
    assert!(runs.iter().filter(|run| run.takes(&on(&[7]))).count() <= 7);
}

#[test]
fn a_budget_too_small_for_every_value_says_what_was_left() {
    let factor = Factor {
        levels: 12,
        order: Order::Sorted,
    };
    let (findings, _) = simulate(&[factor], 12, |_, _| Some(1.0));
    assert_eq!(findings.untried.len(), 6);
}

#[test]
fn a_small_gain_is_found_beside_huge_effects() {
    let (findings, _) = simulate(&switches(4), 40, |configuration, _| {
        let huge = times(configuration, &[0], 0.1) * times(configuration, &[1], 50.0);
        Some(1e-9 * huge * times(configuration, &[2], 0.95))
    });
    assert_eq!(findings.confirmed().unwrap().tweaks(), on(&[0, 2]));
}

#[test]
fn a_gain_that_fails_only_with_one_of_several_partners_is_not_blamed_alone() {
    let (findings, _) = simulate(&switches(8), 60, |configuration, _| {
        let fails = (1..4).any(|partner| configuration.takes(&on(&[0, partner])));
        (!fails).then_some(times(configuration, &[0], 0.9))
    });
    assert!(findings.culprits.iter().all(|culprit| culprit.len() == 2));
    assert!(findings.confirmed().unwrap().takes(&on(&[0])));
}
