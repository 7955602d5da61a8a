import csv
import gzip
import json
import os
import subprocess

import pytest

from exfilwatch.appliance.cli.output.scores_csv import cell
from exfilwatch.sensor import names
from exfilwatch.sensor.batch import Query
from exfilwatch.sensor.features.registry import FEATURES
from support.commands import EXFILWATCH, refusal, replayed, run, spawn
from support.packets import pcap, query, udp_frame
from support.traffic import HOST, START, ordinary, tunnel, write_table

HOSTILE = [r"=cmd|calc", "+1", "-1", r"\@sum", "a,=1", r"a\;=1", r"\009=1", r"\"=1", r"\027[2J[red]x\010"]
CAPTURE = pcap([udp_frame(query(one.qname)) for one in tunnel("leak.com")])


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "in.tsv", ordinary(START - 9, 5) + tunnel("leak.com"))


def test_json_has_the_fixed_fields_and_counts_go_to_standard_error(table):
    [case] = replayed(table)
    assert (case["domains"], case["clients"], case["queries"]) == (["leak.com"], [HOST], 30)
    assert case["opened"] == "2023-11-14T22:13:20.000000+00:00"
    assert case["score"] > 0.9
    assert case["bytes"] > 1500
    assert case["reasons"]
    done = run("replay", table)
    assert "35 records, 35 queries, 30 flagged, 1 case" in done.stderr
    assert all(part in done.stdout for part in (case["id"], "leak.com", HOST, case["reasons"][0]))


def test_queries_has_a_safe_row_for_each_query_allow_listed_or_not(tmp_path):
    sent = tunnel("leak.com") + [Query(START + 50, "=a;=1", f"{label}.a.com") for label in HOSTILE]
    source = write_table(tmp_path / "in.tsv", sent)
    out = tmp_path / "out.csv"
    allowed = tmp_path / "allow"
    allowed.write_text("leak.com\n")
    assert replayed(source, "--queries", out, "--allow-file", allowed) == []
    header, *rows = csv.reader(out.read_text().splitlines())
    assert header == ["ts", "client", "qname", "qtype", "score", *FEATURES]
    assert [names.from_text(row[2]) for row in rows] == [names.from_text(one.qname) for one in sent]
    assert not [text for row in rows for text in row[1:3] if text[0] in '=+-@\t"' or set(text) & set(",;\t")]
    assert [case["queries"] for case in replayed(out)] == [30]


@pytest.mark.parametrize("label", [*HOSTILE, r"a\\\;b", r"a\\"])
def test_a_cell_means_the_same_name(label):
    wire = names.from_text(f"{label}.com")
    assert names.from_text(cell(names.to_text(wire))) == wire


def test_hostile_names_and_clients_stay_text_in_a_terminal(tmp_path):
    sent = tunnel(r"\027]0\;x\007[red]:smile:.com", client="pc\x1b[2J[/b]")
    out = run("replay", write_table(tmp_path / "in.tsv", sent)).stdout
    assert r"\027]0\;x\007[red]:smile:.com" in out
    assert r"pc\x1b[2j[/b]" in out
    assert out.replace("\n", "").isprintable()


@pytest.mark.process
def test_a_gzipped_capture_on_standard_input(tmp_path):
    (tmp_path / "in").write_bytes(gzip.compress(CAPTURE))
    with (tmp_path / "in").open() as file:
        done = spawn("replay", "--json", "-", stdin=file)
    assert done.returncode == 0, done.stderr
    assert [json.loads(line)["queries"] for line in done.stdout.splitlines()] == [30]


def test_a_cut_capture_is_scored_up_to_the_cut(tmp_path):
    (tmp_path / "in.pcap").write_bytes(CAPTURE[:-20])
    done = run("replay", tmp_path / "in.pcap")
    assert done.returncode == 0
    assert "29 queries" in done.stdout
    assert "cut off" in done.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such file"), (b"%PDF-1.7\n\xe2\xe3" * 9, ""), (pcap([b"x"], link=147), "147")],
)
def test_a_missing_or_foreign_file_gets_one_line_and_spoils_no_output(tmp_path, content, cause):
    bad = tmp_path / "bad"
    out = tmp_path / "out.csv"
    out.write_text("earlier")
    if content:
        bad.write_bytes(content)
    line = refusal("replay", bad, "--queries", out)
    assert line.startswith(f"exfilwatch: {bad}: ")
    assert cause in line
    assert out.read_text() == "earlier"
    assert not list(tmp_path.glob(".*"))


def test_an_input_is_never_overwritten_and_a_table_is_no_model(table):
    assert "is also an input" in refusal("replay", table, "--queries", table)
    assert "not an exfilwatch model" in refusal("replay", table, "--model", table)


@pytest.mark.process
@pytest.mark.parametrize("flags", [[], ["--json"], ["--queries", "/dev/stdout"]])
def test_a_closed_pipe_ends_it_quietly(table, flags):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        done = subprocess.run(
            [*EXFILWATCH, "replay", table, *flags], stdout=pipe, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 1
    assert "Error" not in done.stderr
    assert "Exception" not in done.stderr
