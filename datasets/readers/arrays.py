"""Reads named arrays: in memory, in `.npz` files, or in TFF's legacy HDF5 files."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..schema import SCHEMAS
from .reading import SPLIT_WORD, Block, Reading, as_text, numbered, splits_from

_VALUES_A_BLOCK, _ROWS_A_BLOCK = 2**21, 2**13
_ROLES = {
    "x": ("x", "image", "images", "pixels", "features", "data"),
    "text": ("text", "texts"),
    "label": ("label", "labels", "y", "fine_label", "fine_labels", "target", "class"),
    "coarse_label": ("coarse_label", "coarse_labels"),
    "clients": ("client_id", "client_ids", "client", "clients", "user_id", "user"),
    "splits": ("split", "splits"),
}


def named(source: Mapping[str, Any], place: object) -> dict[str, np.ndarray]:
    """The values as arrays, with names in lower case. Python objects become text."""
    try:
        found = {str(name).lower(): np.asarray(values) for name, values in source.items()}
    except ValueError as error:
        raise ValueError(f"Cannot read {place} as arrays of numbers or text ({error})") from None
    spell = np.vectorize(as_text, [str])
    return {name: spell(a) if a.dtype == object else a for name, a in found.items()}


def read_npz(files: Mapping[Path, str | None], reading: Reading) -> Iterator[Block]:
    for path, split in files.items():
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as content:
                arrays = named(content, path)
        except (zipfile.BadZipFile, EOFError, zlib.error, MemoryError) as error:
            raise ValueError(f"{path} is cut short, damaged or too large ({error}).") from None
        yield from blocks(arrays, path, split, reading)


def read_hdf5(files: Mapping[Path, str | None], reading: Reading) -> Iterator[Block]:
    """`/examples/<client>/<feature>`."""
    import h5py

    def members(group: Any, kind: type) -> dict[str, Any]:
        """Those stored in this file: links and external storage could lead anywhere."""
        links = {name: group.get(name, getlink=True) for name in group}
        found = {n: group[n] for n, link in links.items() if isinstance(link, h5py.HardLink)}
        return {
            name: member
            for name, member in found.items()
            if isinstance(member, kind)
            and not (getattr(member, "external", None) or getattr(member, "is_virtual", False))
        }

    for path, split in files.items():
        try:
            with h5py.File(path, "r") as file:
                examples = members(file, h5py.Group).get("examples")
                if examples is None:
                    raise ValueError(f"{path} is not in TFF's layout: /examples/<client>/<field>.")
                for client, group in members(examples, h5py.Group).items():
                    place = f"{path}, client {client!r}"
                    arrays = named(
                        {n: d[()] for n, d in members(group, h5py.Dataset).items()}, place
                    )
                    reading.shares_clients = "coarse_label" not in arrays  # as in CIFAR-100
                    yield from _blocks(arrays, place, split, reading, client)
        except (OSError, KeyError, MemoryError) as error:
            raise ValueError(f"{path} is cut short, damaged or not HDF5 ({error}).") from None


def blocks(
    arrays: Mapping[str, np.ndarray], place: object, split: str | None, reading: Reading
) -> Iterator[Block]:
    """Names such as Keras's `x_train` and `y_test` say which split an array is."""
    reading.label_names = [
        as_text(name) for name in np.ravel(arrays.get("label_names", [])).tolist()
    ]
    by_split: dict[str | None, dict[str, np.ndarray]] = {}
    for name, array in arrays.items():
        match = SPLIT_WORD.search(name)
        role = re.sub("^_|_$", "", SPLIT_WORD.sub("", name))
        by_split.setdefault(match.lastgroup if match else None, {})[role] = array
    for own, part in by_split.items():
        if own or len(by_split) == 1:
            yield from _blocks(part, place, own or split, reading, None)
        elif any(name in part for names in _ROLES.values() for name in names):
            raise ValueError(f"{place}: name the split of each array, or of none, as in `x_train`.")


def _blocks(
    arrays: Mapping[str, np.ndarray],
    place: object,
    split: str | None,
    reading: Reading,
    client: str | None,
) -> Iterator[Block]:
    roles = dict(_ROLES)
    for kind in (SCHEMAS["stackoverflow"], SCHEMAS["shakespeare"]):
        if kind.fields.keys() <= arrays.keys():
            roles |= {name: (name,) for name in kind.fields}
    found = {r: arrays[n] for r, names in roles.items() for n in reversed(names) if n in arrays}
    if not ({"x", "label"} <= found.keys() or found.keys() & {"text", "snippets", "tokens"}):
        raise ValueError(
            f"{place} needs arrays `x` (or `image`) and `y` (or `label`); it has {list(arrays)}."
        )
    if len({array.shape[:1] for array in found.values()}) > 1 or not all(
        a.ndim for a in found.values()
    ):
        shapes = {name: array.shape for name, array in found.items()}
        raise ValueError(f"{place}: the arrays must have a row for each record, but are {shapes}.")
    for name, array in found.items():
        is_numeric = array.dtype.kind in "biuf"
        if name in ("x", "score", "coarse_label") and not is_numeric:
            raise ValueError(f"{place}: `{name}` must hold numbers, found {array.dtype}.")
        if name != "x" and array.size != len(array):
            raise ValueError(
                f"{place}: `{name}` must hold one value a record, found {array.shape}."
            )
    count = len(next(iter(found.values())))
    step = min(
        _ROWS_A_BLOCK, 1 + _VALUES_A_BLOCK * count // (1 + sum(a.size for a in found.values()))
    )
    for start in range(0, count, step):
        where = numbered(place, start)
        fields = {n: _column(n, a[start : start + step], "text" in found) for n, a in found.items()}
        clients, splits = fields.pop("clients", client), fields.pop("splits", None)
        if isinstance(clients, list) and "" in clients:
            raise ValueError(f"{where(clients.index(''))}: the client is missing.")
        yield Block(fields, where, clients, splits_from(splits, where) if splits else split)


def _column(role: str, array: np.ndarray, has_text: bool) -> Any:
    if role == "x":
        return array if array.ndim > 1 else array[:, None]
    is_number = role in ("score", "coarse_label") or (role == "label" and not has_text)
    if is_number and array.dtype.kind in "biuf":
        return array.ravel() * 1
    texts = list(map(as_text, array.ravel().tolist()))
    return texts if role in _ROLES else [text.encode(errors="surrogateescape") for text in texts]
