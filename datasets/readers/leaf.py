"""Reads LEAF's JSON: shards that map each user to `x` and `y`."""

from __future__ import annotations

import collections
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import pictures, windows
from .reading import Block, Reading, as_text, numbered, opened

_MARKERS = ("<BOS>", "<EOS>", "<PAD>")
_TWEET_FIELDS, _TWEET_TEXT = (5, 6), 4


def read(files: Mapping[Path, str | None], reading: Reading) -> Iterator[Block]:
    """One shard at a time is held as Python objects."""
    return windows.joined(_users(files, reading), reading)


def _users(files: Mapping[Path, str | None], reading: Reading) -> Iterator[Block]:
    shard_of: dict[Any, Path] = {}
    for shard, split in files.items():
        for user, entry in _user_data(shard).items():
            place = f"{shard}, user {user!r}"
            if (other := shard_of.setdefault((split, user), shard)) != shard:
                raise ValueError(
                    f"{place} is also in {other}. Keep the files of one LEAF run only."
                )
            x, y = (_member(entry, key) for key in "xy")
            if not (isinstance(x, list) and isinstance(y, list) and len(x) == len(y)):
                raise ValueError(f"{place} must have lists `x` and `y` of the same length.")
            reading.left_out["users without examples"] += not y
            if y:
                yield Block(_fields(x, y, place, reading), numbered(place), user, split)


def _fields(x: list[Any], y: list[Any], place: str, reading: Reading) -> dict[str, Any]:
    texts = [_text(value) for value in x] if _text(x[0]) is not None else None
    if texts is None:
        fields = {"x": _numbers(x, "x", place)}
    elif None in texts:
        raise ValueError(f"{numbered(place)(texts.index(None))}: `x` is not text, as others are.")
    elif x[0] == texts[0] and x[0].lower().endswith((".jpg", ".jpeg", ".png")) and " " not in x[0]:
        fields = {"encoded": pictures.contents(x, numbered(place), reading)}
    elif isinstance(y[0], dict):  # Reddit: what is to be predicted is in the text
        return {"text": texts}
    else:
        return {"text": texts, "label": list(map(as_text, y))}
    if all(isinstance(label, str) and not label.strip().isdecimal() for label in y):
        return fields | {"label": y}
    labels = _numbers(y, "y", place)
    if labels.shape[1:] != (1,):
        raise ValueError(f"{place}: each `y` must be one number, found {labels.shape[1:]}.")
    return fields | {"label": labels[:, 0]}


def _text(x: Any) -> str | None:
    """The text of a Shakespeare window, a Reddit comment or its tokens, or a Sent140 tweet."""
    if not isinstance(x, list):
        return x if isinstance(x, str) else None
    if x and all(isinstance(row, list) and row and isinstance(row[0], str) for row in x):
        return " ".join(str(token) for row in x for token in row if token not in _MARKERS)
    is_tweet = len(x) in _TWEET_FIELDS and all(isinstance(part, str) for part in x[1:])
    return x[_TWEET_TEXT] if is_tweet else None


def _numbers(values: list[Any], name: str, place: str) -> np.ndarray:
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{place}: each `{name}` must be numbers, and all of one length ({error!s:.120})."
        ) from None
    return array if array.ndim > 1 else array[:, None]


def _member(content: Any, name: str) -> Any:
    members = content.items() if isinstance(content, dict) else ()
    return next((value for key, value in members if key.lower() == name), None)


def _user_data(shard: Path) -> dict[str, Any]:
    import orjson  # three times as fast as `json` on these long lists of floats

    with opened(shard) as file:
        raw = file.read()
    # Python writes NaN, which only `json` reads; it is refused later, with its user's name.
    loads = json.loads if b"NaN" in raw or b"Infinity" in raw else orjson.loads
    try:
        content = loads(raw.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{shard} is cut short or is not valid JSON in UTF-8 ({error}). Get a complete copy; "
            "or if it has a record a line, name it .jsonl."
        ) from None
    user_data, users = _member(content, "user_data"), _member(content, "users")
    if not isinstance(user_data, dict):
        raise ValueError(
            f"{shard} is not a LEAF file: it has no `user_data` object. Move it out of the folder; "
            "or if it is a table, save it as JSON Lines."
        )
    for user, count in collections.Counter(map(str, users if type(users) is list else [])).items():
        if count > 1 or user not in user_data:
            fault = "more than once" if count > 1 else "but has no `user_data` for it"
            raise ValueError(f"{shard} lists the user {user!r} {fault}. Correct the file.")
    return user_data
