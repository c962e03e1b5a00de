from asyncio import run

import numpy as np
import pytest
import tensorflow as tf

from fedsuite.compat import program
from fedsuite.learning.client_memory import ClientMemory
from fedsuite.simulation.trainer import Trainer
from support import toy_task


def manager_with(folder, versions, **options):
    manager = program.FileProgramStateManager(folder, **options)
    for version in versions:
        run(manager.save({"weights": np.full(50, version)}, version))
    return manager


LIKE = {"weights": np.zeros(50)}


@pytest.mark.parametrize(
    ("options", "after_5", "after_10"),
    [
        ({}, [1, 2, 3, 4, 5], [1, 7, 8, 9, 10]),
        ({"keep_total": 3, "keep_first": False}, [3, 4, 5], [8, 9, 10]),
        ({"keep_total": 0}, [1, 2, 3, 4, 5], list(range(1, 11))),
        ({"keep_total": 1, "keep_first": False}, [5], [10]),
        ({"keep_total": 2}, [1, 5], [1, 10]),
        ({"keep_total": 3, "keep_every_k": 3}, [1, 3, 5], [1, 9, 10]),
        ({"keep_total": 0, "keep_every_k": 4, "keep_first": False}, [4, 5], [4, 8, 10]),
        ({"keep_total": 3, "keep_every_k": 2, "keep_first": False}, [2, 4, 5], [6, 8, 10]),
    ],
)
def test_it_keeps_the_versions_that_tff_0_87_keeps(tmp_path, options, after_5, after_10):
    assert run(manager_with(tmp_path, range(1, 6), **options).get_versions()) == after_5
    assert run(manager_with(tmp_path, range(6, 11), **options).get_versions()) == after_10


def test_the_newest_is_kept_even_if_only_the_first_fits(tmp_path):
    assert run(manager_with(tmp_path, range(4), keep_total=1).get_versions()) == [0, 3]


def test_any_nest_comes_back_with_its_kinds_of_leaf(tmp_path):
    def nest(number, text):
        memory = ClientMemory.from_items([(f"a/{text}", [np.arange(number)])])
        return {
            "t": [tf.constant(number), tf.constant(text)],
            "p": (number, text, None),
            "m": memory,
        }

    manager = program.FileProgramStateManager(tmp_path)
    run(manager.save(nest(3, "new"), 0))
    state, version = run(manager.load_latest(nest(0, "")))
    assert (version, state["p"]) == (0, (3, "new", None))
    assert [tensor.numpy() for tensor in state["t"]] == [3, b"new"]
    assert [(name, array.tolist()) for name, (array,) in state["m"].items()] == [
        ("a/new", [0, 1, 2])
    ]


def test_client_memory_and_fed_buffs_old_models_come_back(tmp_path):
    trainer = Trainer(toy_task.experiment(tmp_path, algorithm="fed_buff", aggregator="top_k"))
    state, manager = trainer.process.initialize(), program.FileProgramStateManager(tmp_path)
    for _ in range(3):
        state, _ = trainer.step(state)
    assert len(state.client_memory) > 1 and len(state.distributor.models) > 1
    run(manager.save(state, 3))
    restored, _ = run(manager.load_latest(trainer.process.initialize()))
    for _ in range(2):
        (state, row), (restored, same_row) = trainer.step(state), trainer.step(restored)
        assert row | {"seconds": 0} == same_row | {"seconds": 0}


def test_errors(tmp_path):
    manager = manager_with(tmp_path, [])
    assert (run(manager.get_versions()), run(manager.load_latest(LIKE))) == (None, (None, 0))
    run(manager.save(LIKE, 1))
    with pytest.raises(program.ProgramStateExistsError, match=r"version \[1\]"):
        run(manager.save(LIKE, 1))
    with pytest.raises(program.ProgramStateNotFoundError, match="version: 2"):
        run(manager.load(2, LIKE))
    with pytest.raises(ValueError, match="Cannot save state/0"):
        run(manager.save([object()], 2))
    for other in ({}, LIKE | {"more": 1}):
        with pytest.raises(ValueError, match="another structure"):
            run(manager.load_latest(other))
    assert [path.name for path in tmp_path.iterdir()] == ["program_state_1.npz"]
    (tmp_path / "program_state_7").mkdir()
    (tmp_path / "program_state_7" / "saved_model.pb").touch()
    with pytest.raises(ValueError, match="saved by TensorFlow Federated"):
        run(manager.load_latest(LIKE))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-30],
        lambda content: content.replace(np.full(9, 2).tobytes(), bytes(72), 1),
        lambda content: b"wEights".join(content.rsplit(b"weights", 1)),
    ],
)
def test_a_damaged_state_gives_way_to_the_one_before(tmp_path, caplog, damage):
    manager, path = manager_with(tmp_path, [1, 2]), tmp_path / "program_state_2.npz"
    path.write_bytes(damage(path.read_bytes()))
    state, version = run(manager.load_latest(LIKE))
    assert (version, state["weights"][0]) == (1, 1)
    assert "program_state_2.npz is damaged" in caplog.text
    run(manager.save(LIKE, 2))
    assert run(manager.get_versions()) == [1, 2]


def test_it_does_not_start_again_when_every_state_is_damaged(tmp_path):
    (tmp_path / "program_state_3.npz").write_bytes(b"")
    with pytest.raises(ValueError, match=r"Every state .* is damaged"):
        run(manager_with(tmp_path, []).load_latest(LIKE))
