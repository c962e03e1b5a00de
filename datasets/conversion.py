"""Turns what readers found into the records of one kind of data."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from . import schema
from .features import Features
from .readers import pictures
from .readers.reading import Block, Reading, listing
from .schema import Schema
from .sentences import plain, tokenized
from .spool import Codes

_MAX_CLASSES = 10_000
_NO_LABEL = {"", "nan", "null", "n/a", "#n/a"}
_LABEL_FIELD = {"emnist": "label", "cifar100": "label", "landmark": "class", "tabular": "y"}
_GREY, _COLOUR = [(784,), (28, 28), (28, 28, 1)], (32, 32, 3)


class Conversion:
    """`convert` checks each block as it is read; `finish` applies what needs all the data.

    The first block decides the kind of data, unless one was asked for.
    """

    def __init__(self, first: Block, reading: Reading) -> None:
        self._reading = reading
        suited = _kinds_for(first)
        self.kind = reading.kind or suited[0]
        if self.kind not in suited:
            raise ValueError(
                f"{first.place(0)} is not {schema.title(self.kind)} data: it has "
                f"{_contents(first)}, which suits {' or '.join(suited)}. Choose another task."
            )
        self._names, self._values = Codes(), set[float]()
        self._has_coarse = "coarse_label" in first.fields and self.kind == "cifar100"
        self._features = Features(first, reading) if self.kind == "tabular" else None
        self._labels_are_text = isinstance(first.fields.get("label"), list)
        self.label_names = reading.label_names
        self.schema = schema.TEXT if "text" in first.fields else schema.SCHEMAS.get(self.kind)
        if self._features is None:
            reading.refuse(["label_kind"], f"is {schema.title(self.kind)} data")

    def convert(self, block: Block) -> dict[str, Any]:
        fields = block.fields
        if self.kind not in _kinds_for(block):
            raise ValueError(
                f"{block.place(0)} has {_contents(block)}, unlike the "
                f"{schema.title(self.kind)} data before it."
            )
        if self._features:
            return {**self._features.convert(block), "y": self._labels(block)}
        assert self.schema is not None
        if "text" in fields:
            fields = _from_text(fields)
        elif self.kind in _LABEL_FIELD:
            fields = self._from_images(block)
        return dict(self.schema.checked_columns(fields, block.place))

    def fit(self, training: Iterable[dict[str, Any]]) -> Schema:
        """Settles classes and scales, given the training rows. Returns the records' schema."""
        if self._labels_are_text and self._names:
            self.label_names = sorted(self._names)
            self._reading.note(f"classes: {listing(self.label_names)}")
        if self._features is None:
            assert self.schema is not None
            return self.schema
        if not self._labels_are_text:
            self._settle_numeric_labels()
        self._features.fit(training)
        label = schema.Field("int64", bounds=(0, len(self.label_names) - 1))
        y = label if self.label_names else schema.Field("float32")
        x = schema.Field("float32", (len(self._features.names),))
        self.schema = Schema("tabular", {"x": x, "y": y})
        return self.schema

    @property
    def feature_names(self) -> list[str]:
        return self._features.names if self._features else []

    def classes(self, columns: dict[str, Any]) -> np.ndarray:
        """A row of fine classes, -1 where there are none, and perhaps a row of coarse ones."""
        count = len(next(iter(columns.values())))
        if self.kind not in _LABEL_FIELD or not self._are_classes():
            return np.full((1, count), -1, np.int32)
        rows = [self._final_labels(columns).ravel()]
        return np.array(rows + [columns.get("coarse_label")] * self._has_coarse, np.int32)

    def finish(self, columns: dict[str, Any]) -> dict[str, np.ndarray]:
        assert self.schema is not None
        if self.kind in _LABEL_FIELD:
            columns = columns | {_LABEL_FIELD[self.kind]: self._final_labels(columns)}
        if self._features:
            columns["x"] = self._features.finish(columns)
        return self.schema.columns(columns)

    def _labels(self, block: Block) -> np.ndarray:
        labels = block.fields["label"]
        if isinstance(labels, list) != self._labels_are_text:
            raise ValueError(f"{block.place(0)}: some labels are numbers and some are names.")
        if self._labels_are_text:
            codes = self._names.of(labels)
            for missing in sorted(_NO_LABEL & self._names.keys()):
                raise ValueError(
                    f"{block.place(labels.index(missing))}: the label is missing ({missing!r}). "
                    "Fill it in, or drop the record."
                )
            if len(self._names) > _MAX_CLASSES:
                raise ValueError(
                    f"{block.place(0)}: there are over {_MAX_CLASSES:,} different labels. Check "
                    "label_column."
                )
            return codes
        schema.check_finite(labels, "label", block.place)
        if len(self._values) <= _MAX_CLASSES:
            self._values.update(np.unique(labels).tolist())
        return labels

    def _are_classes(self) -> bool:
        if self._features is None or self._labels_are_text or self._reading.label_names:
            return True
        if asked := self._reading.options.label_kind:
            return asked == "classes"
        return all(value % 1 == 0 and -1 <= value <= 99 for value in self._values)

    def _settle_numeric_labels(self) -> None:
        values, given = sorted(self._values), self._reading.label_names
        if not self._are_classes():
            self._reading.note("its labels are read as numbers")
        elif len(values) > _MAX_CLASSES:
            raise ValueError(f"{self._reading.name} has over {_MAX_CLASSES:,} classes.")
        elif given and not set(values) <= set(range(len(given))):
            stray = min(set(values) - set(range(len(given))))
            raise ValueError(f"{self._reading.name} names {len(given)} classes but has {stray:g}.")
        else:
            self.label_names = given or [f"{value:.15g}" for value in values]
            self._reading.note(f"its labels are read as {len(self.label_names)} classes")

    def _final_labels(self, columns: dict[str, Any]) -> np.ndarray:
        labels = columns[_LABEL_FIELD[self.kind]]
        if self._labels_are_text:
            return self._names.ranks()[labels]
        if self._features and not self._reading.label_names and self._are_classes():
            return np.searchsorted(sorted(self._values), labels)
        return labels

    def _from_images(self, block: Block) -> dict[str, Any]:
        labels = self._labels(block)
        if self.kind == "landmark":
            return {"class": labels[:, None], "image/encoded_jpeg": pictures.as_jpeg(block)}
        if self.kind == "cifar100":
            image = pictures.as_array(block, "RGB", 32)
            if image.dtype.kind == "f" and 0 < image.max() <= 1:
                raise ValueError(
                    f"{block.place(0)}: pixels run from 0 to 1, but CIFAR-100 data has whole "
                    "numbers from 0 to 255. Multiply by 255 and round."
                )
            coarse = block.fields.get("coarse_label", np.zeros(len(labels), int))
            return {"coarse_label": coarse, "image": image, "label": labels}
        pixels = pictures.as_array(block, "L", 28).reshape(-1, 28, 28)
        return {"label": labels, "pixels": pixels / 255 if pixels.dtype == np.uint8 else pixels}


def _kinds_for(block: Block) -> list[str]:
    """The kinds that a block can become, the likeliest first."""
    fields = block.fields
    if "text" in fields:
        return ["stackoverflow", "shakespeare"]
    if "label" not in fields:
        return [k for k, kind in schema.SCHEMAS.items() if kind.fields.keys() <= fields.keys()]
    if "encoded" in fields:
        size = pictures.size_of(block)
        return [*{(28, 28): ["emnist"], (32, 32): ["cifar100"]}.get(size, []), "landmark"]
    shape = fields["x"].shape[1:]
    if shape in _GREY and not fields.get("categories"):
        # A table of 784 columns, or an array of as many numbers, need not be an image.
        is_image = len(shape) > 1 or (0 <= fields["x"].min() <= fields["x"].max() <= 1)
        return ["emnist", "tabular"] if is_image else ["tabular", "emnist"]
    if len(shape) == 3 and shape[2] == 3:
        return [*["cifar100"] * (shape == _COLOUR), "landmark", "tabular"]
    return ["tabular"]


def _contents(block: Block) -> str:
    if "encoded" in block.fields:
        return "an image of {} x {} pixels".format(*pictures.size_of(block))
    if "x" in block.fields:
        return f"features of shape {block.fields['x'].shape[1:]}"
    return f"the fields {', '.join(block.fields)}"


def _from_text(fields: dict[str, Any]) -> dict[str, Any]:
    """Records that both the character and the word tasks read. A label becomes a tag."""
    texts = list(map(plain, fields["text"]))
    blank = [b""] * len(texts)
    return {
        **dict.fromkeys(("creation_date", "title", "type"), blank),
        "score": np.zeros(len(texts), int),
        "snippets": [text.encode() for text in texts],
        "tags": [tag.encode() for tag in fields["label"]] if "label" in fields else blank,
        "tokens": [tokenized(text).encode() for text in texts],
    }
