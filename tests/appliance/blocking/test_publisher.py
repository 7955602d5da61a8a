import sys
from dataclasses import replace

import dns.zone
import pytest

from exfilwatch.appliance.blocking import actions, reloading, rpz
from exfilwatch.appliance.blocking.publisher import RETRY_SECONDS
from exfilwatch.appliance.store import audit, blocks, cases, events
from exfilwatch.appliance.store.blocks import Progress, Target
from exfilwatch.detector.cases.case import CaseEvent, Notice
from exfilwatch.sensor.errors import InputError
from support.blocking import FAILS, FREE, TRAFFIC_TIME, WORKS, Desk
from support.commands import run
from support.console import in_process
from support.outputs import store_cases, store_status

USED = Target("cdn.com", "cdn.com", "others use it")


@pytest.fixture
def console(tmp_path):
    with in_process(tmp_path) as started:
        yield started


@pytest.fixture
def desk(console, tmp_path):
    return Desk(console.database, tmp_path)


def test_a_block_is_written_audited_and_announced_and_then_expires(desk):
    assert desk.block(FREE, USED, days=2, comment="ticket 12").targets == [FREE, USED]
    desk.tick_until(lambda _: desk.marked)
    assert "\nt.shop.com 60 IN CNAME .\n*.t.shop.com 60 IN CNAME .\n" in desk.path.read_text()
    assert "cdn" not in desk.path.read_text()
    assert desk.path.stat().st_mode & 0o044 == 0o044
    assert [(one.name, one.published) for one in actions.listed(desk.database)] == [("t.shop.com", True)]
    assert desk.marked == {"a": TRAFFIC_TIME}
    desk.ahead = 2 * 86_400
    desk.tick_until(lambda found: not found.names)
    assert "shop" not in desk.path.read_text()
    assert desk.marked == {}
    expired, made = desk.read(audit.latest, 9)
    assert (made.who, made.action, expired.action) == ("ana", "blocked", "block expired")
    assert "t.shop.com" in made.detail
    assert "ticket 12" in made.detail
    assert [event.kind for event in desk.read(events.after, 1, 9)] == ["blocked", "block expired"]


def test_a_case_is_watched_through_a_crash_until_it_has_gone_on_or_is_unblocked(desk):
    desk.block(FREE)
    desk.tick_until(lambda _: desk.marked)
    desk.start()
    desk.tick()
    assert desk.marked == {"a": TRAFFIC_TIME}
    with desk.database.writing() as connection:
        events.add_notice(
            connection, Notice(CaseEvent.WENT_ON_AFTER_BLOCK, 1, cases.get(connection, "a").case)
        )
    desk.tick_until(lambda _: desk.marked)
    desk.start()
    desk.tick()
    assert desk.marked == {}
    desk.now += 1
    desk.block(FREE, days=30)
    desk.tick_until(lambda _: desk.marked)
    actions.unblock(desk.database, "a", "ana")
    desk.tick()
    assert desk.marked == {}


def test_blocking_again_never_shortens_a_block_or_loses_its_comment(desk):
    desk.block(FREE, days=30, comment="ticket 12")
    (month,) = actions.listed(desk.database)
    assert desk.block(FREE).kept == {FREE.name: month}
    assert actions.listed(desk.database) == [month]
    assert desk.block(FREE, days=365).kept == {}
    (year,) = actions.listed(desk.database)
    assert (round((year.expires - year.ts) / 86_400), year.comment) == (365, "ticket 12")


def test_a_block_follows_its_case_into_another(desk, console):
    desk.block(FREE)
    store_cases(desk.database, "older")
    console.write(cases.save, replace(desk.read(cases.get, "a").case, state="merged", merged_into="older"))
    desk.tick_until(lambda _: desk.marked)
    assert list(desk.marked) == ["older"]
    assert FREE.name in console.user().get("/cases/older").text
    assert [one.name for one in actions.unblock(desk.database, "a", "bo")] == [FREE.name]


@pytest.mark.parametrize(
    ("reload", "progress", "said", "exit_status"),
    [
        (WORKS, "done", "blocked t.shop.com", 0),
        (FAILS, "failed", "failed: block of t.shop.com", 1),
        ([], "unconfirmed", "pending: block of t.shop.com", 0),
    ],
)
def test_the_shell_and_the_api_say_blocked_only_once_the_resolver_has_it(
    desk, console, reload, progress, said, exit_status
):
    desk.start(reload=reload)
    client = console.user()
    with desk.serving():
        done = run("block", "a", "--state", desk.folder)
        answer = client.post("/api/blocks", json={"case_id": "a", "days": 30}).json()
        again = client.post("/api/blocks", json={"case_id": "a"}).json()
    assert (done.stdout[: len(said)], done.returncode) == (said, exit_status)
    assert answer["progress"] == client.get("/api/blocks").json()[0]["progress"] == progress
    is_blocked = progress == "done"
    assert ("blocked" in answer["message"]) == is_blocked
    assert ("already blocked until" in again["message"]) == is_blocked
    assert ("blocked" in run("blocks", "--state", desk.folder).stdout) == is_blocked


def test_unblocking_is_not_done_until_the_resolver_has_it(desk, console):
    desk.start(reload=WORKS)
    desk.block(FREE)
    desk.tick_until(lambda _: desk.marked)
    desk.start(reload=FAILS)
    with desk.serving():
        answer = console.user().delete(f"/api/blocks/{FREE.name}").json()
    assert answer["progress"] == "failed"
    assert answer["message"].startswith("the unblocking of t.shop.com has failed")
    assert desk.read(blocks.zone).names == [FREE.name]


def test_a_block_that_the_resolver_has_not_answered_for_is_pending(desk):
    desk.start(reload=WORKS)
    desk.block(FREE)
    assert actions.await_block(desk.database, [FREE.name], 0).progress == Progress.PENDING


@pytest.mark.parametrize(
    ("reload", "question"),
    [
        ("rndc reload exfilwatch.rpz", "rndc zonestatus exfilwatch.rpz"),
        ("sudo /usr/sbin/rndc -k key reload", "sudo /usr/sbin/rndc -k key zonestatus exfilwatch.rpz"),
        ("rndc reload exfilwatch.rpz IN inside", "rndc zonestatus exfilwatch.rpz IN inside"),
        ("unbound-control -c a auth_zone_reload exfilwatch.rpz", "unbound-control -c a list_auth_zones"),
        ("my-script reload", ""),
    ],
)
def test_the_resolver_is_asked_for_its_serial_as_it_was_told_to_reload(reload, question):
    assert reloading.serial_command(reload.split()) == (question.split() or None)


def test_a_block_rests_on_a_fresh_judgement_and_on_what_the_analyst_saw(desk):
    with desk.database.writing() as connection:
        blocks.save_targets(connection, "a", [FREE])
    assert actions.preview(desk.database, "a") == [FREE]
    with pytest.raises(InputError, match="others use it"):
        desk.block(FREE._replace(refusal="others use it"))
    with pytest.raises(InputError, match=r"would now cover shop\.com"):
        desk.block(FREE._replace(name="shop.com"), shown=[FREE.name])
    assert not actions.listed(desk.database)


def test_what_cannot_be_blocked_is_refused_at_once(desk):
    store_cases(desk.database, "bare", domains=[])
    store_cases(desk.database, "gone", merged_into="a")
    store_status(desk.database, stopped=True)
    refusals = [("x", 1, "no case"), ("bare", 1, "no domain"), ("gone", 1, "merged"), ("a", 1, "not running")]
    for case_id, days, why in refusals + [("a", days, "at most 365") for days in (0, 366, float("nan"))]:
        with pytest.raises(InputError, match=why):
            actions.block(desk.database, case_id, "ana", days)


@pytest.mark.parametrize("typed", ["T.shop.com.", "a"])
def test_unblock_takes_a_name_or_a_case(desk, typed):
    desk.block(FREE)
    assert [one.name for one in actions.unblock(desk.database, typed, "bo")] == [FREE.name]
    assert desk.read(audit.latest, 1)[0][2:4] == ("bo", "unblocked")
    with pytest.raises(InputError, match="neither"):
        actions.unblock(desk.database, typed, "bo")


def test_a_failed_reload_is_reported_and_tried_again(desk):
    ready = desk.folder / "ready"
    desk.start(reload=[sys.executable, "-c", f"import os; os.path.exists({str(ready)!r}) or exit('not up')"])
    desk.block(FREE)
    desk.tick_until(lambda found: found.error.endswith("exited with 1: not up"))
    assert not desk.marked
    assert not actions.listed(desk.database)[0].published
    assert "not up" in desk.publisher.problem
    assert [event.kind for event in desk.read(events.after, 1, 9)] == []
    ready.touch()
    desk.ahead = RETRY_SECONDS
    desk.tick_until(lambda found: desk.marked and not found.error)
    assert desk.publisher.problem == ""


def test_a_deleted_zone_is_written_again(desk):
    desk.tick_until(lambda _: True)
    desk.path.unlink()
    desk.ahead = RETRY_SECONDS
    desk.tick_until(lambda _: desk.path.exists())


@pytest.mark.parametrize(
    "text", ["options { };\n", "@ 60 SOA ns. me. 1 1 1 1 1\n@ NS ns.\nads.test CNAME .\n"]
)
def test_someone_elses_file_is_left_alone(desk, text):
    desk.path.write_text(text)
    desk.tick_until(lambda found: "left alone" in found.error)
    assert desk.path.read_text() == text


def test_the_serial_rises_whatever_the_clock_says(tmp_path):
    first = rpz.write(tmp_path / "zone", [], after=4_000_000_000)
    assert rpz.write(tmp_path / "zone", [], after=0) > first


@pytest.mark.parametrize("name", ["*.com", "com", r"a\010b.com", "0.0.0.0.0.rpz-ip", "a;b.com"])
def test_no_name_that_means_more_than_itself_gets_into_the_zone(name):
    with pytest.raises(ValueError, match="can't be written"):
        rpz.to_text([name], 1)


def test_the_zone_parses_with_names_of_every_length():
    blocked = [".".join(["a" * 59] * 3 + ["b" * size, "com"]) for size in range(1, 53)] + ["a.com"]
    zone = dns.zone.from_text(rpz.to_text(blocked, 7), rpz.ORIGIN)
    assert zone.get_soa().serial == 7
    assert [name for name in blocked if not zone.get_node(f"*.{name}")] == []
