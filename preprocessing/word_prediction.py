"""Sentences to rows of words and their successors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..baselines import ClientSpec, Pipeline
from .checks import Field, check_positive
from .text import PAD, build_lookup_table, shift

FIELDS = {"tokens": Field("string")}
DEFAULT_SEQUENCE_LENGTH = 20
DEFAULT_SHUFFLE_BUFFER_SIZE = 1000


class SpecialTokens(NamedTuple):
    """The ids that are not words of the vocabulary. The words have the ids from 1."""

    padding: int
    out_of_vocab: list[int]
    beginning_of_sentence: int
    end_of_sentence: int


def get_special_tokens(vocab_size: int, num_out_of_vocab_buckets: int = 1) -> SpecialTokens:
    *out_of_vocab, beginning, end = range(vocab_size + 1, vocab_size + num_out_of_vocab_buckets + 3)
    return SpecialTokens(PAD, out_of_vocab, beginning, end)


def create_preprocess_fn(
    preprocess_spec: ClientSpec,
    vocab: Sequence[str],
    sequence_length: int = DEFAULT_SEQUENCE_LENGTH,
    num_out_of_vocab_buckets: int = 1,
    num_parallel_calls: int | None = tf.data.AUTOTUNE,
) -> Pipeline:
    """Batches of int64 `(x, y)`, each `[batch, sequence_length]`, with `y` one step ahead.

    `tokens` is split at every space, and an empty piece counts as an unknown word. A row is the
    beginning token, the first `sequence_length` words and, if there is room, the end token.
    """
    check_positive(
        sequence_length=sequence_length, num_out_of_vocab_buckets=num_out_of_vocab_buckets
    )
    length = int(sequence_length)
    table = build_lookup_table("vocab", vocab, num_out_of_vocab_buckets)
    special = get_special_tokens(len(vocab), num_out_of_vocab_buckets)

    def encode(records: Any) -> tf.Tensor:
        words = tf.strings.split(records["tokens"], " ", maxsplit=length)
        ids = words.with_values(table.lookup(words.values) + 1)
        rows = ids.to_tensor(PAD, shape=[None, length])
        is_end = tf.equal(tf.range(length, dtype=tf.int64), words.row_lengths()[:, None])
        rows = tf.where(is_end, tf.constant(special.end_of_sentence, tf.int64), rows)
        return tf.pad(rows, [[0, 0], [1, 0]], constant_values=special.beginning_of_sentence)

    return Pipeline(
        preprocess_spec,
        DEFAULT_SHUFFLE_BUFFER_SIZE,
        encode,
        shift,
        num_parallel_calls=num_parallel_calls,
    )
