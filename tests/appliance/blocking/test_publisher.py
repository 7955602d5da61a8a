import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from exfilwatch.appliance.blocking import actions, rpz
from exfilwatch.appliance.blocking.publisher import RETRY_SECONDS, Publisher
from exfilwatch.appliance.blocking.settings import BlockSettings
from exfilwatch.appliance.store import audit, blocks, events
from exfilwatch.appliance.store.blocks import Target
from exfilwatch.appliance.store.database import Database
from exfilwatch.sensor.errors import InputError
from support.outputs import store_cases, store_status, wait

FREE = Target("shop.com", "t.shop.com", "")
USED = Target("cdn.com", "cdn.com", "others use it")


class Desk:
    """A store with a case, and the service's part in blocking it."""

    def __init__(self, database, folder):
        self.database, self.folder, self.path = database, folder, folder / "exfilwatch.rpz"
        self.ahead, self.marked = 0, {}
        store_cases(database, "a")
        store_status(database)
        self.start()

    def start(self, **settings):
        given = self.database, BlockSettings(**settings), self.folder
        self.publisher = Publisher(*given, clock=lambda: time.time() + self.ahead)

    def read(self, function, *arguments):
        with self.database.reading() as connection:
            return function(connection, *arguments)

    def block(self, *targets, **options):
        with ThreadPoolExecutor() as pool:
            blocking = pool.submit(actions.block, self.database, "a", "ana", **options)
            wait(lambda: self.read(blocks.asked))
            with self.database.writing() as connection:
                blocks.save_targets(connection, "a", targets)
            return blocking.result()

    def tick_until(self, condition):
        pipeline = SimpleNamespace(cases=SimpleNamespace(mark_blocked=self.marked.update))
        wait(
            lambda: self.publisher.tick(pipeline) or ((found := self.read(blocks.zone)) and condition(found))
        )


@pytest.fixture
def desk(tmp_path):
    with closing(Database.create(tmp_path)) as database:
        yield Desk(database, tmp_path)


def test_a_block_is_written_audited_and_announced_and_then_expires(desk):
    assert desk.block(FREE, USED, days=2, comment="ticket 12") == [FREE, USED]
    desk.tick_until(lambda _: desk.marked)
    assert desk.path.read_text().count("CNAME .") == 2 and desk.path.stat().st_mode & 0o044 == 0o044
    assert [(one.name, one.published) for one in actions.listed(desk.database)] == [("t.shop.com", True)]
    desk.ahead = 2 * 86_400
    desk.tick_until(lambda found: not found.names)
    assert "shop" not in desk.path.read_text() and list(desk.marked) == ["a"]
    expired, made = desk.read(audit.latest, 9)
    assert (made.who, made.action, expired.action) == ("ana", "blocked", "block expired")
    assert "t.shop.com" in made.detail and "ticket 12" in made.detail
    assert [event.kind for event in desk.read(events.after, 1, 9)] == ["blocked", "block expired"]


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
    assert not desk.marked and not actions.listed(desk.database)[0].published
    ready.touch()
    desk.ahead = RETRY_SECONDS
    desk.tick_until(lambda found: desk.marked and not found.error)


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
        rpz.build([name], 1)
