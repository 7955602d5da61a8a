"""Adding to the allow-list, from the console, the API and the shell."""

from dataclasses import replace

import pytest

from exfilwatch.appliance.store import allowed, cases, labels
from support.commands import refusal, run
from support.stored import case_and_evidence


@pytest.mark.parametrize(
    ("domain", "samples", "suggested"),
    [
        ("duckdns.org", ["x1.bad.duckdns.org", "x2.BAD.duckdns.org"], "bad.duckdns.org"),
        ("bad.duckdns.org", ["x1.bad.duckdns.org"], "bad.duckdns.org"),
        ("eu.org", ["x1.evil.eu.org", "x2.other.eu.org"], ""),
        ("eu.org", [], ""),
        ("leak.com", ["x1.a.leak.com"], "leak.com"),
    ],
)
def test_a_case_suggests_its_tenant_and_never_a_shared_suffix(console, domain, samples, suggested):
    case, _ = case_and_evidence()
    console.write(cases.save, replace(case, domains=[domain], samples=samples))
    assert f'data-draft="entry" value="{suggested}"' in console.user().get(f"/cases/{case.id}").text


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ("duckdns.org", "many owners"),
        ("workers.dev", "many owners"),
        ("amazonaws.com", "many owners"),
        ("d1.com", "labelled exfil"),
        ("10.0.0.2", "labelled exfil"),
    ],
)
def test_an_entry_for_many_owners_or_a_known_tunnel_must_be_meant(filled, tmp_path, entry, why):
    filled.write(labels.add, "c1", "exfil", "bo")
    client = filled.user()
    preview = client.get("/parts/allow", params={"entry": entry}).text
    assert why in preview
    assert 'name="force"' in preview
    assert why in client.post("/api/allow-list", json={"entry": entry}).json()["detail"]
    assert why in refusal("allow", entry, "--state", tmp_path)
    assert filled.write(allowed.added) == []
    assert run("allow", entry, "--force", "--state", tmp_path).returncode == 0
    filled.write(allowed.remove, entry, "bo")
    assert client.post("/api/allow-list", json={"entry": entry, "force": True}).status_code == 201


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ("com", "is a public suffix"),
        ("known.com", "on the allow-list already"),
        ("https://example.com/a", "is a URL"),
        ("a" * 64 + ".com", "over 63 characters"),
        ("10.1.2.3/8", "give 10.1.2.3 for one host, or 10.0.0.0/8 for all"),
        ("10.1.2.300", "is not a domain, or a client network"),
    ],
)
def test_the_preview_refuses_plainly_what_adding_would_refuse(console, entry, why):
    console.write(allowed.add, "known.com", "", "bo")
    client = console.user()
    preview = client.get("/parts/allow", params={"entry": entry}).text
    assert why in preview
    assert "disabled" in preview
    assert why in client.post("/api/allow-list", json={"entry": entry, "force": True}).json()["detail"]


def test_a_case_that_an_entry_covers_says_who_added_it_and_why(filled):
    client = filled.user()
    client.post("/api/allow-list", json={"entry": "d2.com", "reason": "our backup tool"})
    rows = client.get("/").text.split('class="row"')[1:]
    assert ["by ana: our backup tool" in row for row in rows] == [False, False, True, False, False]
    activity = client.get("/cases/c2").text.partition('id="activity"')[2]
    assert "<strong>ana</strong> allow-listed d2.com" in activity
    assert "our backup tool" in activity
