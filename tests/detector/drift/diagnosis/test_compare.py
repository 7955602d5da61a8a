import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from exfilwatch.datasets.exfil import Campaign, Dialect
from exfilwatch.datasets.network.days import Network
from exfilwatch.datasets.scenarios.shifts import SCENARIOS, random_names, two_days
from exfilwatch.detector.drift.diagnosis.compare import diagnose
from exfilwatch.detector.drift.diagnosis.meanings import MEANINGS
from exfilwatch.detector.drift.diagnosis.movers import UNLIKE
from exfilwatch.detector.drift.diagnosis.result import MEASURES, Diagnosis
from exfilwatch.detector.drift.diagnosis.window import Window
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.features.extractor import read_names
from exfilwatch.sensor.features.registry import DOMAIN_AGE
from exfilwatch.sensor.sources.merge import read_all
from exfilwatch.sensor.tally import Tally
from support.windows import model, network, scenario, unlabelled, window


@cache
def ordinary(day):
    """Shared between tests, so not to be changed."""
    return window(unlabelled(network().day(day)))


@pytest.mark.parametrize("kind", SCENARIOS)
def test_each_scenario_is_named(kind):
    found = scenario(kind)
    assert found.kind == kind
    assert found.wants_labels == (kind in ("covariate", "concept"))
    assert found.is_data_quality == (kind == "data quality")


def test_without_labels_more_flags_are_not_taken_for_proof():
    found = diagnose(*(window(unlabelled(day.batch)) for day in two_days("label", network())))
    assert (found.kind, found.wants_labels) == ("label", True)
    assert "Only labels can tell" in found.sentence


def test_analysts_labels_reveal_a_miss_and_a_broken_input_overrules_them():
    reference = ordinary(1)
    current = window(unlabelled(network().day(2)))
    labels = [(reference.start + n, 0.9, True) for n in range(8)]
    labels += [(current.start + n, 0.1, True) for n in range(6)]
    found = diagnose(reference, current, labels)
    assert (found.kind, found.measures()["recall"], found.current.performance.exfil) == ("concept", 0, 6)
    current.add_faults(Counter(dropped=current.queries))
    found = diagnose(reference, current, labels)
    assert (found.kind, found.wants_labels, found.measures()["dropped_share"]) == ("data quality", False, 0.5)


@pytest.mark.quality
def test_tunnels_that_move_the_features_are_label_drift_even_without_labels():
    dialect, start, clients = Dialect("loud", "{hex:60}.{hex:60}"), network().midnight(2), network().clients
    tunnels = [
        Campaign(dialect, (f"leak{n}.com",), (clients[n % 20],), start + 80 * n, 8, 30).traffic(n)
        for n in range(900)
    ]
    found = diagnose(
        ordinary(1), window(unlabelled(Batch.join([network().day(2), *tunnels]).in_time_order()))
    )
    assert found.score > 0.25
    assert [finding.kind for finding in found.findings] == ["label"]


def test_a_repaired_input_is_no_drift_and_a_lasting_loss_stays_a_fault():
    sound, broken = (window(*day) for day in two_days("data quality", network()))
    repaired = diagnose(broken, sound)
    assert repaired.kind in (None, "label")
    assert repaired.wants_labels is False
    assert "of the reference window's records were cut short" in repaired.sentence
    assert diagnose(broken, broken).is_data_quality


def test_ordinary_days_blame_nobody_for_being_unlike():
    found = scenario(None)
    assert UNLIKE not in [mover.reason for mover in found.domains + found.hosts]
    assert UNLIKE in [mover.reason for mover in scenario("covariate").domains]


def test_one_channel_that_changes_utterly_is_drift_though_its_p_value_is_not_small():
    batches = (
        Batch.from_queries(Query(9 * n, "10.0.0.1", f"{label}.example.com") for n in range(200))
        for label in ("www", "downloads.europe")
    )
    found = diagnose(*map(window, batches))
    assert (found.kind, found.features[0].effect, found.features[0].p_value) == ("covariate", 1, 1)


@pytest.mark.parametrize(("qtype", "wants_labels"), [(28, False), (16, True)])
def test_a_new_mix_of_query_types_asks_for_labels_only_if_the_model_tells_them_apart(qtype, wants_labels):
    day = unlabelled(network().day(2))
    found = diagnose(ordinary(1), window(replace(day, qtype=np.where(day.qtype == 1, qtype, day.qtype))))
    assert (found.kind, found.features[0].name, found.wants_labels) == ("covariate", "qtype", wants_labels)


def test_hours_of_silence_are_data_quality():
    day = network().day(2)
    hour = (day.ts - network().midnight(2)) // 3600
    found = diagnose(ordinary(1), window(day.take((hour < 8) | (hour >= 14))))
    assert found.is_data_quality
    assert found.measures()["silence_seconds"] == pytest.approx(6 * 3600, rel=0.05)


@pytest.mark.quality
def test_a_sensor_that_has_learned_more_history_is_not_drift():
    pipeline = Pipeline(model())
    days = [Window.of(pipeline, [network().day(day)]) for day in range(5)]
    found = diagnose(days[0], days[4])
    assert found.score > 0.25
    assert found.kind is None


def made_up(seed, length, gap=20):
    return window(random_names(seed, length, gap))


def test_when_only_length_changes_a_length_feature_ranks_first():
    found = diagnose(made_up(0, (5, 15)), made_up(1, (20, 40)))
    assert found.score > 0.9
    assert found.features[0].name in ("length", "longest_label", "mean_length")
    assert sum(shift.share for shift in found.features) == pytest.approx(1)


def test_when_only_pace_changes_timing_ranks_first():
    found = diagnose(made_up(0, (5, 15), gap=0.1), made_up(1, (5, 15), gap=20))
    assert found.kind == "covariate"
    assert found.features[0].name in ("gap", "mean_gap", "burst")


@pytest.mark.quality
def test_real_traffic_split_at_random_by_channel_scores_low(shared):
    batch = Batch.join(list(read_all([shared / "traffic/train/benign/wrccdc-dns.tsv.gz"], Tally())))
    keys, channel = np.unique(read_names(batch, model().trigrams).facts["channel"], return_inverse=True)
    side = (np.random.default_rng(0).random(len(keys)) < 0.5)[channel]
    assert diagnose(window(batch.take(side)), window(batch.take(~side))).score < 0.25


@pytest.mark.quality
def test_a_small_campaign_shows_without_moving_the_statistics():
    large = Network(200, 3)
    dialect = Dialect("small", "{base32:50}.{base32:50}.up")
    campaign = Campaign(dialect, ("quiet-leak.com",), (large.clients[5],), large.midnight(2) + 9000, 20, 600)
    attacked = Batch.join([large.day(2), campaign.traffic()]).in_time_order()
    found = diagnose(window(unlabelled(large.day(1))), window(unlabelled(attacked)))
    assert found.score < 0.25
    assert "quiet-leak.com" in [mover.name for mover in found.domains]
    assert large.clients[5] in [mover.name for mover in found.hosts]
    number = next(at for at, cluster in enumerate(found.clusters) if "quiet-leak.com" in cluster.domains)
    assert any(point.cluster == number for point in found.map)


@pytest.mark.quality
def test_a_large_new_service_is_named():
    growing = Network(30, 2)
    domain = growing.add_service(first_day=2, share=0.4)
    found = diagnose(window(growing.day(1)), window(growing.day(2)))
    assert found.kind in ("covariate", "concept")
    assert domain in [mover.name for mover in found.domains]


def test_the_distances_between_names_grow_with_a_change_of_spelling():
    same, changed = scenario(None).distances, scenario("covariate").distances
    assert all(changed[name] > 3 * same[name] for name in same)


@pytest.mark.parametrize("sizes", [(0, 0), (0, 5), (5, 0), (1, 1), (2, 3), (40, 40)])
@pytest.mark.parametrize("name", [".", "same.com", "n{}.example.com"])
def test_tiny_windows_give_plain_json_and_no_claim_of_drift(sizes, name):
    batches = (
        Batch.from_queries(Query(9 * n, "10.0.0.1", name.format(n)) for n in range(size)) for size in sizes
    )
    found = diagnose(*map(window, batches))
    assert found.kind == (None if all(sizes) else "data quality")
    assert Diagnosis.from_dict(json.loads(json.dumps(found.to_dict(), allow_nan=False))) == found


def test_a_diagnosis_survives_json_and_gives_every_documented_measure():
    found = scenario("label")
    assert Diagnosis.from_dict(json.loads(json.dumps(found.to_dict(), allow_nan=False))) == found
    assert set(found.measures()) == set(MEASURES)
    assert {shift.name for shift in found.features} == set(MEANINGS)
    assert "recall" not in replace(found, current=replace(found.current, performance=None)).measures()


@pytest.mark.process
@pytest.mark.parametrize(
    ("module", "heavy"), [("result", {"numpy", "scipy"}), ("window", {"scipy.stats", "sklearn", "pandas"})]
)
def test_what_the_service_imports_is_light(module, heavy):
    code = f"import sys, exfilwatch.detector.drift.diagnosis.{module}; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_domains_that_only_grow_older_are_no_drift():
    older = window(unlabelled(network().day(2)))
    for sample in (older.by_query, older.by_channel):
        sample.drawn().rows["features"][:, DOMAIN_AGE] += 3
    assert not diagnose(ordinary(1), older).findings
