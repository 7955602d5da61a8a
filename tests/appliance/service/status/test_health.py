"""What the service says of its sources."""

import time

import numpy as np
import pytest

from exfilwatch.appliance.service import http
from exfilwatch.appliance.service.status.health import Health
from support.console import Console
from support.service import ManualClock, append, stepped, tunnel_names

HOUR = 3600


def test_a_crash_soon_after_the_first_start_loses_no_line_that_is_then_rotated(tmp_path):
    log = tmp_path / "dns.csv"
    append(log, ["example.com"])
    with stepped(tmp_path, follow=[log]):
        pass
    append(log, tunnel_names("rotated.com"))
    log.rename(tmp_path / "dns.csv.1")
    append(log, tunnel_names("new.com"))
    with stepped(tmp_path, follow=[log]) as service:
        service.await_case("new.com")
        service.stop()
        assert service.status().counts["scored"] == 61
        assert service.status().problems == []


def test_lost_lines_fail_the_health_check_and_the_status(tmp_path):
    log = tmp_path / "dns.csv"
    append(log, ["example.com"])
    with stepped(tmp_path, follow=[log]) as service:
        service.await_scored(1)
        service.stop()
    log.unlink()
    append(log, ["example.org"])
    with stepped(tmp_path, follow=[log]) as service:
        (problem,) = service.wait(lambda: service.status().problems)
        assert problem.startswith(f"{log}: ")
        assert "lines are lost" in problem
        assert service.command("status").returncode == 1
        user = Console(service.database, service.url).user()
        assert user.get("/healthz").status_code == 503
        assert "lines are lost" in user.get("/").text


def test_a_source_that_is_quiet_since_the_start_is_shown_and_no_other_is_asked_for(tmp_path):
    log = tmp_path / "dns.csv"
    log.touch()
    with stepped(tmp_path, follow=[log]) as service:
        user = Console(service.database, service.url).user()
        health = user.get("/health").text
        assert str(log) in health
        assert "connect a source" not in health
        assert "Connect a source" not in user.get("/").text


@pytest.mark.parametrize(("hours", "way"), [(-8, "behind"), (8, "ahead of")])
def test_a_lone_source_whose_clock_is_off_says_so(tmp_path, hours, way):
    log = tmp_path / "dns.csv"

    def warnings():
        append(log, ["example.com"], start=time.time() + hours * HOUR)
        return service.status().warnings

    with stepped(tmp_path, follow=[log]) as service:
        (warning,) = service.wait(warnings)
        assert warning.startswith(f"{log}: its clock is 8")
        assert f"{way} this machine's" in warning
        assert warning in service.shell("status")
        assert service.status().sources[0].clock_offset == 0


def test_a_quiet_time_in_a_backlog_is_no_jump_of_the_clock():
    health = Health(600, ManualClock())
    now = time.time()
    health.watch_clock(np.array([now - 9 * HOUR, now - 5 * HOUR]))
    health.watch_clock(np.array([now]))
    assert health.warnings == []
    health.watch_clock(np.array([now + 2 * HOUR]))
    assert "jumped forward" in health.warnings[0]


@pytest.mark.parametrize(
    ("host", "linked"), [("0.0.0.0", "127.0.0.1"), ("[::]", "[::1]"), ("ids.example.net", "ids.example.net")]
)
def test_links_to_a_console_on_every_address_can_be_opened(host, linked):
    assert http.reachable(host) == linked
