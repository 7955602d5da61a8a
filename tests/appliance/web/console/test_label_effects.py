"""Contradictions, undo, doubts and models, as the API and the pages give them."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from exfilwatch.appliance.store import drift, labels, models
from exfilwatch.detector.model.file import Model
from exfilwatch.trainer.loop.ports import Version
from support.console import PHONE, tab
from support.traffic import DAY, START, starter
from support.windows import scenario


def test_a_contradiction_is_a_conflict_only_for_a_caller_who_asks_to_be_told(filled):
    part = filled.write(labels.add, "c0", "exfil", "bo", clients=["10.0.0.1"])
    ana = filled.user()
    whole = {"subject": "c0", "verdict": "benign"}
    refused = ana.post("/api/labels", json=[whole | {"despite": []}])
    assert refused.status_code == 409
    assert [(one["id"], one["who"]) for one in refused.json()["contradicted"]["c0"]] == [(part, "bo")]
    assert len(filled.write(labels.history, "c0")) == 1
    (added,) = ana.post("/api/labels", json=[whole | {"despite": [part]}]).json()
    assert ana.post("/api/labels/undo", json=[added["id"]]).json()[0]["verdict"] == "withdrawn"
    assert ana.post("/api/labels", json=[whole]).status_code == 201


def test_nobody_undoes_a_colleagues_label_or_one_that_is_not_there(filled):
    theirs = filled.write(labels.add, "c0", "exfil", "bo")
    ana = filled.user()
    assert "only they can undo it" in ana.post("/api/labels/undo", json=[theirs]).json()["detail"]
    assert "no label 99" in ana.post("/api/labels/undo", json=[99]).json()["detail"]


def test_the_pages_show_doubts_a_weak_test_and_labels_that_were_since_changed(filled):
    fitted = filled.write(labels.add, "c0", "exfil", "bo")
    doubted = filled.write(labels.add, "c1", "benign", "bo")
    filled.write(labels.add, "c0", "unsure", "bo", replaces=fitted)
    figures = {"recall on held-out labels": (0.0, 1.0)}
    filled.write(models.add, Version(1, None, 0, "first"), starter())
    filled.write(models.add, Version(2, 1, 5, "a miss", [fitted], figures, [], [doubted], True), starter())
    ana = filled.user()
    assert "Please check: bo labelled it benign" in ana.get("/?view=doubted").text
    assert "Please check: bo labelled it benign" in ana.get("/cases/c1").text
    assert 'href="/cases/c1"' in ana.get("/drift").text
    page = ana.get("/models").text
    assert "Passed a weak test" in page
    assert "A weak test: with a single labelled channel" in page
    assert "held-out labels were kept from the model" not in page
    assert "Fitted on 1 label" in page
    assert "Was exfil, since changed" in page


def test_an_old_finding_can_be_reached_with_a_lead_to_each_of_its_domains(console):
    found = scenario("covariate")
    domains = [replace(found.domains[0], name=f"lead{at}.com") for at in range(12)]
    console.write(drift.add_diagnosis, START, "day", replace(found, domains=domains))
    for day in range(1, 12):
        console.write(drift.add_diagnosis, START + day * DAY, "day", replace(found, findings=[]))
    ana = console.user()
    assert 'href="/drift?diagnosis=1#diagnosis"' in ana.get("/drift").text
    assert ana.get("/drift?diagnosis=1").text.count('href="/hunt?domain=lead') == len(domains)


def test_only_an_admin_exports_a_model(console):
    console.write(models.add, Version(1, None, 0, "first"), starter())
    assert console.user().get("/api/models/1/file").status_code == 403
    exported = console.user("root", "admin").get("/api/models/1/file").content
    assert Model.from_bytes(exported, "exported").checksum == starter().checksum


@pytest.mark.system
def test_the_gates_main_figures_show_first_and_fit_a_phone(console, browser):
    figures = {"recall on iodine": (1.0, 1.0), "false positives on the base set": (0.004, 0.005)}
    console.write(models.add, Version(1, None, 0, "first"), starter())
    console.write(models.add, Version(2, 1, 5, "a miss", [], figures), starter())
    with tab(browser, console.pass_of("ana", "admin")) as page:
        page.set_viewport_size(PHONE)
        page.goto(f"{console.url}/models")
        expect(page.get_by_text("False positives on the base set")).to_be_visible()
        expect(page.get_by_text("Recall on iodine")).to_be_hidden()
        page.get_by_text("Recall on 1 family of the base set").click()
        expect(page.get_by_text("Recall on iodine")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
