import csv
import re

import pytest

from support.commands import refusal, run


def simulate(out, *options):
    done = run("simulate", "--out", out, "--hosts", "20", *options)
    assert done.returncode == 0, done.stderr
    return list(csv.DictReader(done.stdout.splitlines(), delimiter="\t"))


def exfil_rows(path):
    return [row for row in csv.DictReader(path.read_text().splitlines()) if row["label"] == "exfil"]


def test_it_lists_the_tunnels_that_are_in_the_file(tmp_path):
    options = ["--days", "2", "--exfil", "obfuscated", "--domains", "4", "--length", "12", "--no-words"]
    listed = simulate(tmp_path / "out.csv", *options)
    rows = exfil_rows(tmp_path / "out.csv")
    assert [(one["day"], len(one["domains"].split(","))) for one in listed] == [("1", 4), ("2", 4)]
    assert len(rows) == sum(int(one["queries"]) for one in listed)
    expected = {(one["clients"], domain) for one in listed for domain in one["domains"].split(",")}
    assert {(row["client"], row["qname"].partition(".")[2]) for row in rows} == expected
    assert max(len(row["qname"].partition(".")[0]) for row in rows) == 12


def test_without_exfiltration_all_is_benign(tmp_path):
    assert simulate(tmp_path / "out.csv", "--exfil", "none") == []
    assert exfil_rows(tmp_path / "out.csv") == []
    assert (tmp_path / "out.csv").read_text().count("benign\n") > 3000


def test_the_seed_decides_the_file(tmp_path):
    for name, seed in (("a", "1"), ("b", "1"), ("c", "2")):
        simulate(tmp_path / f"{name}.pcap.gz", "--seed", seed)
    a, b, c = (path.read_bytes() for path in sorted(tmp_path.iterdir()))
    assert a == b != c


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("out.txt", [], r"out\.txt: the name must end in"),
        ("out.csv", ["--attack-share", "nan"], "--attack-share must be from 0 to 0.5"),
        ("out.csv", ["--days", "0"], "--days must be"),
        ("out.csv", ["--seed", "-1"], "--seed must be"),
        ("out.csv", ["--hosts", "0"], "hosts, not 0"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, name, options, cause):
    assert re.search(cause, refusal("simulate", "--out", tmp_path / name, "--hosts", "20", *options))
    assert not list(tmp_path.iterdir())
