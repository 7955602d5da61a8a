"""Every route, tried by those who may not use it."""

import re
import time

import pytest
from fastapi.routing import iter_route_contexts

from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import audit, status, users
from exfilwatch.appliance.web.console.app import create_app
from exfilwatch.appliance.web.console.guard import LARGEST_BODY
from exfilwatch.trainer.loop.events import Phase

PUBLIC = {("GET", "/healthz"), ("GET", "/login"), ("POST", "/login")}
FOR_ADMINS = re.compile(r".*by-name|/api/outputs/1/discard|/(api/)?(users|tokens|audit)\b.*|/api/models/.+")


@pytest.fixture(scope="module")
def routes():
    """Each method and path, with 1 for every parameter."""
    found = {
        (method, re.sub(r"\{.*?\}", "1", route.path) if route.methods else f"{route.path}/console.js")
        for route in iter_route_contexts(create_app(None, Settings()).routes)
        for method in route.methods or ["GET"]
    }
    assert PUBLIC | {("GET", "/metrics"), ("GET", "/static/console.js"), ("POST", "/api/labels")} < found
    return sorted(found - PUBLIC, key=lambda route: (route == ("DELETE", "/api/session"), route))


def is_refused(answer):
    if answer.request.url.path.startswith(("/api/", "/metrics")):
        return answer.status_code == 401
    return answer.status_code == 303 and answer.headers["Location"].startswith("/login")


def test_every_route_refuses_strangers(filled, routes):
    signed_out = filled.user()
    (cookie,) = signed_out.cookies
    signed_out.delete("/api/session")
    link = filled.write(users.new_link, "ana", "test")
    revoked = filled.token("admin")
    filled.write(users.revoke_token, "admin", "test")
    strangers = [
        filled.stranger(),
        signed_out,
        revoked,
        filled.stranger(cookies={cookie: filled.write(users.new_session, "ana", -1)}),
        filled.stranger(cookies={cookie: link}, headers={"Authorization": f"Bearer {link}"}),
    ]
    for client in strangers:
        assert [route for route in routes if not is_refused(client.request(*route, json={}))] == []
    assert is_refused(filled.stranger().get("/no/such/page"))


def test_analysts_are_refused_admin_routes_and_no_others(console, routes):
    for client, tried in [
        (console.token("analyst"), [route for route in routes if route[1].startswith("/api/")]),
        (console.user(), routes),
    ]:
        before = console.write(audit.latest, 1)
        refused = [route for route in tried if client.request(*route, json={}).status_code == 403]
        assert refused == [route for route in tried if FOR_ADMINS.fullmatch(route[1])]
        assert len(refused) >= 11
        assert console.write(audit.latest, 1) == before


def test_an_admin_is_refused_nothing_and_no_route_fails_on_an_empty_store(console, routes):
    admin = console.user("root", "admin")
    answers = {route: admin.request(*route, json={}).status_code for route in routes}
    assert answers.pop(("GET", "/api/status")) == 503
    assert set(answers.values()) <= {200, 202, 400, 404, 422}


def test_a_metrics_token_reads_metrics_alone(console, routes):
    client = console.token("metrics")
    assert [route for route in routes if client.request(*route).status_code not in (303, 403)] == [
        ("GET", "/metrics")
    ]
    assert "exfilwatch_" in client.get("/metrics").text


def test_no_change_is_made_by_a_cookie_alone_or_from_another_site(console, routes):
    admin = console.user("root", "admin")
    other = console.user()
    for headers in [
        {"X-CSRF-Token": ""},
        {"X-CSRF-Token": other.headers["X-CSRF-Token"]},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://elsewhere.example"},
    ]:
        answers = {
            admin.request(*route, headers=headers).status_code for route in routes if route[0] != "GET"
        }
        assert answers == {403}
    assert console.stranger().post("/login", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


def test_every_answer_has_the_policy_and_pages_are_not_kept(console):
    analyst = console.user()
    for answer in [
        console.stranger().get("/login"),
        console.stranger().get("/"),
        *map(analyst.get, ["/", "/x"]),
    ]:
        policy = answer.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'; script-src 'self';")
        assert "unsafe" not in policy
        assert answer.headers["Cache-Control"] == "no-store"


def test_oversized_and_malformed_requests_get_one_line(filled):
    analyst = filled.user()
    assert filled.stranger().post("/login", content=b"x" * (LARGEST_BODY + 1)).status_code == 413
    assert analyst.post("/api/labels", content=iter([b"[]"])).status_code == 411
    assert analyst.get("/?q=%00").status_code == 400
    for path in ["/?since=soon", "/?offset=-1", "/?view=x", f"/drift?diagnosis={10**30}"]:
        assert analyst.get(path).status_code == 422
    for body in [b"{", rb'{"subject": "c0", "text": "\ud800"}', rb'{"subject": "\u0000", "text": "a"}']:
        answer = analyst.post("/api/comments", content=body, headers={"Content-Type": "application/json"})
        assert answer.status_code == 422
        assert len(answer.json()["detail"].splitlines()) == 1


@pytest.mark.parametrize(
    ("age", "problems", "code"), [(0, [], 200), (0, ["eth9: no query"], 503), (status.STALE_SECONDS, [], 503)]
)
def test_healthz_fails_on_a_problem_or_a_stale_status_and_tells_nothing(console, age, problems, code):
    said = status.Status(time.time() - age, 0, False, "", Phase.WATCHING, "", 1, None, {}, [], problems, [])
    console.write(status.write, said)
    answer = console.stranger().get("/healthz")
    assert (answer.status_code, answer.json()) == (code, {"status": "ok" if code == 200 else "failing"})
