"""What the text tasks share: vocabularies, special tokens and next-token targets."""

import collections
import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

PAD = 0


def build_lookup_table(name: str, vocab: Sequence[str], num_buckets: int = 1) -> Any:
    """A table from a word to its position, or to `len(vocab)` plus its hash bucket if unknown."""
    if isinstance(vocab, str | bytes):
        raise TypeError(f"{name} must be a list of words, found the string {vocab!r}.")
    if len(vocab) == 0:
        raise ValueError(f"{name} must be non-empty.")
    words = [tf.compat.as_bytes(word) for word in vocab]
    word, count = collections.Counter(words).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"{name} lists {word.decode(errors='replace')!r} {count} times; remove the repeats."
        )
    return _table(tuple(words), num_buckets)


@functools.cache
def _table(words: tuple[bytes, ...], num_buckets: int) -> Any:
    """One for each vocabulary: a table that can be serialized lasts as long as the process."""
    with tf.init_scope():
        positions = tf.lookup.KeyValueTensorInitializer(words, tf.range(len(words), dtype=tf.int64))
        return tf.lookup.StaticVocabularyTable(positions, num_buckets)


def shift(rows: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Rows of L + 1 tokens as inputs and next-token targets of L each."""
    return rows[:, :-1], rows[:, 1:]
