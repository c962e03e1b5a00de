"""Raw records to `(x, y)` batches, a module for each kind of data.

Each has `create_preprocess_fn`, and `FIELDS`: what it reads of a record.
"""

from . import (
    char_prediction,
    emnist,
    image_classification,
    landmark,
    tabular,
    tag_prediction,
    word_prediction,
)

__all__ = [
    "char_prediction",
    "emnist",
    "image_classification",
    "landmark",
    "tabular",
    "tag_prediction",
    "word_prediction",
]
