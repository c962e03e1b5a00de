"""Named arrays in one `.npz` file: checksummed, written as they come, and never pickled."""

from __future__ import annotations

import contextlib
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ..learning.client_memory import ClientMemory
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
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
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


def named_leaves(nest: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Each array under a name made from its path, such as `state/finalizer/accumulator/0`."""
    for name, leaf in _paths(nest, prefix):
        if isinstance(leaf, ClientMemory):
            yield from memory_leaves(leaf, list(leaf), name)
        else:
            yield name, leaf


def read_nest(arrays: Mapping[str, np.ndarray], like: Any, prefix: str) -> Any:
    """What `named_leaves` wrote, with the structure and the kinds of leaf of `like`."""

    def restored(name: str, model: Any) -> Any:
        if isinstance(model, ClientMemory):
            return ClientMemory.from_items(read_memory(arrays, name))
        array = arrays[name]
        if isinstance(model, tf.Tensor):
            return tf.constant(array, model.dtype)
        if isinstance(model, np.generic):
            return array[()]
        return array.item() if type(model) in (bool, int, float, str) else array

    return tf.nest.pack_sequence_as(like, [restored(*pair) for pair in _paths(like, prefix)])


def _paths(nest: Any, name: str) -> list[tuple[str, Any]]:
    """The leaves in `tf.nest`'s order, named by key, field or position."""
    if isinstance(nest, Mapping):
        parts = sorted(nest.items(), key=lambda item: item[0])
    elif isinstance(nest, list | tuple):
        parts = zip(getattr(nest, "_fields", range(len(nest))), nest, strict=True)
    else:
        return [(name, nest)]
    return [leaf for key, part in parts for leaf in _paths(part, f"{name}/{key}")]


def memory_leaves(
    memory: ClientMemory, ids: Sequence[str], prefix: str
) -> Iterator[tuple[str, Any]]:
    """The arrays of some of a memory's clients, read one client at a time."""
    sizes = []
    for number, client_id in enumerate(ids):
        arrays = memory.get(client_id) or []
        sizes.append(len(arrays))
        yield from named_leaves(arrays, f"{prefix}/{number}")
    index = json.dumps(dict(zip(ids, sizes, strict=True)))
    yield f"{prefix}/index", np.frombuffer(index.encode(), np.uint8)


def read_memory(arrays: Mapping[str, np.ndarray], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    """What `memory_leaves` wrote, for `ClientMemory.from_items`."""
    sizes = json.loads(arrays[f"{prefix}/index"].tobytes())
    for number, (client_id, size) in enumerate(sizes.items()):
        yield client_id, [arrays[f"{prefix}/{number}/{part}"] for part in range(size)]
