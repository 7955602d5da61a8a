"""Each feature against its definition in docs/detection.md, written out in plain Python."""

import math
import random
import re
from collections import Counter, defaultdict
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from exfilwatch.sensor import names
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.features import trigrams
from exfilwatch.sensor.features.extractor import Extractor, read_names
from exfilwatch.sensor.features.novelty import ECHO, ORIGINAL, RELAYED
from exfilwatch.sensor.features.registry import FEATURES, HISTORY_FEATURES
from support.traffic import DAY, HOST, RESOLVER, START, UPSTREAM, data

TABLE = np.random.default_rng(0).integers(1, 190, trigrams.SYMBOLS**3).astype(np.uint8)
ALPHABET, OTHER, EDGE = b"abcdefghijklmnopqrstuvwxyz0123456789-_", 38, 39

LABELS = st.lists(
    st.binary(min_size=1, max_size=30)
    | st.text("aBe019-_xZ", min_size=1, max_size=30).map(str.encode)
    | st.from_regex(rb"[12]?[0-9]{1,2}(-[0-9]{1,3}){0,3}", fullmatch=True),
    max_size=7,
)


def triples(label):
    symbols = [EDGE, EDGE, *(ALPHABET.index(byte) if byte in ALPHABET else OTHER for byte in label), EDGE]
    return list(zip(symbols, symbols[1:], symbols[2:], strict=False))


def cost(triple):
    return TABLE.reshape(40, 40, 40)[triple] / 16


def name_features(labels):
    text, dotted = b"".join(labels), b".".join(labels)
    size = max(len(text), 1)
    words = [word for label in labels for word in label.split(b"-")]
    octets = "".join("n" if word.isdigit() and int(word) < 256 else " " for word in words)
    bits = sum(cost(triple) for label in labels for triple in triples(label))
    switches = sum((a in b"0123456789") != (b in b"0123456789") for one in labels for a, b in pairwise(one))
    return {
        "length": len(dotted),
        "entropy": -sum(n / size * math.log2(n / size) for n in Counter(text).values()),
        "subdomains": len(labels),
        "longest_label": max(map(len, labels), default=0),
        "digit_share": len(re.findall(rb"[0-9]", text)) / size,
        "vowel_share": len(re.findall(rb"[aeiou]", text)) / size,
        "hex_share": len(re.findall(rb"[0-9a-f]", text)) / size,
        "symbol_share": len(re.findall(rb"[^0-9a-z]", text)) / size,
        "switch_share": switches / size,
        "address": int(octets.split().count("nnnn") == 1),
        "bits": bits,
        "bits_per_char": bits / (len(dotted) + 1),
    }


def extract(queries):
    return Extractor(TABLE).extract(Batch.from_queries(queries))


@given(LABELS)
@example([b"ec2-10-0-0-255", b"x"])
@example([b"1", b"2", b"3", b"4", b"5"])
@example([b"A" * 63, b"A" * 63, b"A" * 63, b"A" * 49])
def test_features_of_a_name(labels):
    name = names.to_text(names.from_labels([*labels, b"example", b"com"]))
    row = read_names(Batch.from_queries([Query(0, HOST, name)]), TABLE).features[0]
    expected = name_features([label.lower() for label in labels])
    assert {name: row[FEATURES.index(name)] for name in expected} == pytest.approx(expected, 1e-5, 1e-5)


def fade(seconds, memory=2 * DAY):
    x = seconds / memory
    return 1 / (1 + x + x**2 / 2 + x**3 / 6)  # the first terms of exp(x)


def average(state, name, value, count):
    setattr(state, name, getattr(state, name) + (value - getattr(state, name)) / min(max(count, 1), 8))


class Zeros(SimpleNamespace):
    def __getattr__(self, name):
        return 0


def count_query(channel, ts):
    gap = ts - channel.last if channel.last else DAY
    earlier, channel.last, channel.gap = channel.queries * fade(gap), ts, min(gap, DAY)
    channel.queries = earlier + 1
    channel.distinct_names *= fade(gap)
    for name in ("new_bits", "data_names", "data_bits", "shared_names"):
        setattr(channel, name, getattr(channel, name) * fade(gap))
    channel.burst *= fade(gap, 600)
    average(channel, "mean_gap", math.log2(channel.gap + 0.001), earlier)
    average(channel, "gap_spread", abs(math.log2(channel.gap + 0.001) - channel.mean_gap), earlier)


def count_name(channel, row):
    channel.distinct_names += 1
    channel.burst += 1
    channel.new_bits += row["fresh_bits"] * (row["novelty"] == 2)
    opaque = row["fresh_bits"] * (1 - row["word_share"])
    if row["novelty"] == 1:
        channel.shared_names += 1
    elif opaque >= 16:
        channel.data_names += 1
        channel.data_bits += opaque
    for name in ("fresh_bits", "bits_per_char", "length"):
        average(channel, f"mean_{name}", row[name], channel.distinct_names)
    average(channel, "length_spread", abs(row["length"] - channel.mean_length), channel.distinct_names)


def test_features_of_channels_and_domains():
    rng, ts, queries = random.Random(1), START, []
    subdomains = ["", "www.", *(data(rng, rng.randint(3, 70)) + "." for _ in range(150))]
    for _ in range(600):
        ts += 3 + 10 ** rng.uniform(-1, 4.5)
        name = rng.choice(subdomains) + rng.choice(["one.com", "two.co.uk"])
        queries.append(Query(ts, f"10.0.0.{rng.randint(1, 3)}", name))
    channels, domains, sent, seen = defaultdict(Zeros), defaultdict(Zeros), set(), set()
    for query, values in zip(queries, extract(queries).features.tolist(), strict=True):
        row, zone = dict(zip(FEATURES, values, strict=True)), query.qname[-3:]
        channel, domain = channels[query.client, zone], domains[zone]
        novelty = 0 if (query.client, query.qname) in sent else 1 if query.qname in seen else 2
        sent.add((query.client, query.qname))
        seen.add(query.qname)
        domain.first = domain.first or query.ts
        if not channel.last:
            domain.clients += 1
            channel.domain_age = min((query.ts - domain.first) / DAY, 3)
        count_query(channel, query.ts)
        if novelty and row["length"]:
            count_name(channel, row)
        is_new, kept, domain.last = novelty == 2 and row["length"] > 0, fade(query.ts - domain.last), query.ts
        domain.queries, domain.names = domain.queries * kept + 1, domain.names * kept + is_new
        domain.bits = domain.bits * kept + is_new * row["fresh_bits"]
        expected = {name: getattr(channel, name) for name in HISTORY_FEATURES} | {
            "novelty": novelty,
            "distinct_share": channel.distinct_names / channel.queries,
            "domain_clients": domain.clients,
            "domain_names": domain.names,
            "domain_new_share": domain.names / domain.queries,
            "own_share": min(channel.new_bits / max(domain.bits, 1), 1),
        }
        if novelty:  # these two have a test of their own
            del expected["fresh_bits"], expected["fixed_chars"]
        assert {name: row[name] for name in expected} == pytest.approx(expected, 1e-3, 1e-3)


def test_fresh_bits_and_fixed_chars_are_close_to_their_exact_values():
    """The previous name is kept in a Bloom filter, which can only make a character seem old."""
    rng = random.Random(2)
    labels = [[data(rng, 25).encode(), b"session42"] for _ in range(200)]
    queries = [Query(START + at, HOST, b".".join(one).decode() + ".a.com") for at, one in enumerate(labels)]
    previous, exact = set(), []
    for name in labels:
        fresh = fixed = 0
        for label in name:
            for before, triple in pairwise([None, *triples(label)[:-1]]):
                is_old = triple in previous and (before is None or before in previous)
                fresh, fixed = fresh + cost(triple) * (not is_old), fixed + is_old
        exact.append((fresh, fixed))
        previous = {triple for label in name for triple in triples(label)[:-1]}
    found = extract(queries).features[:, [FEATURES.index("fresh_bits"), FEATURES.index("fixed_chars")]]
    surplus = (found - exact) * [-1, 1]
    assert surplus.min() == 0 and np.median(surplus, axis=0).tolist() == [0, 0]
    assert surplus[:, 1].mean() < 0.5


def test_letter_case_and_the_domains_own_spelling_change_nothing():
    def features(spell, domain):
        return extract(Query(START + 9 * at, HOST, spell(f"x{at % 5}q.{domain}")) for at in range(9)).features

    assert np.array_equal(features(str.lower, "plumtarvick.com"), features(str.upper, "longer-name.co.jp"))


def test_an_echo_has_the_features_of_its_original_and_leaves_no_trace():
    plain = [Query(START + 10 * at, HOST, f"n{at}.a.com") for at in range(6)]
    doubled = extract(
        copy for query in plain for copy in (query, query._replace(ts=query.ts + 0.5, qtype=28))
    )
    assert doubled.facts["copy"].tolist() == [ORIGINAL, ECHO] * 6
    assert np.array_equal(doubled.features, extract(plain).features.repeat(2, axis=0))


@pytest.mark.parametrize(
    ("client", "name", "delay", "copy"),
    [
        (RESOLVER, "x.y.a.com", 3, RELAYED),
        (RESOLVER, "y.a.com", 0.1, RELAYED),  # a label at a time
        (RESOLVER, "x.y.a.com", 30, ORIGINAL),
        (RESOLVER, "x.y.b.com", 0.1, ORIGINAL),
        ("10.0.0.6", "x.y.a.com", 0.1, ORIGINAL),
    ],
)
def test_only_the_server_that_was_just_asked_relays(client, name, delay, copy):
    legs = Query(START, HOST, "x.y.a.com", 1, RESOLVER), Query(START + delay, client, name, 1, UPSTREAM)
    assert extract(legs).facts["copy"].tolist() == [ORIGINAL, copy]


def test_a_fitted_table_makes_what_it_saw_cheap():
    table = trigrams.fit(names.from_text(f"mail.site{number}.com") for number in range(50))
    batch = Batch.from_queries(Query(0, HOST, f"{label}.a.com") for label in ("mail", "zq7x"))
    usual, odd = read_names(batch, table).features[:, FEATURES.index("bits_per_char")]
    assert usual < 0.5 < 4 < odd <= 12
