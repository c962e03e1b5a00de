from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats

from fedsuite.learning.privacy import Accountant, Curator, Sampling
from fedsuite.simulation import build_uniform_sampling_fn, draw_cohort, next_cohort

KINDS = ["uniform", "poisson", "epochs"]


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("ids", [list("abcdefghij"), range(100, 140), np.arange(9)])
def test_uniform_sampling_fn_follows_its_formula(ids, replace):
    modulus = 2**31 - 1
    start = np.random.RandomState(7).randint(1, modulus - 1)
    sample = build_uniform_sampling_fn(ids, replace, random_seed=7)
    for round_num in (3, 0, 1, 10**6, 3):
        generator = np.random.RandomState(pow(16807, round_num, modulus) * start % modulus)
        assert sample(round_num, 6) == generator.choice(ids, size=6, replace=replace).tolist()


def test_uniform_sampling_fn_refuses_too_large_a_cohort():
    with pytest.raises(ValueError, match="Failed to sample 4 clients from population of size 3"):
        build_uniform_sampling_fn(range(3))(1, 4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_cohort_depends_on_every_word_of_the_key_and_the_round_alone(kind):
    sampling = Sampling(kind, 350_000, 50)
    calls = [([1, 2], 1), ([1, 2], 2), ([1, 3], 1), ([0, 2], 1), (1, 1), ([1, 2], 7001)]
    cohorts = [tuple(draw_cohort(sampling, np.array(key), number)) for key, number in calls * 2]
    assert cohorts[:6] == cohorts[6:] and len(set(cohorts)) == 6
    assert all(len(set(cohort)) == len(cohort) for cohort in cohorts)


@pytest.mark.parametrize(
    ("kind", "both"), [("poisson", 0.25**2), ("uniform", 0.25 * 2 / 11), ("epochs", 0.25 * 2 / 11)]
)
def test_clients_and_pairs_are_drawn_at_the_stated_rates(kind, both):
    sampling = Sampling(kind, 12, 3)
    drawn = np.array([np.bincount(draw_cohort(sampling, 0, r), None, 12) for r in range(1, 4001)])
    expected = np.where(np.eye(12), 0.25, both)
    np.testing.assert_allclose(drawn.T @ drawn / 4000, expected, atol=0.02)
    sizes = scipy.stats.binom.pmf(range(13), 12, 0.25) if kind == "poisson" else np.eye(13)[3]
    np.testing.assert_allclose(np.bincount(drawn.sum(1), None, 13) / 4000, sizes, atol=0.02)


def test_an_epoch_takes_no_client_twice():
    cohorts = [draw_cohort(Sampling("epochs", 11, 3), 0, number) for number in range(1, 13)]
    assert [len(set(epoch)) for epoch in np.reshape(cohorts, (4, 9))] == [9] * 4


def test_the_next_cohort_comes_from_the_secret_key_where_there_is_one():
    sampling, ids = Sampling("uniform", 1000, 8), range(1000)
    public = SimpleNamespace(seed=3, round_num=4, privacy=())
    assert next_cohort(sampling, public, ids) == draw_cohort(sampling, 3, 5).tolist()
    ledger = Curator(Accountant(1.0, sampling)).first_ledger()._replace(rounds=4)
    private = SimpleNamespace(seed=3, round_num=4, privacy=ledger)
    expected = draw_cohort(sampling, ledger.sampling_key, 5).tolist()
    assert next_cohort(sampling, private, ids) == expected
    with pytest.raises(ValueError, match="1000 clients, but there are 5 ids"):
        next_cohort(sampling, public, range(5))
