"""JSON and XML: how records are found, mapped and bounded."""

import json

import pytest

from exfilwatch.sensor.batch import Query
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.options import TextOptions
from support.commands import refusal, run
from support.logs import START, made_up, qnames, queries, read, written

RECORD = {"ts": 5, "client": "h", "qname": "a"}
LINE = json.dumps(RECORD) + "\n"
OWN = '{"when": 5, "peer": {"address": "h"}, "question": "a"}\n'


@pytest.mark.parametrize("wrap", [list, lambda records: {"records": records}], ids=["array", "object"])
@pytest.mark.parametrize("indent", [None, 1])
def test_a_document_may_be_longer_than_the_limit_on_a_line(wrap, indent):
    records = [RECORD | {"note": "}]{" * 100}] * 4000
    batch, tally = read(json.dumps(wrap(records), indent=indent))
    assert len(batch) == tally.records == 4000


def test_a_damaged_object_in_a_document_costs_only_itself():
    pretty = json.dumps(RECORD, indent=1)
    batch, tally = read(f"[{pretty},{pretty[:-5]}\n,{pretty}]")
    assert len(batch) == 2
    assert "record 2: not a JSON object" in tally.warnings[0]


def test_a_field_of_an_odd_type_costs_no_record():
    rows = [
        {"@timestamp": 5, "source": {"ip": "h"}, "dns.question.name": "a"},
        {"@timestamp": 5, "source": "beat", "host.name": "h", "dns": {"question": [{"name": ["b"]}]}},
        {"@timestamp": 5, "source.ip": "h", "dns": {"question.name": "c", "answers": ["x", None]}},
    ]
    assert qnames("".join(json.dumps(row) + "\n" for row in rows)) == ["a", "b", "c"]


def test_other_logs_in_a_shippers_stream_are_passed_over():
    conn = '{"conn": {"ts": 1, "id.orig_h": "::1"}}\n'
    batch, tally = read(conn.encode() + written("wrapped-zeek", made_up([0])) + conn.encode())
    assert batch.ts.tolist() == [START]
    assert tally.skipped == {"no query name": 2}


def test_nesting_past_the_limit_costs_only_its_record():
    deep = '{"a":' * 100_000 + "1" + "}" * 100_000
    batch, tally = read(f"{LINE}{deep}\n{LINE}")
    assert len(batch) == 2
    assert tally.skipped == {"not a JSON object": 1}
    assert len(read(f"[{LINE},{deep},{LINE}]")[0]) == 2


@pytest.mark.parametrize("start", [b"[{", b"<Event>"])
def test_a_record_that_never_ends_is_refused(start):
    with pytest.raises(InputError, match="not a capture"):
        read(start + b'"' + b"x" * 5_000_000)


def test_a_document_of_nothing_but_damage_is_refused():
    with pytest.raises(InputError, match="too damaged"):
        read(b"[" + b"{" * 5_000_000)


def test_an_xml_entity_is_never_expanded():
    events = written("sysmon-xml", [(START, "h", "a"), (START, "h", "&big;")], header=False)
    batch, tally = read(b'<!DOCTYPE x [<!ENTITY big "expanded">]>' + events)
    assert [query.qname for query in batch.to_queries()] == ["a"]
    assert tally.skipped.total() == 1


def test_a_process_is_an_alias_with_unprintable_text_escaped():
    event = {"UtcTime": START, "Hostname": "h", "QueryName": "a"}
    images = ["C:\\Temp\\a\x1b\u202e.exe", "-", "x" * 5000 + ".exe"]
    batch, _ = read("".join(json.dumps(event | {"Image": image}) + "\n" for image in images))
    found = [batch.aliases.get(number) for number in batch.process.tolist()]
    assert found == [r"C:\Temp\a\x1b\u202e.exe", None, "x" * 249 + ".exe"]


def test_named_fields_read_any_json():
    fields = {"ts": "when", "client": "peer.address", "qname": "question"}
    assert queries(OWN, fields=fields) == [Query(5, "h", "a", 0)]
    assert qnames(LINE, fields=fields) == ["a"]


def test_a_refusal_lists_the_fields_and_the_flags_that_then_read_the_file(tmp_path):
    path = tmp_path / "own.json"
    path.write_text(OWN)
    line = refusal("replay", path)
    assert "It has: when, peer.address, question" in line
    assert "--field ts=NAME --field client=NAME --field qname=NAME" in line
    assert "ROLE=NAME" in refusal("replay", path, "--field", "when")
    flags = ["--field=ts=when", "--field=client=peer.address", "--field=qname=question"]
    assert "1 query, " in run("replay", path, *flags).stderr


@pytest.mark.parametrize("fields", [{"name": "q"}, {"qname": ""}, {"qname": 'a"b'}])
def test_a_wrong_field_is_refused(fields):
    with pytest.raises(InputError, match=r"^field "):
        TextOptions(fields=fields)


def test_a_flow_event_hides_no_query_on_its_line():
    request = written("eve", made_up([0]))
    flow = b'{"event_type":"flow","app_proto":"dns","flow":{"age":0}}\n'
    batch, tally = read(request + flow + flow[:-10] + request + b'{"app_proto":"dns",' + request[1:])
    assert len(batch) == 2
    assert tally.skipped == {"not a DNS event": 1, "not a JSON object": 1}


def test_eve_is_read_after_its_whole_numbers_got_a_point():
    event = json.loads(written("eve", made_up([0])))
    event["dest_port"] = 53.0
    event["dns"]["opcode"] = 0.0
    assert qnames(json.dumps(event)) == ["n0.Example.com"]
