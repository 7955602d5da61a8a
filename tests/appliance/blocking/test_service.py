"""Blocks in the real service, whose resolver is a script."""

import json

import httpx
import pytest

from support.service import append, exfilwatch, running, tunnel_names

pytestmark = pytest.mark.process

WENT_ON = "went on after a block"


def test_a_failing_zone_shows_and_a_crash_neither_loses_nor_invents_an_alert(tmp_path):
    log = tmp_path / "dns.csv"
    resolver_is_up = tmp_path / "up"
    resolver_is_up.touch()
    settings = f"[blocking]\nreload = {json.dumps(['test', '-e', str(resolver_is_up)])}"
    sent = tunnel_names("t.leak.com", 60)
    append(log, sent[:50])
    with running(tmp_path, "--follow", log, settings=settings) as service:
        case = service.await_case("leak.com")
        service.await_scored(50)
        assert service.shell("block", case.id).startswith("blocked t.leak.com")

    with running(tmp_path, "--follow", log, settings=settings) as service:
        append(log, tunnel_names("other.com"), "10.0.0.8")
        service.await_case("other.com")
        assert service.events(WENT_ON) == []
        append(log, sent[50:])
        (notice,) = service.wait(lambda: service.events(WENT_ON), "the notice")
        assert notice.case.id == case.id

        resolver_is_up.unlink()
        unblocked = exfilwatch("unblock", case.id, "--state", service.state)
        assert (unblocked.returncode, unblocked.stdout) == (1, "failed: unblocking of t.leak.com\n")
        (problem,) = service.wait(lambda: service.status().problems, "the problem")
        assert "blocks are out of date" in problem
        assert httpx.get(f"{service.url}/healthz", trust_env=False).status_code == 503
        assert exfilwatch("status", "--state", service.state).returncode == 1
