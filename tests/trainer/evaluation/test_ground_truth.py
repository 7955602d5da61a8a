import tracemalloc

import numpy as np
import pytest

from exfilwatch.sensor.batch import BENIGN, EXFIL, UNLABELLED
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.evaluation.ground_truth import ANTIVIRUS, MOST_TUNNELS, ROW, Claim, Truth
from exfilwatch.trainer.evaluation.metrics import Leak, Rates, Ratio

TUNNEL, ROTATED, MISSED, SHOP, NEWS, SCANNER, UNKNOWN = range(7)
INFECTED, CLEAN = 100, 101
ROWS = [
    (TUNNEL, INFECTED, 1, 10, EXFIL),
    (ROTATED, INFECTED, 2, 20, EXFIL),
    (TUNNEL, INFECTED, 3, 0, EXFIL),
    (TUNNEL, CLEAN, 3, 99, BENIGN),
    (TUNNEL, INFECTED, 4, 40, EXFIL),
    (TUNNEL, INFECTED, 5, 80, EXFIL),
    (MISSED, INFECTED, 1, 5, EXFIL),
    (SHOP, CLEAN, 1, 3, BENIGN),
    (NEWS, CLEAN, 1, 3, BENIGN),
    (SCANNER, CLEAN, 1, 30, ANTIVIRUS),
    (UNKNOWN, CLEAN, 1, 30, UNLABELLED),
]


def judge(*claims):
    truth = Truth("file")
    truth.add(np.array(ROWS, ROW))
    return truth.judge(claims)


def many(count, label):
    rows = np.zeros(count, ROW)
    rows["domain"], rows["label"] = np.random.default_rng(0).integers(-(2**63), 2**63, count), label
    return rows


def test_cases_are_judged_by_what_they_hold():
    others = [Claim([domain], None, 1, 1, 5) for domain in (SHOP, SCANNER, UNKNOWN)]
    found = judge(Claim([TUNNEL, ROTATED], [INFECTED], 4, 1, 5), *others)
    assert found.per_case == Rates(Ratio(2, 3), Ratio(1, 2), Ratio(1, 2))
    assert found.leaks == (Leak("file", 4, names=3, bytes=70),)
    assert (found.files_caught, found.antivirus_cases, found.unlabelled_cases) == (Ratio(1, 1), 1, 1)


@pytest.mark.parametrize("claim", [Claim([TUNNEL], [CLEAN], 3, 1, 5), Claim([TUNNEL], None, 6, 6, 9)])
def test_a_case_on_the_right_domain_but_another_client_or_time_is_false(claim):
    found = judge(claim)
    assert (found.per_case.recall, found.per_case.precision) == (Ratio(0, 3), Ratio(0, 1))


def test_with_no_case_there_is_no_precision_and_no_median():
    found = judge()
    assert found.per_case.recall.value == 0
    assert found.per_case.precision.value is None
    assert found.median_bytes is None


def test_each_benign_domain_is_counted_once_however_the_rows_are_cut():
    truth = Truth("file")
    for rows in [*np.array_split(many(100_000, BENIGN), 37), many(100_000, BENIGN), many(10, BENIGN)]:
        truth.add(rows)
    assert truth.judge([]).per_case.false_positive_rate == Ratio(0, 100_000)


def test_more_queries_to_the_same_benign_domains_take_no_more_memory():
    truth = Truth("file")
    rows = many(10_000, BENIGN)
    tracemalloc.start()
    try:
        for _ in range(200):
            truth.add(rows)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10 * rows.nbytes


def test_too_many_tunnels_are_refused():
    with pytest.raises(InputError, match="file: more than"):
        Truth("file").add(many(MOST_TUNNELS + 1, EXFIL))
