import base64
import random

import numpy as np
import pytest

from exfilwatch.detector.evidence.allowlist import Allow
from exfilwatch.detector.evidence.tables import CASES_KEPT
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor.batch import BENIGN, EXFIL, UNLABELLED, Batch, Query
from exfilwatch.trainer.evaluation.evaluator import DETECTORS, FOREST, Stream, evaluate
from exfilwatch.trainer.evaluation.metrics import Leak, Ratio

START = 1_700_000_040.0  # a window of the baselines begins here
MODEL = Model.load()
SIZE = 3 * 56 + 2  # of a tunnel's subdomain


def tunnel(domain, label=EXFIL, client="10.0.0.1", count=150, start=START):
    rng = random.Random(domain + client)
    for at in range(count):
        labels = [base64.b32encode(rng.randbytes(35)).decode() for _ in range(3)]
        yield Query(start + at / 2, client, ".".join([*labels, domain]), 16, label=label)


def browsing():
    for at, site in enumerate(["news", "shop", "mail"] * 5):
        yield Query(START + 5 * at, "10.0.0.2", f"www.{site}.com", label=BENIGN)


def stream(*parts, family="loud", step=1 << 15):
    batch = Batch.from_queries(query for part in parts for query in part).in_time_order()
    return Stream("file", family, [batch.slice(at, at + step) for at in range(0, len(batch), step)])


def test_the_baselines_figures_are_those_worked_out_by_hand():
    found = evaluate([stream(tunnel("leak.com"), browsing())], MODEL)
    for detector, names in zip(DETECTORS[1:], (100, 10, 1), strict=True):
        measures = found.overall[detector]
        assert measures.leaks == (Leak("file", START + (names - 1) / 2, names, names * SIZE),)
        assert measures.per_query.recall == Ratio(151 - names, 150)
        assert measures.per_query.false_positive_rate == Ratio(0, 15)
        assert measures.per_case.false_positive_rate == Ratio(0, 3)


def test_the_forests_figures_and_curve_are_those_of_the_pipeline():
    traffic = stream(tunnel("leak.com"), tunnel("fine.net", BENIGN, "10.0.0.3"), browsing())
    found, pipeline = evaluate([traffic], MODEL), Pipeline(MODEL)
    scored, _ = pipeline.run(traffic.batches)
    for point in found.curve:
        labels = scored.batch.label[scored.scores >= np.float32(point.threshold)]
        assert point.rates.precision == Ratio(np.sum(labels == EXFIL), len(labels))
    forest = found.overall[FOREST]
    assert [point.rates for point in found.curve if point.threshold == FLAGGED] == [forest.per_query]
    (opened,) = (case.opened for case in pipeline.cases.all() if case.domains == ["leak.com"])
    names = round((opened - START) * 2) + 1
    assert forest.leaks == (Leak("file", opened, names, names * SIZE),)
    assert (forest.per_case.precision, forest.per_case.false_positive_rate) == (Ratio(1, 2), Ratio(1, 4))


def test_results_do_not_depend_on_batch_size():
    traffic = [*tunnel("leak.com"), *browsing()]
    assert evaluate([stream(traffic, step=7)], MODEL) == evaluate([stream(traffic)], MODEL)


def test_files_share_no_history_and_families_add_up():
    files = [stream(tunnel("leak.com")), stream(tunnel("leak.com")), stream(browsing(), family="web")]
    found = evaluate(files, MODEL)
    for detector in DETECTORS:
        first, second = found.families["loud"][detector].leaks
        assert first == second
        assert found.overall[detector].files_caught == Ratio(2, 2)
        assert found.families["web"][detector].per_query.recall.value is None


@pytest.mark.parametrize("client", ["10.0.0.1", "büro-pc"])
def test_a_tunnel_with_no_domain_is_its_clients(client):
    found = evaluate([stream(tunnel("0123456789abcdef0123", client=client))], MODEL)
    assert [measures.per_case.recall for measures in found.overall.values()] == [Ratio(1, 1)] * 4


@pytest.mark.parametrize(
    ("entry", "caught"), [("leak.com", 0), ("10.0.0.0/8", 0), ("leak.com 10.9.0.0/16", 1)]
)
def test_the_allow_list_binds_every_detector(entry, caught):
    found = evaluate([stream(tunnel("leak.com"))], MODEL, Policy([Allow.from_text(entry)]))
    assert [measures.per_case.recall for measures in found.overall.values()] == [Ratio(caught, 1)] * 4


def test_antivirus_lookups_are_in_no_rate():
    found = evaluate([stream(tunnel("e5.sk", UNLABELLED), browsing())], MODEL, Policy([]))
    assert (found.exfil, found.benign, found.antivirus) == (0, 15, 150)
    for measures in found.overall.values():
        assert measures.antivirus_flagged.part > 0
        assert (measures.antivirus_cases, measures.per_case.precision) == (1, Ratio(0, 0))


@pytest.mark.quality
def test_cases_that_the_pipeline_has_let_go_still_count():
    tunnels = [
        tunnel(f"leak{at}.com", client=f"10.1.{at // 256}.{at % 256}", count=8, start=START + 4 * at)
        for at in range(CASES_KEPT + 100)
    ]
    assert evaluate([stream(*tunnels)], MODEL).overall[FOREST].per_case.recall.part > CASES_KEPT
