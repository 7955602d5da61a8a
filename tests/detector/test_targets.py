"""The shipped model's behaviour on real and made-up files, and a quick part of the detection benchmarks.

The model was fitted on the real files, so these tests guard against faults and measure nothing.
"""

import importlib
from pathlib import Path

import pytest

from exfilwatch.detector.model.file import STARTER
from exfilwatch.detector.policy import Sensitivity
from exfilwatch.sensor.sources.merge import read_all
from exfilwatch.sensor.tally import Tally
from exfilwatch.trainer.shipped.corpus import manifest
from support.traffic import DAY, cases_of, starter


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module


@pytest.fixture
def detection(benchmark_module):
    return benchmark_module("detection")


@pytest.fixture
def real_traffic(benchmark_module):
    return benchmark_module("real_traffic")


@pytest.mark.parametrize(
    ("file", "domains"),
    [
        ("elastic-iodine.pcap", [["pirate.sea"]]),
        ("graphtunnel-dnscat2.pcapng", [["ggy666.tk"]]),
        ("domainator-symbiote.pcapng", [["caixa.cx"]]),
        ("graphtunnel-benign.pcapng", []),
        ("stratosphere-day.dns.log", []),
    ],
)
def test_a_real_file_gives_its_tunnel_and_nothing_else(shared, file, domains):
    assert [case.domains for case in cases_of(*read_all([shared / "traffic/raw" / file], Tally()))] == domains


def test_real_rotation_over_eight_domains_is_one_case(shared):
    [case] = cases_of(*read_all([shared / "traffic/raw/domainator-roguerobin.pcapng"], Tally()))
    assert len(case.domains) == 8


@pytest.mark.parametrize(("prefix", "cases"), [("case", 1), ("quiet", 0)])
def test_each_small_file_opens_one_case_or_none_as_its_name_says(shared, prefix, cases):
    files = (shared / "traffic/small").glob(f"{prefix}-*")
    found = {file.name: len(cases_of(*read_all([file], Tally()))) for file in files}
    assert set(found.values()) == {cases}, found


def test_no_repository_or_family_is_in_two_folds(shared, real_traffic):
    entries = manifest(shared / "traffic")
    folds = real_traffic.folds_of(entries)
    assert sum(map(len, folds)) == len(entries)
    for column in ("repo", "family"):
        in_each = [{entry[column] for entry in fold} - {""} for fold in folds]
        assert all(in_each)
        assert sum(map(len, in_each)) == len(set().union(*in_each))


@pytest.mark.quality
def test_the_score_on_other_authors_captures_holds(shared, real_traffic):
    found = real_traffic.score(shared / "traffic", shared / "traffic/check", STARTER, real_traffic.Trial())
    assert found.missed == []
    assert found.false_domains == 0
    assert found.hard_flagged <= 1
    assert found.medians[0] <= 3


@pytest.mark.quality
def test_no_family_is_lost_behind_one_forwarder(shared, real_traffic):
    trial = real_traffic.Trial(is_forwarded=True)
    found = real_traffic.score(shared / "traffic", shared / "traffic/check", STARTER, trial)
    assert found.families_missed == []
    assert found.false_domains <= 2


@pytest.mark.quality
@pytest.mark.parametrize(
    ("rate", "flood"), [(4000, "one_off_names"), (60, "one_off_names"), (4000, "two_name_channels")]
)
def test_a_slow_leak_is_caught_before_1_kb_while_a_million_names_pass(detection, rate, flood):
    names = getattr(detection, flood)(1_000_000, DAY * 1000 / rate)
    assert max(detection.bytes_before_case(rate, names, starter(), repeats=1)) < 1000


@pytest.mark.quality
def test_large_networks_have_at_most_one_false_case_on_their_first_day(detection):
    found = [detection.false_cases(seed, starter(), days=1) for seed in detection.SEEDS[:6]]
    assert sum(len(network[Sensitivity.NORMAL]) for network in found) <= len(found)
