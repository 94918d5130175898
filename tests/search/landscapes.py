"""Invented jobs. A gain is the logarithm of a speed-up, and level 0 is the present value."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from random import Random

Levels = Sequence[int]
Gain = Callable[[Levels], float]


@dataclass
class Landscape:
    """`gain` sees only the settings that matter, which lie at random `places` among the others."""

    sizes: list[int]
    places: list[int]
    gain_of_those: Gain

    def gain(self, levels: Levels) -> float:
        return self.gain_of_those([levels[place] for place in self.places])

    def best_gain(self) -> float:
        choices = [range(self.sizes[place]) for place in self.places]
        return max(self.gain_of_those(levels) for levels in product(*choices))

    def needless_changes(self, levels: Levels) -> int:
        """Those that could be taken back, each by itself, at no loss."""
        count = 0
        for place, level in enumerate(levels):
            without = [*levels[:place], 0, *levels[place + 1 :]]
            if level and self.gain(without) >= self.gain(levels) - 1e-9:
                count += 1
        return count


def place(random: Random, count: int, gain: Gain, sizes: Sequence[int] = (2,) * 10) -> Landscape:
    return Landscape(list(sizes), random.sample(range(len(sizes)), count), gain)


def additive(random: Random, effects: list[float], switches: int = 10) -> Landscape:
    def gain(on: Levels) -> float:
        return sum(effect * level for effect, level in zip(effects, on, strict=True))

    return place(random, len(effects), gain, [2] * switches)


def draw(random: Random, count: int, low: float, high: float) -> list[float]:
    return [random.uniform(low, high) for _ in range(count)]


def nothing(random: Random) -> Landscape:
    return additive(random, [])


def only_harm(random: Random) -> Landscape:
    return additive(random, draw(random, random.randint(1, 3), -0.1, -0.01))


def one_gain(random: Random) -> Landscape:
    return additive(random, draw(random, 1, 0.035, 0.1))


def gains_and_harms(random: Random) -> Landscape:
    gains = draw(random, random.randint(2, 3), 0.02, 0.06)
    return additive(random, gains + draw(random, random.randint(1, 4), -0.06, -0.01))


def many_small_gains(random: Random) -> Landscape:
    gains = draw(random, random.randint(4, 7), 0.008, 0.022)
    return additive(random, gains + draw(random, random.randint(0, 2), -0.015, -0.005))


def large_harm(random: Random) -> Landscape:
    harms = draw(random, random.randint(1, 2), -1.1, -0.3)
    return additive(random, harms + draw(random, 2, 0.02, 0.05))


def bottleneck(random: Random) -> Landscape:
    """While the harmful switch is on, nothing else counts."""
    harm = random.uniform(-0.8, -0.2)
    first, second = draw(random, 2, 0.02, 0.05)
    return place(random, 3, lambda on: harm if on[0] else first * on[1] + second * on[2])


def only_together(random: Random) -> Landscape:
    both = random.uniform(0.05, 0.1)
    alone = random.uniform(-0.02, 0)
    return place(random, 2, lambda on: both if all(on) else alone * any(on))


def one_enables_two(random: Random) -> Landscape:
    own, first, second = draw(random, 3, 0.02, 0.04)
    return place(random, 3, lambda on: on[0] * (own + first * on[1] + second * on[2]))


def clash(random: Random) -> Landscape:
    first = random.uniform(0.045, 0.08)
    second = random.uniform(0.02, 0.04)
    both = random.uniform(-0.05, 0)
    return place(random, 2, lambda on: both if all(on) else first * on[0] + second * on[1])


def either_will_do(random: Random) -> Landscape:
    shared = random.uniform(0.04, 0.08)
    other = random.uniform(0.01, 0.03)
    return place(random, 4, lambda on: shared * any(on[:3]) + other * on[3])


def three_together(random: Random) -> Landscape:
    gain = random.uniform(0.06, 0.12)
    return place(random, 3, lambda on: gain * all(on))


def unordered_values(random: Random) -> Landscape:
    """Five settings of four values each, of which two matter."""
    tables = []
    for _ in range(2):
        values = [random.uniform(0.03, 0.07), *draw(random, 2, -0.08, 0.03)]
        random.shuffle(values)
        tables.append([0.0, *values])
    return place(random, 2, lambda at: tables[0][at[0]] + tables[1][at[1]], [4] * 5)


def peak(random: Random) -> Landscape:
    """Three settings of seven values each. One has a best value, like a number of threads."""
    top = random.uniform(0.05, 0.15)
    summit = random.uniform(1, 6)
    steepness = random.uniform(0.02, 0.1)

    def gain(at: Levels) -> float:
        if at[0] == 0:
            return 0
        return top - steepness * (math.hypot(at[0] - summit, 0.5) - 0.5)

    return place(random, 1, gain, [7] * 3)


def thirty_switches(random: Random) -> Landscape:
    effects = draw(random, 3, 0.03, 0.07) + draw(random, 2, -0.06, -0.02)
    return additive(random, [*effects, random.uniform(-0.6, 0)], 30)


Family = Callable[[Random], Landscape]

NO_GAIN: list[Family] = [nothing, only_harm]
TEN_SWITCHES: list[Family] = [
    one_gain,
    gains_and_harms,
    many_small_gains,
    large_harm,
    bottleneck,
    only_together,
    one_enables_two,
    clash,
    either_will_do,
    three_together,
]
WIDER: list[Family] = [unordered_values, peak, thirty_switches]
