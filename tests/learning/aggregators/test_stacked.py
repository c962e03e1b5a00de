import itertools

import numpy as np
import pytest

from fedsuite.learning import aggregators as agg
from support.aggregation import aggregate, random_rows

ALL = [agg.coordinate_median, agg.trimmed_mean, agg.geometric_median, agg.krum, agg.multi_krum]


@pytest.mark.parametrize(("count", "size"), [(1, 11), (2, 11), (7, 11), (10, 60_001)])
def test_coordinate_median(count, size):
    rows = random_rows(count, size)
    value = aggregate(agg.coordinate_median(), rows).value
    np.testing.assert_allclose(value, np.median(rows, 0), atol=1e-6)


@pytest.mark.parametrize(
    ("fraction", "count", "cut"),
    [(0, 5, 0), (0.2, 4, 0), (0.2, 11, 2), (0.29, 100, 29), (0.5, 6, 2)],
)
def test_trimmed_mean(fraction, count, cut):
    rows = random_rows(count)
    expected = np.sort(rows, 0)[cut : count - cut].mean(0)
    np.testing.assert_allclose(
        aggregate(agg.trimmed_mean(fraction), rows).value, expected, atol=1e-6
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_geometric_median_matches_weiszfeld_from_the_mean(weighted):
    rows, weights = random_rows(8, 40_000).astype(np.float64) + 5, np.arange(3, 11)
    z = rows.mean(0)
    for _ in range(100):
        z = np.average(rows, 0, (weights if weighted else 1) / np.linalg.norm(rows - z, axis=1))
    value = aggregate(agg.geometric_median(weighted=weighted), rows, weights).value
    np.testing.assert_allclose(value, z, atol=1e-4)


def test_the_geometric_median_can_be_an_update_and_leaves_a_zero_update_behind():
    rows = np.array([[0, 0, 0], [4, 4, 4], [5, 5, 5], [6, 6, 6], [90, 90, 90]])
    np.testing.assert_allclose(aggregate(agg.geometric_median(), rows).value, 5, atol=1e-4)


@pytest.mark.parametrize(
    ("aggregator", "count", "faulty", "selected"),
    [
        (agg.krum(2), 10, 2, 1),
        (agg.krum(), 12, 4, 1),
        (agg.multi_krum(2), 10, 2, 8),
        (agg.multi_krum(1, 3), 10, 1, 3),
        (agg.multi_krum(5, 20), 7, 2, 5),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_krum(aggregator, count, faulty, selected, seed):
    rows = np.random.default_rng(seed).normal(1000, 1, (count, 5)).astype(np.float32)
    scores = [sum(sorted(((rows - row) ** 2).sum(1))[1 : count - faulty - 1]) for row in rows]
    expected = rows[np.argsort(scores)[:selected]].mean(0)
    np.testing.assert_allclose(aggregate(aggregator, rows).value, expected, atol=1e-3)


@pytest.mark.parametrize("build", ALL)
@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_small_cohorts_give_one_result_within_their_range_in_any_order(build, count):
    rows = random_rows(count)
    first = aggregate(build(), rows).value
    assert np.all((rows.min(0) - 1e-6 <= first) & (first <= rows.max(0) + 1e-6))
    for order in itertools.permutations(rows):
        np.testing.assert_allclose(aggregate(build(), order).value, first, atol=1e-5)


@pytest.mark.parametrize("build", ALL)
def test_clients_without_data_are_left_out(build):
    rows, nothing = random_rows(6) + 3, np.zeros((7, 11))
    result = aggregate(build(), np.r_[nothing, rows], has_data=[0] * 7 + [1] * 6)
    np.testing.assert_allclose(result.value, aggregate(build(), rows).value, atol=1e-6)
    assert not aggregate(build(), nothing, has_data=[0] * 7).value.any()


@pytest.mark.parametrize("build", ALL)
@pytest.mark.parametrize("scale", [-1e3, 1e36])
def test_a_fifth_of_the_cohort_cannot_move_the_result_far(build, scale):
    rows = np.random.default_rng(0).normal(1, 0.01, (10, 11))
    rows[:2] *= scale
    weights = [1e6] * 2 + [1] * 8
    np.testing.assert_allclose(aggregate(build(), rows, weights).value, 1, atol=0.05)
