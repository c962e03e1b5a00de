"""`fedsuite mesh`."""

from __future__ import annotations

import dataclasses
import math
import re
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from ..simulation.experiment import Experiment
from ..simulation.options import POSITIVE, Options, option
from .command import Command
from .shell import console, print_table, start_tensorflow

_MAX_TOPOLOGY_BYTES = 10_000_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class _MeshOptions(Options):
    shape: str | None = option(
        None, "Chips along x, y and z, then cores a chip. By default 2x2x1x2, which is a v3-8."
    )
    topology: str | None = option(None, "A file with a serialized TopologyProto, instead of shape.")
    hosts: int | None = option(None, "Machines that the shape's cores belong to.", POSITIVE)
    replicas: int | None = option(None, "By default as many as fit.", POSITIVE)
    cores_per_replica: int = option(1, "Cores that one replica spans.", POSITIVE)
    assignment: str | None = option(
        None, "x,y,z,core for each core of each replica, to check instead of planning one."
    )
    task: str = option(Experiment.task, "The task whose model is laid out, as for `train`.")
    model: str | None = option(None, "Its model, as for `train`.")
    word_vocab_size: int | None = option(None, "Its vocabulary, as for `train`.", POSITIVE)
    embedding_config: bool = option(False, "Also print the model's TPUEmbeddingConfiguration.")


def _show(options: _MeshOptions) -> None:
    topology = _topology(options)
    assignment = options.assignment and _integers("assignment", options.assignment)
    settings: Any = Experiment(
        task=options.task, model=options.model, word_vocab_size=options.word_vocab_size
    ).resolved()
    start_tensorflow()
    from .. import engine, mesh
    from ..simulation.task_catalog import build_task

    task, _ = build_task(settings)
    model: Any = task.model_fn()
    tables = engine.tables_of(model, task.datasets.sample_train_clients(1, random_seed=0)[0])
    sizes = [math.prod(weight.shape) for weight in model.keras_model.weights]
    summary = mesh.summarize_mesh(
        topology,
        options.replicas,
        options.cores_per_replica,
        num_hosts=options.hosts,
        device_assignment=assignment or None,
        tables=tables,
        dense_parameters=sum(sizes) - sum(t.vocabulary_size * t.dimension for t in tables),
    )
    say = console().print
    say(f"The assignment is valid for the slice {'x'.join(map(str, summary.mesh_shape))}.")
    say(f"hosts: {summary.num_hosts}, cores: {summary.num_cores}, replicas: {summary.num_replicas}")
    say(f"compiled on {summary.compilation_device}\n")
    print_table(
        ["replica", "core", "x, y, z, core", "device", "host"],
        [
            (replica, number, summary.coordinates[replica][number], core.device, core.host)
            for replica, cores in enumerate(summary.replicas)
            for number, core in enumerate(cores)
        ],
    )
    say(f"\n{settings.task} has {sum(sizes):,} weights; {len(tables) or 'no'} sharded by rows.")
    if tables:
        print_table(
            ["table", "shard on", "rows", "size"],
            [(s.table, s.device, f"{s.rows:,}", decimal(s.num_bytes)) for s in summary.shards],
        )
    slots = engine.clients_per_core(summary.weight_bytes_per_core // 4)
    say(
        f"memory a core: {decimal(summary.weight_bytes_per_core)} for each copy of the other "
        f"weights, and about {decimal((2 + 2 * slots) * summary.weight_bytes_per_core)} with "
        f"{slots} clients at once under SGD, before table rows and activations."
    )
    if options.embedding_config and tables:
        x_spec = model.split(model.input_spec)[0]
        bags = [table.input_index for table in tables if table.kind == "bag"]
        configuration = mesh.create_tpu_embedding_configuration(
            mesh.find_features(model.keras_model, x_spec, bags),
            mesh.EmbeddingOptimizer(learning_rate=settings.client_learning_rate),
            batch_size_per_core=settings.client_batch_size,
            num_hosts=summary.num_hosts,
            num_cores=summary.num_cores,
        )
        say(f"\n{configuration}")


def _topology(options: _MeshOptions) -> bytes | list[int]:
    if options.topology is None:
        return _integers("shape", options.shape or "2x2x1x2")
    if options.shape is not None:
        raise ValueError("Give either --shape or --topology, not both.")
    path = Path(options.topology)
    if not path.is_file() or path.stat().st_size > _MAX_TOPOLOGY_BYTES:
        raise ValueError(f"{path} is not a file of under 10 MB with a serialized TopologyProto.")
    return path.read_bytes()


def _integers(flag: str, text: str) -> list[int]:
    try:
        return [int(part) for part in re.split(r"[\sxX,;]+", text.strip())]
    except ValueError:
        raise ValueError(f"--{flag} takes whole numbers such as 2,2,1,2, found {text!r}.") from None


COMMAND = Command(
    "Checks a TPU topology and assignment with no hardware, and lays a task out on it.",
    "fedsuite mesh --shape=4x4x1x2 --hosts=4 --task=stackoverflow_tag",
    _MeshOptions,
    _show,
)
