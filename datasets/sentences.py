"""Text to the tokens of the Stack Overflow tasks, and vocabularies of them."""

from __future__ import annotations

import contextlib
import re
import sqlite3
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np

MAX_VOCABULARY = 1_000_000
_LINK = re.compile(r"\b(?:https?://|ftp://|www\.)\S*[\w/]")
_TOKEN = re.compile(r"<URL>|[\w'-]+|\S")
_END_OF_SENTENCE = re.compile(r"(?<=[.!?])\s+(?=[^\sa-z])|\n")
_AS_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\xa0", "''\"\"-- ")


def plain(text: str) -> str:
    """Accents composed, and a word processor's quotes, dashes and spaces as they were typed."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_AS_TYPED)


def tokenized(text: str) -> str:
    """Lower case, links as `<URL>`, punctuation but `'` and `-` split off, and single spaces."""
    return " ".join(_TOKEN.findall(_LINK.sub(" <URL> ", plain(text).lower())))


def sentences(text: str) -> list[str]:
    """The tokenised sentences. One ends with its line, or at `.!?` if no small letter follows."""
    return list(filter(None, map(tokenized, _END_OF_SENTENCE.split(text))))


def most_used(
    blocks: Iterable[tuple[np.ndarray, np.ndarray]], separator: bytes, scratch: Path
) -> list[str]:
    """The items in blocks of (clients, texts), by falling number of clients that use them."""
    with contextlib.closing(sqlite3.connect(scratch)) as database:
        database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;CREATE TABLE uses (item, client)"
        )
        for clients, texts in blocks:
            pairs = zip(clients.tolist(), texts.tolist(), strict=True)
            uses = {(item, who) for who, text in pairs for item in text.split(separator) if item}
            database.executemany("INSERT INTO uses VALUES (?, ?)", uses)
        rows = database.execute(
            "SELECT item FROM uses GROUP BY item ORDER BY COUNT(DISTINCT client) DESC, item "
            f"LIMIT {MAX_VOCABULARY}"
        )
        return [item.decode() for (item,) in rows]
