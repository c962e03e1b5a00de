"""Which clients take part in a round."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..datasets import seed_or_drawn

_MODULUS, _MULTIPLIER = 2**31 - 1, 16807


def build_uniform_sampling_fn(
    sample_range: Sequence[Any], replace: bool = False, random_seed: int | None = None
) -> Callable[[int, int], list[Any]]:
    """Returns `sample(round_num, size)`, which depends on nothing but its arguments and the seed.

    The draws are TFF's: each round is seeded by that step of a Lehmer generator.
    """
    start = np.random.RandomState(seed_or_drawn(random_seed)).randint(1, _MODULUS - 1)
    population = sample_range.tolist() if isinstance(sample_range, np.ndarray) else sample_range

    def sample(round_num: int, size: int) -> list[Any]:
        if size > len(population) and not (replace and population):
            raise ValueError(
                f"Failed to sample {size} clients from population of size {len(population)}."
            )
        seed = pow(_MULTIPLIER, int(round_num), _MODULUS) * start % _MODULUS
        places = np.random.RandomState(seed).choice(len(population), size=size, replace=replace)
        return [population[place] for place in places]

    return sample
