"""Federated Stack Overflow: sentences from posts, a client for each user.

A record has the sentence's `tokens`, and its post's `creation_date`, `score`, `tags` (joined by
`|`), `title` and `type`.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from pathlib import Path
from typing import Any

from . import official, stored, synthesis, synthetic_text, vocabulary
from .cache_folder import PathLike
from .client_data import ClientData
from .federated_data import FederatedData, fingerprint_of
from .schema import STACKOVERFLOW as SCHEMA
from .sources import Source, open_source
from .sqlite_file import SqliteFile
from .synthesis import DEFAULT_NUM_CLIENTS, Layout, Split
from .vocabulary import TAG_COUNTS, WORD_COUNTS, Counts

_SHA256 = {
    WORD_COUNTS: "1dc00256d6e527c54b9756d968118378ae14e6692c0b3b6cad470cdd3f0c519c",
    TAG_COUNTS: "6fe281cec490d9384a290d560072438e7e2b377bbb823876ce7bd6f82696772d",
}
_LAYOUT = Layout(
    {
        "train": Split("user", 397),
        "test": Split("user", 81, share_of_clients=0.6),
        "validation": Split("heldout", 425, share_of_clients=0.11),
    },
    spread=2,
    ceiling=100,
)
_SMALL_NUM_WORDS, _SMALL_NUM_TAGS = 60, 20
_MAX_SYNTHETIC_VOCABULARY = 10_000_000


def load_data(cache_dir: PathLike | None = None) -> tuple[ClientData, ClientData, ClientData]:
    """The official train, held-out and test data."""
    data = _read(official.open_database(official.OFFICIAL, "stackoverflow", cache_dir))
    assert data.validation is not None
    return data.train, data.validation, data.test


def load_word_counts(cache_dir: PathLike | None = None, vocab_size: int | None = None) -> Counts:
    """The `vocab_size` most used words (all by default), with how many training users use each."""
    if vocab_size is not None and not isinstance(vocab_size, int):
        raise TypeError(f"vocab_size should be None or int, got {type(vocab_size)}.")
    _check_limit("vocab_size", vocab_size)
    return vocabulary.read_word_counts(_fetch(WORD_COUNTS, cache_dir), vocab_size)


def load_tag_counts(cache_dir: PathLike | None = None) -> Counts:
    """All tags, most used first, with how many training users use each."""
    return vocabulary.read_tag_counts(_fetch(TAG_COUNTS, cache_dir))


def get_synthetic() -> ClientData:
    """Three small clients."""
    return synthetic(3, mean_examples=5).train


def get_synthetic_word_counts() -> Counts:
    """The 60 words of `get_synthetic`, most frequent first, with nominal counts."""
    return _nominal_counts(synthetic_text.words(_SMALL_NUM_WORDS))


def get_synthetic_tag_counts() -> Counts:
    """The 20 tags of `get_synthetic`, most frequent first, with nominal counts."""
    return _nominal_counts(synthetic_text.tags(_SMALL_NUM_TAGS))


def load(
    source: Source, *, num_words: int | None = None, num_tags: int | None = None, **options: Any
) -> FederatedData:
    """Reads `"official"`, `Posts.xml` or any other source of text, with `DataOptions`.

    A prepared file holds its vocabularies; those of a database of TFF's lie beside it. `num_words`
    and `num_tags` keep only the most frequent, which saves reading the whole list of words.
    """
    _check_limit("num_words", num_words)
    _check_limit("num_tags", num_tags)
    database = open_source(source, "stackoverflow", **options)
    data = _read(database)
    if "words" in database.manifest:
        words, tags = database.manifest["words"][:num_words], database.manifest["tags"][:num_tags]
        if num_tags and not tags:
            raise ValueError(f"{database.origin} has no tags. A table's are in its label_column.")
    else:
        find = functools.partial(vocabulary.find_counts, Path(database.origin).parent)
        if official.is_official(source):
            find = functools.partial(_fetch, cache_dir=options.get("cache_dir"))
        words = list(vocabulary.read_word_counts(find(WORD_COUNTS), num_words))
        tags = list(vocabulary.read_tag_counts(find(TAG_COUNTS)))[:num_tags]
    fingerprint = fingerprint_of(data.fingerprint, words, tags)
    return dataclasses.replace(data, words=words, tags=tags, fingerprint=fingerprint)


def synthetic(
    num_clients: int = DEFAULT_NUM_CLIENTS,
    *,
    seed: int = 0,
    num_words: int = _SMALL_NUM_WORDS,
    num_tags: int = _SMALL_NUM_TAGS,
    mean_examples: float | None = None,
) -> FederatedData:
    """Posts in an invented language. Validation users are new; test users are also in train."""
    synthesis.check_whole("num_words", num_words, 1, _MAX_SYNTHETIC_VOCABULARY)
    synthesis.check_whole("num_tags", num_tags, 1, _MAX_SYNTHETIC_VOCABULARY)
    data = synthesis.generate(
        SCHEMA,
        _LAYOUT,
        functools.partial(synthetic_text.posts, num_words=num_words, num_tags=num_tags),
        num_clients=num_clients,
        seed=seed,
        mean_examples=mean_examples,
        options=(int(num_words), int(num_tags)),
    )
    words, tags = synthetic_text.words(num_words), synthetic_text.tags(num_tags)
    return dataclasses.replace(data, words=words, tags=tags)


def _read(database: SqliteFile) -> FederatedData:
    return stored.federated_data(database, SCHEMA, train="train", validation="heldout", test="test")


def _fetch(name: str, cache_dir: PathLike | None) -> Path:
    return official.fetch_checked(name + vocabulary.ARCHIVE_SUFFIX, _SHA256[name], cache_dir)


def _check_limit(name: str, limit: int | None) -> None:
    if limit is not None and limit <= 0:
        raise ValueError(f"{name} must be positive, got {limit}.")


def _nominal_counts(names: list[str]) -> Counts:
    return collections.OrderedDict((name, 10_000 // rank) for rank, name in enumerate(names, 1))
