"""The console as a site runs it: on PostgreSQL, behind nginx with TLS, set up as the docs say."""

import re
import socket
import ssl
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from exfilwatch.appliance.service import http
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import audit, cases, events, labels, reviews
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.web.console.access import first_link
from exfilwatch.detector.cases.case import CaseEvent, Notice
from exfilwatch.detector.drift.review import Review, ReviewKind
from support.blocking import WORKS, Desk
from support.console import PASSWORD, Console, tab
from support.fleet_servers import certify, postgres_server
from support.outputs import wait
from support.resolvers import HOST, free_port, program
from support.stored import START, case_and_evidence

pytestmark = pytest.mark.system

DOCS = Path(__file__).parents[4] / "docs/console.md"
VIEWS = ["todo", "reviews", "exfil", "benign", "unsure", "closed", "all"]
PAGES = ["/drift", "/models", "/health", "/allow-list", "/blocks", "/users", "/audit?q=Root+label"]


@contextmanager
def nginx(folder, behind):
    """Gives its URL."""
    port = free_port()
    (server,) = re.findall(r"```nginx\n(.*?)```", DOCS.read_text(), re.DOTALL)
    for documented, here in {
        "listen 443": f"listen {HOST}:{port}",
        "/etc/nginx/console.crt": str(folder / "cert"),
        "/etc/nginx/console.key": str(folder / "key"),
        "http://127.0.0.1:8053": behind,
    }.items():
        assert documented in server
        server = server.replace(documented, here)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    spools = " ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}\n"
        f"http {{ access_log off; {spools} {server} }}"
    )

    def is_listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    with subprocess.Popen([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            wait(is_listening)
            yield f"https://{HOST}:{port}"
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("deployed")
    certify(made)
    return made


@pytest.fixture(scope="module")
def console(folder):
    with (
        postgres_server() as postgres,
        closing(Database.create(folder, postgres.new_database())) as database,
        http.serving(database, Settings(listen=f"{HOST}:0"), folder) as behind,
        nginx(folder, behind) as url,
    ):
        yield Console(database, url)


def test_an_analysts_day(console, folder, browser):
    case, evidence = case_and_evidence()
    console.write(cases.save, case, evidence)
    console.write(reviews.add, [Review("r1", START, ReviewKind.MARGINAL, evidence[0])])
    desk = Desk(console.database, folder)
    desk.start(reload=WORKS)
    link = first_link(console.database, console.url)
    with desk.serving(), tab(browser, link, ignore_https_errors=True) as page:
        page.get_by_label("Name").fill("root")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_label("The same again").fill(PASSWORD)
        page.get_by_role("button").click()
        page.locator(f"#row-{case.id} a").click()
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
        page.locator(".head").get_by_role("button", name="Unsure").click()
        expect(page.locator(".title")).to_contain_text("Labelled unsure")
        page.get_by_role("button", name="Block…").click()
        page.locator("#block [type=submit]").click()
        expect(page.locator(".title")).to_contain_text("Blocked")
        page.get_by_role("button", name="Allow-list…").click()
        page.get_by_label("Reason").fill("a trial")
        page.get_by_role("button", name="Add to the allow-list").click()
        expect(page.locator(".title")).to_contain_text("Allow-listed")
        console.write(events.add_notice, Notice(CaseEvent.REOPENED, START, case))
        console.write(labels.add, "r1", "benign", "bo")
        page.goto(console.url)
        expect(page.locator(f"#row-{case.id}")).to_contain_text("Back in To do: it reopened")

        paths = [f"/?view={view}&q=leak&client=10.0.0.1&since=2020-01-01" for view in VIEWS] + PAGES
        for path in [*paths, "/cases/r1", f"/charts/cases/{case.id}.svg"]:
            assert page.goto(console.url + path).status == 200, path
            assert page.url == console.url + path


def test_the_proxy_passes_on_the_clients_address_and_origin_but_no_forged_ones(console, folder):
    console.pass_of("ana", "analyst")
    trusted = ssl.create_default_context(cafile=folder / "cert")
    guess = {"name": "ana", "password": "a wrong password"}
    elsewhere = httpx.HTTPTransport(verify=trusted, local_address="127.0.0.7")
    with console.stranger(transport=elsewhere, headers={"X-Forwarded-For": "192.0.2.9"}) as client:
        assert "Wrong name" in client.post("/login", data=guess, headers={"Origin": console.url}).text
        assert "another site" in client.post("/login", data=guess, headers={"Origin": "https://a.test"}).text
        assert client.get("/users").headers["Location"] == "/login?next=%2Fusers"
    (entry,) = console.write(audit.latest, 9, None, "wrong password")
    assert entry.detail == "from 127.0.0.7"
