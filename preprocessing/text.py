"""What the text tasks share: vocabularies, special tokens and next-token targets."""

import collections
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
    with tf.init_scope():
        positions = tf.lookup.KeyValueTensorInitializer(words, tf.range(len(words), dtype=tf.int64))
        # An anonymous table is freed with its last user; a named one lasts as long as the process.
        return tf.lookup.StaticVocabularyTable(
            positions, num_buckets, experimental_is_anonymous=True
        )


def shift(rows: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Rows of L + 1 tokens as inputs and next-token targets of L each."""
    return rows[:, :-1], rows[:, 1:]
