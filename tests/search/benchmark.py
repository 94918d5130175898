"""Runs each method on each family of jobs, prints the tables, and checks the targets."""

import argparse
import math
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from statistics import mean, stdev
from time import monotonic

import curves
import landscapes
import methods
from noise import slowdowns

POWER_SCATTER = 0.01
# A pick that is slower than this has broken the limit, and earns nothing.
TOO_SLOW = 1.06
# A share of a smaller saving says little.
LEAST_SAVING = 0.03

Method = Callable[[list[int], methods.Job, int], landscapes.Levels]


@dataclass
class Score:
    """Of one search. `share` is None where there is nothing to be had."""

    share: float | None
    is_false_claim: bool
    seconds: float
    needless: int = 0
    is_too_slow: bool = False


def score_speed(method: Method, family: landscapes.Family, noise: float, seed: int) -> Score:
    random = Random(f"{family.__name__} {seed}")
    landscape = family(random)
    machine = slowdowns(random, noise)

    def job(levels: landscapes.Levels) -> tuple[float, float]:
        return math.exp(-landscape.gain(levels)) * next(machine), 1

    start = monotonic()
    chosen = method(landscape.sizes, job, seed)
    seconds = monotonic() - start
    gain = landscape.gain(chosen)
    best = landscape.best_gain()
    return Score(
        share=gain / best if best > 0 else None,
        is_false_claim=any(chosen) and gain <= 0,
        seconds=seconds,
        needless=landscape.needless_changes(chosen),
    )


def score_energy(method: Method, noise: float, curve: curves.Curve, seed: int) -> Score:
    machine = slowdowns(Random(f"time {seed}"), noise)
    meter = Random(f"power {seed}")

    def job(levels: landscapes.Levels) -> tuple[float, float]:
        slowdown = next(machine)
        energy = curve.energies[levels[0]] * slowdown * meter.lognormvariate(0, POWER_SCATTER)
        return curve.times[levels[0]] * slowdown, energy

    start = monotonic()
    (cap,) = method([len(curve.times)], job, seed)
    seconds = monotonic() - start
    saving = 1 - curve.energies[cap]
    best = curve.best_saving(methods.MAX_SLOWDOWN)
    is_too_slow = curve.times[cap] > TOO_SLOW
    share = None
    if best >= LEAST_SAVING:
        share = 0 if is_too_slow else min(1, saving / best)
    return Score(share, cap > 0 and saving <= 0, seconds, is_too_slow=is_too_slow)


@dataclass
class Summary:
    share: float
    needless: float
    false_claims: float
    too_slow: float


def summarise(jobs: str, method: str, scores: list[Score]) -> Summary:
    """Prints one row."""
    shares = [score.share for score in scores if score.share is not None]
    summary = Summary(
        share=mean(shares) if shares else math.nan,
        needless=mean(score.needless for score in scores),
        false_claims=mean(score.is_false_claim for score in scores),
        too_slow=mean(score.is_too_slow for score in scores),
    )
    share = "-"
    if len(shares) > 1:
        share = f"{summary.share:.1%} ± {100 * stdev(shares) / math.sqrt(len(shares)):.1f}"
    seconds = mean(score.seconds for score in scores)
    print(
        f"| {jobs} | {method} | {len(scores)} | {share} | {summary.needless:.2f} "
        f"| {summary.false_claims:.1%} | {summary.too_slow:.1%} | {seconds:.2f} |",
        flush=True,
    )
    return summary


@dataclass
class Benchmark:
    pool: ProcessPoolExecutor
    program: Path
    noise: float

    def speed(self, title: str, families: list[landscapes.Family], seeds: int) -> Summary:
        """Gives the summary of dgx-tune."""
        rivals: dict[str, Method] = {
            "dgx-tune": partial(methods.dgx_tune, self.program, "speed"),
            "TPE, confirmed": methods.tpe_confirmed,
            "TPE": methods.tpe,
        }
        summaries = []
        for name, method in rivals.items():
            scores = []
            for family in families:
                search = partial(score_speed, method, family, self.noise)
                own = list(self.pool.map(search, range(seeds)))
                summarise(family.__name__.replace("_", " "), name, own)
                scores += own
            summaries.append(summarise(f"**{title}**", name, scores))
        return summaries[0]

    def energy(self, title: str, jobs: list[curves.Curve]) -> Summary:
        """Gives the summary of dgx-tune."""
        rivals: dict[str, Method] = {
            "dgx-tune": partial(methods.dgx_tune, self.program, "energy"),
            "Zeus's rule": methods.zeus_rule,
        }
        summaries = []
        for name, method in rivals.items():
            search = partial(score_energy, method, self.noise)
            scores = list(self.pool.map(search, jobs, range(len(jobs))))
            summaries.append(summarise(f"**{title}**", name, scores))
        return summaries[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("curves", type=Path, help="the folder with Zeus's summary_power_*.csv")
    parser.add_argument("--seeds", type=int, default=100, help="searches for each family")
    parser.add_argument("--noise", type=float, default=0.02, help="the scatter from run to run")
    options = parser.parse_args()
    seeds = options.seeds
    measured = curves.measured(options.curves)
    if not measured:
        parser.error(f"there are no power curves in {options.curves}")

    print("| Jobs | Method | Searches | Share | Needless | False claims | Too slow | Seconds |")
    print("|---|---|---|---|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        benchmark = Benchmark(pool, options.program.resolve(), options.noise)
        gains = benchmark.speed("ten switches", landscapes.TEN_SWITCHES, seeds)
        no_gain = benchmark.speed("no gain", landscapes.NO_GAIN, 3 * seeds)
        benchmark.speed("wider", landscapes.WIDER, math.ceil(seeds / 2))
        caps = benchmark.energy("measured curves", measured * math.ceil(seeds / 20))
        benchmark.energy("clock curves", [curves.invented(Random(n)) for n in range(3 * seeds)])
        benchmark.energy("flat curves", [curves.flat(Random(n)) for n in range(3 * seeds)])

    targets = {
        "90% of the gain or more": gains.share >= 0.9,
        "0.7 needless changes or fewer": gains.needless <= 0.7,
        "2.5% of false claims or fewer": no_gain.false_claims <= 0.025,
        "88% of the saving or more": caps.share >= 0.88,
        "2% of picks too slow or fewer": caps.too_slow <= 0.02,
    }
    for target, is_met in targets.items():
        print("met:" if is_met else "MISSED:", target)
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
