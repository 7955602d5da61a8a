"""Other people's captures."""

import base64
import csv
import gzip
import struct
import zlib
from collections import defaultdict

import pytest

from exfilwatch.detector.payload.payload import Kind, Tool
from exfilwatch.detector.payload.recovery import CaseQuery, recover
from exfilwatch.detector.payload.severity import only_counters, severity
from exfilwatch.sensor.names import from_labels, from_text, is_under, to_labels
from exfilwatch.sensor.sources.files import read
from exfilwatch.sensor.tally import Tally

SECRETS = (Kind.PRIVATE_KEY, Kind.CREDENTIALS)


def captured(shared, file, domain):
    zone = from_text(domain)
    queries = [
        CaseQuery(query.ts, query.client, from_text(query.qname), query.qtype)
        for batch in read(shared / "traffic/more/pcap" / file, Tally())
        for query in batch.to_queries()
    ]
    return recover([query for query in queries if is_under(query.name, zone)], [zone])


def table(path, label):
    with gzip.open(path, "rt") as file:
        rows = [line.rstrip("\n").split("\t") for line in file]
    return [
        CaseQuery(float(ts), client, quick_wire(name), int(qtype or 0))
        for ts, client, name, qtype, given in rows[1:]
        if given == label
    ]


def quick_wire(name):
    return from_text(name) if "\\" in name else from_labels(name.encode().split(b"."))


def tunnels(shared, folder, pattern=""):
    """Each tunnel's file name, queries and domains."""
    root = shared / "traffic" / folder
    for row in csv.DictReader((root / "MANIFEST.tsv").read_text().splitlines(), delimiter="\t"):
        if row["kind"] == "exfil" and pattern in row["file"]:
            domains = [from_text(domain) for domain in row["tunnel_domains"].replace(",", " ").split()]
            yield row["file"], table(root / row["file"], "exfil"), domains


def pixels(image):
    """A PNG's rows, once every checksum is found right."""
    packed = b""
    at = 8
    while at < len(image):
        end = at + 8 + int.from_bytes(image[at : at + 4])
        assert zlib.crc32(image[at + 4 : end]) == int.from_bytes(image[end : end + 4])
        if image[at + 4 : at + 8] == b"IDAT":
            packed += image[at + 8 : end]
        at = end + 4
    return zlib.decompress(packed)


def test_dnscat2s_image_opens(shared):
    (image,) = captured(shared, "dnscat2-png.pcap.gz", "jz-n-bs.local")
    assert (image.kind, image.tool, image.doubts) == (Kind.IMAGE, Tool.DNSCAT2, ())
    width, height = struct.unpack(">II", image.data[16:24])
    assert len(pixels(image.data)) == height * (1 + 4 * width)


def test_an_image_and_an_archive_sent_at_once_both_come_out(shared):
    archive, image = captured(shared, "hex-png.pcap.gz", "hackerlab.africa")
    assert (archive.kind, image.kind) == (Kind.ARCHIVE, Kind.IMAGE)
    width, height = struct.unpack(">II", image.data[16:24])
    assert len(pixels(image.data)) == height * (1 + 3 * width)


@pytest.mark.parametrize(
    ("file", "domain", "words"),
    [
        ("hex-text.pcapng.gz", "internetwache.org", b"Whether you win or lose doesn't matter."),
        ("three-hex-names.pcap.gz", "nuked.be", b"Secret Ingredient #1337: Club-Mate"),
        ("base32-shell.pcap.gz", "eat-sleep-pwn-repeat.de", b"Dec 17"),
        ("base32-shell.pcap.gz", "eat-sleep-pwn-repeat.de", b".bash_logout\n"),
    ],
)
def test_texts_and_a_shells_output_are_readable(shared, file, domain, words):
    (payload,) = captured(shared, file, domain)
    assert payload.kind is Kind.TEXT
    assert words in payload.data


def test_a_stolen_key_is_critical_and_the_same_from_two_tools(shared):
    keys = []
    for tool in ("symbiote-dnscat", "roguerobin-ps"):
        ((_, queries, domains),) = tunnels(shared, "check", f"{tool}-upload-ssh-ed25519")
        (key,) = recover(queries, domains)
        assert key.description == "private key, 399 bytes"
        assert severity([key], "medium") == "critical"
        keys.append(key.data)
    assert keys[0] == keys[1]


def test_counters_inside_tunnelled_packets_do_not_cut_them_to_scraps(shared):
    ((_, queries, domains),) = tunnels(shared, "more", "tuns")
    assert sum(len(payload.data) for payload in recover(queries, domains)) > 100_000


def test_a_kilobyte_of_counters_is_not_high(shared):
    ((_, queries, domains),) = tunnels(shared, "check", "symbiote-download-medium")
    assert severity(recover(queries, domains), "high", idle=only_counters(queries, domains)) == "medium"


@pytest.mark.quality
@pytest.mark.parametrize("folder", ["train", "check", "more"])
def test_every_tunnel_has_its_own_tool_and_no_false_secret(shared, folder):
    for file, queries, domains in tunnels(shared, folder):
        payloads = recover(queries, domains)
        named = {
            tool for tool in Tool if tool.removesuffix("2") in file.replace("ntop", "dnscat") and queries
        }
        assert {payload.tool for payload in payloads if payload.tool} == named, file
        sent_key = any(part in file for part in ("dnscat-upload-ssh", "ps-upload-ssh", "ps-upload-fewer"))
        assert any(payload.kind in SECRETS for payload in payloads) == sent_key, file


@pytest.mark.quality
def test_benign_channels_give_nothing(shared):
    for path in sorted(shared.glob("traffic/*/benign/*.gz")) + sorted(shared.glob("traffic/*/hard/*.gz")):
        domains = defaultdict(list)
        for query in table(path, "benign"):
            domains[from_labels(to_labels(query.name.lower())[-2:])].append(query)
        assert domains
        found = [domain for domain, queries in domains.items() if recover(queries, [domain])]
        assert found == [], path.name


@pytest.mark.parametrize("idle_client", ["10.9.9.9", None])
def test_an_idle_implant_of_any_host_spoils_no_key(shared, idle_client):
    ((_, theft, domains),) = tunnels(shared, "check", "roguerobin-ps-upload-ssh-rsa4096")
    ((_, idle, _),) = tunnels(shared, "check", "roguerobin-ps-idle")
    idle = [query._replace(client=idle_client or theft[0].client) for query in idle]
    assert recover(theft + idle, domains) == recover(theft, domains)


def test_tunnelled_packets_come_out_as_they_were_sent(shared):
    ((_, queries, domains),) = tunnels(shared, "more", "tuns")
    texts = {b"".join(to_labels(query.name)[:-3]) for query in queries}
    packets = [base64.b32decode(text[1:].replace(b"0", b"=")) for text in texts if text.startswith(b"d")]
    (payload,) = recover(queries, domains)
    assert sum(packet in payload.data for packet in packets) >= 0.98 * len(packets)
