"""Every public capture gives the queries that tshark finds or, where tshark gives up, those on the wire."""

import csv
from pathlib import Path

import pytest

from exfilwatch.sensor import names
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.sources import files
from exfilwatch.sensor.tally import Tally


def captures(shared):
    return sorted(path for path in (shared / "formats/captures").glob("*/*") if path.suffix != ".tsv")


def listed(capture):
    on_wire = Path(f"{capture}.on-wire.tsv")
    text = (on_wire if on_wire.exists() else Path(f"{capture}.expected.tsv")).read_text()
    return list(csv.DictReader(text.split("\n"), delimiter="\t", quoting=csv.QUOTE_NONE))


def as_tshark_prints(wire):
    text = b".".join(names.to_labels(wire)).decode("ascii", "replace").replace("\0", r"\000")
    return text or "<Root>"


def test_every_public_capture_gives_the_listed_queries(shared):
    assert len(captures(shared)) >= 59
    for capture in captures(shared):
        tally = Tally()
        batch = Batch.join(list(files.read(capture, tally)))
        found = [
            (query.client, as_tshark_prints(batch.name(row)), query.qtype)
            for row, query in enumerate(batch.to_queries())
        ]
        rows = listed(capture)
        assert found == [(row["client"], row["qname"], int(row["qtype"])) for row in rows], capture
        assert list(batch.ts) == pytest.approx([float(row["ts"]) for row in rows], abs=1e-6, rel=0), capture
        assert (tally.queries, tally.bytes_read) == (len(rows), capture.stat().st_size), capture
        assert len(batch.strays) == 0, capture
