import base64
import gzip
import random

import pytest

from exfilwatch.detector.payload import recovery
from exfilwatch.detector.payload.payload import Doubt, Kind
from exfilwatch.detector.payload.recovery import CaseQuery, recover
from support.payloads import (
    DOMAINS,
    ENCODERS,
    Framing,
    cut,
    dotted,
    png,
    private_key,
    prose,
    queries_of,
    recovered,
    wire,
)

TEXT = prose(random.Random(1))
KEY = private_key(random.Random(2))
IMAGE = png(random.Random(3))


def numbered(data, form=b"%d.%s", size=30):
    return [form % (number, piece.hex().encode()) for number, piece in enumerate(cut(data, size))]


def contents(payloads):
    return [payload.data for payload in payloads]


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize("data", [TEXT, KEY, IMAGE], ids=["text", "key", "image"])
def test_each_encoding_is_read_name_by_name_and_joined(encoding, data):
    encode = ENCODERS[encoding]
    assert contents(recovered([encode(piece) for piece in cut(data, 31)])) == [data]
    assert contents(recovered(cut(encode(data), 63))) == [data]


def test_framings_drawn_at_random_come_out_byte_for_byte():
    """The structure of some is ambiguous, so the promise is a share."""
    exact = 0
    for seed in range(100):
        rng = random.Random(seed)
        framing = Framing.draw(rng)
        data = rng.choice([prose, private_key, png])(rng)
        names = [name for name in framing.names(data, seed) for _ in range(rng.choice([1, 1, 2]))]
        if framing.place != "nowhere" and rng.random() < 0.5:
            rng.shuffle(names)
        exact += contents(recovered(names, DOMAINS[: rng.choice([1, 3])])) == [data]
    assert exact >= 95


def test_numbered_names_leave_no_doubt_and_others_are_a_guess():
    (sure,) = recovered(numbered(KEY))
    assert (sure.kind, sure.encoding, sure.tool, sure.doubts) == (Kind.PRIVATE_KEY, "hex", None, ())
    (guessed,) = recovered(cut(KEY.hex().encode(), 60))
    assert guessed.doubts == (Doubt.UNNUMBERED,)
    assert guessed.guess
    assert not guessed.partial


@pytest.mark.parametrize("lost", [[5], [5, 6, 20], [0, 1]])
def test_lost_names_cost_only_their_own_bytes(lost):
    names = [name for at, name in enumerate(numbered(TEXT)) if at not in lost]
    (payload,) = recovered(names)
    assert payload.data == b"".join(piece for at, piece in enumerate(cut(TEXT, 30)) if at not in lost)
    assert payload.partial


def test_a_joined_encoding_falls_back_into_step_after_a_gap():
    names = [b"%d.%s" % each for each in enumerate(cut(base64.b32encode(TEXT), 61))]
    del names[3]
    (payload,) = recovered(names)
    assert payload.data.startswith(TEXT[:110])
    assert payload.data.endswith(TEXT[160:])
    assert payload.doubts == (Doubt.GAPS,)


def test_a_counter_may_wrap_around():
    data = prose(random.Random(4), 6000)
    names = [b"%02x.%s" % (at % 256, piece.hex().encode()) for at, piece in enumerate(cut(data, 20))]
    assert contents(recovered(names)) == [data]


def test_offsets_order_pieces_of_uneven_length():
    rng = random.Random(5)
    names = []
    offset = 0
    while offset < len(TEXT):
        size = rng.randint(15, 30)
        names.append(b"%d.%s" % (offset, TEXT[offset : offset + size].hex().encode()))
        offset += size
    rng.shuffle(names)
    assert contents(recovered(names)) == [TEXT]


def test_sessions_that_run_side_by_side_are_kept_apart():
    names = numbered(KEY, b"%d.%s.k3x9") + numbered(TEXT, b"%d.%s.p0q7")
    names.sort(key=lambda name: int(name.split(b".")[0]))
    assert contents(recovered(names)) == [KEY, TEXT]


def test_files_that_follow_each_other_are_kept_apart():
    other = private_key(random.Random(6), 300)
    assert contents(recovered(numbered(KEY) + numbered(other))) == [KEY, other]
    unnumbered = cut(IMAGE.hex().encode(), 60) + cut(KEY.hex().encode(), 60)
    assert contents(recovered(unnumbered)) == [KEY, IMAGE]


def test_clients_are_kept_apart():
    queries = queries_of(numbered(TEXT), "10.0.0.1") + queries_of(numbered(KEY), "10.0.0.2")
    found = recover(queries, [wire(DOMAINS[0])])
    assert [(payload.client, payload.data) for payload in found] == [("10.0.0.2", KEY), ("10.0.0.1", TEXT)]


def test_a_rotation_may_use_zones_below_its_domains():
    queries = queries_of(numbered(KEY), domains=(b"one.example", b"cdn.two.example", b"three.example"))
    assert contents(recover(queries, map(wire, DOMAINS))) == [KEY]


def test_a_resolver_may_change_the_letter_case():
    names = [each for name in cut(KEY.hex().encode(), 60) for each in (name, name.upper())]
    queries = queries_of(names, domains=[b"oNe.ExAmple"])
    assert contents(recover(queries, [wire(DOMAINS[0])])) == [KEY]


def test_polling_is_dropped():
    names = [each for at, name in enumerate(cut(KEY.hex().encode(), 60)) for each in (name, b"%d" % at)]
    assert contents(recovered(names)) == [KEY]


@pytest.mark.parametrize(("head", "tail"), [(4, 0), (0, 2), (3, 1)])
def test_random_bytes_around_each_piece_of_text_are_trimmed(head, tail):
    rng = random.Random(7)
    pieces = [rng.randbytes(head) + piece + rng.randbytes(tail) for piece in cut(KEY, 30)]
    assert contents(recovered([ENCODERS["base32"](piece) for piece in pieces])) == [KEY]


def test_a_tag_at_the_start_of_each_piece_is_trimmed():
    assert contents(recovered([b"zz" + piece for piece in cut(IMAGE.hex().encode(), 60)])) == [IMAGE]


def test_labels_may_end_in_a_hyphen_before_a_file_name():
    names = [
        dotted(piece, 57).replace(b".", b"-.") + b"-.id.txt" for piece in cut(base64.b64encode(KEY), 171)
    ]
    assert contents(recovered(names)) == [KEY]


@pytest.mark.parametrize(
    "data",
    [KEY, b"".join(b"%d,Ann Lee,4%015d\n" % (number, number**9) for number in range(40))],
    ids=["key", "table"],
)
def test_a_file_sent_line_by_line_keeps_all_of_each_line(data):
    names = [dotted(line.hex().encode()) for line in data.splitlines(keepends=True)]
    assert contents(recovered(names)) == [data]


def test_a_counter_may_be_text_inside_the_encoding():
    names = [dotted(ENCODERS["base32"](b"pc7|%d|%s" % each)) for each in enumerate(cut(IMAGE, 40))]
    assert contents(recovered(names[::-1])) == [IMAGE]


def test_tiny_pieces_may_recur():
    data = b"".join(b"user%d:x:%d::/home/user:/bin/bash\n" % (number, number) for number in range(30))
    assert contents(recovered(cut(data.hex().encode(), 8))) == [data]


def test_hyphens_may_stand_for_padding():
    assert contents(recovered([base64.b64encode(each).replace(b"=", b"-") for each in cut(KEY, 40)])) == [KEY]


def test_one_encoding_may_be_inside_another():
    (payload,) = recovered(numbered(base64.encodebytes(IMAGE)))
    assert (payload.data, payload.encoding) == (IMAGE, "hex, then Base64")


def test_a_secret_may_fit_in_one_name():
    (payload,) = recovered([b"password=hunter22".hex().encode() + b".host7.x"])
    assert (payload.kind, payload.data) == (Kind.CREDENTIALS, b"password=hunter22")


def test_an_archive_is_not_unpacked():
    packed = gzip.compress(KEY, mtime=0)
    (payload,) = recovered(numbered(packed))
    assert (payload.kind, payload.data, payload.extension) == (Kind.ARCHIVE, packed, "gz")


def test_random_bytes_are_called_encrypted_as_a_guess():
    (payload,) = recovered(numbered(random.Random(8).randbytes(900)))
    assert payload.description == "encrypted, 900 bytes"
    assert payload.doubts == (Doubt.UNRECOGNISED,)


@pytest.mark.parametrize(
    "names",
    [
        [],
        [b"www", b"mail", b"production-cmp.privacy", b"avatars0", b"avatars1", b"avatars2", b"avatars3"],
        [b"%d.172209439.x4206" % number for number in range(500)],
        [random.Random(number).randbytes(16).hex().encode() + b".hash" for number in range(100)],
    ],
    ids=["none", "hosts", "counters", "hashes"],
)
def test_ordinary_names_give_nothing(names):
    assert recovered(names) == []


def test_queries_past_the_limit_are_not_read_and_the_payload_says_so(monkeypatch):
    monkeypatch.setattr(recovery, "MOST_QUERIES", 10)
    queries = iter(queries_of(numbered(TEXT)))
    (payload,) = recover(queries, [wire(DOMAINS[0])])
    assert (payload.data, payload.doubts) == (TEXT[:300], (Doubt.LIMIT,))
    assert len(list(queries)) == 19


def test_no_names_raise_an_error():
    alphabets = [b"01", b"0123456789abcdef", b"aA0-_.=", b"0.", b"0123456789-.", bytes(range(256))]
    for seed in range(150):
        rng = random.Random(seed)
        alphabet = rng.choice(alphabets)
        names = Framing.draw(rng).names(prose(rng, 300)) if seed % 2 else []
        names = [name[: rng.choice([3, 20, 250, 250])] for name in names]
        names += [bytes(rng.choices(alphabet, k=rng.randint(0, 63))) for _ in range(rng.randint(0, 20))]
        queries = [*queries_of(names), CaseQuery(0, "", rng.randbytes(rng.randrange(300)))]
        found = recover(queries, [wire(DOMAINS[0])])
        assert sum(len(payload.data) for payload in found) <= sum(len(query.name) for query in queries)


@pytest.mark.parametrize("data", [TEXT, IMAGE], ids=["text", "image"])
@pytest.mark.parametrize("form", [b"%d%s", b"data%dx%s"])
def test_a_counter_that_grows_longer_needs_no_separator(form, data):
    assert contents(recovered(numbered(data, form, size=20))) == [data]


def test_the_time_in_a_name_parts_no_transfer():
    names = [
        b"%s.%d" % (piece, 1_700_000_000 + at // 3) for at, piece in enumerate(cut(IMAGE.hex().encode(), 40))
    ]
    assert contents(recovered(names)) == [IMAGE]


@pytest.mark.parametrize(("encoding", "places"), [("hex", [7]), ("url-safe base64", [12, 7, 3])])
def test_an_ordinary_name_between_the_pieces_ends_no_transfer(encoding, places):
    names = cut(ENCODERS[encoding](IMAGE), 60)
    for place in places:
        names.insert(place, b"www")
    assert contents(recovered(names)) == [IMAGE]


@pytest.mark.parametrize(
    ("names", "data"),
    [(numbered(KEY), KEY), (cut(IMAGE.hex().encode(), 60), IMAGE)],
    ids=["numbers", "checksums"],
)
def test_names_that_came_through_several_resolvers_make_one_payload(names, data):
    rng = random.Random(0)
    queries = [query._replace(client=f"10.0.0.{rng.randrange(3)}") for query in queries_of(names)]
    (payload,) = recover(queries, [wire(DOMAINS[0])])
    assert (payload.data, payload.partial) == (data, False)


def test_two_victims_partial_transfers_are_not_mixed():
    queries = queries_of(numbered(KEY)[:-2], "10.0.0.1") + queries_of(
        numbered(IMAGE)[:-2], "10.0.0.2", start=0.5
    )
    found = recover(queries, [wire(DOMAINS[0])])
    assert [(one.client, one.kind) for one in found] == [
        ("10.0.0.1", Kind.PRIVATE_KEY),
        ("10.0.0.2", Kind.IMAGE),
    ]


@pytest.mark.parametrize("data", [TEXT, KEY, IMAGE], ids=["text", "key", "image"])
@pytest.mark.parametrize(("number", "separator"), [(b"%03d", b""), (b"%d", b"-"), (b"%03d", b"_")])
@pytest.mark.parametrize("is_numbered", [False, True])
def test_bytes_in_decimal(data, number, separator, is_numbered):
    labels = [separator.join(number % byte for byte in piece) for piece in cut(data, 15)]
    if is_numbered:
        labels = [b"%d.%s" % each for each in enumerate(labels)]
    (payload,) = recovered(labels)
    assert payload.data == data
    assert payload.encoding == "decimal"


def test_addresses_and_times_are_not_bytes_in_decimal():
    assert recovered([b"104-101-108-%d" % at for at in range(97, 123)]) == []
    assert recovered([b"26-10-11-12-35-%d" % at for at in range(32, 60)]) == []


def test_a_letter_before_messages_of_any_length_is_a_tag():
    rng = random.Random(4)
    messages = [b"\x45\x00" + rng.randbytes(rng.randint(50, 130)) for _ in range(30)]
    texts = [dotted(b"d" + base64.b32encode(message).replace(b"=", b"0")) for message in messages]
    assert contents(recovered(texts)) == [b"".join(messages)]
