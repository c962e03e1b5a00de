"""Named arrays in one `.npz` file: checksummed, written as they come, and never pickled."""

from __future__ import annotations

import contextlib
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .files import replacing

FORMAT_VERSION = 1
_VERSION_KEY = "format_version"


class DamagedFileError(ValueError):
    """A file is missing, cut short, fails a checksum, or lacks what it should hold."""


def write_arrays(path: Path, arrays: Iterable[tuple[str, Any]]) -> None:
    with replacing(path) as draft:
        draft.touch(mode=0o600)  # It may hold a private run's secret key.
        with zipfile.ZipFile(draft, "w") as archive:
            for group in ([(_VERSION_KEY, FORMAT_VERSION)], arrays):
                for name, array in group:
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    """The file's arrays, each read, and checked against its CRC-32, when it is asked for."""
    try:
        with np.lib.npyio.NpzFile(path, allow_pickle=False) as arrays:
            version = int(arrays[_VERSION_KEY])
            if version <= FORMAT_VERSION:
                yield arrays
    except DamagedFileError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        FileNotFoundError,
        KeyError,
        NotImplementedError,
        RuntimeError,
        ValueError,
    ) as error:
        raise DamagedFileError(f"{path} is damaged ({error})") from error
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}. Upgrade fedsuite to open it.")


def named_leaves(nest: Any, prefix: str) -> list[tuple[str, Any]]:
    """Each leaf under a name made from its path, such as `state/finalizer/accumulator/0`."""
    leaves = keras.tree.flatten_with_path(nest)
    return [("/".join([prefix, *map(str, path)]), leaf) for path, leaf in leaves]


def read_nest(arrays: Mapping[str, np.ndarray], like: Any, prefix: str) -> Any:
    """What `named_leaves` wrote, with the structure and the kinds of leaf of `like`."""

    def restored(name: str, model: Any) -> Any:
        array = arrays[name]
        if isinstance(model, tf.Tensor):
            return tf.constant(array, model.dtype)
        return array.item() if type(model) in (bool, int, float, str) else array

    return keras.tree.pack_sequence_as(
        like, [restored(*pair) for pair in named_leaves(like, prefix)]
    )
