"""The features that don't come from counting characters: words, decoding, record type and renown."""

import base64
import random

import pytest

from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.features.extractor import read_keys, read_names
from exfilwatch.sensor.features.registry import FEATURES, NAME_FEATURES
from support.traffic import starter

ENCODERS = {
    "hex": lambda data: data.hex(),
    "base32": lambda data: base64.b32encode(data).decode().rstrip("=").lower(),
    "base64": lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
}


def feature(name, *qnames, **fields):
    batch = Batch.from_queries(Query(0, "::1", qname, **fields) for qname in qnames)
    return read_names(batch, starter().trigrams).features[:, FEATURES.index(name)].tolist()


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_text_decodes_after_any_prefix_and_random_bytes_do_not(encode):
    text = encode(b"uid=0(root) groups=0(root)")
    assert min(feature("decoded_bits", *(f"{'a' * size}{text}.example.com" for size in range(9)))) > 12
    rng = random.Random(0)
    noise = feature("decoded_bits", *(f"{encode(rng.randbytes(30))}.example.com" for _ in range(2000)))
    assert max(noise) < 12


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_a_files_header_counts_though_no_text_follows(encode):
    assert (
        feature("decoded_bits", encode(b"\x1f\x8b\x08\x00" + bytes(range(200, 220))) + ".example.com")[0] > 12
    )


@pytest.mark.parametrize(
    ("subdomain", "share"),
    [("ip-10-26-64-254.eu-west-1.compute", 1), ("web01.prod", 1), ("x7k2q9zj", 0), ("login.x7k2q", 0.5)],
)
def test_words_addresses_and_regions_are_plain(subdomain, share):
    assert feature("word_share", f"{subdomain}.example.com") == [share]


def test_a_service_label_is_a_word_after_an_underscore():
    sent = ["k1._domainkey.a.com", "_ldap._tcp.a.com", "_x7k2q9zj.a.com", "www.a.com"]
    assert feature("service_label", *sent) == [1, 1, 0, 0]


@pytest.mark.parametrize(("qtype", "kind"), [(0, 0), (28, 0), (15, 1), (16, 2), (10, 3), (65399, 3)])
def test_record_types_fall_into_four_kinds(qtype, kind):
    assert feature("record_kind", "a.example.com", qtype=qtype) == [kind]


def test_a_tenant_has_none_of_its_hosts_renown():
    sent = ["a.WikiPedia.org", "a.plumtarvick.com", "a.plumtarvick.github.io", "printer"]
    assert feature("renown", *sent) == [2, 0, 0, 0]


def test_a_local_name_can_leave_if_it_is_sent_outside():
    assert feature("local", "a.corp.lan", "printer", "a.example.com", server="10.0.0.53") == [1, 1, 0]
    assert feature("local", "a.corp.lan", server="198.51.100.7") == [0]


def test_queries_of_one_name_keep_their_own_type_and_letter_case():
    name = ENCODERS["base64"](b"uid=0(root) groups=0(root)") + ".example.com"
    batch = Batch.from_queries([Query(0, "::1", name, qtype=16), Query(0, "::1", name.lower())])
    first, second = read_names(batch, starter().trigrams).features
    differing = [name for at, name in enumerate(NAME_FEATURES) if first[at] != second[at]]
    assert differing == ["decoded_bits", "record_kind"]


def test_what_a_partial_reading_leaves_out_is_zero():
    batch = Batch.from_queries([Query(0, "::1", "x7k2p9.example.com")] * 3)
    assert read_names(batch, starter().trigrams).facts["token"].all()  # and that memory is free again
    assert not read_keys(batch)["token"].any()
    assert not read_names(batch, starter().trigrams).features[:, len(NAME_FEATURES) :].any()
