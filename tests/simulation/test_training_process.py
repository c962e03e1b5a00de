import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from fedsuite import compat as tff
from fedsuite import learning
from fedsuite.simulation.array_file import named_leaves
from fedsuite.simulation.metrics_file import read_rows
from support import toy

run_training_process = tff.simulation.run_training_process
ADDING = SimpleNamespace(
    initialize=lambda: 0, next=lambda state, data: (state + data, {"work": {"data": data}})
)


def test_what_is_released_and_saved(tmp_path):
    memory, states = (
        tff.program.MemoryReleaseManager(),
        tff.program.FileProgramStateManager(tmp_path),
    )
    final = run_training_process(
        ADDING,
        lambda round_num: 10 * round_num,
        3,
        lambda state, data: {"sum": state + data},
        lambda round_num: round_num,
        2,
        states,
        2,
        iter([memory]),
    )
    released = memory.values()
    evaluation = ["evaluation/sum", "evaluation/evaluation_time_in_seconds"]
    training = ["work", "training_time_in_seconds", "round_number"]
    assert final == 60
    assert list(map(list, released.values())) == [
        evaluation,
        training,
        training + evaluation,
        training,
    ]
    assert (released[2]["evaluation/sum"], released[2]["round_number"]) == (32, 2)
    assert asyncio.run(states.get_versions()) == [0, 2, 3]


def test_version_0_is_resumed_whoever_saved_it_and_a_finished_loop_does_nothing(tmp_path):
    states = tff.program.FileProgramStateManager(tmp_path)
    asyncio.run(states.save(100, 0))
    assert run_training_process(ADDING, int, 2, program_state_manager=states) == 103
    assert run_training_process(ADDING, pytest.fail, 2, program_state_manager=states) == 103


def test_it_runs_inside_an_event_loop_and_passes_errors_on():
    memory = tff.program.MemoryReleaseManager()

    async def notebook_cell(manager):
        return run_training_process(ADDING, int, 2, metrics_managers=[manager])

    async def fail(value, key):
        raise OSError("full")

    assert asyncio.run(notebook_cell(memory)) == 3
    assert list(memory.values()) == [1, 2]
    with pytest.raises(OSError, match="full"):
        asyncio.run(notebook_cell(SimpleNamespace(release=fail)))


def test_a_resumed_loop_equals_an_uninterrupted_one_with_client_memory(tmp_path):
    process = learning.algorithms.build_scaffold(
        toy.model_fn,
        learning.optimizers.build_sgdm(0.05),
        learning.optimizers.build_adam(0.1),
        num_clients=len(toy.SIZES),
        seed=0,
    )
    sample = tff.simulation.build_uniform_sampling_fn(range(len(toy.SIZES)), random_seed=0)
    clients = toy.datasets(preprocess=toy.pipeline(shuffle=10))

    def loop(name, fails_at=None):
        def select(round_num):
            if round_num == fails_at:
                raise KeyboardInterrupt
            return [clients[place] for place in sample(round_num, 3)]

        path = tmp_path / name / "metrics.csv"
        state = run_training_process(
            process,
            select,
            7,
            program_state_manager=tff.program.FileProgramStateManager(tmp_path / name),
            rounds_per_saving_program_state=3,
            metrics_managers=[tff.program.CSVFileReleaseManager(path)],
        )
        assert len(state.client_memory) > 3
        plain = state._replace(client_memory=dict(state.client_memory.items()))
        arrays = {name: np.asarray(leaf).tobytes() for name, leaf in named_leaves(plain, "")}
        return arrays, [row | {"training_time_in_seconds": 0} for row in read_rows(path)]

    with pytest.raises(KeyboardInterrupt):
        loop("stopped", fails_at=6)
    assert loop("stopped") == loop("whole")
