import gzip
import random

import pytest

from exfilwatch.datasets.loaders import labelled_files, ziza
from exfilwatch.datasets.loaders.zones import Zones
from exfilwatch.datasets.writers.files import write_pcap
from exfilwatch.sensor import names
from exfilwatch.sensor.batch import BENIGN, EXFIL, UNLABELLED, Batch, Query
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.skips import SourceReport
from exfilwatch.sensor.tally import Tally

NAMES = ["a.Tunnel.example", "tunnel.example", "nottunnel.example", r"a\007tunnel.example", "example", "."]
ZIZA = [
    (3000, "True", "abc.tunnel.example"),
    (1000, "False", "www.mcafee.com"),
    (4000, "True", "xyz.a.e.e5.sk"),
    (2000, "True", "0.1.avts.mcafee.com"),
]


def ziza_text(rows):
    return "".join(
        f"192.0.2.1,x.example,{1_624_000_000_000 + ms},{attack},{name}{',0.5' * 17}\n"
        for ms, attack, name in rows
    )


def load(path, tunnels=(), tally=None):
    return Batch.join(list(labelled_files.read_labelled(path, tally or Tally(), tunnels=tunnels)))


@pytest.fixture
def pcap(tmp_path):
    queries = [Query(1.7e9 + at, "10.0.0.1", name) for at, name in enumerate(NAMES)]
    write_pcap(tmp_path / "in.pcap", [Batch.from_queries(queries)])
    return tmp_path / "in.pcap"


def test_zones_agree_with_the_test_of_one_name():
    rng = random.Random(0)
    texts = [".".join(rng.choices(["a", "B", "b", "ab"], k=rng.randint(1, 4))) for _ in range(300)]
    batch = Batch.from_queries(Query(0, "::1", text) for text in texts)
    for count in range(8):
        zones = [names.from_text(text) for text in rng.sample(texts, count)]
        expected = [any(names.is_under(batch.name(row), zone) for zone in zones) for row in range(300)]
        assert Zones(zones).hold(batch).tolist() == expected


@pytest.mark.parametrize("tunnel", ["tunnel.example", "TUNNEL.example.", "*.tunnel.example"])
def test_a_tunnel_covers_whole_labels_and_the_rest_is_benign(pcap, tunnel):
    assert load(pcap, [tunnel]).label.tolist() == [EXFIL] * 2 + [BENIGN] * 4


def test_a_file_can_be_called_all_benign(pcap):
    assert load(pcap, ["none"]).label.tolist() == [BENIGN] * 6


@pytest.mark.parametrize("tunnel", ["", ".", "a..b", "a.com,b.com", "http://a.com"])
def test_a_tunnel_that_is_no_domain_is_refused(pcap, tunnel):
    with pytest.raises(InputError, match="not one domain name"):
        load(pcap, [tunnel])


def test_an_unlabelled_capture_is_refused_before_any_batch(pcap):
    with pytest.raises(InputError, match=r"in\.pcap: no query is labelled.*--tunnel"):
        next(labelled_files.read_labelled(pcap, Tally()))


def test_an_empty_label_column_is_refused(tmp_path):
    (tmp_path / "in.csv").write_text("ts,client,qname,label\n1,10.0.0.1,a.com,\n")
    with pytest.raises(InputError, match="no query is labelled"):
        load(tmp_path / "in.csv")


def test_a_tables_own_labels_stand(tmp_path):
    rows = ["ts,client,qname,label", "1,::1,a.com,exfil", "2,::1,x.b.com,benign", "3,::1,y.b.com,"]
    (tmp_path / "in.csv").write_text("\n".join(rows))
    tally = Tally()
    assert load(tmp_path / "in.csv").label.tolist() == [EXFIL, BENIGN, UNLABELLED]
    assert load(tmp_path / "in.csv", ["b.com"], tally).label.tolist() == [EXFIL, BENIGN, EXFIL]
    assert "its labels are kept" in tally.warnings[0]


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace(",", ";").replace("\n", "\r\n\r\n").upper().encode("utf-8-sig"),
        lambda text: f"user_ip,domain,timestamp,attack,request\n{text.strip()}".encode(),
    ],
)
def test_ziza_comes_in_time_order_with_its_antivirus_rows_apart(tmp_path, save):
    (tmp_path / "data").write_bytes(save(ziza_text(ZIZA)))
    tally = Tally()
    batch = load(tmp_path / "data", ["mcafee.com"], tally)
    assert batch.ts.tolist() == [1_624_000_001, 1_624_000_002, 1_624_000_003, 1_624_000_004]
    assert batch.label.tolist() == [BENIGN, UNLABELLED, EXFIL, UNLABELLED]
    assert ziza.is_antivirus(batch).tolist() == [False, True, False, True]
    assert {query.client for query in batch.to_queries()} == {"192.0.2.1"}
    assert (tally.queries, tally.warnings) == (4, [])


def test_ziza_is_sorted_however_far_rows_are_out_of_place():
    times = random.Random(0).sample(range(10_000), 10_000)
    text = ziza_text((ms, "False", f"n{ms}.example") for ms in times).encode()
    chunks, tally = (text[at : at + 9000] for at in range(0, len(text), 9000)), Tally()
    batches = ziza.read(chunks, b",", SourceReport("data", tally), TextOptions(), run=512)
    found = [query.qname for batch in batches for query in batch.to_queries()]
    assert (found, tally.warnings) == ([f"n{ms}.example" for ms in range(10_000)], [])


def test_a_damaged_ziza_row_is_counted_and_its_line_named(tmp_path):
    (tmp_path / "data").write_text(ziza_text([*ZIZA, (5000, "False", "a..b")]))
    tally = Tally()
    assert len(load(tmp_path / "data", tally=tally)) == 4
    assert tally.skipped == {"not a domain name": 1}
    assert "line 5" in tally.warnings[0]


def test_a_manifest_gives_families_and_tunnels(pcap):
    rows = ["My captures", "File\tKind\tFamily\tTunnel domains", "in.pcap\tExfil\tiodine\ta.com,b.com", ""]
    (pcap.parent / "MANIFEST.tsv").write_text("\n".join([*rows, "in.pcap\thard"]))
    assert labelled_files.sources([pcap.parent, pcap], ["c.com"]) == [
        labelled_files.Source(pcap, "iodine", ("a.com", "b.com")),
        labelled_files.Source(pcap, "hard", ("none",)),
        labelled_files.Source(pcap, "in.pcap", ("c.com",)),
    ]


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (None, "a folder needs"),
        ("file,kind\nin.pcap,exfil", "with tabs"),
        ("file\tkind", "lists no files"),
        ("file\tkind\nin.pcap\tbad", "line 2: kind 'bad'"),
        ("file\tkind\ngone.pcap\texfil", "line 2: there is no file 'gone.pcap'"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(pcap, manifest, cause):
    if manifest:
        (pcap.parent / "MANIFEST.tsv").write_text(manifest)
    with pytest.raises(InputError, match=cause):
        labelled_files.sources([pcap.parent])
