"""The one rule for a seed that the user left unset."""

import random


def seed_or_drawn(seed: int | None) -> int:
    """`seed`, or a 31-bit draw from a generator that `keras.utils.set_random_seed` seeds."""
    return random.getrandbits(31) if seed is None else seed
