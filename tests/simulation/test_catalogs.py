"""Every name of the command line builds, trains, and comes back from a checkpoint."""

import math

import pytest

from fedsuite import simulation
from fedsuite.simulation import Experiment, aggregator_catalog, presets, process_catalog
from fedsuite.simulation.checkpoints import Checkpoints
from fedsuite.simulation.task_catalog import TASKS
from fedsuite.simulation.trainer import Trainer
from support import toy_task

AGGREGATORS = [*aggregator_catalog.STAGES, *aggregator_catalog.ENDS]


def test_the_defaults_and_the_catalogs_list_the_same_names():
    defaults = presets.table("defaults")
    assert set(defaults["tasks"]) == set(TASKS)
    assert set(defaults["algorithms"]) == set(process_catalog.ALGORITHMS)
    assert set(defaults["aggregators"]) == set(AGGREGATORS)


# Each algorithm once and each aggregator once, paired to keep the number of graphs down.
@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "fed_avg", "aggregator": "dp_ftrl", "noise_multiplier": 0.1},
        {"algorithm": "fed_sgd", "target_epsilon": 50.0, "client_sampling": "poisson"},
        {"algorithm": "fed_prox", "noise_multiplier": 0.1, "clip_norm": 1.0, "fine_tune": True},
        {
            "algorithm": "fed_nova",
            "aggregator": "adaptive_zero,adaptive_clip",
            "straggler_share": 0.5,
        },
        {"algorithm": "scaffold", "aggregator": "top_k", "dropout_share": 0.3},
        {"algorithm": "mime", "aggregator": "median", "client_momentum": 0.5},
        {"algorithm": "mime_lite", "aggregator": "trimmed_mean", "server_optimizer": "yogi"},
        {"algorithm": "q_fed_avg", "aggregator": "zero,clip,quantize"},
        {
            "algorithm": "fed_buff",
            "aggregator": "simulated_secure_sum",
            "server_schedule": "cosine",
        },
        {"algorithm": "centralized", "client_optimizer": "adam", "client_schedule": "staircase"},
        {"algorithm": "ditto", "aggregator": "geometric_median", "faulty_share": 0.3},
        {
            "algorithm": "fed_per",
            "aggregator": "krum",
            "faulty_share": 0.3,
            "fault": "flipped_labels",
        },
        {"algorithm": "fed_bn", "aggregator": "multi_krum", "client_sampling": "epochs"},
        {"algorithm": "fed_recon", "client_schedule": "inverse_sqrt"},
    ],
    ids=lambda settings: settings["algorithm"],
)
def test_a_restored_state_goes_on_exactly_like_the_one_that_was_saved(settings, tmp_path):
    trainer = Trainer(toy_task.experiment(tmp_path, **settings))
    state, checkpoints = trainer.process.initialize(), Checkpoints(tmp_path)
    for _ in range(3):
        state, _ = trainer.step(state)
        checkpoints.save(state)
    restored = Checkpoints(tmp_path).load_newest(trainer.process.initialize())
    for _ in range(2):
        (state, row), (restored, same_row) = trainer.step(state), trainer.step(restored)
        assert row | {"seconds": 0} == same_row | {"seconds": 0}
    scores = trainer.scores(state)
    assert scores == trainer.scores(restored) and math.isfinite(scores["eval/loss"])
    assert ("eval/global/loss" in scores) == (trainer.process.evaluate_personalized is not None)


def test_a_target_epsilon_is_met_at_the_last_round(tmp_path):
    last = simulation.train(toy_task.experiment(tmp_path, target_epsilon=3.0, clip_norm=1.0))
    assert 2.99 < last.row["privacy/epsilon"] <= 3.0
    with pytest.raises(ValueError, match="noise_multiplier was"):
        simulation.train(
            toy_task.experiment(tmp_path, target_epsilon=3.0, clip_norm=1.0, total_rounds=8)
        )


@pytest.mark.parametrize(
    ("settings", "chain"),
    [
        ({}, "mean"),
        ({"clip_norm": 2}, "clip,mean"),
        ({"clip_norm": 2, "aggregator": "median"}, "clip,median"),
        ({"clip_norm": 2, "aggregator": "adaptive_clip"}, "adaptive_clip"),
        ({"clip_norm": 2, "noise_multiplier": 1}, "gaussian"),
        ({"target_epsilon": 1}, "adaptive_gaussian"),
        ({"clip_norm": 2, "noise_multiplier": 1, "aggregator": "zero, mean"}, "zero,gaussian"),
    ],
)
def test_clipping_and_noise_settings_imply_their_aggregator(settings, chain):
    resolved = Experiment(**settings).resolved()
    assert resolved.aggregator == chain
    assert resolved.resolved() == resolved


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "emnist"}, "Unknown task 'emnist'.*emnist_character"),
        ({"algorithm": "FedProx"}, "Did you mean fed_prox"),
        ({"proximal_strength": 1}, "setting of the algorithm fed_prox or ditto, not of fed_avg"),
        ({"task": "stackoverflow_tag", "model": "cnn"}, "model is a setting of the task"),
        ({"noise_multiplier": 1, "aggregator": "median"}, "noise_multiplier is a setting of"),
        ({"aggregator": "gaussian"}, "needs noise_multiplier or target_epsilon"),
        ({"privacy_seed": 1}, "no effect without noise_multiplier or target_epsilon"),
        ({"fault_scale": 3}, "no effect without faulty_share"),
        ({"total_rounds": 0}, "total_rounds must be above 0, found 0"),
        ({"client_learning_rate": math.nan}, "must be a finite number"),
        ({"seed": "1"}, "seed must be of type int"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_anything_loads(settings, message):
    with pytest.raises(ValueError, match=message):
        Experiment(**settings).resolved()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"clients_per_round": 13}, "has only 12 training clients"),
        ({"aggregator": "median,clip"}, "median combines the updates"),
        ({"server_optimizer": "adam", "server_momentum": 0.9}, "adam has no momentum"),
        ({"algorithm": "centralized", "clip_norm": 1}, "Centralized training has no"),
        ({"algorithm": "scaffold", "noise_multiplier": 1}, "private"),
        ({"noise_multiplier": 1, "target_epsilon": 1}, "not both"),
        ({"task": "support.toy_task:absent"}, "Cannot load the task"),
    ],
)
def test_parts_that_do_not_suit_are_refused_and_leave_nothing(settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        simulation.train(toy_task.experiment(tmp_path / "run", **settings))
    assert not (tmp_path / "run").exists()
