"""Searching the archive from the API and the console, and labelling what is found there."""

import time
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from exfilwatch.appliance.archive.searching import relay
from exfilwatch.appliance.archive.searching.answers import Coverage, Reply
from exfilwatch.appliance.archive.searching.hunt import AUDIT_ACTION
from exfilwatch.appliance.store import audit, hosts, near_misses, reviews
from exfilwatch.appliance.store.hosts import Host
from exfilwatch.appliance.web.console.lookups import OFF, guess
from exfilwatch.detector.evidence.near_misses import NearMiss
from exfilwatch.sensor.batch import Query
from support.archive import archived as archived_names
from support.archive import fill
from support.console import PHONE, Console, serving, tab
from support.service import append, stepped
from support.stored import START

MARKUP = "<img/src=x/id=planted>"
DOMAIN = MARKUP + "{{7*7}}'.com"
CLIENT = "café\u202e" + MARKUP
SHOWN_CLIENT = r"caf\xe9\u202e" + MARKUP
QUERIES = [
    Query(START, "10.0.0.1", "www.twice.com"),
    Query(START + 7200, "10.0.0.2", "Mail.Twice.com", 16),
    Query(START + 7201, "10.0.0.2", "other.org"),
    Query(START + 7202, CLIENT, rf"\027[2J\000.{'a' * 63}.{DOMAIN}"),
    Query(START + 7203, CLIENT, "wpad"),
]


@pytest.fixture
def archived(console, tmp_path):
    fill(tmp_path, QUERIES)
    return console


def searches(console):
    entries = console.write(audit.latest, 100)
    return [(one.who, one.detail) for one in entries if one.action == AUDIT_ACTION]


def test_the_api_says_who_looked_up_a_domain_and_what_a_host_did(archived):
    client = archived.token("analyst")

    def found(kind, field, **wanted):
        return [row[field] for row in client.get(f"/api/hunt/{kind}", params=wanted).json()["found"]]

    assert sorted(found("hosts", "name", domain="Twice.com.")) == ["10.0.0.1", "10.0.0.2"]
    assert sorted(found("domains", "name", client="10.0.0.2")) == ["other.org", "twice.com"]
    assert found("queries", "qtype", domain="twice.com", client="10.0.0.0/24") == ["TXT", "A"]
    assert found("queries", "qname", domain="twice.com", until=START + 1) == ["www.twice.com"]
    assert found("timeline", "queries", client="10.0.0.0/24") == [1, 2]
    assert found("queries", "client", client=SHOWN_CLIENT, limit=1) == [SHOWN_CLIENT]
    assert searches(archived)[-1] == ("token:analyst", "domain twice.com")


@pytest.mark.parametrize("wanted", [{}, {"domain": "a..b"}, {"client": "10.0.0.0/99"}, {"domian": "a.com"}])
def test_a_bad_search_is_refused(archived, wanted):
    assert archived.token("analyst").get("/api/hunt/hosts", params=wanted).status_code in (400, 422)


def test_an_empty_result_says_how_far_back_it_looked(archived):
    user = archived.user()
    assert user.get("/api/hunt/hosts?domain=never.com").json()["oldest"] == "2027-01-15T08:00:00Z"
    assert "goes back to 2027-01-15 08:00:00 UTC" in user.get("/parts/lookups?q=never.com").text


def test_a_timeline_of_seconds_has_seconds_on_its_axis(archived):
    axis = archived.user().get("/parts/lookups?domain=other.org").text.partition('class="axis')[2]
    assert "10:00:02" in axis.partition("</p>")[0]


def test_a_site_that_does_not_answer_is_named(console, tmp_path):
    user = console.user()
    coverage = Coverage(START, START + 1, sites=("paris",), silent_sites=("rome",))
    with relay.serving(tmp_path, lambda _: Reply(None, coverage)):
        assert user.get("/api/hunt/hosts?domain=a.com").json()["silent_sites"] == ["rome"]
        assert "Site rome did not answer" in user.get("/parts/lookups?q=a.com").text
    assert "searched through the hub" in user.get("/parts/lookups?q=a.com").text


def test_an_archive_that_is_off_says_so(tmp_path):
    with serving(tmp_path, archive={"enabled": False}) as console:
        user = console.user()
        assert user.get("/api/hunt/hosts?domain=a.com").json()["warnings"] == [OFF]
        assert OFF in user.get("/parts/lookups?q=a.com").text
        assert OFF in user.get("/hunt").text


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("https://A.example.com/x", {"domain": "a.example.com"}),
        ("fe80::1", {"client": "fe80::1"}),
        ("10.0.0.1@paris a.com", {"client": "10.0.0.1@paris", "domain": "a.com"}),
        ("café-pc", {"client": "café-pc"}),
    ],
)
def test_a_search_box_tells_hosts_from_domains(text, meant):
    assert guess(text) == meant


def test_a_hosts_name_from_the_users_table_leads_to_its_address(console):
    table = [
        Host("10.1.2.3", "Laptop-17.corp", "Ana"),
        Host("10.1.2.4", "till", ""),
        Host("10.1.2.5", "till", ""),
    ]
    console.write(hosts.replace_all, table, "ana")
    user = console.user()
    assert user.get("/hunt?q=laptop-17.CORP").headers["location"] == "/hunt?client=10.1.2.3"
    assert user.get("/hunt?q=till").headers["location"] == "/hunt?client=till"


def test_a_channel_that_was_never_flagged_is_labelled_and_becomes_a_case(tmp_path):
    log = tmp_path / "dns.csv"
    start = time.time() - 60
    append(
        log, ["www.quiet.com", "mail.quiet.com", "www.quiet.com", "www.else.com", "wpad"], "café-pc", start
    )
    append(log, ["www.quiet.com"], "10.0.0.2", start + 0.015)
    with stepped(tmp_path, follow=[log]) as service:
        api = Console(service.database, service.url).token("analyst")

        def review(**channel):
            return api.post("/api/reviews", json={"client": "café-pc"} | channel)

        service.wait(lambda: len(api.get("/api/hunt/queries?client=café-pc").json()["found"]) == 5)
        review_id = review(domain="quiet.com").json()["id"]
        evidence = service.read(reviews.get, review_id).review.evidence
        assert (evidence.client, evidence.queries, evidence.names) == (r"caf\xe9-pc", 3, 2)
        assert review(domain="www.quiet.com").json()["id"] == review_id
        assert "more than one channel" in review(domain="com").json()["detail"]
        assert "goes back to" in review(domain="never.com").json()["detail"]
        nameless = review(domain="").json()["id"]
        given = [{"subject": nameless, "verdict": "benign"}, {"subject": review_id, "verdict": "exfil"}]
        assert api.post("/api/labels", json=given).status_code == 201
        for _ in range(3):
            service.step()
        assert [(case.clients, case.domains) for case in service.cases()] == [
            ([r"caf\xe9-pc"], ["quiet.com"])
        ]


def test_one_query_of_which_the_pipeline_kept_nothing_becomes_a_case_too(tmp_path):
    log = tmp_path / "dns.csv"
    append(log, ["once.com"], start=time.time() - 60)
    with stepped(tmp_path, follow=[log]) as service:
        api = Console(service.database, service.url).token("analyst")
        service.wait(lambda: archived_names(service.state))
        review = api.post("/api/reviews", json={"client": "10.0.0.7", "domain": "once.com"}).json()
        api.post("/api/labels", json=[{"subject": review["id"], "verdict": "exfil"}])
        for _ in range(3):
            service.step()
        assert [(case.domains, case.queries) for case in service.cases()] == [(["once.com"], 1)]


@pytest.mark.system
def test_from_the_queues_search_box_to_a_host_and_one_hour_of_it(archived, browser):
    with tab(browser, archived.pass_of("ana", "analyst")) as page:
        page.get_by_role("searchbox").fill("twice.com")
        page.keyboard.press("Enter")
        expect(page.locator("#queries .qname")).to_have_text(["Mail.Twice.com", "www.twice.com"])
        page.locator("#hosts").get_by_role("link", name="10.0.0.2").click()
        expect(page.locator("h1")).to_have_text("10.0.0.2")
        expect(page.locator("#domains tbody tr")).to_have_count(2)
        page.evaluate("import('/static/live.js').then((live) => live.refresh())")
        expect(page.locator("#domains tbody tr")).to_have_count(2)
        assert searches(archived) == [("ana", "client 10.0.0.2"), ("ana", "domain twice.com")]
        page.locator(".bars a").last.click()
        expect(page.locator("#queries .qname")).to_have_text(["other.org"])


@pytest.mark.system
def test_hostile_names_stay_text_lead_to_their_pages_and_fit_a_phone(archived, browser):
    miss = NearMiss(SHOWN_CLIENT, DOMAIN, 0.6, 1, 40, START, f"a.{DOMAIN}")
    archived.write(near_misses.write, [miss])
    with tab(browser, archived.pass_of("ana", "analyst")) as page:

        def check():
            assert page.locator("#planted").count() == 0
            assert "\u202e" not in page.content()
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

        page.set_viewport_size(PHONE)
        page.get_by_role("link", name="Hunt").click()
        page.wait_for_url("**/hunt")  # and for its styles
        check()
        page.get_by_role("link", name=SHOWN_CLIENT).click()
        expect(page.locator("#domains tbody tr")).to_have_count(2)
        check()
        page.locator("#domains").get_by_role("link", name=DOMAIN).click()
        expect(page.locator("h1")).to_have_text(DOMAIN)
        expect(page.locator("#queries .qname")).to_contain_text([r"\027[2J\000."])
        check()
        page.goto(f"{archived.url}/hunt?{urlencode({'domain': f'a..{MARKUP}'})}")
        expect(page.locator("#lookups [role=alert]")).to_contain_text("is not a domain name")
        check()


@pytest.mark.system
def test_a_channel_is_labelled_from_its_hosts_page_and_its_review_leads_back(tmp_path, browser):
    log = tmp_path / "dns.csv"
    append(log, [f"www.{DOMAIN}", "www.else.com"], CLIENT, time.time() - 60)
    with stepped(tmp_path, follow=[log]) as service:
        service.wait(lambda: len(archived_names(service.state)) == 2)
        with tab(browser, Console(service.database, service.url).pass_of("ana", "analyst")) as page:
            page.goto(f"{service.url}/hunt?{urlencode({'q': CLIENT})}")
            page.locator("#domains tr", has_text=DOMAIN).get_by_role("button").click()
            expect(page.locator("main")).to_contain_text("An analyst picked it from the archive")
            page.wait_for_load_state()
            page.keyboard.press("b")
            expect(page.locator(".title")).to_contain_text("Labelled benign")
            page.locator(".lead").get_by_role("link", name=SHOWN_CLIENT).click()
            expect(page.locator("#cases")).to_contain_text("Labelled benign")
