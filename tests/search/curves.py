"""A job's time and energy at each cap, over those without a cap, which is level 0."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from random import Random

FEWEST_CAPS = 5


@dataclass
class Curve:
    times: list[float]
    energies: list[float]

    @staticmethod
    def of(times: list[float], powers: list[float]) -> "Curve":
        energies = [time * power for time, power in zip(times, powers, strict=True)]
        return Curve(
            [time / times[0] for time in times],
            [energy / energies[0] for energy in energies],
        )

    def best_saving(self, limit: float) -> float:
        points = zip(self.times, self.energies, strict=True)
        return 1 - min(energy for time, energy in points if time <= 1 + limit)


def measured(folder: Path) -> list[Curve]:
    """The training jobs that the authors of Zeus measured on an A40 and a V100."""
    jobs = defaultdict(list)
    for path in sorted(folder.glob("summary_power_*.csv")):
        for row in csv.DictReader(path.read_text().splitlines()):
            job = (path, row["dataset"], row["network"], row["batch_size"], row["optimizer"])
            names = ("power_limit", "time_per_epoch", "average_power")
            jobs[job].append([float(row[name]) for name in names])
    curves = []
    for points in jobs.values():
        if len(points) >= FEWEST_CAPS:
            points.sort(reverse=True)
            curves.append(Curve.of([point[1] for point in points], [point[2] for point in points]))
    return curves


def invented(random: Random) -> Curve:
    """Clock caps. Part of the time follows the clock, and the voltage falls to a floor."""
    steps = random.randint(6, 12)
    clocks = [1 - 0.55 * step / steps for step in range(steps + 1)]
    bound_below = random.choice([1, random.uniform(0.6, 1)])
    share = random.uniform(0.05, 0.9)
    idle = random.uniform(0.15, 0.45)
    floor = random.uniform(0.55, 0.8)
    times = [1 + share * max(0, bound_below / clock - 1) for clock in clocks]
    powers = [idle + (1 - idle) * clock * max(clock, floor) ** 2 for clock in clocks]
    return Curve.of(times, powers)


def flat(random: Random) -> Curve:
    """Power caps that never bind, so there is nothing to save."""
    ones = [1.0] * random.randint(6, 12)
    return Curve(ones, ones)
