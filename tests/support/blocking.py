"""The service's part in blocking, with no service."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

from exfilwatch.appliance.blocking import actions
from exfilwatch.appliance.blocking.publisher import Publisher
from exfilwatch.appliance.blocking.settings import BlockSettings
from exfilwatch.appliance.store import blocks
from exfilwatch.appliance.store.blocks import Target
from support.outputs import store_cases, store_status, wait

FREE = Target("shop.com", "t.shop.com", "")
WORKS = ["true"]  # as a reload command
FAILS = ["false"]
TRAFFIC_TIME = 1000.0


class Desk:
    """A store with the case "a", a publisher, and a stand-in for the pipeline that it marks."""

    def __init__(self, database, folder):
        self.database = database
        self.folder = folder
        self.path = folder / "exfilwatch.rpz"
        self.ahead = 0  # seconds by which the publisher's clock is
        self.now = TRAFFIC_TIME
        self.targets = [FREE]  # what `serving` says of any case
        self.marked = {}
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
            wait(lambda: self._judge(targets))
            return blocking.result()

    def tick(self):
        cases = SimpleNamespace(mark_blocked=lambda since: setattr(self, "marked", since))
        self.publisher.tick(SimpleNamespace(cases=cases, now=self.now))

    def tick_until(self, condition):
        def is_met():
            self.tick()
            zone = self.read(blocks.zone)
            return zone and condition(zone)

        wait(is_met)

    @contextmanager
    def serving(self):
        """Meanwhile it judges, publishes and reports by itself."""
        stopping = threading.Event()

        def serve():
            while not stopping.wait(0.05):
                store_status(self.database, problems=list(filter(None, [self.publisher.problem])))
                self._judge(self.targets)
                self.tick()

        with ThreadPoolExecutor() as pool:
            served = pool.submit(serve)
            try:
                yield
            finally:
                stopping.set()
            served.result()

    def _judge(self, targets):
        with self.database.writing() as connection:
            asked = blocks.asked(connection)
            for case_id in asked:
                blocks.save_targets(connection, case_id, targets)
        return asked
