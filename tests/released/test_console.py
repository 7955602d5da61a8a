"""The console on the release's store."""

from contextlib import closing

import pytest

from support.console import serving


@pytest.fixture
def console(released):
    with serving(released / "state") as served:
        yield served


def test_the_stored_token_gets_the_answers_that_the_release_gave(console, expected, assert_holds):
    with console.stranger(headers={"Authorization": f"Bearer {expected['token']}"}) as client:
        for path, recorded in expected["api"].items():
            answer = client.get(f"/api/{path}")
            assert answer.status_code == 200, path
            assert_holds(answer.json(), recorded)


def test_the_stored_password_signs_in_and_no_other(console, expected):
    with console.stranger() as client:
        assert client.post("/login", data={"name": "ana", "password": "another password"}).status_code == 403
        right = {"name": "ana", "password": expected["password"]}
        assert client.post("/login", data=right).status_code == 303
        assert client.get("/").status_code == 200


def test_every_case_and_review_has_its_page_with_its_comments(console, expected):
    store = expected["store"]
    subjects = [one["case"]["id"] for one in store["cases"]] + [one["id"] for one in store["reviews"]]
    pages = {}
    with console.stranger(follow_redirects=True) as client:
        client.post("/login", data={"name": "ana", "password": expected["password"]})
        for subject in subjects:
            page = client.get(f"/cases/{subject}")
            assert page.status_code == 200, subject
            assert page.url.path.startswith("/cases/")
            pages[subject] = page.text
    for subject in {label["subject"] for label in store["labels"]}:
        details = expected["api"][f"cases/{subject}"]
        for label in details["labels"]:
            assert label["who"] in pages[subject]
            assert label["comment"] in pages[subject]
        for comment in details["comments"]:
            assert comment["text"] in pages[subject]


def test_the_other_pages_show_what_was_stored(console, expected):
    shown = {
        "/": "ongoing.com",
        "/drift": "passed the gate and replaced version 1",
        "/models": "model missed exfiltration",
        "/blocks": "leak.com",
        "/allow-list": "the backup agent",
        "/users": "siem",
        "/audit": "siem, admin",
        "/health": expected["log"],
    }
    with closing(console.user("root")) as client:
        for path, text in shown.items():
            assert text in client.get(path).text, path


def test_a_stored_token_gains_its_maker_from_the_audit_log(console, expected):
    (made,) = [one for one in expected["api"]["audit"] if one["action"] == "token made"]
    with console.stranger(headers={"Authorization": f"Bearer {expected['token']}"}) as client:
        assert [token["made_by"] for token in client.get("/api/tokens").json()] == [made["who"]]
