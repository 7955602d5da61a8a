import json

import pytest

from exfilwatch.appliance.cli.output.scoreboard import cell
from exfilwatch.trainer.evaluation.metrics import Ratio
from support.commands import run

TABLE = "ts,client,qname\n1700000000,10.0.0.1,www.example.com\n1700000009,10.0.0.1,a.leak.net\n"


def evaluate(*arguments):
    return run("evaluate", *arguments)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "in.csv").write_text(TABLE)
    return tmp_path / "in.csv"


def test_an_unlabelled_file_is_refused_with_the_remedy(table):
    done = evaluate(table)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"{table}: no query is labelled: name its tunnel domains with --tunnel" in done.stderr


def test_a_tunnel_that_matches_nothing_gives_a_warning_and_no_recall(table):
    done = evaluate(table, "--tunnel", "laek.net", "--json")
    recall = json.loads(done.stdout)["families"]["in.csv"]["forest"]["per_query"]["recall"]
    assert recall == {"part": 0, "whole": 0, "value": None}
    assert "no query lies under laek.net" in done.stderr


def test_a_folder_is_reported_by_family_and_its_names_stay_text(table):
    rows = ["file\tkind\tfamily\ttunnel_domains", "in.csv\texfil\t[red]x\x1b[2J\tleak.net", "in.csv\thard"]
    (table.parent / "MANIFEST.tsv").write_text("\n".join(rows))
    out = evaluate(table.parent).stdout
    assert out.startswith("2 files; queries: 1 exfil, 3 benign")
    assert "Family hard" in out
    assert r"[red]x\x1b[2J" in out


def test_a_real_capture_is_measured_with_its_tunnel_named(shared):
    done = evaluate(shared / "traffic/raw/elastic-iodine.pcap", "--tunnel", "pirate.sea", "--json")
    found = json.loads(done.stdout)
    assert found["exfil"] + found["benign"] == 222
    assert [one["per_case"]["recall"]["value"] for one in found["overall"].values()] == [1] * 4


@pytest.mark.parametrize(
    ("ratio", "text"),
    [
        (Ratio(0, 0), "n/a (0/0)"),
        (Ratio(0, 5), "0% (0/5)"),
        (Ratio(5, 5), "100% (5/5)"),
        (Ratio(1, 10**7), "<0.001% (1/10000000)"),
        (Ratio(9999, 10_000), ">99.9% (9999/10000)"),
    ],
)
def test_only_none_and_all_are_shown_as_such(ratio, text):
    assert cell(ratio) == text
