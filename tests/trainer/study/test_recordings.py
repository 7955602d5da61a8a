import numpy as np
import pytest

from exfilwatch.sensor import domains
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.tally import Tally
from exfilwatch.trainer.study import recordings
from exfilwatch.trainer.study.traffic import Traffic
from support.traffic import START, ordinary, tunnel, write_table


def attacks(path, *tunnels):
    return recordings.attacks([path], tunnels, Tally(), TextOptions())


def test_a_file_with_no_labels_is_all_exfiltration_unless_its_tunnel_is_named(tmp_path):
    path = write_table(
        tmp_path / "a.tsv", tunnel("t.com", count=30) + tunnel("u.com", count=12, client="10.1.1.1")
    )
    assert sorted(map(len, attacks(path))) == [12, 30]
    assert list(map(len, attacks(path, "t.com"))) == [30]
    with pytest.raises(InputError, match=r"a\.tsv: no client sends 10 distinct names"):
        attacks(path, "other.com")


def test_one_ziza_file_gives_benign_traffic_and_attacks_but_no_antivirus_lookups(tmp_path):
    rows = (
        [("False", "www.example.org")] * 1000
        + [("True", f"n{n}.t.com") for n in range(12)]
        + [("True", "x.a.e5.sk")] * 2
    )
    lines = [
        f"7,{name[-5:]},{1_600_000_000_000 + at},{attack},{name}{',0' * 17}\n"
        for at, (attack, name) in enumerate(rows)
    ]
    (path := tmp_path / "ziza.csv").write_text("".join(lines))
    assert len(recordings.benign([path], Tally(), TextOptions())) == 1000
    assert list(map(len, attacks(path))) == [12]


def test_too_little_benign_traffic_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs 1,000 benign queries"):
        recordings.benign([write_table(tmp_path / "b.tsv", ordinary(START, 5))], Tally(), TextOptions())


def test_real_tunnels_get_fresh_domains_each_day(tmp_path):
    found = attacks(write_table(tmp_path / "a.tsv", tunnel("one.com", "two.com", count=200)))
    traffic, seen = Traffic(drift_day=1, hosts=10, after=found), []
    for number in (1, 2):
        day = traffic.day(number, traffic.benign_day(number), 0.02)
        seen += {domains.domain_of(day.attacks.name(row)) for row in range(len(day.attacks))}
        assert np.all(day.attacks.ts >= day.midnight)
    assert len(set(seen)) == 4 and not {b"\3one\3com", b"\3two\3com"} & set(seen)
