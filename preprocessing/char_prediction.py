"""Text snippets to rows of characters and their successors."""

from typing import Any

import numpy as np
import tensorflow as tf

from ..baselines import ClientSpec, Pipeline
from .checks import Field, check_positive
from .text import PAD, shift

FIELDS = {"snippets": Field("string")}
DEFAULT_SEQUENCE_LENGTH = 80
DEFAULT_SHUFFLE_BUFFER_SIZE = 50
CHAR_VOCAB = list(
    "dhlptx@DHLPTX $(,048cgkoswCGKOSW[_#'/37;?bfjnrvzBFJNRVZ\"&*.26:\naeimquyAEIMQUY]!%)-159\r"
)
_OOV, _BOS, _EOS = range(len(CHAR_VOCAB) + 1, len(CHAR_VOCAB) + 4)
VOCAB_LENGTH = _EOS + 1


def get_special_tokens() -> tuple[int, int, int, int]:
    """The ids of padding, an unknown byte, a snippet's beginning and its end."""
    return PAD, _OOV, _BOS, _EOS


def create_preprocess_fn(
    preprocess_spec: ClientSpec,
    sequence_length: int = DEFAULT_SEQUENCE_LENGTH,
    num_parallel_calls: int | None = tf.data.AUTOTUNE,
) -> Pipeline:
    """Batches of int64 `(x, y)`, each `[batch, sequence_length]`, with `y` one step ahead.

    A snippet's UTF-8 bytes go between a beginning and an end token, and are padded and cut into
    rows of `sequence_length + 1`. Snippets never share a row.
    """
    check_positive(sequence_length=sequence_length)
    width = int(sequence_length) + 1
    id_of_byte = np.full(256, _OOV, np.int64)
    id_of_byte[[ord(character) for character in CHAR_VOCAB]] = np.arange(len(CHAR_VOCAB)) + 1

    def rows_per_record(records: Any) -> tf.Tensor:
        num_tokens = tf.strings.length(records["snippets"]) + 2
        return (num_tokens + width - 1) // width

    def encode(records: Any) -> tf.Tensor:
        text = tf.io.decode_raw(tf.strings.reduce_join(records["snippets"]), tf.uint8)
        room = rows_per_record(records) * width
        starts = tf.cumsum(room, exclusive=True)
        ends = starts + 1 + tf.strings.length(records["snippets"])
        places = tf.concat([starts, tf.ragged.range(starts + 1, ends).flat_values, ends], 0)
        marks = tf.ones_like(starts, tf.int64)
        characters = tf.gather(id_of_byte, tf.cast(text, tf.int32))
        ids = tf.concat([marks * _BOS, characters, marks * _EOS], 0)
        return tf.reshape(tf.scatter_nd(places[:, None], ids, [tf.reduce_sum(room)]), [-1, width])

    return Pipeline(
        preprocess_spec,
        DEFAULT_SHUFFLE_BUFFER_SIZE,
        encode,
        shift,
        rows_per_record,
        num_parallel_calls=num_parallel_calls,
    )
