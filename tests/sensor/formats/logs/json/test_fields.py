"""The scanner of JSON, beside the `json` module."""

import json
import random
import re

import pytest

from exfilwatch.sensor.formats.logs.cells.columns import UNSET, Cells
from exfilwatch.sensor.formats.logs.json.fields import Fields
from exfilwatch.sensor.formats.logs.json.scanner import MAX_DEPTH

LONG = "k" * 70  # more than two masks
NAMES = ["a", "b.a", "b.c.é", LONG]
KEYS = [b"a", b"b", b"c", b"b.a", b"", b"\\u0061", b"\\u00E9", b'a\\"', b"\xc3\xa9", b"\xff"]
KEYS += [LONG.encode(), b"k" * 69 + b"x", b"k" * 38, b"k" * 32 + b"x" + b"k" * 37]
PIECES = [
    b"x",
    b"y" * 31,
    b"\\\\",
    b'\\"',
    b"\\n",
    b"\\/",
    b"\\u00e9",
    b"\\ud83d\\ude00",
    b"\xff",
    b"\0",
    b"}",
    b"[",
    b",",
]
WORDS = [b"0", b"-0", b"12", b"-1.50", b"1e9", b"2.5E-3", b"9" * 40, b"true", b"false", b"null"]
DAMAGE = [b"", *(bytes([byte]) for byte in b'"\\{}[],: \t\r\x0b0-+.eEun\0\xff'), b"NaN", b"\\u12", b"\\x"]


class Number(str):
    """As it was written."""


def value(rng, depth):
    kind = rng.choice(["string", "word", "object", "list"][: 4 if depth else 2])
    if kind == "string":
        return b'"%s"' % b"".join(rng.choices(PIECES, k=rng.randrange(5)))
    if kind == "word":
        return rng.choice(WORDS)
    if kind == "object":
        return an_object(rng, depth - 1)
    return b"[%s]" % b",".join(spaced(rng, value(rng, depth - 1)) for _ in range(rng.randrange(4)))


def an_object(rng, depth):
    keys = [b'"%s"' % rng.choice(KEYS[: rng.choice([3, len(KEYS)])]) for _ in range(rng.randrange(5))]
    return b"{%s}" % b",".join(spaced(rng, key) + b":" + spaced(rng, value(rng, depth)) for key in keys)


def spaced(rng, token):
    return rng.choice([b"", b"", b" ", b"\t\r "]) + token + rng.choice([b"", b"", b" "])


def line(rng):
    text = rng.choice([b"", b"", b"<13>host: "]) + an_object(rng, 4)
    for _ in range(rng.choice([0, 0, 1, 2])):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(DAMAGE) + text[at + rng.randrange(2) :]
    return text


def decoded(text):
    """None if the line holds no object."""

    def refuse(_):
        raise ValueError

    try:
        source = text[text.index(b"{") :].decode(errors="surrogateescape")
        return json.loads(source, strict=False, parse_int=Number, parse_float=Number, parse_constant=refuse)
    except ValueError:
        return None


def cell(record, path):
    found = record
    for key in path:
        while isinstance(found, list) and found:
            found = found[0]
        found = found.get(key) if isinstance(found, dict) else None
    if isinstance(found, bool):
        return json.dumps(found).encode()
    if isinstance(found, list) and found:
        found = found[0]
    return found.encode(errors="surrogateescape") if isinstance(found, str) else UNSET


def has_half_a_pair(text):
    return re.search(rb"\\u[dD]", text.replace(b"\\ud83d\\ude00", b""))


def read(lines, names, **options):
    return Fields((), names, **options).read(Cells.from_lines(b"".join(text + b"\n" for text in lines)))


@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_the_json_module(seed):
    rng = random.Random(seed)
    lines = [text for text in (line(rng) for _ in range(1500)) if not has_half_a_pair(text)]
    expected = list(map(decoded, lines))
    records = read(lines, NAMES)
    assert records.is_object.tolist() == [record is not None for record in expected]
    objects = [record for record in expected if record is not None]
    assert 0.4 < len(objects) / len(lines) < 0.8
    for name in ("a", LONG):
        assert list(records.column([name])) == [cell(record, [name]) for record in objects]
    nested = [cell(record, ["b", "a"]) for record in objects]
    dotted = [cell(record, ["b.a"]) for record in objects]
    best = [
        second if first in (UNSET, b"") and second != UNSET else first
        for first, second in zip(nested, dotted, strict=True)
    ]
    assert list(records.column(["b.a"])) == best
    assert list(records.column(["b.c.é"]) or Cells.unset(len(objects))) == [
        cell(record, ["b", "c", "é"]) for record in objects
    ]


def test_a_listed_field_has_the_value_of_every_item():
    lines = [
        b'{"a": [{"b": "x\\n", "c": 1}, {"c": 2}, 3, {"b": null}, {"b": [4, 5], "c": 6}]}',
        b'{"a": [{"b": "lost"}',
        b'{"a": []}',
        b'{"a": [{"b": 1}], "a": [{"c": 7}, {"b": 8}]}',
    ]
    records = read(lines, ["a.b", "a.c"], listed=["a.b"])
    assert list(records.column(["a.b"])) == [b'"x\\n",[4, 5]', UNSET, b"8"]
    assert list(records.column(["a.c"])) == [b"1", UNSET, b"7"]


@pytest.mark.parametrize("half", [rb"\ud800", rb"\uDC80"])
def test_half_a_surrogate_pair_stays_as_it_is_written(half):
    records = read([b'{"a": "%s.\\ud83d\\ude00"}' % half], ["a"])
    assert list(records.column(["a"])) == [half + ".\N{GRINNING FACE}".encode()]


def test_nesting_is_read_up_to_the_limit():
    lines = [b'{"x":%s%s,"a":1}' % (b"[" * lists, b"]" * lists) for lists in (MAX_DEPTH - 1, MAX_DEPTH)]
    records = read(lines, ["a"])
    assert records.is_object.tolist() == [True, False]
    assert list(records.column(["a"])) == [b"1"]


def test_a_line_that_is_cut_anywhere_takes_nothing_from_the_next():
    whole = b'{"a": "%s\\u00e9\\"", "b": [true, -1.5e3, {"a": null}]}' % (b"x" * 40)
    for size in range(len(whole)):
        assert read([whole[:size], whole[size:] + b" }", whole], NAMES).is_object.tolist() == [
            False,
            False,
            True,
        ]
        assert not read([whole[:size]], NAMES).is_object.any()


def test_a_huge_line_of_nothing_but_wanted_values_is_copied_whole():
    text = b'{"a":[%s]}' % b",".join([b'{"b":1}'] * 100_000)
    name = b"x" * 1_000_000
    records = read([text, b'{"c":"%s"}' % name], ["a.b", "c"], listed=["a.b"])
    assert list(records.column(["a.b"])) == [b",".join([b"1"] * 100_000), UNSET]
    assert list(records.column(["c"])) == [UNSET, name]
