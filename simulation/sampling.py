"""Which clients take part in a round."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..datasets import seed_or_drawn
from ..learning import LearningAlgorithmState
from ..learning.privacy import Ledger, Sampling, keyed_generator

_MODULUS, _MULTIPLIER = 2**31 - 1, 16807

Id = TypeVar("Id")


def next_cohort(
    sampling: Sampling, state: LearningAlgorithmState, client_ids: Sequence[Id]
) -> list[Id]:
    """The clients of the round that follows `state`. A restored state goes on with the same ones.

    A private state's cohorts come from its secret key, and any other's from its seed.
    """
    if len(client_ids) != sampling.population:
        raise ValueError(
            f"The sampling describes {sampling.population} clients, but there are "
            f"{len(client_ids)} ids."
        )
    ledger = state.privacy
    done = ledger.rounds if isinstance(ledger, Ledger) else state.round_num
    places = draw_cohort(sampling, sampling_key(state), int(done) + 1)
    return [client_ids[place] for place in places.tolist()]


def sampling_key(state: LearningAlgorithmState) -> int | np.ndarray:
    """A private state's secret key, which must not be shown; or any other state's seed."""
    return state.privacy.sampling_key if isinstance(state.privacy, Ledger) else int(state.seed)


def draw_cohort(sampling: Sampling, key: int | np.ndarray, round_num: int) -> np.ndarray:
    """The places in the population of the clients of a round, counted from 1."""
    if round_num < 1:
        raise ValueError(f"Rounds are counted from 1, found {round_num}.")
    size = int(sampling.clients_per_round)
    if sampling.kind == "epochs":
        epoch, turn = divmod(round_num - 1, sampling.rounds_per_epoch)
        order = _order(tuple(np.ravel(key).tolist()), epoch, sampling.population)
        return order[turn * size : (turn + 1) * size].copy()
    generator = keyed_generator(key, "cohort", round_num)
    if sampling.kind == "poisson":  # The same law as a coin for each client, in far fewer draws.
        size = generator.binomial(sampling.population, sampling.rate)
    return generator.choice(sampling.population, size, replace=False)


@functools.lru_cache(1)
def _order(key: tuple[int, ...], epoch: int, population: int) -> np.ndarray:
    return keyed_generator(np.array(key), "epoch", epoch).permutation(population)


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
