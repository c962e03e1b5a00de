"""Reads LEAF's JSON: folders `train` and `test` of shards that map each user to `x` and `y`."""

from __future__ import annotations

import collections
import gzip
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .client_dataset import Columns

Convert = Callable[[list[Any], list[Any], str], Columns]
"""One user's `x` and `y`, and their place for messages, to records."""


def is_leaf(path: Path) -> bool:
    """Whether `path` is a shard, or a folder with shards in it or just below it."""
    if not path.is_dir():
        return _is_shard(path)
    return any(_shards(folder) for folder in [path, *filter(Path.is_dir, path.iterdir())])


def read_split(root: Path, split: str, convert: Convert) -> dict[str, Columns]:
    """A split's users that have examples. One shard at a time is held as Python objects."""
    folders = [path for path in root.glob("*") if path.is_dir() and path.name.lower() == split]
    shards = [shard for folder in folders for shard in _shards(folder)]
    if not shards:
        raise FileNotFoundError(
            f"There are no .json or .json.gz files in {root / split}. For LEAF data, give the "
            "folder that holds both `train` and `test`."
        )
    users: dict[str, Columns] = {}
    shard_of: dict[str, Path] = {}
    for shard in shards:
        for user, entry in _user_data(shard).items():
            place = f"{shard}, user {user!r}"
            if shard_of.setdefault(user, shard) != shard:
                raise ValueError(
                    f"{place} is also in {shard_of[user]}. Keep the files of one LEAF run only."
                )
            x, y = (entry.get(key) if isinstance(entry, dict) else None for key in "xy")
            if not (isinstance(x, list) and isinstance(y, list) and len(x) == len(y)):
                raise ValueError(f"{place} must have lists `x` and `y` of the same length.")
            if y:
                users[user] = convert(x, y, place)
    return users


def _is_shard(path: Path) -> bool:
    # macOS leaves a hidden `._name` beside each file that it copies.
    return path.name.lower().endswith((".json", ".json.gz")) and not path.name.startswith(".")


def _shards(folder: Path) -> list[Path]:
    """A folder's shards. One that is there both packed and unpacked counts once."""
    found = set(filter(_is_shard, folder.glob("*")))
    return sorted(path for path in found if path.with_suffix("") not in found)


def _user_data(shard: Path) -> dict[str, Any]:
    import orjson  # three times as fast as `json` on these long lists of floats

    try:
        raw = shard.read_bytes()
        text = gzip.decompress(raw) if shard.suffix.lower() == ".gz" else raw
        content = orjson.loads(text.decode("utf-8-sig"))
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(
            f"{shard} is cut short or is not valid JSON in UTF-8 ({error}). Get a complete copy."
        ) from None
    if not (isinstance(content, dict) and isinstance(content.get("user_data"), dict)):
        raise ValueError(
            f"{shard} is not a LEAF file: it has no `user_data` object. Move it out of the folder."
        )
    users = content.get("users")
    for user, count in collections.Counter(map(str, users if type(users) is list else [])).items():
        if count > 1 or user not in content["user_data"]:
            fault = "more than once" if count > 1 else "but has no `user_data` for it"
            raise ValueError(f"{shard} lists the user {user!r} {fault}. Correct the file.")
    return content["user_data"]
