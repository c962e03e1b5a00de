import math

import numpy as np
import pytest
import tensorflow as tf

from fedsuite.simulation import Experiment, process_catalog

# Reddi et al.: rounds, clients, batch; then log10 of client rate / server rate / tau.
PUBLISHED = """
cifar100_image        4000 10  20  -1/-1/-2      -1.5/0/-1     -1.5/0     -1/0.5
emnist_autoencoder    3000 10  20  1.5/-1.5/-3   1/-1.5/-3     0.5/0      1/0
emnist_character      1500 10  20  -1.5/-1/-2    -1.5/-2.5/-4  -1.5/-0.5  -1/0
shakespeare_character 1200 10   4  0/-0.5/-1     0/-2/-3       0/-0.5     0/0
stackoverflow_word    1500 50  16  -0.5/-1.5/-4  -0.5/-2/-5    -0.5/0     -0.5/0
stackoverflow_tag     1500 10 100  2/1/-2        2/-0.5/-5     2/0        2/0
"""
COLUMNS = {"fed_adagrad": 0, "fed_adam": 1, "fed_yogi": 1, "fed_avgm": 2, "fed_avg": 3}


@pytest.mark.parametrize("variant", COLUMNS)
@pytest.mark.parametrize("line", PUBLISHED.strip().splitlines(), ids=lambda line: line.split()[0])
def test_adaptive_presets_are_the_published_table(line, variant):
    task, *cells = line.split()
    e = Experiment(preset=f"adaptive/{variant}", task=task).resolved()
    assert [e.total_rounds, e.clients_per_round, e.client_batch_size] == list(map(int, cells[:3]))
    rates = filter(None, [e.client_learning_rate, e.server_learning_rate, e.server_epsilon])
    exponents = list(map(float, cells[3 + COLUMNS[variant]].split("/")))
    assert list(map(math.log10, rates)) == pytest.approx(exponents)
    assert (e.algorithm, e.client_optimizer, e.client_epochs_per_round) == ("fed_avg", "sgd", 1)
    by_tokens = task in ("shakespeare_character", "stackoverflow_word")
    assert e.client_weighting == ("num_tokens" if by_tokens else "num_examples")
    assert e.max_elements_per_client == (1000 if "stackoverflow" in task else None)
    assert bool(e.distort_images) == (task == "cifar100_image")
    assert e.model == {"cifar100_image": "resnet18", "emnist_character": "cnn_dropout"}.get(task)
    assert not e.only_digits and e.resolved() == e


@pytest.mark.parametrize("variant", COLUMNS)
def test_server_optimizers_step_as_in_the_authors_code(variant):
    e = Experiment(preset=f"adaptive/{variant}").resolved()
    optimizer = process_catalog._optimizer(e, "server")
    state, weight = optimizer.initialize(tf.TensorSpec([2])), tf.zeros(2)
    expected = m = v = np.zeros(2)
    for t, g in enumerate(np.array([[1e-3, -0.2], [2e-3, 0.1], [1e-5, 0.001]]), 1):
        state, weight = optimizer.next(state, weight, tf.constant(g, tf.float32))
        if variant in ("fed_avg", "fed_avgm"):
            step = m = g + m * 0.9 * (variant == "fed_avgm")
        elif variant == "fed_adagrad":
            v = v + g**2
            step = g / (v**0.5 + e.server_epsilon)
        else:
            m = 0.9 * m + 0.1 * g
            v = v + 0.001 * (g**2 - v if variant == "fed_adam" else np.sign(g**2 - v) * g**2)
            step = (1 - 0.999**t) ** 0.5 / (1 - 0.9**t) * m / (v**0.5 + e.server_epsilon)
        expected = expected - e.server_learning_rate * step
    np.testing.assert_allclose(weight, expected, rtol=1e-3)


def test_fedprox_presets_are_the_papers_runs():
    avg, prox = (
        Experiment(preset=f"fedprox/{name}", straggler_share=0.5).resolved()
        for name in ("fed_avg", "fed_prox")
    )
    for e in (avg, prox):
        assert (e.task, e.model, e.num_clients) == ("tabular", "logistic", 30)
        assert (e.synthetic_alpha, e.synthetic_beta, e.client_learning_rate) == (1, 1, 0.01)
        assert (e.total_rounds, e.clients_per_round) == (200, 10)
        assert (e.client_epochs_per_round, e.client_batch_size) == (20, 10)
    assert (avg.algorithm, avg.drop_stragglers) == ("fed_avg", True)
    assert (prox.algorithm, prox.proximal_strength, prox.drop_stragglers) == ("fed_prox", 1, False)


@pytest.mark.parametrize(
    ("preset", "given", "expected"),
    [
        ("adaptive/fed_adam", {"total_rounds": 5}, {"total_rounds": 5, "server_epsilon": 1e-4}),
        ("adaptive/fed_avgm", {"server_optimizer": "adam"}, {"server_momentum": None}),
        ("fedprox/fed_prox", {"proximal_strength": 0.0}, {"proximal_strength": 0}),
        ("fedprox/fed_prox", {"algorithm": "fed_avg"}, {"proximal_strength": None}),
        ("fedprox/fed_avg", {}, {"drop_stragglers": None}),
    ],
)
def test_other_settings_override_a_preset_and_drop_what_no_longer_applies(preset, given, expected):
    assert expected.items() <= Experiment(preset=preset, **given).resolved().settings().items()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "adaptive/fedyogi"}, "Did you mean adaptive/fed_yogi"),
        ({"preset": "adaptive/fed_yogi", "task": "tabular"}, "not for the task tabular"),
    ],
)
def test_presets_that_do_not_exist_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Experiment(**settings).resolved()


def test_a_models_own_rate_gives_way_to_a_preset_and_to_a_flag():
    def rate(**given):
        return Experiment(model="2nn", **given).resolved().client_learning_rate

    assert (rate(), rate(preset="adaptive/fed_avg"), rate(client_learning_rate=2)) == (0.03, 0.1, 2)
