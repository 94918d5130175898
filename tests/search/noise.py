"""What a machine adds to each run, whatever its settings."""

import math
from collections.abc import Iterator
from itertools import count
from random import Random

WANDER = 0.01
MEMORY = 0.9
STALLS = 0.03


def slowdowns(random: Random, scatter: float) -> Iterator[float]:
    """Factors on the time: warming up by as much as 3%, a wander, a scatter, and stalls."""
    warm = random.uniform(-0.03, 0.03)
    wander = random.gauss(0, WANDER)
    for run in count():
        wander = MEMORY * wander + random.gauss(0, WANDER * math.sqrt(1 - MEMORY**2))
        stall = random.uniform(0.05, 0.15) if random.random() < STALLS else 0
        warming = warm * (1 - math.exp(-run / 20))
        yield math.exp(warming + wander + random.gauss(0, scatter) + stall)
