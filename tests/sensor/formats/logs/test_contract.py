"""What every reader promises."""

import csv
import gzip
import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exfilwatch.sensor import names
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.dnstap.frames import read_file
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.skips import SourceReport
from exfilwatch.sensor.formats.logs.stream import read_text
from exfilwatch.sensor.tally import Tally
from support import traffic
from support.logs import (
    FORMATS,
    SERVER,
    TEXT_FORMATS,
    VENDOR_FORMATS,
    made_up,
    qnames,
    queries,
    read,
    written,
)

ROWS = made_up(range(6))
EVERY_FORMAT = [*FORMATS, *VENDOR_FORMATS]
DOCUMENTS = ("pretty", "array", "azure-records", "sysmon-xml", "analytical-xml")
LINE_FORMATS = [form for form in (*TEXT_FORMATS, *VENDOR_FORMATS) if form not in DOCUMENTS]
ODD = [b"\n", b"\r", b'"', b"\\", b"\t", b",", b".", b" ", b"\0", b"\xff", b"9" * 30, b"[" * 2000, b"\\ud800"]
EDITS = st.lists(
    st.tuples(st.integers(0, 1500), st.integers(0, 3), st.sampled_from(ODD) | st.binary(max_size=3)),
    max_size=6,
)


def mutated(data, edits):
    for at, size, new in edits:
        at %= len(data)
        data = data[:at] + new + data[at + size :]
    return data


def outcome(form, data, size):
    report = SourceReport("in.log", Tally())
    chunks = (data[at : at + size] for at in range(0, len(data), size))
    try:
        batches = read_file(chunks, report) if form == "dnstap" else read_text(chunks, report, TextOptions())
        return list(Batch.join(list(batches)).to_queries()), report.tally
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("form", EVERY_FORMAT)
def test_gives_the_queries_written_in_time_order(form):
    found = queries(written(form, ROWS[::-1]))
    qtype = 0 if form.startswith("sysmon") else 16
    assert [query[:4] for query in found] == [(*row, qtype) for row in ROWS]
    has_server = form in ("zeek", "zeek-json", "wrapped-zeek", "eve", "bind", "dnstap")
    assert {query.server for query in found} == {SERVER if has_server else ""}


@pytest.mark.parametrize("form", FORMATS)
@settings(max_examples=40)
@given(edits=EDITS, size=st.integers(7, 200))
def test_result_is_the_same_wherever_chunks_are_cut(form, edits, size):
    check_cuts(form, edits, size)


@pytest.mark.parametrize("form", VENDOR_FORMATS)
@settings(max_examples=20)
@given(edits=EDITS, size=st.integers(7, 200))
def test_a_vendors_format_is_sound_when_mutated_and_cut(form, edits, size):
    check_cuts(form, edits, size)
    check_soundness(form, edits)


def check_cuts(form, edits, size):
    data = mutated(written(form, ROWS), edits)
    whole, cut = outcome(form, data, len(data)), outcome(form, data, size)
    for result in (whole, cut):
        if not isinstance(result, str):
            result[1].warnings.sort()
    assert cut == whole


@pytest.mark.parametrize("form", FORMATS)
@settings(max_examples=150)
@given(edits=EDITS)
def test_mutated_input_gives_a_sound_batch_or_one_printable_line(form, edits):
    check_soundness(form, edits)


def check_soundness(form, edits):
    try:
        batch, tally = read(mutated(written(form, ROWS), edits))
    except InputError as error:
        assert str(error).startswith("in.log: ")
        assert str(error).isprintable()
        return
    assert np.isfinite(batch.ts).all()
    assert (np.diff(batch.ts) >= 0).all()
    assert batch.offsets[0] == 0
    assert batch.offsets[-1] == len(batch.names)
    for row in range(len(batch)):
        assert names.from_text(names.to_text(batch.name(row))) == batch.name(row)
    for column in (
        batch.ts,
        batch.client,
        batch.server,
        batch.qtype,
        batch.label,
        batch.names,
        batch.offsets,
    ):
        assert column.flags.c_contiguous
        assert column.flags.writeable
    assert tally.records <= len(batch) + tally.skipped.total() <= tally.records + (form == "dnstap")
    assert all(warning.isprintable() for warning in tally.warnings)


@pytest.mark.parametrize("form", LINE_FORMATS)
def test_an_endless_line_costs_only_itself(form):
    data = written(form, ROWS[:3]) + b"x" * 3_000_000 + b"\n" + written(form, ROWS[3:], header=False)
    batch, tally = read(data)
    assert len(batch) == len(ROWS)
    assert tally.skipped["line longer than 1 MiB"] == 1


@pytest.mark.parametrize("form", [*TEXT_FORMATS, *VENDOR_FORMATS])
def test_byte_order_mark_and_missing_last_line_feed_change_nothing(form):
    assert qnames(b"\xef\xbb\xbf" + written(form, ROWS).rstrip()) == [name for _, _, name in ROWS]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"Dear diary,\nnothing.\n", "not a capture, dnstap"),
        (bytes(range(256)) * 10_000, "not a capture, dnstap"),
        ("ts,client,qname\n".encode("utf-16"), "UTF-16"),
    ],
    ids=["empty", "prose", "binary", "utf-16"],
)
def test_a_foreign_file_is_refused_with_the_cause(data, cause):
    with pytest.raises(InputError, match=f"^in.log: .*{cause}"):
        read(data)


@pytest.mark.process
def test_options_import_no_numpy():
    code = "import sys, exfilwatch.sensor.formats.logs.options; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


# The index counts CLIENT_QUERY alone, and these files hold AUTH_QUERY too.
AUTH_QUERIES = {"dns-stats+compactor/test.dnstap": 5, "isc-projects+bind9/dnstap.saved": 8}
UNTIMED_QUERIES = {"SEKOIA-IO+intake-formats/unbound-lines.log": 1}
REFUSED = {"SEKOIA-IO+intake-formats/bind-lines.log": "no time: set print-time yes"}


def test_every_public_log_gives_its_count_or_the_cause(shared):
    index = csv.DictReader(io.StringIO((shared / "formats/INDEX.tsv").read_text()), delimiter="\t")
    counts = {row["path"][5:]: int(row["queries"]) for row in index if row["path"].startswith("logs/")}
    assert len(counts) > 20
    for name, count in counts.items():
        data = (shared / "formats/logs" / name).read_bytes()
        if name in REFUSED:
            with pytest.raises(InputError, match=REFUSED[name]):
                read(data)
            continue
        batch, tally = read(gzip.decompress(data) if name.endswith(".gz") else data, date_order="mdy")
        count += AUTH_QUERIES.get(name, 0) - UNTIMED_QUERIES.get(name, 0)
        assert len(batch) + len(batch.strays) == count, name
        assert count or "no client queries" in tally.warnings[0], name
        assert name not in UNTIMED_QUERIES or "no time" in tally.warnings[0]


# Why the index has another count: only port 53 is scored, and a replayed line needs a time.
VENDOR_COUNTS = {"ecs-filebeat-zeek-beats.json": 1}
VENDORS_UNTIMED = {"coredns-elastic.log", "infoblox-sekoia.log"}


def test_every_vendors_sample_gives_its_count_and_its_first_query(shared):
    folder = shared / "formats/vendors"
    index = csv.DictReader(io.StringIO((folder / "INDEX.tsv").read_text()), delimiter="\t")
    samples = [row for row in index if not row["path"].endswith(".sql")]
    assert len(samples) > 30
    for row in samples:
        name = row["path"]
        found = queries((folder / name).read_bytes(), live=name in VENDORS_UNTIMED)
        assert len(found) == VENDOR_COUNTS.get(name, int(row["queries"])), name
        first = row["first_client"].lower(), row["first_qname"].rstrip(".")
        assert first in [(query.client, query.qname) for query in found], name


@pytest.mark.parametrize("form", EVERY_FORMAT)
def test_a_tunnel_opens_the_same_case_as_from_the_plain_table(form):
    rows = [(int(query.ts), query.client, query.qname) for query in traffic.tunnel("evil.com", count=60)]

    def cases(form):
        found = traffic.cases_of(read(written(form, rows))[0])
        return [(case.domains, case.clients, case.first, case.last) for case in found]

    assert len(cases("csv")) == 1
    assert cases(form) == cases("csv")
