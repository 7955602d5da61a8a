import pytest

from exfilwatch.sensor.errors import InputError
from support.logs import BEGIN, START, STOP, control, frame, qnames, queries, read


def test_only_queries_that_the_server_received_count():
    batch, tally = read(BEGIN + b"".join(frame(f"type{kind}", kind=kind) for kind in range(1, 15)) + STOP)
    assert [query.qname for query in batch.to_queries()] == ["type1", "type5"]
    assert tally.skipped == {"response": 7, "not a client's query": 5}


def test_times_keep_their_fraction_and_come_in_order():
    found = queries(BEGIN + frame("b", START + 0.75) + frame("a", START + 0.25))
    assert [(query.ts, query.qname) for query in found] == [(START + 0.25, "a"), (START + 0.75, "b")]


def test_large_frames_many_frames_and_joined_files_are_read():
    assert qnames(BEGIN + frame("a", padding=200_000) + STOP + BEGIN + frame("b") * 9000) == [
        "a",
        *"b" * 9000,
    ]


def test_a_bad_message_costs_only_itself():
    bad = [b"\0\0\0\2\x72\x7f", frame(bytes(5)), frame("a", client=None), frame("a", ts=0)]
    batch, tally = read(BEGIN + b"".join(bad) + frame("good"))
    assert len(batch) == 1
    assert set(tally.skipped) == {"damaged dnstap message", "malformed DNS message", "no client", "no time"}


@pytest.mark.parametrize(("end", "warning"), [(b"\xff" * 9, "a frame claims"), (frame("b")[:-3], "cut off")])
def test_queries_before_a_bad_length_or_a_cut_are_kept(end, warning):
    batch, tally = read(BEGIN + frame("a") + end)
    assert len(batch) == 1
    assert warning in tally.warnings[0]


def test_a_file_of_responses_says_so():
    assert "no client queries" in read(BEGIN + frame("a", kind=6) + STOP)[1].warnings[0]


def test_another_content_type_is_refused():
    with pytest.raises(InputError, match="holds 'text/plain', not dnstap"):
        read(control(2, b"text/plain") + frame("a"))


@pytest.mark.parametrize(
    ("sent", "advice"),
    [
        (frame(b""), ["`full` to CoreDNS", "`client.log_queries = true` in Knot Resolver"]),
        (
            frame("a", kind=3) + frame("a", kind=4),
            ["only the queries that it sends", "PowerDNS Recursor", "dnsdist"],
        ),
        (frame("a", kind=6), ["only responses"]),
        (frame("a", client=None), ["client's address"]),
        (frame("a", ts=0), ["query's time"]),
        (b"", ["has clients"]),
    ],
    ids=["no message", "own queries", "responses", "no client", "no time", "nothing"],
)
def test_the_advice_fits_what_the_server_sends(sent, advice):
    tally = read(BEGIN + sent + STOP)[1]
    assert "malformed DNS message" not in tally.skipped
    for words in advice:
        assert words in tally.warnings[-1]


def test_queries_without_their_message_are_reported_beside_sound_ones():
    batch, tally = read(BEGIN + frame("a") + frame(b"") + STOP)
    assert len(batch) == 1
    assert tally.skipped == {"dnstap query without its DNS message": 1}
    assert "CoreDNS" in tally.warnings[0]
