"""Secret keys, and the random numbers that come from them."""

import secrets

import numpy as np

from ...engine import derive_seed


def new_key(purpose: str, privacy_seed: int | None) -> np.ndarray:
    """128 bits as `int64[2]`: from the operating system, unless there is a seed."""
    if privacy_seed is None:
        return np.frombuffer(secrets.token_bytes(16), "<i8")
    return derive_seed(privacy_seed, purpose)


def keyed_generator(key: int | np.ndarray, *path: int | str) -> np.random.Generator:
    """A generator for each path. Its own key is a hash, so its draws tell nothing of another's.

    NumPy's Philox takes a key of 128 bits. TensorFlow's takes 64, few enough to search.
    """
    words = derive_seed(*np.ravel(key), *path).view(np.uint64)
    return np.random.Generator(np.random.Philox(key=words))
