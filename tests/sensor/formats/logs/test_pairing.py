"""What responses add to their queries, and that no query counts twice."""

import base64
import json
from contextlib import closing

import dns.message
import dns.rrset
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exfilwatch.sensor.batch import NOT_SHOWN, UNANSWERED, Batch
from exfilwatch.sensor.formats.logs.meanings import answers
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.pairing import WINDOW
from exfilwatch.sensor.formats.logs.skips import SourceReport
from exfilwatch.sensor.formats.logs.stream import read_text
from exfilwatch.sensor.sources.follow import Follower
from exfilwatch.sensor.tally import Tally
from support.logs import START, read

TIME = "14-Nov-2023 22:13:20.000"


def asked(port):
    return f"{TIME} client @0x7f 10.0.0.1#{port} (a): query: a IN A + (10.0.0.53)\n"


def answered(port):
    return f"{TIME} client 10.0.0.1#{port}: UDP: query: a IN A response: NOERROR + a. 5 IN A 192.0.2.1;\n"


def outcomes(batch):
    return list(zip(batch.rcode.tolist(), batch.answer_bytes.tolist(), strict=True))


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 4)), min_size=1, max_size=12), st.integers(30, 400))
def test_a_response_completes_its_query_or_stands_for_it_wherever_chunks_are_cut(records, size):
    expected = []
    latest = {}
    for is_response, port in records:
        if is_response and port in latest:
            expected[latest[port]] = (0, 4)
        elif is_response:
            expected.append((0, 4))
        else:
            latest[port] = len(expected)
            expected.append((NOT_SHOWN, 0))
    data = "".join((answered if is_response else asked)(port) for is_response, port in records).encode()
    chunks = (data[at : at + size] for at in range(0, len(data), size))
    batches = read_text(chunks, SourceReport("in.log", Tally()), TextOptions())
    assert outcomes(Batch.join(list(batches))) == expected


@pytest.mark.parametrize(("between", "extra"), [(WINDOW - 1, 0), (WINDOW, 1)])
def test_a_response_is_sought_within_the_window(between, extra):
    batch, _ = read(asked(1) + asked(2) * between + answered(1))
    assert len(batch) == 1 + between + extra
    assert outcomes(batch).count((0, 4)) == 1


def test_a_restart_between_a_query_and_its_response_counts_it_once(tmp_path):
    path = tmp_path / "log"
    path.write_text(asked(1))
    with closing(Follower(path)) as follower:
        assert len(follower.poll(0)) == 1
    path.write_text(asked(1) + answered(1) + answered(2))
    with closing(Follower(path, position=json.loads(json.dumps(follower.position)))) as follower:
        assert len(follower.poll(0)) == 1


def test_zeek_shows_the_code_the_answers_and_the_lack_of_a_response():
    header = "#fields\tts\tid.orig_h\tquery\tqtype\trcode\tanswers\trejected\n"
    rows = ["0\tb.example,192.0.2.1,2001:db8::1", "3\t-", "-\t-"]
    batch, _ = read(header + "".join(f"1\t::1\ta\t1\t{row}\tF\n" for row in rows))
    assert outcomes(batch) == [(0, 9 + 4 + 16), (3, 0), (UNANSWERED, 0)]


def test_suricatas_answer_completes_its_request():
    def event(flow, **dns):
        fields = {"timestamp": START, "event_type": "dns", "src_ip": "::1", "flow_id": flow}
        return json.dumps(fields | {"dns": {"id": 7, "queries": [{"rrname": "a"}], **dns}}) + "\n"

    requests = event(1, type="request", rcode="NOERROR") + event(2, type="request", rcode="NOERROR")
    response = event(2, type="response", rcode="NOERROR", answers=[{"rdata": "x" * 90}, {"rdata": "::1"}])
    assert outcomes(read(requests + response)[0]) == [(NOT_SHOWN, 0), (0, 106)]


def test_unbounds_reply_gives_its_query_the_code():
    line = f"[{START}] unbound[7:0] info: ::1 a. A IN"
    assert outcomes(read(f"{line}\n{line} NXDOMAIN 0.01 0 40\n")[0]) == [(3, 0)]


def test_a_logged_message_gives_the_code_and_the_size_of_its_answers():
    response = dns.message.make_response(dns.message.make_query("a.example", "TXT"))
    response.answer.append(dns.rrset.from_text("a.example.", 5, "IN", "TXT", "x" * 40, "y" * 10))
    wire = response.to_wire()
    record = {"T": START, "IP": "::1", "QH": "a.example", "Answer": base64.b64encode(wire).decode()}
    assert outcomes(read(json.dumps(record))[0]) == [(0, 41 + 11)]
    assert {answers.size_in_message(wire[:size]) for size in range(len(wire))} <= {0, 11, 41, 52}
