"""Posts to bags of words and counts of tags."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..baselines import ClientSpec, Pipeline, densify
from .checks import Field
from .text import build_lookup_table

FIELDS = {"tokens": Field("string"), "title": Field("string"), "tags": Field("string")}
DEFAULT_SHUFFLE_BUFFER_SIZE = 1000


def create_preprocess_fn(
    preprocess_spec: ClientSpec,
    word_vocab: Sequence[str],
    tag_vocab: Sequence[str],
    num_parallel_calls: int | None = tf.data.AUTOTUNE,
) -> Pipeline:
    """Batches of float32 `x` `[batch, len(word_vocab)]` and `y` `[batch, len(tag_vocab)]`.

    `x` is each word's share of the known words in `tokens` and `title`, split at ASCII
    whitespace. `y` counts each known tag in `tags`, split at `|`.
    """
    word_table = build_lookup_table("word_vocab", word_vocab)
    tag_table = build_lookup_table("tag_vocab", tag_vocab)
    num_words, num_tags = len(word_vocab), len(tag_vocab)

    def encode(records: Any) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        words = tf.strings.split(tf.strings.join([records["tokens"], records["title"]], " "))
        tags = tf.strings.split(records["tags"], "|")
        return _known_ids(words, word_table, num_words), _known_ids(tags, tag_table, num_tags)

    def finish(rows: Any, seed: tf.Tensor) -> tuple[tf.SparseTensor, tf.Tensor]:
        words, tags = rows
        counts = _counts(words, num_words)
        totals = tf.gather(tf.cast(words.row_lengths(), tf.float32), counts.indices[:, 0])
        shares = tf.SparseTensor(counts.indices, counts.values / totals, counts.dense_shape)
        return shares, densify(_counts(tags, num_tags))

    return Pipeline(
        preprocess_spec,
        DEFAULT_SHUFFLE_BUFFER_SIZE,
        encode,
        finish,
        num_parallel_calls=num_parallel_calls,
    )


def _known_ids(pieces: tf.RaggedTensor, table: Any, vocab_size: int) -> tf.RaggedTensor:
    ids = table.lookup(pieces.values)
    is_known = ids < vocab_size
    known_before = tf.pad(tf.cumsum(tf.cast(is_known, tf.int64)), [[1, 0]])
    ragged: Any = tf.RaggedTensor  # The type stubs lack its constructors.
    return ragged.from_row_splits(
        tf.boolean_mask(ids, is_known), tf.gather(known_before, pieces.row_splits), validate=False
    )


def _counts(ids: tf.RaggedTensor, vocab_size: int) -> tf.SparseTensor:
    """A 1 for each occurrence of an id in a row; repeated indices add up."""
    indices = tf.stack([ids.value_rowids(), ids.values], axis=1)
    shape = tf.stack([tf.cast(ids.nrows(), tf.int64), tf.constant(vocab_size, tf.int64)])
    return tf.SparseTensor(indices, tf.ones_like(ids.values, tf.float32), shape)
