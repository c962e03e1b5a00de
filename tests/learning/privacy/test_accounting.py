import math

import dp_accounting as dp
import numpy as np
import pytest
import scipy.optimize
import scipy.stats

from fedsuite.learning.privacy import Accountant, Sampling, noise_multiplier_for

ORDERS = np.array(dp.rdp.RdpAccountant().orders)
POISSON, UNIFORM, EPOCHS = (Sampling(kind, 1000, 90) for kind in ("poisson", "uniform", "epochs"))


def from_library(event, rounds, delta, relation="ADD_OR_REMOVE_ONE"):
    accountant = dp.rdp.RdpAccountant(neighboring_relation=dp.NeighboringRelation[relation])
    return accountant.compose(event, rounds).get_epsilon(delta)


def of_gaussians(count, noise, delta=1e-5):
    """Rényi DP of the Gaussian mechanism (Mironov, 2017), converted as in Balle et al. (2020)."""
    renyi = count * ORDERS / (2 * noise**2)
    return np.min(renyi + np.log(1 - 1 / ORDERS) - np.log(delta * ORDERS) / (ORDERS - 1))


def exactly(shift, delta=1e-5):
    """The least epsilon of unit normal noise on a sum that can move by `shift` (Balle and Wang)."""

    def excess(epsilon):
        upper, lower = scipy.stats.norm.cdf(np.array([1, -1]) * shift / 2 - epsilon / shift)
        return upper - math.exp(epsilon) * lower - delta

    return scipy.optimize.brentq(excess, 0, 500)


def test_poisson_sampling():
    event = dp.PoissonSampledDpEvent(0.09, dp.GaussianDpEvent(1.3))
    assert Accountant(1.3, POISSON, 1e-6).epsilon(70) == pytest.approx(
        from_library(event, 70, 1e-6)
    )


def test_uniform_sampling_doubles_the_sensitivity():
    event = dp.SampledWithoutReplacementDpEvent(1000, 90, dp.GaussianDpEvent(1.5))
    expected = from_library(event, 70, 1e-5, "REPLACE_ONE")
    assert Accountant(3.0, UNIFORM).epsilon(70) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("sampling", "clips"),
    [(None, 1), (Sampling("poisson", 9, 9), 1), (Sampling("uniform", 9, 9), 2)],
)
def test_without_amplification_epsilon_is_just_above_the_exact_one(sampling, clips):
    epsilon, exact = Accountant(4.0, sampling).epsilon(16), exactly(clips * 16**0.5 / 4)
    assert epsilon == pytest.approx(of_gaussians(16, 4.0 / clips))
    assert exact < epsilon < 1.15 * exact


@pytest.mark.parametrize(
    ("sampling", "tree", "rounds", "nodes"),
    [
        (None, True, 1, 1),
        (None, True, 7, 3),
        (None, True, 8, 4),
        (EPOCHS, True, 11, 4),
        (EPOCHS, True, 25, 4 + 4 + 2),
        (EPOCHS, False, 22, 2),
        (EPOCHS, False, 23, 3),
    ],
)
def test_a_client_is_charged_for_each_noisy_sum_it_can_be_in(sampling, tree, rounds, nodes):
    epsilon = Accountant(2.0, sampling, tree=tree).epsilon(rounds)
    assert epsilon == pytest.approx(of_gaussians(nodes, 2.0))


def test_edge_cases_and_the_default_delta():
    assert Accountant(0.0, UNIFORM).epsilon(1) == math.inf
    assert Accountant(1.0, UNIFORM).epsilon(0) == 0
    assert Accountant(1.0, Sampling("poisson", 10**6, 10)).delta == pytest.approx(10**-6.6)


@pytest.mark.parametrize(("sampling", "tree"), [(None, False), (POISSON, False), (EPOCHS, True)])
def test_the_solver_finds_the_least_noise(sampling, tree, caplog):
    noise = noise_multiplier_for(3.0, 50, sampling, 1e-6, tree=tree)
    assert 2.995 < Accountant(noise, sampling, 1e-6, tree).epsilon(50) <= 3
    assert not caplog.text


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: noise_multiplier_for(1e9, 5), "less extreme target"),
        (lambda: noise_multiplier_for(0.0, 5), "`target_epsilon`"),
        (lambda: Accountant(math.nan), "`noise_multiplier`"),
        (lambda: Accountant(1.0, None, 1.0), "`target_delta`"),
        (lambda: Accountant(1.0, POISSON, tree=True), "once in each tree"),
        (lambda: Sampling("shuffle", 5, 2), "one of"),
        (lambda: Sampling("poisson", 5, 6), "6 clients from population of size 5"),
        (lambda: Sampling("uniform", 5, 2.5), "whole number"),
    ],
)
def test_bad_arguments_are_named(build, reason):
    with pytest.raises(ValueError, match=reason):
        build()
