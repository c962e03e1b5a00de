import numpy as np
import pytest
import tensorflow as tf

from fedsuite import learning
from fedsuite.engine import derive_seed
from fedsuite.learning import algorithms, conditions
from fedsuite.learning.aggregators import MeanFactory
from fedsuite.learning.optimizers import build_sgdm
from support import toy

RATE = 0.05
CLIENTS = toy.arrays()
NAMES = [f"client {number}" for number in range(1000)]
FED_AVG = algorithms.fed_avg(build_sgdm(RATE), None, MeanFactory())


def planned(algorithm, names=NAMES, run_seed=0, round_num=0):
    server = learning.Server(None, (), (), tf.constant(round_num))
    cohort = learning.Cohort(names, run_seed, derive_seed(run_seed, round_num))
    server, assignments = algorithm.plan(server, cohort)
    return dict(zip(names, assignments, strict=True)), server.metrics


def shares(*arguments, **options):
    return np.array([each.work_share for each in planned(*arguments, **options)[0].values()])


def test_dropouts_and_stragglers_are_drawn_each_round_for_each_client():
    dropping = conditions.with_dropouts(FED_AVG, 0.3)
    gone = shares(dropping) == 0
    assert gone.mean() == pytest.approx(0.3, abs=0.05)
    assert (gone & (shares(dropping, round_num=1) == 0)).mean() == pytest.approx(0.09, abs=0.03)
    assert list(shares(dropping, NAMES[:50][::-1]) == 0) == list(gone[:50][::-1])
    assert planned(dropping)[1] == {"dropouts": gone.sum()}

    kept = shares(conditions.with_stragglers(FED_AVG, 0.5))
    assert kept.min() > 0 and (kept < 1).mean() == pytest.approx(0.5, abs=0.05)
    assert np.quantile(kept[kept < 1], [0.25, 0.75]) == pytest.approx([0.25, 0.75], abs=0.06)
    assert list(shares(conditions.with_stragglers(FED_AVG, 0.5, drop=True))) == list(kept == 1)
    assert list(shares(conditions.with_stragglers(dropping, 0.5))) == list(kept * ~gone)


def test_the_same_clients_are_faulty_all_through_a_run():
    def faulty(**options):
        assignments, _ = planned(conditions.with_scaled_updates(FED_AVG, 0.2), **options)
        return {name for name, each in assignments.items() if each.inputs[1]}

    assert len(faulty()) == pytest.approx(200, abs=40)
    assert faulty() == faulty(round_num=5) != faulty(run_seed=1)


def test_all_conditions_together_match_numpy():
    algorithm = conditions.with_flipped_labels(FED_AVG, ["c0", "c3", "c4"], num_classes=3)
    algorithm = conditions.with_stragglers(conditions.with_dropouts(algorithm, 0.2), 0.5)
    algorithm = conditions.with_scaled_updates(algorithm, ["c3", "c6"], scale=-2.0)
    seen = []
    process = learning.build_process(toy.model_fn, algorithm, seed=0, client_hook=seen.append)
    state, dropped, cut_short = process.initialize(), 0, 0
    for _ in range(4):
        w = toy.flat(state)
        seen.clear()
        state, metrics = process.next(state, toy.datasets())
        updates = []
        for each in seen:
            x, y = (part[: int(each.weight)] for part in CLIENTS[each.client])
            end = toy.local_sgd(w, x, 2 - y if each.client in ("c0", "c3", "c4") else y, RATE)
            updates.append((w - end) * (-2 if each.client in ("c3", "c6") else 1))
            cut_short += len(x) < len(CLIENTS[each.client][0])
        mean = np.average(updates, axis=0, weights=[each.weight for each in seen])
        np.testing.assert_allclose(toy.flat(state), w - mean, rtol=1e-4, atol=1e-5)
        assert metrics["clients"]["dropped"] == metrics["client_work"]["dropouts"] == 7 - len(seen)
        dropped += 7 - len(seen)
    assert dropped and cut_short
    assert [metrics["client_work"][k] for k in ("flipped_labels", "scaled_updates")] == [3, 2]
    with pytest.raises(ValueError, match=r"Client #1 has no id.*with_client_id"):
        process.next(state, [toy.datasets()[0], toy.batches(*CLIENTS["c0"])])


@pytest.mark.parametrize(
    "algorithm",
    [
        algorithms.mime(build_sgdm(RATE, 0.5), None, MeanFactory()),
        algorithms.fed_buff(build_sgdm(RATE), None, MeanFactory(), concurrency=9),
    ],
    ids=["with a survey", "with inputs of its own"],
)
def test_flipped_labels_are_like_flipped_data(algorithm):
    flipped = {name: (x, 1 - y if name == "c3" else y) for name, (x, y) in CLIENTS.items()}
    faulty = conditions.with_flipped_labels(algorithm, ["c3"], 2)
    found, expected = (
        toy.run(learning.build_process(toy.model_fn, each, seed=0), toy.datasets(data), 3)[0]
        for each, data in ((faulty, CLIENTS), (algorithm, flipped))
    )
    np.testing.assert_allclose(toy.flat(found), toy.flat(expected), rtol=1e-5)


def test_centralized_training_goes_without_what_did_not_arrive():
    def rows(algorithm):
        process = learning.build_process(toy.model_fn, algorithm, seed=0)
        return toy.run(process, toy.datasets())[1]["client_work"]["train"]["num_examples"]

    pooled, federated = (
        rows(conditions.with_dropouts(each, 0.5))
        for each in (algorithms.centralized(build_sgdm(RATE)), FED_AVG)
    )
    assert 0 < pooled == federated < sum(toy.SIZES)


def test_bad_conditions_are_refused():
    with pytest.raises(ValueError, match=r"dropouts .* found 20"):
        conditions.with_dropouts(FED_AVG, 20)
    with pytest.raises(ValueError, match=r"scaled_updates .* found -0\.1"):
        conditions.with_scaled_updates(FED_AVG, -0.1)
    with pytest.raises(TypeError, match="list of client ids"):
        conditions.with_scaled_updates(FED_AVG, "c0")
    with pytest.raises(ValueError, match="Centralized"):
        conditions.with_flipped_labels(algorithms.centralized(build_sgdm()), 0.1, 2)
