"""Runs a case under a `tff` module, real or ours, and returns everything that can be compared."""

from collections.abc import Mapping

import keras
import numpy as np

from . import aggregator_cases, algorithm_cases, cases
from .compare import Observation

CASES = cases.CASES | algorithm_cases.CASES | aggregator_cases.CASES
NAMES = [*CASES, "sampling"]
_CLIENTS = ("a", "b", "c")


def observe(tff, name):
    """A mapping from a path, such as `round 2/client_work/train/loss`, to its `Observation`."""
    keras.utils.set_random_seed(0)
    if name == "sampling":
        return dict(_leaves("sampling", _samples(tff)))
    return dict(_run(tff, CASES[name]))


def tolerance(name):
    return CASES[name].tolerance if name in CASES else 0.0


def _run(tff, case):
    problem = case.problem(tff)
    model = problem.model_fn()
    own_weights = tff.learning.models.ModelWeights.from_model(model).convert_variables_to_arrays()
    if case.seeded_model:
        yield from _leaves("initial weights", own_weights.trainable)
    start = weights = own_weights._replace(trainable=_seeded(own_weights.trainable, case))

    if not case.rounds_only:
        for client in _CLIENTS:
            yield from _leaves(f"train batches/{client}", list(problem.train_batches(client)))
        yield from _leaves("eval batches", list(problem.eval_batches("a")))
        start.assign_weights_to(model)
        outputs = [model.forward_pass(b, training=False) for b in problem.train_batches("a")]
        yield from _leaves("forward", [output._asdict() for output in outputs])

    if case.algorithm is not None:
        process = case.algorithm(tff, problem.model_fn)
        state = process.set_model_weights(process.initialize(), start)
        for number, cohort in enumerate(case.cohorts, start=1):
            state, metrics = process.next(state, [problem.train_batches(c) for c in cohort])
            yield from _leaves(f"round {number}", metrics)
        weights = process.get_model_weights(state)
        for index, (old, new) in enumerate(zip(start.trainable, weights.trainable, strict=True)):
            yield f"weight change/{index}", Observation.of_change(old, new)

    if not case.rounds_only:
        evaluation = tff.learning.algorithms.build_fed_eval(problem.model_fn)
        state = evaluation.set_model_weights(evaluation.initialize(), weights)
        for number, cohort in enumerate((_CLIENTS[:2], _CLIENTS[2:]), start=1):
            state, metrics = evaluation.next(state, [problem.eval_batches(c) for c in cohort])
            yield from _leaves(f"evaluation {number}", metrics)


def _seeded(weights, case):
    """Kernels of variance `1 / fan_in`, and vectors made from the model's own 0s and 1s."""
    rng = np.random.RandomState(0)

    def seeded(weight):
        noise = rng.uniform(-1, 1, weight.shape)
        if weight.ndim == 1:
            return case.vectors(weight, noise)
        return case.kernel_scale * np.sqrt(3 / np.prod(weight.shape[:-1])) * noise

    return [seeded(weight).astype(np.float32) for weight in weights]


def _samples(tff):
    samples = {}
    for replace, seed in ((False, 0), (False, 12345), (True, 1)):
        sample = tff.simulation.build_uniform_sampling_fn(range(100, 120), replace, seed)
        samples[f"seed {seed}"] = np.array([sample(number, 7) for number in (0, 1, 2, 10**6)])
    data = tff.simulation.datasets.TestClientData({f"c{i}": {"i": [i]} for i in range(20)})
    datasets = tff.simulation.baselines.BaselineTaskDatasets(data, data)
    for replace in (False, True):
        clients = datasets.sample_train_clients(7, replace, random_seed=3)
        samples[f"replace {replace}"] = np.array([next(iter(c))["i"].numpy() for c in clients])
    return samples


def _leaves(path, value):
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(f"{path}/{key}", item)
    else:
        yield path, Observation.of(value)
