"""Reads Stack Overflow's word and tag counts, from their archives or unpacked."""

from __future__ import annotations

import collections
import contextlib
import io
import itertools
import json
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

WORD_COUNTS, TAG_COUNTS = "stackoverflow.word_count", "stackoverflow.tag_count"
ARCHIVE_SUFFIX = ".tar.bz2"

Counts = collections.OrderedDict[str, int]


def find_counts(folder: Path, name: str) -> Path:
    """The archive `name` or its member, in `folder` or in `datasets` below it, as TFF keeps it."""
    for place, suffix in itertools.product([folder, folder / "datasets"], [ARCHIVE_SUFFIX, ""]):
        if (path := place / f"{name}{suffix}").is_file():
            return path
    raise FileNotFoundError(
        f"The folder {folder} holds no {name}{ARCHIVE_SUFFIX} or {name}. The tasks take their "
        "vocabulary from it: put it beside the database."
    )


def read_word_counts(path: Path, limit: int | None) -> Counts:
    """The first `limit` lines of `word count`. Their order decides token ids, so it is kept."""
    counts: Counts = collections.OrderedDict()
    with _open(path, WORD_COUNTS) as file:
        lines = io.TextIOWrapper(file, encoding="utf-8-sig")
        filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
        for number, line in itertools.islice(filled, limit):
            word, *rest = line.split()
            if len(rest) != 1 or not rest[0].isdecimal() or word in counts:
                raise ValueError(
                    f"{path}, line {number}: found {line.strip()[:60]!r}. Each line must hold a "
                    "new word and its count, with a space or tab between them."
                )
            counts[word] = int(rest[0])
    if not counts:
        raise ValueError(f"{path} lists no words. Get a complete copy.")
    return counts


def read_tag_counts(path: Path) -> Counts:
    """A JSON object of counts, sorted by falling count. Ties keep the file's order."""
    with _open(path, TAG_COUNTS) as file:
        counts = json.load(file)
    if not (isinstance(counts, dict) and counts and all(map(_is_count, counts.values()))):
        raise ValueError(f'{path} must hold one JSON object of counts, like {{"python": 12}}.')
    ranked = sorted(counts, key=lambda tag: -counts[tag])
    return collections.OrderedDict((tag, int(counts[tag])) for tag in ranked)


def _is_count(value: object) -> bool:
    return isinstance(value, int | float) and value >= 0 and value % 1 == 0


@contextlib.contextmanager
def _open(path: Path, name: str) -> Iterator[IO[bytes]]:
    """The file, or the member `name` if it is an archive. Nothing is extracted to disk."""
    with path.open("rb") as file:
        try:
            if not path.name.endswith(ARCHIVE_SUFFIX):
                yield file
                return
            with tarfile.open(fileobj=file, mode="r:bz2") as archive:
                named = (m for m in archive if m.isfile() and PurePosixPath(m.name).name == name)
                member = next(named, None)
                content = member and archive.extractfile(member)
                if content is None:
                    raise tarfile.ReadError(f"it holds no file {name}")
                yield content
        except (tarfile.TarError, EOFError, OSError, UnicodeError, json.JSONDecodeError) as error:
            raise ValueError(
                f"{path} is cut short, damaged or of another kind ({error}). Get a complete copy."
            ) from None
