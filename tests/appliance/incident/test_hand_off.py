"""The page of a case, its STIX bundle, and the table of hosts."""

from dataclasses import replace

import pytest
import stix2
from stix2patterns.v21.pattern import Pattern

from exfilwatch.appliance.incident import stix, wording
from exfilwatch.appliance.store import audit, cases, hosts
from exfilwatch.detector.cases.case import Origin
from exfilwatch.sensor.errors import InputError
from support.commands import refusal, run
from support.incident import KEY, SECRET, carrying, queries_of
from support.stored import case_and_evidence
from support.traffic import HOST, START


def load(desk, text):
    (desk.state / "hosts.csv").write_text(text)
    return run("hosts", "--load", desk.state / "hosts.csv", "--state", desk.state)


def test_export_writes_a_page_indicators_and_audited_payloads(desk, tmp_path):
    sent = carrying(KEY, "t.leak.com")
    desk.send(queries_of(sent, HOST, START))
    load(desk, f"address,name,owner\n{HOST},<b>pc-7,Ana Ruiz\n")
    [case] = desk.cases()
    flags = "--report", tmp_path / "c.html", "--stix", tmp_path / "c.json", "--extract", tmp_path / "out"
    assert run("export", case.id, *flags, "--state", desk.state).returncode == 0
    page = (tmp_path / "c.html").read_text()
    assert f"private key, {len(KEY):,} bytes" in page
    assert "&lt;b&gt;pc-7, Ana Ruiz" in page
    assert [text for text in (SECRET, *sent) if text in page] == []
    bundle = stix2.parse((tmp_path / "c.json").read_text(), version="2.1")
    assert [one.name for one in bundle.objects if one.type == "indicator"] == ["t.leak.com"]
    assert HOST not in bundle.serialize()
    assert [file.read_bytes() for file in (tmp_path / "out").iterdir()] == [KEY]
    assert desk.call(audit.latest, 1)[0].action == "payload extracted"
    assert f"{HOST} (<b>pc-7, Ana Ruiz)" in run("cases", "--state", desk.state).stdout
    assert "there is no case" in refusal("export", "nothing", *flags, "--state", desk.state)
    assert "a file each" in refusal("export", "any", "--report", "x", "--stix", "./x", "--state", desk.state)


def test_an_indicator_says_when_its_zone_has_ordinary_users_and_names_none():
    case = case_and_evidence()[0]
    assert b"take care" not in stix.bundle(case, "exfil", 0)
    shared = stix.bundle(replace(case, visitors=["10.9.0.5"]), "exfil", 0)
    assert b"take care" in shared
    assert b"10.9.0.5" not in shared


def test_a_hostile_zone_stays_one_string_of_a_valid_pattern():
    case = replace(case_and_evidence()[0], domains=[r"a']\032OR\032[x\\.com"])
    first, second = (stix2.parse(stix.bundle(case, "exfil", now).decode()) for now in (0, 2e9))
    [indicator] = [one for one in first.objects if one.type == "indicator"]
    assert indicator.indicator_types == ["malicious-activity"]
    assert len(Pattern(indicator.pattern).inspect().comparisons["domain-name"]) == 2
    assert [one.id for one in first.objects] == [one.id for one in second.objects]
    with pytest.raises(InputError, match="no zone"):
        stix.bundle(replace(case, origin=Origin.FLOOD), None, 0)


@pytest.mark.parametrize(
    ("responses", "said"),
    [
        ({}, "the source doesn't show responses"),
        ({"unanswered": 4}, "0 of 4 answered"),
        (
            {"unanswered": 1, "NXDOMAIN": 2, "NOERROR": 7},
            "9 of 10 answered (NOERROR 7, NXDOMAIN 2); 1,200 bytes came in",
        ),
    ],
)
def test_a_case_says_how_it_was_answered(responses, said):
    assert wording.answers(replace(case_and_evidence()[0], responses=responses, received=1200)) == said


def test_a_source_that_gives_only_codes_is_not_said_to_show_that_nothing_came_in():
    case = replace(case_and_evidence()[0], received=0)
    assert wording.answers(replace(case, responses={"NOERROR": 5})).endswith("doesn't show their size")
    assert wording.answers(replace(case, responses={"NXDOMAIN": 5})).endswith("0 bytes came in")


def test_names_that_were_not_read_yet_are_not_said_to_hold_nothing(desk, tmp_path):
    case = desk.call(cases.save, *case_and_evidence())
    flags = "--report", tmp_path / "c.html", "--extract", tmp_path / "out"
    said = run("export", case.id, *flags, "--state", desk.state).stderr
    assert "not been put back together yet" in said
    assert "not been put back together yet" in (tmp_path / "c.html").read_text()


@pytest.mark.parametrize(
    ("client", "description"),
    [
        ("10.1.2.3", "pc-7, Ruiz; Ana"),
        ("10.1.2.3@paris", "pc-paris"),
        ("10.1.2.3@rome", "pc-7, Ruiz; Ana"),
        ("10.1.9.9", "Finance"),
        ("2001:db8::1", "six"),
        ("printer", "Office"),
        ("10.2.0.1", ""),
    ],
)
def test_a_host_has_its_own_row_or_else_its_networks(desk, client, description):
    rows = '10.1.2.3;pc-7;"Ruiz; Ana"\n\n10.1.0.0/16;;Finance\n'
    rows += "10.1.2.3@Paris;pc-paris\n2001:DB8:0::1;six;\nPrinter;;Office"
    assert load(desk, f"\ufeffOur hosts\nIP Address;Hostname;Owner\n{rows}").returncode == 0
    assert desk.call(lambda connection: hosts.Directory(connection).describe(client)) == description


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("10.0.0.1,pc\n", "needs a header"),
        ("ip,name\n10.0.0.256,pc\n", "line 2: '10.0.0.256' is not an address"),
        ("ip,name\n10.0.0.1/8,pc\n", "line 2: '10.0.0.1/8' is not an address"),
        ("ip,name\n10.0.0.1,a\n10.0.0.1,b\n", "line 3: 10.0.0.1 is in the table twice"),
        ("ip,owner\n10.0.0.1,Ruiz, Ana\n", "line 2: has more cells"),
        ("ip,name\n10.0.0.1,\x1b[2J\n", "line 2: a name or an owner is printable"),
    ],
)
def test_a_bad_table_is_refused_and_the_old_one_stays(desk, text, cause):
    load(desk, "ip,name\n10.0.0.9,old\n")
    assert cause in load(desk, text).stderr
    assert desk.call(hosts.listed) == [hosts.Host("10.0.0.9", "old", "")]
