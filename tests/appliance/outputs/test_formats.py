import ipaddress
import json
import re
import socket
from contextlib import closing
from datetime import datetime

from hypothesis import given
from hypothesis import strategies as st

from exfilwatch.appliance.outputs import cef, ecs
from exfilwatch.appliance.outputs.message import Message
from exfilwatch.appliance.outputs.pacing import LARGEST_DIGEST
from exfilwatch.appliance.store import events as stored
from exfilwatch.appliance.store import labels
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.store.events import StoredEvent
from exfilwatch.detector.cases.case import CaseEvent
from exfilwatch.sensor import names
from exfilwatch.trainer.loop.events import LoopEvent
from support.outputs import NOW, event, message, store_cases

# The fields of ECS 8.11 that we use, by type.
ECS_FIELDS = {
    datetime.fromisoformat: "@timestamp event.created event.start event.end",
    ipaddress.ip_address: "source.ip destination.ip related.ip",
    float: "event.sequence event.severity event.risk_score",
    str.strip: """ecs.version message event.id event.kind event.category event.type event.action event.module
        event.url threat.technique.subtechnique.id threat.technique.subtechnique.name
        event.dataset event.reason observer.type observer.product observer.version observer.hostname
        network.protocol threat.framework threat.tactic.id threat.tactic.name threat.technique.id
        threat.technique.name source.address destination.address dns.question.name
        dns.question.registered_domain related.hosts""",
}
ALARM = Message([StoredEvent(9, LoopEvent.DRIFT_CONFIRMED, NOW, NOW, "recall fell", None, "9")])
DIGEST = Message([event(1, id="a", severity="low"), event(2, id="b", severity="critical", clients=["::1"])])

hostile_names = st.lists(
    st.binary(min_size=1, max_size=20) | st.sampled_from([b"a src=6.6.6.6", b"\n<13>1 x", b"|\\", b'"}']),
    min_size=1,
    max_size=4,
).map(lambda labels: names.to_text(names.from_labels(labels)))


def flattened(document, prefix=""):
    for key, value in document.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield from ((prefix + key, item) for item in (value if isinstance(value, list) else [value]))


def parse_cef(line):
    *header, extension = line.split("|", 7)
    parts = re.split(r"(?:^| )(\w+)=", extension)[1:]
    assert not any("=" in re.sub(r"\\.", "", value) for value in parts[1::2])
    escapes = {"n": "\n", "r": "\r", "=": "=", "\\": "\\"}
    values = [re.sub(r"\\(.)", lambda found: escapes[found[1]], value) for value in parts[1::2]]
    assert len(set(parts[::2])) == len(values)
    return header, dict(zip(parts[::2], values, strict=True))


def test_every_field_is_in_ecs_with_its_type_or_under_our_own_name():
    types = {name: check for check, listed in ECS_FIELDS.items() for name in listed.split()}
    bare = message(domains=[], servers=[], samples=[], clients=["laptop-7"])
    for one in (message()._replace(console="https://dns.test"), bare, ALARM, DIGEST):
        for name, value in flattened(json.loads(ecs.to_json(one))):
            if not name.startswith("exfilwatch."):
                types[name](value)


def test_a_case_in_ecs_says_who_sent_what_where():
    fields = dict(flattened(ecs.to_dict(message())))
    assert (fields["event.kind"], fields["event.action"]) == ("alert", "case-opened")
    assert (fields["source.ip"], fields["destination.ip"]) == ("10.0.0.7", "10.0.0.53")
    assert (fields["dns.question.registered_domain"], fields["exfilwatch.case.bytes"]) == (
        "tunnel.test",
        1400,
    )


def test_only_news_of_exfiltration_is_an_alert():
    for one in (message(kind=CaseEvent.CLOSED), message(kind=CaseEvent.BLOCKED), ALARM):
        assert ecs.to_dict(one)["event"]["kind"] == "event"
        assert parse_cef(cef.to_text(one))[0][6] == "3"


def test_a_case_in_cef_uses_the_key_for_its_kind_of_client():
    header, fields = parse_cef(cef.to_text(message()))
    assert header[:3] + header[4:] == ["CEF:0", "exfilwatch", "exfilwatch", "case-opened", "Case opened", "8"]
    assert (fields["src"], fields["dst"], fields["rt"]) == ("10.0.0.7", "10.0.0.53", "1800000000000")
    for client, key in (("2001:db8::7", "c6a2"), ("laptop-7", "shost")):
        fields = parse_cef(cef.to_text(message(clients=[client])))[1]
        assert fields[key] == client
        assert "src" not in fields


def test_a_digest_names_every_case_and_is_as_grave_as_the_gravest():
    header, fields = parse_cef(cef.to_text(DIGEST))
    assert (header[4], header[6], fields["cs1"], fields["externalId"]) == ("digest", "10", "b a", DIGEST.id)
    assert [notice["case"] for notice in ecs.to_dict(DIGEST)["exfilwatch"]["digest"]] == ["a", "b"]


def test_the_largest_digest_fits_a_syslog_message():
    many = [f"{'x' * 60}{number}.test" for number in range(1000)]
    events = [event(at, id=f"{at:012x}", domains=many, clients=many) for at in range(LARGEST_DIGEST)]
    line = cef.to_text(Message(events, "https://" + "x" * 192))
    assert len(line) < 8000
    assert len(parse_cef(line)[1]["cs1"].split()) == LARGEST_DIGEST


@given(hostile_names, st.text())
def test_hostile_names_stay_one_value_of_one_line(name, reason):
    one = message(domains=[name], samples=[name], clients=[name], reasons=[reason])
    line = cef.to_text(one)
    fields = parse_cef(line)[1]
    assert not re.search("[\r\n]", line)
    assert "src" not in fields
    assert (fields["cs2"], fields["cs4"], fields["shost"], fields["reason"]) == (name, name, name, reason)
    assert re.fullmatch(rb"[ -~]+", ecs.to_json(one).replace(b"\x7f", b""))
    assert json.loads(ecs.to_json(one))["dns"]["question"]["name"] == name


def test_a_name_that_looks_like_a_scoped_address_is_no_address():
    assert "ip" not in ecs.to_dict(message(clients=["fe80::1%a b"]))["source"]


def test_each_event_links_to_its_page_and_a_case_names_its_technique():
    one = message()._replace(console="https://dns.test")
    fields = dict(flattened(ecs.to_dict(one)))
    extension = parse_cef(cef.to_text(one))[1]
    assert fields["event.url"] == extension["cs6"] == "https://dns.test/cases/0123456789ab"
    assert fields["threat.technique.subtechnique.id"] == extension["cs5"] == "T1048.003"
    assert ALARM._replace(console="https://dns.test").link == "https://dns.test/drift"


def test_a_verdict_says_who_gave_it_and_is_no_new_alert(database):
    store_cases(database, "a")
    with database.writing() as connection:
        labels.add(connection, "a", "benign", "ana")
        verdict = Message(stored.after(connection, 1, 1))
    fields = dict(flattened(ecs.to_dict(verdict)))
    assert (fields["event.kind"], fields["event.action"]) == ("event", "case-labelled-benign")
    assert (fields["exfilwatch.label.verdict"], fields["exfilwatch.case.id"]) == ("benign", "a")
    assert parse_cef(cef.to_text(verdict))[1]["suser"] == "ana"


def test_an_id_alone_tells_doubles_whichever_host_sends_them(database, tmp_path_factory, monkeypatch):
    def first_id(store, host):
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        with store.reading() as connection:
            return ecs.to_dict(Message(stored.after(connection, 0, 1)))["event"]["id"]

    with closing(Database.create(tmp_path_factory.mktemp("other"))) as other:
        store_cases(database, "a")
        store_cases(other, "b")
        assert first_id(database, "hub-1") == first_id(database, "hub-2")
        assert first_id(database, "hub-1") != first_id(other, "hub-1")
