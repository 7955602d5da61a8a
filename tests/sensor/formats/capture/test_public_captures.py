"""Every public capture gives the queries that tshark finds or, where tshark gives up, those on the wire."""

import csv
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from exfilwatch.sensor import names
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.sources import files
from exfilwatch.sensor.tally import Tally
from support.packets import outcomes

# Three bytes behind a query; and an unknown option, and three NSIDs that a query should leave empty.
SPARE = {"dnspad.pcap": [3], "edns-opts.pcap": [14, 8, 12, 10]}
# The outcomes that only we give, and those that only tshark gives.
UNLIKE_TSHARK = {
    # tshark gives up at a hole, a missing length or the snap length.
    "dnso1tcp-bighole.pcap": ({(0, 4): 21, (0, 50): 15}, {}),
    "do1t-nosyn-1nolen.pcap": ({(0, 4): 1, (0, 50): 1}, {}),
    "geneve-vxlan-dns-truncated.pcap": ({(0, 8): 1}, {}),
    # These responses come too late.
    "erspan.pcap": ({}, {(2, 0): 3}),
    # These have first fragments so short that no answer is in them.
    "frags.pcap": ({(0, 0): 41}, {(0, 4): 24, (0, 46): 17}),
}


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
        assert batch.strays["size"].tolist() == SPARE.get(capture.name, []), capture


def responses_by_tshark(capture):
    """The code and the bytes of answer data of each response that tshark pairs with a query."""
    fields = ["dns.flags.rcode", "dns.resp.ext_rcode", "dns.count.answers", "dns.resp.len"]
    chosen = "dns.response_to && dns.flags.opcode == 0 && !icmp && !icmpv6"
    chosen += " && (udp.srcport == 53 || tcp.srcport == 53)"
    command = [
        "tshark",
        "-n",
        "-r",
        capture,
        "-Y",
        chosen,
        "-T",
        "fields",
        *(f"-e{field}" for field in fields),
    ]
    for line in subprocess.run(command, capture_output=True, text=True).stdout.splitlines():
        rcodes, upper, answers, lengths = (
            [int(one, 0) for one in cell.split(",") if one] for cell in line.split("\t")
        )
        yield rcodes[0] + 16 * sum(upper), sum(lengths[: answers[0]])


@pytest.mark.system
def test_responses_are_paired_as_tshark_pairs_them(shared):
    if not shutil.which("tshark"):
        pytest.skip("needs tshark")
    differing = {}
    for capture in captures(shared) + sorted(shared.glob("traffic/raw/*.pcap*")):
        batch = Batch.join(list(files.read(capture, Tally())))
        ours = Counter(outcome for outcome in outcomes(batch) if outcome[0] >= 0)
        theirs = Counter(responses_by_tshark(capture))
        if ours != theirs:
            differing[capture.name] = ours - theirs, theirs - ours
    assert differing == UNLIKE_TSHARK
