"""The shipped model on real captures, and a quick part of benchmarks/detection.py."""

import importlib
from pathlib import Path

import pytest

from exfilwatch.sensor.sources.merge import read_all
from exfilwatch.sensor.tally import Tally
from support.traffic import DAY, cases_of, starter


@pytest.fixture
def detection(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("detection")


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


@pytest.mark.quality
def test_the_score_on_other_authors_captures_holds(shared, detection):
    found, _ = detection.score(shared / "traffic", forwarded=False)
    assert found["caught"] >= 33 and found["families_missed"] == [] and found["false_domains"] == 0
    assert found["hard_flagged"] <= 1 and found["median_names_before_case"] <= 5


@pytest.mark.quality
def test_no_family_is_lost_behind_one_forwarder(shared, detection):
    found, _ = detection.score(shared / "traffic", forwarded=True, listed=True)
    assert found["families_missed"] == [] and found["false_domains"] <= 2


@pytest.mark.quality
def test_4_kb_a_day_is_caught_before_1_kb_while_a_million_names_pass(detection):
    flood = detection.one_off_names(1_000_000, DAY / 4)
    assert max(detection.bytes_before_case(4000, flood, starter(), repeats=1)) < 1000


@pytest.mark.quality
def test_false_cases_on_the_first_day_of_six_large_networks_do_not_rise(detection):
    """The target is one a day. These give eight in six days, which docs/model-card.md puts in context."""
    seeds = detection.SEEDS[:6]
    assert sum(len(detection.false_cases(seed, starter(), days=1)) for seed in seeds) <= 8
