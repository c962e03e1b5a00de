"""TFF's training loop, for scripts that bring their own process, sampling and managers."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .program_state import FileProgramStateManager
from .release_managers import ReleaseManager

ROUND_NUMBER_KEY = "round_number"
TRAINING_TIME_KEY = "training_time_in_seconds"
EVALUATION_TIME_KEY = "evaluation_time_in_seconds"
EVALUATION_METRICS_PREFIX = "evaluation/"


def run_training_process(
    training_process: Any,
    training_selection_fn: Callable[[int], Any],
    total_rounds: int,
    evaluation_fn: Callable[[Any, Any], Mapping[str, Any]] | None = None,
    evaluation_selection_fn: Callable[[int], Any] | None = None,
    rounds_per_evaluation: int = 1,
    program_state_manager: FileProgramStateManager | None = None,
    rounds_per_saving_program_state: int = 1,
    metrics_managers: Iterable[ReleaseManager] | None = None,
) -> Any:
    """Runs rounds 1 to `total_rounds`, or those after the newest saved state. Returns the state.

    Args:
        training_process: Has `initialize()`, and `next(state, data)` giving a state and metrics.
        training_selection_fn: From a round's number to its data.
        total_rounds: The number of the last round.
        evaluation_fn: From a state and evaluation data to metrics. It needs the next argument.
        evaluation_selection_fn: From a round's number to evaluation data.
        rounds_per_evaluation: Rounds between evaluations. The first state is evaluated too.
        program_state_manager: Saves states, with the round as the version.
        rounds_per_saving_program_state: Rounds between saves. The first and last state are saved.
        metrics_managers: Each is given every round's metrics, with the round as the key.
    """
    for name, rounds in (
        ("rounds_per_evaluation", rounds_per_evaluation),
        ("rounds_per_saving_program_state", rounds_per_saving_program_state),
    ):
        if rounds < 1:
            raise ValueError(f"{name} must be 1 or more, found {rounds}.")
    managers, states = list(metrics_managers or ()), program_state_manager

    def evaluation(state: Any, round_num: int) -> dict[str, Any]:
        if not (evaluation_fn and evaluation_selection_fn) or round_num % rounds_per_evaluation:
            return {}
        data, began = evaluation_selection_fn(round_num), time.perf_counter()
        scores = {**evaluation_fn(state, data), EVALUATION_TIME_KEY: time.perf_counter() - began}
        return {EVALUATION_METRICS_PREFIX + name: score for name, score in scores.items()}

    async def record(state: Any, metrics: dict[str, Any], round_num: int) -> None:
        """Metrics go first, so that no saved round lacks them."""
        metrics = OrderedDict(metrics)
        if metrics:
            await asyncio.gather(*(manager.release(metrics, round_num) for manager in managers))
        is_due = round_num % rounds_per_saving_program_state == 0 or round_num == total_rounds
        if states is not None and is_due:
            await states.save(state, round_num)

    with _own_event_loop() as wait_for:
        state = training_process.initialize()
        saved, done = (None, 0) if states is None else wait_for(states.load_latest(state))
        if saved is None:
            wait_for(record(state, evaluation(state, 0), 0))
        else:
            state = saved
        for round_num in range(done + 1, total_rounds + 1):
            data, began = training_selection_fn(round_num), time.perf_counter()
            state, metrics = training_process.next(state, data)
            timing = {TRAINING_TIME_KEY: time.perf_counter() - began, ROUND_NUMBER_KEY: round_num}
            wait_for(
                record(state, dict(metrics) | timing | evaluation(state, round_num), round_num)
            )
    return state


@contextlib.contextmanager
def _own_event_loop() -> Iterator[Callable[[Coroutine[Any, Any, Any]], Any]]:
    """On a thread of its own, so that it works whether or not the caller's thread runs a loop."""
    runner = asyncio.Runner()
    with ThreadPoolExecutor(1) as thread:
        try:
            yield lambda coroutine: thread.submit(runner.run, coroutine).result()
        finally:
            thread.submit(runner.close).result()
