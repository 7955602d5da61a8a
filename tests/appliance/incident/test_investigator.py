"""What the service finds about a case, from its archive."""

import json
import shutil
from dataclasses import replace

import pytest

from exfilwatch.appliance.archive import files
from exfilwatch.appliance.outputs import cef, ecs
from exfilwatch.appliance.outputs.message import Message
from exfilwatch.appliance.store import (
    allowed,
    audit,
    cases,
    context,
    events,
    findings,
    indicators,
    labels,
    reviews,
)
from exfilwatch.appliance.store.context import History
from exfilwatch.detector.cases.case import CaseEvent, Origin
from exfilwatch.sensor.batch import Query
from support.commands import refusal, run
from support.incident import KEY, SECRET, carrying, queries_of
from support.sites import review_of, wordy
from support.traffic import HOST, START, tunnel

OTHER = "10.9.0.2"
DAY = 86_400
THEFT = queries_of(carrying(KEY, "t.leak.com"), HOST, START)


def test_a_key_makes_the_case_critical_and_no_event_holds_it(desk):
    desk.send(THEFT)
    [case] = desk.cases()
    assert case.severity == "critical"
    event = desk.events(CaseEvent.SEVERITY_ROSE)[-1]
    assert event.message.endswith(f"critical, for private key, {len(KEY):,} bytes")
    document = ecs.to_dict(Message([event]))
    assert document["event"]["kind"] == "alert"
    assert document["exfilwatch"]["case"]["payloads"][0]["kind"] == "private key"
    assert SECRET[:20] not in json.dumps(document)
    for told in desk.call(events.after, 0, 100):
        assert ecs.to_dict(Message([told]))["dns"]["question"]["name"] == "withheld.leak.com"
        text = ecs.to_json(Message([told])).decode() + cef.to_text(Message([told]))
        assert [sample for sample in told.case.samples if sample.partition(".")[0] in text] == []
    assert desk.call(audit.latest, 10) == []
    assert desk.call(findings.reveal, case.id, 1, "ana", "shown").data == KEY


def test_findings_outlast_the_pipelines_next_save_and_a_restart(desk):
    desk.send([*THEFT, *queries_of(["8152.t.leak.com"], OTHER, START + 100)])
    [case] = desk.cases()
    [unexamined] = desk.pipeline.cases.all()
    assert desk.call(cases.save, unexamined) == case
    last = desk.call(events.last_id)
    desk.restart()
    desk.turn()
    assert desk.cases() == [case]
    assert desk.call(events.last_id) == last


def test_a_case_is_examined_again_when_it_has_grown(desk):
    desk.send(THEFT[:-3])
    assert desk.cases()[0].payloads[0]["partial"]
    desk.send(THEFT[-3:])
    desk.turn()
    assert desk.cases()[0].payloads[0]["bytes"] == len(KEY)
    assert [one.case.severity for one in desk.events(CaseEvent.SEVERITY_ROSE)].count("critical") == 1


def test_without_an_archive_the_samples_are_read_and_the_result_is_partial(desk):
    desk.send(queries_of(carrying(KEY[:500], "t.leak.com"), HOST, START), is_archived=False)
    assert desk.cases()[0].payloads == []
    desk.turn(seconds=11)
    [payload] = desk.cases()[0].payloads
    assert payload["partial"]


def test_hosts_under_the_zone_are_named_past_and_future_each_with_one_event(desk):
    desk.send(queries_of(["77-1.t.shop.com"], OTHER, START - DAY))
    desk.send(queries_of(["www.shop.com", "77-1.cdn.shop.com"], "10.9.0.3", START - 100))
    desk.send(tunnel("t.shop.com"))
    assert desk.cases()[0].clients == [HOST, OTHER]
    desk.send(queries_of(["8152.t.shop.com"], "10.9.0.4", START + DAY))
    desk.send(queries_of(["www.t.shop.com", "r4-17.t.shop.com"], "10.9.0.5", START + DAY + 9))
    desk.send(tunnel("t.shop.com", client="10.9.0.4", start=START + DAY + 20))
    [case] = desk.cases()
    assert case.clients == [HOST, OTHER, "10.9.0.4"]
    assert case.visitors == ["10.9.0.5"]
    assert len(desk.events(CaseEvent.GAINED_CLIENT)) == 2
    assert [event.message.split(": ")[1] for event in desk.events(CaseEvent.GAINED_VISITOR)] == ["10.9.0.5"]


def test_a_crowd_is_no_list_of_victims_and_the_allow_list_holds(desk):
    desk.call(allowed.add, f"shop.com {OTHER}", "a scanner", "ana")
    crowd = [f"10.8.0.{host}" for host in range(25)]
    desk.send([one for host in [*crowd, OTHER] for one in queries_of(["r4-17.shop.com"], host, START - 50)])
    desk.send(tunnel("shop.com"))
    [case] = desk.cases()
    assert case.clients == [HOST]
    assert sorted(case.visitors) == sorted(crowd)


@pytest.mark.parametrize(
    ("zone", "is_fellow"), [("fbcdn.net", False), ("t.fbcdn.net", True), ("d1x7.cloudfront.net", True)]
)
def test_the_users_of_a_whole_famous_domain_are_visitors_however_its_names_look(desk, zone, is_fellow):
    desk.send(queries_of([f"scontent.fvie3-1.{zone}"], OTHER, START - DAY))
    desk.send(queries_of([f"{KEY[at : at + 30].hex()}.{zone}" for at in range(0, len(KEY), 30)], HOST, START))
    [case] = desk.cases()
    assert case.zones == [zone]
    assert case.fellows == ([OTHER] if is_fellow else [])
    assert case.visitors == ([] if is_fellow else [OTHER])


def test_a_new_domain_is_an_event(desk):
    desk.send(tunnel("a.com", "b.com", "c.com", "d.com", count=120))
    [case] = [case for case in desk.cases() if not case.merged_into]
    desk.call(cases.save, replace(case, domains=[*case.domains, "e.com"], last=case.last + 1))
    desk.turn()
    desk.turn()
    assert desk.events(CaseEvent.GAINED_DOMAIN)[-1].message.endswith(": e.com")


def test_an_exfil_label_makes_an_indicator_until_it_is_withdrawn(desk):
    desk.send(THEFT)
    [case] = desk.cases()
    label = desk.call(labels.add, case.id, "exfil", "ana")
    assert [(one.zone, one.case_id) for one in desk.call(indicators.every)] == [("t.leak.com", case.id)]
    assert "change that label" in refusal("indicators", "--remove", "t.leak.com", "--state", desk.state)
    desk.call(labels.add, case.id, "withdrawn", "ana", replaces=label)
    assert desk.call(indicators.every) == []


def test_a_case_labelled_benign_names_nobody_more(desk):
    desk.send(THEFT)
    desk.call(labels.add, desk.cases()[0].id, "benign", "ana")
    desk.send(queries_of(["8152.t.leak.com"], OTHER, START + DAY))
    assert desk.cases()[0].clients == [HOST]


def test_a_listed_zone_is_looked_for_in_the_archive_and_then_watched(desk, tmp_path):
    desk.send(queries_of(["www.evil.com", "www.notevil.com"], HOST, START))
    desk.send(queries_of(["www.shop.com"], HOST, START + DAY))
    (tmp_path / "list").write_text("# from a report\nEvil[.]com\nquiet.org\n")
    assert "added 2 of 2" in run("indicators", "--add-file", tmp_path / "list", "--state", desk.state).stdout
    desk.turn(seconds=60)
    [case] = desk.cases()
    assert (case.origin, case.domains, case.clients) == (Origin.INDICATOR, ["evil.com"], [HOST])
    desk.send(queries_of(["evil.com"], OTHER, START + 2 * DAY))
    [case] = desk.cases()
    assert case.clients == [HOST, OTHER]
    assert len(desk.events(CaseEvent.OPENED)) == 1
    assert len(desk.events(CaseEvent.GAINED_CLIENT)) == 1
    assert run("indicators", "--remove", "quiet.org", "--state", desk.state).returncode == 0
    desk.send(queries_of(["quiet.org"], OTHER, START + 3 * DAY))
    assert len(desk.cases()) == 1


def test_a_listed_zone_opens_no_second_case_for_a_tunnel(desk):
    desk.call(indicators.add, ["leak.com"], "ana")
    desk.send(THEFT)
    assert len(desk.cases()) == 1


@pytest.mark.parametrize(
    "typed", ["com", "co.uk", "duckdns.org", "10.0.0.1", "https://evil.com/a", "a b.com"]
)
def test_what_is_no_zone_of_one_owner_is_no_indicator(desk, typed):
    assert typed in refusal("indicators", "--add", "good.com", "--add", typed, "--state", desk.state)
    assert desk.call(indicators.every) == []


@pytest.mark.parametrize("domain", ["leak.com", "leak.co.uk", "leak.example", "corp.lan"])
def test_a_domains_history_is_from_the_archive_and_outlasts_it(desk, domain):
    def history():
        return desk.call(context.histories, [domain, "unseen.example"])

    desk.send([Query(START - 90 + at, f"10.0.1.{at}", "printer") for at in range(5)])
    desk.send([Query(START - 60 + at, f"10.0.2.{at}", f"www.{domain}") for at in range(2)])
    desk.send(queries_of(carrying(KEY, f"t.{domain}"), "10.0.0.7", START))
    assert history() == {domain: History(domain, START - 60, 3)}

    shutil.rmtree(desk.state / files.FOLDER)
    desk.restart()
    desk.send(queries_of(carrying(KEY[::-1], f"t.{domain}"), "10.0.0.7", START + 100))
    desk.turn(60)
    assert history() == {domain: History(domain, START - 60, 3)}


def test_a_reviews_domain_gets_a_history_too(desk):
    desk.send(wordy("quiet.com", "10.0.0.9", START))
    desk.call(reviews.add, [review_of(desk.pipeline, "quiet.com")])
    desk.turn()
    assert desk.call(context.histories, ["quiet.com"]) == {"quiet.com": History("quiet.com", START, 1)}
