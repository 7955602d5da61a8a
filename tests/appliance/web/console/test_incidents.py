"""What left, who else, and the hand-off, in the API and in a browser."""

import base64
import random
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from exfilwatch.appliance.blocking import actions
from exfilwatch.appliance.store import audit, cases, events, hosts, indicators, near_misses
from exfilwatch.appliance.store.blocks import Target
from exfilwatch.detector.cases.case import CaseEvent, Notice, Origin
from exfilwatch.detector.evidence.near_misses import NearMiss
from support.commands import run
from support.console import PHONE, tab
from support.incident import Desk, carrying, queries_of
from support.stored import case_and_evidence
from support.traffic import HOST, START

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
STOLEN = f"<html>{MARKUP}\x1b[2J\npassword=hunter22\n".encode() + base64.b64encode(
    random.Random(2).randbytes(600)
)
ZONE = "<b>t.leak.com"
VISITOR = "<i>pc"


@pytest.fixture
def case(console, tmp_path):
    sent = queries_of(carrying(STOLEN, ZONE), HOST, START)
    sent += queries_of([f"8152.{ZONE}"], "10.9.0.2", START + 100)
    sent += queries_of([f"www.{ZONE}"], VISITOR, START + 200)
    desk = Desk(console.database, tmp_path)
    desk.send(sent)
    console.write(hosts.replace_all, [hosts.Host(HOST, MARKUP, "Ana Ruiz")], "test")
    return console.write(cases.save, replace(desk.cases()[0], process=MARKUP))


def audited(console):
    return [(one.who, one.action) for one in console.write(audit.latest, 20, text="payload")]


def test_only_a_download_has_the_content_and_it_is_audited(console, case):
    ana = console.user()
    for path in ("", "/payloads", "/report.html", "/stix.json", "/evidence.json"):
        answer = ana.get(f"/api/cases/{case.id}{path}")
        assert "credentials" in answer.text
        assert "hunter22" not in answer.text
    assert "hunter22" not in ana.get(f"/cases/{case.id}").text
    assert f"credentials, {len(STOLEN):,} bytes" in ana.get(f"/parts/preview/{case.id}").text
    assert ana.get(f"/api/cases/{case.id}").json()["visitors"] == [VISITOR]
    address = f"/api/cases/{case.id}/payloads/1"
    assert ana.get(address, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert console.stranger().get(address).status_code == 401
    assert ana.get(f"/api/cases/{case.id}/payloads/9").status_code == 400
    assert audited(console) == []
    answer = ana.get(address)
    assert answer.content == STOLEN
    assert answer.headers["Content-Type"] == "application/octet-stream"
    assert answer.headers["Content-Disposition"].startswith("attachment")
    assert audited(console) == [("ana", "payload downloaded")]


def test_a_fellow_is_not_said_to_have_sent_what_another_host_sent(console, case):
    ana = console.user()
    for path in (f"/cases/{case.id}", f"/parts/preview/{case.id}", f"/api/cases/{case.id}/report.html"):
        senders, _, rest = ana.get(path).text.partition("sent about")
        assert HOST in senders
        assert "10.9.0.2" not in senders
        assert "and 1 more" not in senders
        assert "1 more host asked there too." in rest


def test_the_block_dialog_names_the_fellows_since_they_prevent_no_block(console, case, monkeypatch):
    monkeypatch.setattr(actions, "judge", lambda *_: [Target("leak.com", "t.leak.com", "")])
    dialog = console.user().get(f"/parts/block/{case.id}").text
    assert "10.9.0.2" in dialog.partition('id="fellows"')[2]


def test_a_fellow_is_no_near_miss(console, case):
    misses = [NearMiss(host, "leak.com", 0.4, 1, 9, START, "a.leak.com") for host in ("10.9.0.2", "10.9.0.3")]
    console.write(near_misses.write, misses)
    assert [one["client"] for one in console.user().get("/api/near-misses").json()] == ["10.9.0.3"]


def test_the_case_of_a_listed_zone_shows_the_names_and_why_it_is_listed(console, tmp_path):
    desk = Desk(console.database, tmp_path)
    desk.call(indicators.add, ["evil.com"], "bob", "advisory 2291")
    desk.send(queries_of(["beacon.evil.com"], HOST, START))
    desk.turn(seconds=60)
    ana = console.user()
    page = ana.get(f"/cases/{desk.cases()[0].id}").text
    assert "beacon" in page
    assert "Listed by bob: advisory 2291" in page
    assert "0 B" not in page
    assert "Timeline" not in page
    assert 'href="/hunt?domain=evil.com"' in ana.get("/blocks").text
    assert "advisory 2291" in run("indicators", "--state", tmp_path).stdout


def test_only_an_admin_overrides_a_refusal(console):
    assert console.user().post("/api/blocks", json={"case_id": "a", "override": True}).status_code == 403
    assert console.user().post("/api/blocks/by-name", json={"zone": "evil.com"}).status_code == 403


def test_an_admin_blocks_a_zone_by_name_after_seeing_who_uses_it(console, case):
    admin = console.user("root", "admin")
    assert HOST in admin.get("/parts/block-by-name", params={"entry": "leak.com"}).text
    assert HOST in admin.post("/api/blocks/by-name", json={"zone": "leak.com"}).json()["detail"]
    assert admin.post("/api/blocks/by-name", json={"zone": "com", "override": True}).status_code == 400
    assert admin.get("/api/blocks").json() == []
    assert admin.post("/api/blocks/by-name", json={"zone": "leak.com", "override": True}).status_code == 201
    assert [(one["name"], one["case_id"]) for one in admin.get("/api/blocks").json()] == [("leak.com", "")]


def test_a_flood_fits_on_a_page_and_offers_no_block(console):
    case, evidence = case_and_evidence()
    flood = replace(case, origin=Origin.FLOOD, domains=[f"d{at}.com" for at in range(20_000)])
    console.write(cases.save, flood, evidence)
    console.write(events.add_notice, Notice(CaseEvent.OPENED, START, flood))
    [event] = console.write(events.after, 0, 10)
    assert "19,999 more" in event.message
    assert len(event.case.domains) == 100
    ana = console.user()
    page = ana.get(f"/cases/{case.id}").text
    assert "This is a flood: 20,000 domains" in page
    assert 'data-opens="block" disabled' in page
    assert len(page) < 100_000
    assert len(ana.get(f"/api/cases/{case.id}/report.html").text) < 100_000
    assert "is a flood" in ana.post("/api/blocks", json={"case_id": case.id}).json()["detail"]


@pytest.mark.system
def test_hostile_payloads_and_names_stay_text(console, case, browser, tmp_path):
    with tab(browser, console.pass_of("ana", "admin")) as page:
        page.goto(f"{console.url}/cases/{case.id}")
        expect(page.locator("#left")).to_contain_text(f"Credentials, {len(STOLEN):,} bytes")
        expect(page.locator("#visitors")).to_contain_text(VISITOR)
        expect(page.locator("main")).to_contain_text(f"{MARKUP}, Ana Ruiz")
        assert audited(console) == []
        page.get_by_role("button", name="Show…").click()
        expect(page.locator("#payload-1 pre")).to_contain_text(rf"{MARKUP}\x1b[2J")
        assert page.locator("img[src=x], main b, main i, body script").count() == 0
        assert audited(console) == [("ana", "payload shown")]
        page.keyboard.press("Escape")
        with page.expect_download() as payload:
            page.get_by_role("link", name="Download").click()
        assert payload.value.path().read_bytes() == STOLEN
        with page.expect_download() as report:
            page.get_by_role("link", name="one page").click()
        report.value.save_as(tmp_path / "case.html")
        page.set_viewport_size(PHONE)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

        page.goto(f"{console.url}/blocks")
        page.get_by_role("button", name="Add…").click()
        page.get_by_label("Zones, one on each line").fill(f"evil.com\n{MARKUP}")
        page.get_by_role("button", name="Add", exact=True).click()
        expect(page.locator("#indicate [role=alert]")).to_contain_text("line 2")
        page.get_by_label("Zones, one on each line").fill("evil.com")
        page.get_by_role("button", name="Add", exact=True).click()
        expect(page.locator("#indicators")).to_contain_text("evil.com")

        page.get_by_role("button", name="Block a zone…").click()
        page.get_by_label("Zone", exact=True).fill("leak.com")
        expect(page.locator("#block")).to_contain_text(VISITOR)
        page.get_by_label("Block leak.com all the same").check()
        page.get_by_role("button", name="Block", exact=True).click()
        expect(page.locator("#blocks")).to_contain_text("leak.com")

        page.goto((tmp_path / "case.html").as_uri())
        expect(page.locator("main")).to_contain_text(f"{MARKUP}, Ana Ruiz")
        assert page.locator("img, b, i, script").count() == 0
