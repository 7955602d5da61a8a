"""The statistics written here agree with examples worked by hand, and with other libraries."""

import math

import numpy as np
import pytest
from scipy import linalg, stats
from sklearn.metrics import precision_score, recall_score, roc_auc_score
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel

from exfilwatch.detector.drift.diagnosis import performance, shifts
from exfilwatch.detector.drift.diagnosis.distances import frechet, mmd, psi
from exfilwatch.detector.drift.diagnosis.result import Label


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_psi_of_a_worked_example():
    # (0.25 - 0.5) ln(0.5) + (0.75 - 0.5) ln(1.5) = 0.25 ln 3
    assert psi(np.array([0.5, 0.5]), np.array([0.25, 0.75])) == pytest.approx(0.25 * math.log(3))


def test_psi_is_the_sum_of_both_kullback_leibler_divergences(rng):
    before, after = rng.dirichlet(np.full(10, 5), 2)
    assert psi(before, after) == pytest.approx(stats.entropy(before, after) + stats.entropy(after, before))


def test_psi_is_finite_when_a_bin_is_empty():
    assert 10 < psi(np.array([1.0, 0]), np.array([0, 1.0])) < 20


def test_mmd_of_a_worked_example():
    # Squared distances: 1 within each, and 4, 9, 9, 16 between; their median is 6.5.
    between = sum(math.exp(-square / 6.5) for square in (4, 9, 9, 16)) / 4
    found = mmd(np.array([[0.0], [1]]), np.array([[3.0], [4]]))
    assert found == pytest.approx(2 * math.exp(-1 / 6.5) - 2 * between)


def test_mmd_agrees_with_scikit_learns_kernel(rng):
    x, y = rng.normal(0, 1, (60, 4)), rng.normal(0.7, 1, (40, 4))
    gamma = 1 / np.median(euclidean_distances(np.vstack([x, y]), squared=True)[np.triu_indices(100, 1)])
    within = sum((rbf_kernel(z, gamma=gamma).sum() - len(z)) / (len(z) * (len(z) - 1)) for z in (x, y))
    assert mmd(x, y) == pytest.approx(within - 2 * rbf_kernel(x, y, gamma=gamma).mean())


def test_frechet_of_a_worked_example():
    # Means 1 and 5, deviations 1 and 2: 4² + 1²
    assert frechet(np.array([[0.0], [1], [2]]), np.array([[3.0], [5], [7]])) == pytest.approx(17)


def test_frechet_agrees_with_scipys_matrix_root(rng):
    x, y = (rng.normal(size=(200, 5)) @ rng.normal(size=(5, 5)) + shift for shift in (0, 1))
    a, b = np.cov(x.T), np.cov(y.T)
    expected = ((x.mean(0) - y.mean(0)) ** 2).sum() + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)
    assert frechet(x, y) == pytest.approx(expected)


@pytest.mark.parametrize("measure", [mmd, frechet])
def test_a_distance_is_symmetric_and_zero_between_equal_samples(measure, rng):
    x, y, constant = rng.normal(size=(50, 3)), rng.normal(1, 1, (70, 3)), np.ones((5, 3))
    assert measure(x, y) == pytest.approx(measure(y, x))
    assert [measure(x, x), measure(constant, constant)] == pytest.approx([0, 0], abs=1e-9)


def test_ks_agrees_with_scipy_and_repeated_queries_add_no_certainty(rng):
    x, y = rng.normal(0, 1, 300), rng.normal(0.2, 1, 200)
    expected = stats.ks_2samp(x, y, method="asymp")
    shift = shifts.numeric("length", x.repeat(5), y.repeat(5), (300, 200), 0)
    assert (shift.effect, shift.p_value) == pytest.approx((expected.statistic, expected.pvalue))
    assert [sum(shift.reference), sum(shift.current)] == pytest.approx([1, 1])


def test_a_few_channels_that_lie_wholly_apart_get_the_exact_p_value():
    x, y = np.arange(2.0), np.arange(5.0, 8)
    exact = stats.ks_2samp(x, y, method="exact").pvalue
    assert shifts.numeric("length", x, y, (2, 3), 0).p_value == pytest.approx(exact)


def test_chi_square_agrees_with_scipy():
    table = [[70, 20, 10], [40, 30, 30]]
    shift = shifts.of_types(*(np.repeat([1, 28, 16], row) for row in table), (100, 100))
    assert shift.bins == ["A", "AAAA", "TXT"]
    assert shift.p_value == pytest.approx(stats.chi2_contingency(table).pvalue)
    assert shift.effect == pytest.approx(stats.contingency.association(table))


def test_performance_agrees_with_scikit_learn(rng):
    truth = rng.random(500) < 0.3
    scores = np.clip(rng.normal(0.35 + 0.3 * truth, 0.2), 0, 1)
    found = performance.overall(performance.timeline_of(list(map(Label, range(500), scores, truth))))
    assert (found.exfil, found.benign) == (truth.sum(), (~truth).sum())
    assert found.precision == pytest.approx(precision_score(truth, scores >= 0.5))
    assert found.recall == pytest.approx(recall_score(truth, scores >= 0.5))
    assert found.auc == pytest.approx(roc_auc_score(truth, scores), abs=0.002)


def test_rolling_windows_show_when_recall_fell():
    labels = [Label(hour * 3600, 0.9 if hour < 24 else 0.1, True) for hour in range(48)]
    rolling = performance.rolling(performance.timeline_of(labels))
    assert (rolling[0].recall, rolling[-1].recall, rolling[-1].exfil, rolling[-1].auc) == (1, 0, 12, None)
