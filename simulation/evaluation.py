"""Scores a saved run, on its own data or on any other."""

from __future__ import annotations

import dataclasses
import os
import sys
from pathlib import Path
from typing import Any

from absl import logging

from ..baselines import BaselineTask
from ..datasets import ClientData, FederatedData
from ..learning import Evaluator, LearningAlgorithmState
from ..learning.client_memory import ClientMemory
from . import presets, run_folder
from .checkpoints import Checkpoints
from .evaluation_options import DATA_SETTINGS, EvaluationOptions
from .metrics_file import Row
from .report import Spread, read_run, summarize_clients, write_table
from .scoring import Scorer
from .task_catalog import Settings, build_task
from .trainer import Trainer, load


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The scores of a run's newest checkpoint, which is of `round_num`.

    Attributes:
        pooled: Metrics over all the examples.
        clients: A row for each client. Empty if the split has no clients.
        spread: Each score over the clients: mean, deviation, worst and best decile.
        table: Where `clients` was written.
    """

    round_num: int
    data: FederatedData
    pooled: Row
    clients: list[Row] = dataclasses.field(repr=False)
    spread: dict[str, Spread]
    table: Path | None


def evaluate(run: str | os.PathLike[str], /, **options: Any) -> Evaluation:
    """Scores the run in a folder. `options` are the flags of `fedsuite evaluate`.

    Nothing in the folder can make this import a module, reach a device or choose where to write.
    """
    asked: Any = EvaluationOptions(**options)
    saved = read_run(run)
    own = _own_settings(saved.folder, saved.description, asked)
    settings = _with_data(own, asked)
    placement, task, data = loaded = load(settings)
    is_own = data.fingerprint == saved.description["data"]["fingerprint"]
    most = asked.max_examples or sys.maxsize
    if is_own:
        trainer = Trainer(settings, loaded)
        like = trainer.process.initialize()
        scorer = trainer.scorer(_records(trainer.task, data, asked), most, asked.split == "train")
    else:
        if settings == own:
            logging.warning("%s is no longer the data that this run trained on.", own.data)
        if asked.clients != "all":
            raise ValueError(f"Only the run's own data has {asked.clients} clients.")
        if any(name.startswith("eval/global/") for name in saved.metrics):
            logging.warning("Clients' own models are of other data; this scores the server's.")
        trained = task if settings == own else _task_as_trained(task, data, own)
        evaluator = Evaluator(trained.model_fn, seed=settings.seed, devices=placement)
        weights = evaluator.setup.first_weights
        like = LearningAlgorithmState(weights, (), (), (), (), 0, 0, ClientMemory())
        scorer = Scorer(trained.datasets, _records(task, data, asked), evaluator, most)
    state = Checkpoints(saved.folder / run_folder.CHECKPOINTS).load_newest(like)
    if state is None:
        raise ValueError(f"{saved.folder} has no checkpoint to score.")
    pooled, rows = scorer.by_client(state)
    # The report takes clients.csv for the finished run's scores on all its test data.
    usual = (asked.split, asked.clients, asked.max_examples) == ("test", "all", None)
    name = (
        f"clients-{asked.split}-{asked.clients}-round{state.round_num}-{data.fingerprint[:8]}.csv"
    )
    if usual and is_own and settings == own and state.round_num == own.total_rounds:
        name = run_folder.CLIENTS
    table = Path(asked.output).expanduser() if asked.output else saved.folder / name
    if rows:
        write_table(table, rows)
    spread = summarize_clients(rows)
    return Evaluation(state.round_num, data, pooled, rows, spread, table if rows else None)


def _own_settings(folder: Path, description: dict[str, Any], asked: Any) -> Settings:
    stored: Settings = run_folder.experiment_of(folder, description)
    if asked.task not in (None, stored.task):
        raise ValueError(f"{folder} is a run of the task {stored.task}, not of {asked.task}.")
    if presets.is_custom(stored.task) and asked.task is None:
        raise ValueError(
            f"The task of {folder} is Python code. If you trust it, allow importing it with "
            f"--task={stored.task!r}."
        )
    # The noise that the target came to is among the settings.
    return dataclasses.replace(
        stored, devices=asked.devices, cache_dir=asked.cache_dir, target_epsilon=None
    )


def _with_data(own: Settings, asked: Any) -> Settings:
    given = {name: getattr(asked, name) for name in DATA_SETTINGS}
    given = {name: value for name, value in given.items() if value is not None}
    if (given.get("data", own.data) == "synthetic") != (own.data == "synthetic"):
        given = dict.fromkeys(DATA_SETTINGS) | given  # None of the run's would apply.
    return dataclasses.replace(own, **given).resolved()


def _task_as_trained(task: BaselineTask, data: FederatedData, own: Settings) -> BaselineTask:
    """The model knows words, tags, classes and features as its own data numbered them."""
    if not any(map(len, (data.words, data.tags, data.label_names, data.feature_names))):
        return task
    trained, own_data = build_task(own)
    for kind, name in (("classes", "label_names"), ("features", "feature_names")):
        known, found = (list(getattr(each, name)) for each in (own_data, data))
        if known and found and known != found:
            raise ValueError(
                f"The run trained on the {kind} {known}, but {data.description} has {found}."
            )
    from_table = list(data.feature_names[:1]) not in ([], ["x0"])
    if from_table and _first_features(data) != _first_features(own_data):
        raise ValueError(
            f"The numbers of {data.description} are standardised by its own training rows, which "
            "are not the run's. Add the new rows to the run's table as its test split."
        )
    return trained


def _first_features(data: FederatedData) -> list[float]:
    records = data.train.create_tf_dataset_for_client(data.train.client_ids[0])
    return next(iter(records))["x"].numpy().tolist()


def _records(task: BaselineTask, data: FederatedData, asked: Any) -> Any:
    records = getattr(task.datasets, f"{asked.split}_data")
    advice = "Train with held_out_share to set some clients aside."
    if records is None:
        raise ValueError(f"There is no validation split in {data.description}. {advice}")
    if asked.clients == "all":
        return records
    if not isinstance(records, ClientData):
        raise ValueError(f"The {asked.split} split of {data.description} has no clients.")
    shared = data.shares_clients or asked.split == "train"
    seen = set(task.datasets.train_data.client_ids if shared else ())
    ids = [each for each in records.client_ids if (each in seen) == (asked.clients == "seen")]
    if not ids:
        raise ValueError(
            f"The {asked.split} split of {data.description} has no {asked.clients} clients."
            + f" {advice}" * (task.datasets.validation_data is None and bool(seen))
        )
    return ClientData.from_clients_and_tf_fn(ids, records.serializable_dataset_fn)
