import numpy as np
import pytest
import scipy.linalg
import tensorflow as tf

from fedsuite.engine import derive_seed, fold_seed, random_uniform
from fedsuite.learning import aggregators as agg
from support.aggregation import aggregate, random_rows, specs


@pytest.mark.parametrize(("size", "length"), [(2, 2), (7, 8), (400, 512), (2500, 1024)])
def test_quantization_matches_a_dense_hadamard_matrix(size, length):
    rows, weights, sent = random_rows(3, size), [1, 2, 5], []
    coins = random_uniform([length], tf.constant(derive_seed(0))).numpy()
    rotation = np.where(coins < 0.5, -1, 1)[:, None] * scipy.linalg.hadamard(length) / length**0.5
    for number, row in enumerate(rows):
        z = np.pad(row, (0, -size % length)).reshape(-1, length) @ rotation
        low, step = z.min(1, keepdims=True), np.ptp(z, 1, keepdims=True) / 7
        chance = random_uniform(z.shape, fold_seed(tf.constant(derive_seed(0, number)), 1)).numpy()
        below, part = np.divmod((z - low) / step, 1)
        sent.append(low + step * (below + (1 - chance <= part)))
    expected = (np.average(sent, 0, weights) @ rotation.T).ravel()[:size]
    value = aggregate(agg.stochastic_quantization(3), rows, weights).value
    np.testing.assert_allclose(value, expected, atol=1e-5)


@pytest.mark.parametrize("rotate", [False, True])
def test_quantization_is_unbiased(rotate):
    (row,), quantizer = random_rows(1, 64), agg.stochastic_quantization(1, rotate=rotate)
    one, many = (aggregate(quantizer, [row] * count).value - row for count in (1, 100))
    assert np.linalg.norm(many) / np.linalg.norm(one) == pytest.approx(0.1, abs=0.04)


def test_the_rotation_lowers_the_error_of_an_uneven_update():
    (row,) = random_rows(1, 1024)
    row[0] *= 1000
    plain, rotated = (
        np.linalg.norm(aggregate(agg.stochastic_quantization(4, rotate=r), [row]).value - row)
        for r in (False, True)
    )
    assert rotated < plain / 2


def test_top_k_sends_later_what_it_held_back():
    memory, result, weights = np.zeros((3, 20)), None, [1, 2, 5]
    for number in range(4):
        rows = random_rows(3, 20, seed=number)
        memory += rows
        sent = memory * (np.abs(memory) >= np.sort(np.abs(memory))[:, [-5]])
        memory -= sent
        result = aggregate(agg.top_k(0.25), rows, weights, after=result)
        np.testing.assert_allclose(result.value, np.average(sent, 0, weights), atol=1e-5)
    idle = aggregate(agg.top_k(0.25), np.zeros((3, 20)), after=result, has_data=[0, 0, 0])
    np.testing.assert_allclose([own for own, _ in idle.memories], memory, atol=1e-5)


@pytest.mark.parametrize("spread", [1e-6, 1e-2, 1e3])
@pytest.mark.parametrize("count", [1, 300, 1000])
def test_top_k_tells_apart_close_entries_and_takes_the_first_of_equal_ones(spread, count):
    rng = np.random.default_rng(0)
    row = (rng.normal(1, spread, 1000) * rng.choice([-1, 0, 1], 1000)).astype(np.float32)
    expected = row.copy()
    expected[np.argsort(-np.abs(row), kind="stable")[count:]] = 0
    np.testing.assert_array_equal(aggregate(agg.top_k(count / 1000), [row]).value, expected)


def test_top_k_sends_no_more_than_k_equal_entries_and_can_do_without_memory():
    result = aggregate(agg.top_k(0.25, error_feedback=False), np.ones((1, 20)))
    assert np.count_nonzero(result.value) == 5 and not tf.nest.flatten(result.memories)


@pytest.mark.parametrize(("modulus_bits", "wraps"), [(6, True), (9, False), (62, False)])
def test_the_secure_sum_is_modular_arithmetic_on_weighted_updates(modulus_bits, wraps):
    rows, weights, modulus = random_rows(8, 30), np.arange(1, 9), 2**modulus_bits
    weighted, total = rows * weights[:, None], 0
    for row in np.rint(weighted.clip(-9, 9) * 31 / 9).astype(np.int64):
        total = (total + row % modulus) % modulus
    expected = np.where(total < modulus // 2, total, total - modulus) * 9 / 31 / weights.sum()
    secure = agg.simulated_secure_sum(9.0, bits=6, modulus_bits=modulus_bits)
    value, metrics, *_ = aggregate(secure, rows, weights)
    np.testing.assert_allclose(value, expected, atol=1e-6)
    assert metrics["secure_upper_clipped_count"] == np.sum(weighted.max(1) > 9)
    assert metrics["secure_lower_clipped_count"] == np.sum(weighted.min(1) < -9)
    assert bool(metrics["secure_wrapped_entries"]) == wraps


@pytest.mark.parametrize(
    ("aggregator", "expected"),
    [
        (agg.robust_aggregator(), 4 * 2000),
        (agg.krum(), 4 * 2000),
        (agg.stochastic_quantization(2), 2 * (1024 * 2 / 8 + 8)),
        (agg.clipping_factory(1.0, agg.top_k(0.02)), 40 * (32 + 11) / 8),
        (agg.top_k(0.5, agg.coordinate_median()), 1000 * 4 + 2000 / 8),
        (agg.simulated_secure_sum(1.0, bits=12, modulus_bits=20), 2000 * 20 / 8),
    ],
)
def test_wire_bytes(aggregator, expected):
    assert aggregator.wire_bytes(specs(2000)) == expected
