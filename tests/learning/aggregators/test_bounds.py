import math

import numpy as np
import pytest

from fedsuite.learning import aggregators as agg
from support.aggregation import aggregate, random_rows

ROWS, WEIGHTS = random_rows(9), np.arange(1, 10)


def clipped(rows, bound):
    return rows * np.minimum(1, bound / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-30))


def test_clipping_scales_long_updates_before_weighting():
    result = aggregate(agg.clipping_factory(3.0, agg.MeanFactory()), ROWS, WEIGHTS)
    np.testing.assert_allclose(result.value, np.average(clipped(ROWS, 3), 0, WEIGHTS), atol=1e-6)
    assert result.metrics == {
        "clipping": {"mean_value": (), "mean_weight": ()},
        "clipping_norm": 3.0,
        "clipped_count": np.sum(np.linalg.norm(ROWS, axis=1) > 3),
    }


@pytest.mark.parametrize(("order", "bound"), [(1.0, 8.0), (2.0, 3.0), (math.inf, 2.0)])
def test_a_zeroed_client_keeps_its_weight(order, bound):
    kept = np.linalg.norm(ROWS, order, axis=1) <= bound
    result = aggregate(agg.zeroing_factory(bound, agg.MeanFactory(), order), ROWS, WEIGHTS)
    assert 0 < result.metrics["zeroed_count"] == np.sum(~kept) < len(ROWS)
    expected = np.average(ROWS * kept[:, None], 0, WEIGHTS)
    np.testing.assert_allclose(result.value, expected, atol=1e-6)


def test_the_robust_aggregator_adapts_both_bounds():
    zeroing, clipping, result = 10.0, 1.0, None
    for number in range(6):
        rows = random_rows(9, seed=number) * np.array([[1]] * 8 + [[60]])
        result = aggregate(agg.robust_aggregator(), rows, WEIGHTS, after=result)
        largest = np.abs(rows).max(1)
        rows = rows * (largest <= 2 * zeroing + 1)[:, None]
        expected = np.average(clipped(rows, clipping), 0, WEIGHTS)
        np.testing.assert_allclose(result.value, expected, atol=1e-5)
        assert result.metrics["zeroing_norm"] == pytest.approx(2 * zeroing + 1, rel=1e-5)
        assert result.metrics["zeroing"]["clipping_norm"] == pytest.approx(clipping, rel=1e-5)
        zeroing *= 10 ** (0.98 - np.mean(largest <= zeroing))
        clipping *= np.exp(0.2 * (0.8 - np.mean(np.linalg.norm(rows, axis=1) <= clipping)))


def test_clipping_wraps_a_stacking_aggregator():
    result = aggregate(agg.clipping_factory(3.0, agg.coordinate_median()), ROWS)
    np.testing.assert_allclose(result.value, np.median(clipped(ROWS, 3), 0), atol=1e-6)
    assert result.metrics["clipped_count"] == np.sum(np.linalg.norm(ROWS, axis=1) > 3)


def test_an_update_whose_norm_overflows_is_still_bounded():
    result = aggregate(agg.clipping_factory(1.0, agg.MeanFactory()), np.full((1, 5), 1e30))
    assert np.linalg.norm(result.value) <= 1 == result.metrics["clipped_count"]
