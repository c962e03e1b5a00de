"""Which of a model's tables can be read by rows, given the data it is fed."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..baselines.traced import Traced
from ..mesh import Table, find_tables
from ..models import KerasModel
from .feeds import Reader, reader_for
from .pure_model import PureModel


def lookup_tables(model: KerasModel, readers: Sequence[Reader]) -> list[Table]:
    """The tables that only their own layer reads, and whose rows the readers' data names."""
    inputs = [Traced(reader.all_inputs, reader.array_specs).output_specs for reader in readers]
    bags = [
        index
        for index, specs in enumerate(zip(*inputs, strict=True))
        if all(isinstance(spec, tf.SparseTensorSpec) for spec in specs)
    ]
    x_spec = model.split(model.input_spec)[0]
    return [
        table
        for table in find_tables(model.keras_model, bags, x_spec)
        if isinstance(tf.nest.flatten(x_spec)[table.input_index], tf.TensorSpec)
        and PureModel(model).reads_only_by_lookup(table)
    ]


def tables_of(model: KerasModel, client_data: Any) -> list[Table]:
    """The tables that a round on clients like this one would shard and fetch by rows."""
    return lookup_tables(model, [reader_for(client_data, model, "#0")])
