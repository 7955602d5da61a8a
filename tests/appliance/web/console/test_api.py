import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from exfilwatch.appliance.store import audit, cases, drift, labels, reviews, status
from exfilwatch.detector.cases.case import iso_time
from exfilwatch.detector.drift.margin_monitor import Reading
from exfilwatch.detector.drift.review import Review, ReviewKind
from exfilwatch.trainer.loop.events import Phase
from support.outputs import store_status
from support.stored import START, case_and_evidence
from support.windows import scenario


def ids(client, path="/api/queue", /, **wanted):
    return [item["id"] for item in client.get(path, params=wanted).json()]


def label(client, verdict, *subjects, **more):
    return client.post("/api/labels", json=[{"subject": one, "verdict": verdict} | more for one in subjects])


def stand(console, phase):
    said = status.Status(time.time(), 0, False, "", phase, "4 more labels", 1, START, {}, [], [], [])
    console.write(status.write, said)


def test_reviews_come_after_high_cases_unless_labels_are_awaited(console):
    (case, evidence) = case_and_evidence()
    client = console.user()
    for severity in ("low", "critical", "medium", "high"):
        console.write(cases.save, replace(case, id=severity, severity=severity))
    asked = [
        Review("review", START, ReviewKind.MARGINAL, evidence[0]),
        Review("lapsed", 0, ReviewKind.MARGINAL, evidence[0]),
    ]
    console.write(reviews.add, asked)
    stand(console, Phase.WATCHING)
    assert ids(client) == ["critical", "high", "review", "medium", "low"]
    assert ids(client, limit=2) + ids(client, limit=2, offset=2) + ids(client, offset=4) == ids(client)
    stand(console, Phase.DRIFT)
    assert ids(client) == ["critical", "review", "high", "medium", "low"]
    assert "4 more labels" in client.get("/").text
    label(client, "benign", "review", "low")
    assert (ids(client, view="reviews"), set(ids(client, view="benign"))) == ([], {"review", "low"})


def test_search_and_filters_apply_to_cases_and_reviews(filled):
    (case, evidence) = case_and_evidence()
    client = filled.user()
    filled.write(
        cases.save, replace(case, id="old", state="closed", clients=["10.7.7.7"], first=4, opened=5, last=9)
    )
    label(client, "exfil", "old")
    filled.write(reviews.add, [Review("r", START, ReviewKind.MARGINAL, evidence[0])])
    assert ids(client, q="D3.c") == ids(client, domain="x.y.d3.com") == ids(client, q="c3") == ["c3"]
    assert ids(client, q="leak") == ids(client, domain="a.leak.com", client=evidence[0].client) == ["r"]
    assert ids(client, q="%") == ids(client, client="10.7.7.7") == []
    assert ids(client, view="closed") == ids(client, view="all", until=iso_time(99)) == ["old"]
    assert ids(client, "/api/cases", state="closed") == ids(client, view="all", client="10.7.7.7") == ["old"]
    assert "old" not in ids(client, view="all", since=iso_time(99))
    day = iso_time(START)[:10]
    assert client.get("/", params={"since": day, "until": day, "domain": ""}).text.count('class="row"') == 6


def test_a_search_that_many_cases_match_is_ordered_and_paged_alike(console):
    (case, _) = case_and_evidence()
    client = console.user()
    with console.database.writing() as connection:
        for number in range(600):
            domains = [
                f"{'even' if number % 2 == 0 else 'odd'}{number}.{ending}" for ending in ("com", "org")
            ]
            cases.save(connection, replace(case, id=str(number), domains=domains, bytes=number))
    assert ids(client, q="odd", client="10.0.0.2", limit=2, offset=1) == ["597", "595"]


def test_of_two_analysts_at_once_one_is_told_of_the_other(filled):
    ana = filled.user("ana")
    bo = filled.user("bo")
    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(label, [ana, bo], ["exfil", "benign"], ["c0", "c0"])
    won, lost = sorted(answers, key=lambda answer: answer.status_code)
    assert (won.status_code, lost.status_code) == (201, 409)
    assert lost.json()["in_force"] == {"c0": won.json()[0]}
    assert label(bo, "unsure", "c1", "c0").status_code == 409
    assert filled.write(labels.history, "c1") == []
    assert label(bo, "unsure", "c0", replaces=won.json()[0]["id"]).status_code == 201
    assert [one.who for one in filled.write(audit.latest, 9) if one.action == "label"] == [
        "bo",
        won.json()[0]["who"],
    ]


def test_a_case_shows_labelled_ones_that_look_like_it(filled):
    (case, evidence) = case_and_evidence()
    client = filled.user()
    unlike = evidence[0].samples.copy()
    unlike["features"] /= 10
    filled.write(
        cases.save, replace(case, id="other", domains=["other.com"]), [replace(evidence[0], samples=unlike)]
    )
    label(client, "exfil", "c1", "other")
    page = client.get("/cases/c0").text
    assert "d1.com" in page
    assert "other.com" not in page
    assert "d2.com" not in page


def test_an_allow_list_preview_names_what_it_covers_and_its_risks(filled):
    client = filled.user()
    label(client, "exfil", "c1")

    def preview(entry):
        found = client.get("/api/allow-list/preview", params={"entry": entry}).json()
        return sorted(case["id"] for case in found["cases"]), " ".join(found["warnings"])

    assert preview("D0.com") == (["c0"], "")
    assert preview("d0.com 10.5.0.0/16") == ([], "")
    assert "labelled exfil" in preview("d1.com 10.0.0.0/8")[1]
    assert len(preview("com")[0]) == 5
    assert "public suffix" in preview("com")[1]
    assert len(preview("10.0.0.2")[0]) == 5
    assert "every name" in preview("10.0.0.2")[1]
    assert client.get("/api/allow-list/preview", params={"entry": "a b c"}).status_code == 400


def test_drift_is_served_with_its_charts(console):
    client = console.user()
    found = scenario("covariate")
    console.write(drift.add_reading, Reading(START, 0.05, 900, 0.0, 0.02))
    console.write(drift.add_diagnosis, START, "alarm", found)
    stand(console, Phase.ALARM)
    page = client.get("/drift").text
    assert re.search("Warming up.*Watching.*Alarm.*Drift.*Training", page, re.DOTALL)
    assert "Diagnosis: covariate drift" in page
    assert "5%, over 900 channels; usually 0% to 2%" in page
    for chart in ("density.svg?dark=1&narrow=1", "diagnoses/1/ranking.svg"):
        assert f"/charts/{chart.partition('?')[0]}" in page
        assert client.get(f"/charts/{chart}").text.startswith("<svg")
    assert client.get("/api/drift").json()["diagnoses"][0]["sentence"] == found.sentence
    assert client.get("/api/diagnoses/1").json()["score"] == found.score
    assert client.get("/api/status").json()["standing"] == "alarm"


def test_openapi_describes_the_api_and_its_token(console):
    described = console.token("analyst").get("/api/openapi.json").json()
    assert described["paths"]["/api/labels"]["post"]["security"] == [{"HTTPBearer": []}]
    assert "409" in described["paths"]["/api/labels"]["post"]["responses"]


def test_every_problem_is_a_banner_on_every_page(filled):
    problems = ["the webhook fails", "the zone fails"]
    store_status(filled.database, problems=problems)
    client = filled.user("root", "admin")
    for path in (
        "/",
        "/cases/c0",
        "/drift",
        "/models",
        "/health",
        "/allow-list",
        "/blocks",
        "/users",
        "/audit",
    ):
        page = client.get(path).text.lower()
        assert [page.count(problem) for problem in problems] == [1, 1], path
    store_status(filled.database)
    assert 'id="problems"' not in client.get("/").text
    store_status(filled.database, stopped=True)
    assert "The service is not running" in client.get("/").text


def test_the_audit_log_is_filtered_by_every_word(console):
    for who, detail in [("ana", "leak.com"), ("bo", "leak.com"), ("ana", "100%.com")]:
        console.write(audit.add, who, "blocked", detail)
    client = console.user("root", "admin")
    found = client.get("/api/audit", params={"q": "ANA leak"}).json()
    assert [(one["who"], one["detail"]) for one in found] == [("ana", "leak.com")]
    assert client.get("/audit", params={"q": "%"}).text.count('id="entry-') == 1


def test_every_time_in_the_json_export_is_iso(filled):
    _, evidence = case_and_evidence()
    channel = filled.user().get("/api/cases/c0/evidence.json").json()["evidence"][0]
    times = evidence[0].first, evidence[0].last, evidence[0].samples["ts"][0]
    assert [channel["first"], channel["last"], channel["samples"][0]["ts"]] == list(map(iso_time, times))
