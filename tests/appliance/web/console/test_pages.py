"""Every page and export of the real service, after it has scored hostile names."""

import csv
import io
import json
import time
import unicodedata

import pytest
from playwright.sync_api import expect

from exfilwatch.appliance.store import allowed, context, labels, reviews
from exfilwatch.appliance.store import cases as stored_cases
from exfilwatch.detector.drift.review import Review, ReviewKind
from support.console import PHONE, Console, tab
from support.service import append, running, tunnel_names

pytestmark = pytest.mark.process

MARKUP = "<img/src=x/id=planted>"
DOMAIN = MARKUP + "{{7*7}}'.com"
CLIENT = "=cmd|'/c';@calc\u202e" + MARKUP
NAMES = [rf"=1+1\027[2J\000.\226\128\174gpj\034.{name}" for name in tunnel_names(DOMAIN)]
COMMENT = f'"</textarea>{MARKUP}\u202eexe.doc\x1b[2J'
PAGES = ["/", "/?view=all", "/drift", "/models", "/health", "/allow-list", "/blocks", "/users", "/audit"]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    start = time.time() - 60
    log = folder / "dns.csv"
    append(log, [f"www.site{number}.com" for number in range(200)], "10.0.0.1", start)
    append(log, ["www.shared.com"], "10.0.0.2", start + 5)
    append(log, tunnel_names("shared.com"), "10.0.0.3", start + 10)
    append(log, tunnel_names("t.plain.com"), "10.0.0.4", start + 15)
    append(log, NAMES, CLIENT, start + 20)
    with running(folder, "--follow", log, settings='[blocking]\nreload = ["true"]') as started:
        started.wait(lambda: len(started.cases()) == 3)
        yield started


@pytest.fixture(scope="module")
def console(service):
    return Console(service.database, service.url)


@pytest.fixture(scope="module")
def hostile(service, console):
    case = service.await_case(DOMAIN)
    (evidence,) = console.write(stored_cases.evidence, case.id)
    console.write(reviews.add, [Review("r1", time.time(), ReviewKind.MARGINAL, evidence)])
    console.write(labels.add, case.id, "unsure", "ana", clients=[CLIENT], comment=COMMENT)
    console.write(labels.add_comment, case.id, "ana", COMMENT)
    console.write(allowed.add, "fine.example", COMMENT, "ana")
    return case


def hidden_in(text):
    return {one for one in text if unicodedata.category(one) in ("Cc", "Cf")} - {"\n"}


@pytest.mark.system
def test_hostile_names_stay_text_and_every_page_fits_a_phone(console, hostile, browser):
    own = [f"/cases/{hostile.id}", "/cases/r1", f"/?q={MARKUP}", f"/cases/{MARKUP.replace('/', ' ')}"]
    with tab(browser, console.pass_of("root", "admin")) as page:
        page.goto(f"{console.url}/?view=all")  # the label on its only client took it out of To do
        page.locator(f"#row-{hostile.id} .why").click()
        expect(page.locator("#preview h2")).to_have_text(DOMAIN)
        page.keyboard.press("u")
        expect(page.locator("#toast")).to_contain_text(DOMAIN)
        assert page.locator("#planted").count() == 0
        page.set_viewport_size(PHONE)
        texts = {}
        for path in PAGES + own:
            page.goto(console.url + path)
            texts[path] = page.locator("html").text_content()
            assert page.locator("#planted, img:not([src^='/charts/'])").count() == 0, path
            assert hidden_in(page.content()) == set(), path
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
    assert NAMES[0].replace(r"\034", '\\"') in texts[own[0]]
    for path in (own[0], "/allow-list", "/audit"):
        assert MARKUP + r"\u202eexe.doc\x1b[2J" in texts[path]


def test_hostile_names_stay_text_in_exports(console, hostile):
    client = console.user()
    table, record = (client.get(f"/api/cases/{hostile.id}/evidence.{kind}") for kind in ("csv", "json"))
    for answer in (table, record):
        assert answer.headers["Content-Disposition"].startswith("attachment")
        assert answer.text.isascii()
        assert hidden_in(answer.text) == set()
    header, *rows = csv.reader(io.StringIO(table.text))
    assert header == ["ts", "client", "qname", "qtype", "score"]
    assert len(rows) == 16
    assert not any(cell.startswith(tuple("=+-@")) or ";" in cell for row in rows for cell in row)
    assert rows[0][2].startswith(r"\0611+1\027[2J\000.\226\128\174gpj")
    assert json.loads(record.text)["comments"][0]["text"] == COMMENT


def test_a_case_says_when_its_domain_was_first_seen_who_uses_it_and_what_is_usual(service, console):
    case = service.await_case("shared.com")
    history = service.wait(lambda: service.read(context.histories, ["shared.com"]))["shared.com"]
    assert (history.hosts, case.first - history.first) == (2, pytest.approx(5, abs=0.01))
    assert service.read(context.usual)["length"].median == len("www")
    page = console.user().get(f"/cases/{case.id}").text
    assert "<dt>Hosts that use it</dt><dd>2</dd>" in page
    assert "Usual here" in page


@pytest.mark.system
def test_a_block_and_an_allow_list_entry_show_what_they_cover_first(service, console, browser):
    with tab(browser, console.pass_of("ana", "analyst")) as page:
        page.goto(f"{console.url}/cases/{service.await_case('shared.com').id}")
        page.get_by_role("button", name="Block…").click()
        expect(page.locator("#block")).to_contain_text("10.0.0.2")
        expect(page.locator("#block [type=submit]")).to_be_disabled()
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Allow-list…").click()
        page.get_by_label("Domain, client network").fill("shared.com 10.0.0.3")
        page.get_by_label("Reason").fill("our backup tool")
        expect(page.locator("#allow")).to_contain_text("from 10.0.0.3/32")
        page.get_by_role("button", name="Add to the allow-list").click()
        expect(page.locator("#toast")).to_have_text(
            "Added shared.com 10.0.0.3/32 to the allow-list", use_inner_text=True
        )

        page.goto(f"{console.url}/cases/{service.await_case('plain.com').id}")
        page.get_by_role("button", name="Block…").click()
        expect(page.locator("#block strong")).to_have_text("t.plain.com")
        page.locator("#block [type=submit]").click()
        expect(page.locator(".title")).to_contain_text("Blocked")
        page.get_by_role("link", name="Blocks").click()
        page.get_by_role("button", name="Unblock").click()
        page.locator("#ask").get_by_role("button", name="Unblock").click()
        expect(page.locator("main")).to_contain_text("Nothing is blocked")
