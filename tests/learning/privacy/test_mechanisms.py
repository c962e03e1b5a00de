"""The private aggregators and their curator, without a model."""

import numpy as np
import pytest
import scipy.stats

from fedsuite.learning import aggregators as agg
from fedsuite.learning.privacy import Sampling
from fedsuite.learning.privacy.tree import tree_noise
from support.aggregation import aggregate, random_rows

PRIVATE = agg.DifferentiallyPrivateFactory
FIXED = PRIVATE.gaussian_fixed(1.0, 4, 1.0)


def clipped_sum(rows, clip):
    return (rows * np.minimum(1, clip / np.linalg.norm(rows, axis=1, keepdims=True))).sum(0)


def test_a_fixed_clip_ignores_weights_and_the_size_of_the_cohort():
    rows, noise = random_rows(6), random_rows(1, 12, seed=1)[0]
    result = aggregate(PRIVATE.gaussian_fixed(0.7, 10, 3.0), rows, np.arange(6), noise=noise)
    expected = (clipped_sum(rows, 3) + 0.7 * 3 * noise[:-1]) / 10
    np.testing.assert_allclose(result.value, expected, atol=1e-5)
    assert result.metrics == {"dp_query_metrics": (), "dp": ()}


def test_an_adaptive_clip_follows_a_noisy_count():
    aggregator, clip, result = PRIVATE.gaussian_adaptive(0.6, 10, 2.0, 0.7), 2.0, None
    for number in range(4):
        rows = random_rows(8, seed=number)
        noise = np.random.default_rng(number).normal(size=12).astype(np.float32)
        result = aggregate(aggregator, rows, after=result, noise=noise)
        expected = (clipped_sum(rows, clip) + (0.6**-2 - 1) ** -0.5 * clip * noise[:-1]) / 10
        np.testing.assert_allclose(result.value, expected, atol=1e-5)
        count = np.sum((np.linalg.norm(rows, axis=1) <= clip) - 0.5) + 0.5 * noise[-1]
        clip *= np.exp(-0.2 * (count / 10 + 0.5 - 0.7))
        assert result.metrics["dp_query_metrics"]["clip"] == pytest.approx(clip, rel=1e-5)


def test_a_client_without_data_counts_as_absent():
    aggregator, rows, noise = PRIVATE.gaussian_adaptive(0.0, 4), random_rows(3), np.zeros(12, "f4")
    absent = aggregate(aggregator, rows[:2], noise=noise)
    empty = aggregate(aggregator, rows, has_data=[1, 1, 0], noise=noise)
    assert np.array_equal(absent.value, empty.value) and absent.metrics == empty.metrics


@pytest.mark.parametrize("size", [3, 1_200_000])
@pytest.mark.parametrize("scale", [1e-3, 0.1, 7.0, 1e15, 1e25, 3e38, np.nan])
def test_no_update_gets_past_the_clip(size, scale):
    aggregator, noise = PRIVATE.gaussian_fixed(0.0, 1, 0.3), np.zeros(size + 1, "f4")
    for row in (np.ones(size), np.random.default_rng(0).uniform(-1, 1, size)):
        norm = np.linalg.norm(aggregate(aggregator, [row * scale], noise=noise).value)
        assert norm <= 0.3
        if scale < 1e10:
            assert norm == pytest.approx(min(0.3, scale * np.linalg.norm(row)), rel=1e-5)


def draws(curator, rounds, size):
    ledger, noises = curator.first_ledger(), []
    for _ in range(rounds):
        ledger, noise = curator.draw(curator.admit(ledger, []), size)
        noises.append(noise)
    return np.array(noises)


def test_noise_is_standard_normal_and_new_in_each_round():
    noises = draws(PRIVATE.gaussian_fixed(1.0, 4, 1.0, privacy_seed=0).curator, 3, 50_000)
    assert scipy.stats.kstest(noises.ravel(), "norm").pvalue > 0.01
    np.testing.assert_allclose(np.cov(noises), np.eye(3), atol=0.02)


@pytest.mark.parametrize("efficient", [False, True])
def test_tree_noise_is_the_least_squares_estimate_from_independent_nodes(efficient):
    """With unit vectors for noise, each prefix sum shows its coefficient on each draw."""
    units, nodes, prefix = iter(np.eye(32)), np.zeros([0, 0]), 0
    spans = []  # The leaves under each node, in the order of the draws.
    for leaf in range(1, 17):
        nodes, change = tree_noise(nodes, lambda: next(units), leaf, efficient)
        prefix = prefix + change
        widths = [2**h for h in range(5) if leaf % 2**h == 0]
        spans += [range(leaf - width, leaf) for width in widths[0 if efficient else -1 :]]
        covers = np.array([[i in span for i in range(leaf)] for span in spans], float)
        best = np.linalg.pinv(covers).sum(0)
        np.testing.assert_allclose(prefix, np.pad(best, (0, 32 - len(best))), atol=1e-12)


def test_each_epoch_has_a_new_tree():
    tree = PRIVATE.tree_aggregation(1.0, 2, 1.0, None, 0, False, sampling=Sampling("epochs", 7, 2))
    variances = draws(tree.curator, 7, 50_000).cumsum(0).var(1)
    np.testing.assert_allclose(variances, [1, 1, 2, 3, 3, 4, 5], rtol=0.03)


def test_a_client_takes_part_once_in_an_epoch():
    curator = PRIVATE.tree_aggregation(1.0, 2, 1.0, sampling=Sampling("epochs", 6, 2)).curator
    ledger = curator.admit(curator.admit(curator.first_ledger(), "abcd"), "ef")
    for client in "abcdef":
        with pytest.raises(ValueError, match=f"Client {client} has already taken part"):
            curator.admit(ledger, ["g", client])
    assert curator.admit(curator.admit(ledger, "g"), "ag").rounds == 4


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: agg.simulated_secure_sum(1.0, FIXED), "raise their norm"),
        (
            lambda: agg.zeroing_factory(
                agg.PrivateQuantileEstimationProcess.no_noise(1.0, 0.9, 0.2),
                agg.clipping_factory(1.0, FIXED),
            ),
            "without noise",
        ),
        (lambda: agg.wrap(FIXED, lambda *_: None), "without noise"),
        (lambda: agg.dp_aggregator(1.0, 10), "`clipped_count_stddev` above 0.5"),
        (lambda: PRIVATE.gaussian_adaptive(1.0, 100, clipped_count_stddev=0.0), "whole budget"),
        (lambda: PRIVATE.gaussian_fixed(1.0, 4, 1e-30), "`clip` must be"),
        (lambda: PRIVATE.gaussian_fixed(1.0, 0, 1.0), "`clients_per_round`"),
        (lambda: PRIVATE.gaussian_fixed(1.0, 4, 1.0, sampling=Sampling("poisson", 9, 3)), "same"),
    ],
)
def test_what_would_void_the_guarantee_is_refused(build, reason):
    with pytest.raises(ValueError, match=reason):
        build()
