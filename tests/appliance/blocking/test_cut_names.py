"""Blocking a tunnel whose names Unbound logged without their last label."""

import random
import time

import pytest
from playwright.sync_api import expect

from exfilwatch.appliance.blocking import rpz
from support.console import Console, chromium, tab
from support.service import stepped

ZONE = "t.tun253"


def log_tunnel(log):
    rng = random.Random(0)
    with log.open("a") as file:
        for _ in range(30):
            data = ".".join(rng.randbytes(32).hex()[:length] for length in (63, 63, 63, 48))
            file.write(f"[{time.time():.0f}] unbound[7:0] info: 10.0.0.7 {data}.{ZONE}.& TXT IN\n")


@pytest.fixture
def service(tmp_path):
    log_tunnel(tmp_path / "unbound.log")
    with stepped(tmp_path, "blocking.reload = ['true']", follow=[tmp_path / "unbound.log"]) as started:
        started.await_scored(30)
        started.service.archiving.keeper.writer.flush()
        yield started


def test_the_analyst_gives_the_last_label_and_the_case_is_blocked(service):
    case = service.await_case("tun253.???")
    assert "--last-label" in service.command("block", case.id, "--force").stderr
    assert "has 3 characters" in service.command("block", case.id, "--last-label", "uk").stderr
    assert "no public top-level domain" in service.command("block", case.id, "--last-label", "lan").stderr
    assert service.shell("block", case.id, "--last-label", "COM").startswith(f"blocked {ZONE}.com and")
    assert f"*.{ZONE}.com " in (service.state / rpz.ORIGIN).read_text()
    assert [block["case_id"] for block in service.listed("blocks")] == [case.id]


@pytest.mark.system
def test_the_dialog_asks_for_the_last_label(service):
    case = service.await_case("tun253.???")
    with (
        chromium() as browser,
        tab(browser, Console(service.database, service.url).pass_of("ana", "analyst")) as page,
    ):
        page.goto(f"{service.url}/cases/{case.id}")
        page.get_by_role("button", name="Block…").click()
        service.wait(page.get_by_text("Unbound left the last label").count)
        page.get_by_label("Last label").fill("com")
        service.wait(page.get_by_text("Will be blocked").count)
        page.get_by_role("button", name="Block", exact=True).click()
        service.wait(page.locator("#toast").is_visible)
        expect(page.locator("#toast")).to_contain_text(f"{ZONE}.com")
    assert [block["name"] for block in service.listed("blocks")] == [f"{ZONE}.com"]
