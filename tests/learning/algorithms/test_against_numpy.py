"""Each algorithm against a few lines of NumPy written from its paper."""

import numpy as np
import pytest

from fedsuite import learning
from fedsuite.learning import algorithms
from fedsuite.learning.aggregators import MeanFactory
from fedsuite.learning.optimizers import build_adam, build_sgdm, schedule_learning_rate
from support import toy

RATE = 0.05
CLIENTS = toy.arrays()
COHORTS = [["c0", "c1", "c3"], ["c3", "c2", "c6"], ["c6", "c0", "c4", "c5"], ["c1", "c3"]]
OPTIONS = {"seed": 0, "devices": "cpu:1"}


def datasets(cohort):
    return toy.datasets({name: CLIENTS[name] for name in cohort})


def by_rows(values, cohort):
    return np.average(values, axis=0, weights=[len(CLIENTS[name][0]) for name in cohort])


def train(w, name, direction=lambda w, batch: toy.gradient(w, *batch), rate=RATE):
    for batch in toy.batches(*CLIENTS[name]):
        w = w - rate * direction(w, batch)
    return w


def check(process, numpy_round):
    """Returns the last state, and every round's `client_work` metrics."""
    state, reported = process.initialize(), []
    w = toy.flat(state)
    for number, cohort in enumerate(COHORTS):
        w = numpy_round(w, cohort, number)
        state, metrics = process.next(state, datasets(cohort))
        reported.append(metrics["client_work"])
        np.testing.assert_allclose(toy.flat(state), w, rtol=1e-4, atol=1e-5)
    return state, reported


def test_client_and_server_schedules():
    process = learning.build_weighted_fed_avg_with_optimizer_schedule(
        toy.model_fn,
        lambda r: 0.04 if r < 2 else 0.01,
        lambda rate: build_sgdm(2 * rate),
        schedule_learning_rate(build_sgdm(), lambda r: 1.0 if r < 1 else 0.5),
        **OPTIONS,
    )

    def numpy_round(w, cohort, r):
        ends = [train(w, name, rate=0.08 if r < 2 else 0.02) for name in cohort]
        return w - (1 if r < 1 else 0.5) * (w - by_rows(ends, cohort))

    _, reported = check(process, numpy_round)
    assert [m["client_learning_rate"] for m in reported] == pytest.approx([0.04, 0.04, 0.01, 0.01])


def test_fed_sgd():
    def numpy_round(w, cohort, r):
        return w - 0.1 * by_rows([toy.gradient(w, *CLIENTS[name]) for name in cohort], cohort)

    check(learning.build_fed_sgd(toy.model_fn, **OPTIONS), numpy_round)


def test_fed_prox_pulls_towards_the_server():
    def numpy_round(x, cohort, r):
        ends = [train(x, k, lambda w, b: toy.gradient(w, *b) + 2 * (w - x)) for k in cohort]
        return by_rows(ends, cohort)

    process = learning.build_weighted_fed_prox(toy.model_fn, 2.0, build_sgdm(RATE), **OPTIONS)
    check(process, numpy_round)


@pytest.mark.parametrize("momentum", [0.0, 0.9])
def test_fed_nova(momentum):
    def local(x, name):
        w, m, a, coefficient = x, 0, 0, 0
        for batch in toy.batches(*CLIENTS[name]):
            m, coefficient = momentum * m + toy.gradient(w, *batch), momentum * coefficient + 1
            w, a = w - RATE * m, a + coefficient
        return (x - w) / a, a

    def numpy_round(x, cohort, r):
        directions, steps = zip(*(local(x, name) for name in cohort), strict=True)
        return x - by_rows(steps, cohort) * by_rows(directions, cohort)

    check(learning.build_fed_nova(toy.model_fn, build_sgdm(RATE, momentum), **OPTIONS), numpy_round)


def test_scaffold_under_a_rate_schedule():
    own, server = dict.fromkeys(CLIENTS, 0), {"c": 0}

    def numpy_round(x, cohort, r):
        c, rate, ends = server["c"], RATE / (1 + r), []
        for k in cohort:
            ends.append(train(x, k, lambda w, b, k=k: toy.gradient(w, *b) - own[k] + c, rate))
            own[k] = own[k] - c + (x - ends[-1]) / (len(toy.batches(*CLIENTS[k])) * rate)
        server["c"] = sum(own.values()) / len(CLIENTS)
        return np.mean(ends, axis=0)

    algorithm = algorithms.scaffold(build_sgdm(), None, MeanFactory(), num_clients=len(CLIENTS))
    algorithm = algorithms.with_client_schedule(algorithm, lambda r: RATE / (1 + int(r)))
    process = learning.build_process(toy.model_fn, algorithm, client_memory_bytes=40, **OPTIONS)
    state, _ = check(process, numpy_round)
    assert (len(state.client_memory), state.client_memory.resident_bytes) == (7, 32)

    state, _ = process.next(state, datasets(["c3"]) * 2 + [toy.empty_client()])
    total = sum(arrays[0] for _, arrays in state.client_memory.items())
    np.testing.assert_allclose(state.client_work["control"][0], total / len(CLIENTS), atol=1e-5)


@pytest.mark.parametrize("lite", [True, False])
def test_mime_with_momentum(lite):
    server = {"m": 0}

    def numpy_round(x, cohort, r):
        c = by_rows([toy.gradient(x, *CLIENTS[name]) for name in cohort], cohort)

        def direction(w, batch):
            correction = 0 if lite else c - toy.gradient(x, *batch)
            return 0.5 * server["m"] + toy.gradient(w, *batch) + correction

        ends = [train(x, name, direction) for name in cohort]
        server["m"] = 0.5 * server["m"] + c
        return by_rows(ends, cohort)

    build = learning.build_weighted_mime_lite if lite else learning.build_mime
    _, reported = check(build(toy.model_fn, build_sgdm(RATE, 0.5), **OPTIONS), numpy_round)
    assert reported[-1]["train"]["num_examples"] == 4 + 14


def test_q_fed_avg():
    q, lipschitz = 2.5, 1 / RATE

    def numpy_round(w, cohort, r):
        deltas, hs = [], []
        for name in cohort:
            loss, dw = toy.loss(w, *CLIENTS[name]), lipschitz * (w - train(w, name))
            deltas.append(loss**q * dw)
            hs.append(q * loss ** (q - 1) * dw @ dw + lipschitz * loss**q)
        return w - sum(deltas) / sum(hs)

    check(learning.build_q_fed_avg(toy.model_fn, build_sgdm(RATE), q=q, **OPTIONS), numpy_round)


def test_fed_buff_follows_its_clock_and_keeps_only_the_models_in_flight():
    durations = np.random.default_rng(0).exponential(size=100)
    drawn = [1.0] * 5  # Building the process plans one trial round.
    process = learning.build_fed_buff(
        toy.model_fn, build_sgdm(RATE), concurrency=5, duration=lambda rng: drawn.pop(), **OPTIONS
    )
    drawn[:] = durations[::-1]
    # Equal data, since the order of arrival within a buffer is drawn at random.
    cohort = toy.datasets(dict.fromkeys("ab", CLIENTS["c0"]))
    state = process.initialize()
    models, flying, clock, upcoming, stalest = [toy.flat(state)], [], 0, iter(durations), 0
    for now in range(12):
        buffer, staleness = [], []
        for _ in cohort:
            flying += [(clock + next(upcoming), now) for _ in range(5 - len(flying))]
            flying.sort()
            clock, version = flying.pop(0)
            staleness.append(now - version)
            buffer.append(
                (models[version] - train(models[version], "c0")) / (1 + now - version) ** 0.5
            )
        models.append(models[-1] - np.mean(buffer, axis=0))
        state, metrics = process.next(state, cohort)
        np.testing.assert_allclose(toy.flat(state), models[-1], rtol=1e-4, atol=1e-5)
        reported = [metrics["client_work"][k] for k in ("clock", "mean_staleness", "max_staleness")]
        assert reported == pytest.approx([clock, np.mean(staleness), max(staleness)])
        assert set(state.distributor.models) == {str(version) for _, version in flying}
        stalest = max(stalest, *staleness)
    assert stalest >= 3


def test_centralized_keeps_its_optimizer_state_and_mixes_the_clients():
    process = learning.build_centralized(toy.model_fn, build_adam(0.1), **OPTIONS)
    small = toy.arrays([1, 2, 1])  # One batch between them, so its order does not matter.
    x, y = map(np.concatenate, zip(*small.values(), strict=True))
    state, m, v = process.initialize(), 0, 0
    w = toy.flat(state)
    for t in range(1, 5):
        g = toy.gradient(w, x, y)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        w = w - 0.1 * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * m / (np.sqrt(v) + 1e-7)
        state, metrics = process.next(state, toy.datasets(small))
        np.testing.assert_allclose(toy.flat(state), w, rtol=1e-4, atol=1e-5)
    assert metrics["client_work"]["train"]["num_batches"] == 1
    assert metrics["bytes"] == {"up": 0, "down": 0}

    frozen = process.set_hparams(state, {"client_work": {"learning_rate": 0.0}})
    x, y = map(np.concatenate, zip(*CLIENTS.values(), strict=True))
    for cohort in (toy.datasets(), [toy.batches(*pair) for pair in CLIENTS.values()]):
        train = process.next(frozen, cohort).metrics["client_work"]["train"]
        assert train["num_examples"] == len(x)
        assert train["loss"] == pytest.approx(toy.loss(toy.flat(state), x, y), rel=1e-5)
