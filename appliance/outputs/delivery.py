"""All the outputs as the service sees them: a thread and a courier for each."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from exfilwatch.appliance.outputs import file
from exfilwatch.appliance.outputs.courier import Courier, Route
from exfilwatch.appliance.outputs.settings import OutputSettings
from exfilwatch.appliance.store import deliveries, events
from exfilwatch.appliance.store.database import Database, StoreError
from exfilwatch.detector.cases.case import Notice

POLL_SECONDS = 0.5
_STOP_SECONDS = 2.0  # after which a send is abandoned, and made again at the next start


class Delivery:
    """`set_problem` is `Health.set_problem`, and is called from the outputs' threads."""

    def __init__(
        self,
        database: Database,
        settings: OutputSettings,
        state_folder: Path,
        console_url: str,
        set_problem: Callable[[str, str], None],
    ) -> None:
        self._database = database
        self._routes = _routes(settings, state_folder, settings.console_url or console_url)
        self._set_problem = set_problem
        self._stopping = threading.Event()
        self._couriers: list[Courier] = []
        self._threads: list[threading.Thread] = []
        self._unstored: dict[str, events.StoredEvent] = {}  # by key

    def start(self) -> None:
        names = [route.name for route in self._routes]
        with self._database.reading() as connection:
            positions = deliveries.positions(connection, names)
        with suppress(StoreError), self._database.writing() as connection:  # a full disk stops no output
            positions = deliveries.enrol(connection, names)
        for route in self._routes:
            courier = Courier(self._database, route, positions[route.name])
            thread = threading.Thread(target=self._run, args=[courier], name=route.name, daemon=True)
            thread.start()
            self._couriers.append(courier)
            self._threads.append(thread)

    def set_unstored(self, notices: Iterable[Notice]) -> None:
        """Give all the notices that wait for a store that fails, and none once it works.

        They are sent now, and not again when they are stored.
        """
        known = self._unstored
        self._unstored = {}
        for notice in notices:
            key = events.key_of(notice)
            self._unstored.setdefault(key, known.get(key) or events.unstored(notice))
        waiting = tuple(self._unstored.values())
        for courier in self._couriers:
            courier.unstored = waiting

    def stop(self) -> None:
        self._stopping.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _run(self, courier: Courier) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            pause = courier.deliver(time.monotonic()) or POLL_SECONDS
            self._set_problem(f"output {courier.route.name}", courier.problem)
        courier.deliver(math.inf)


def _routes(settings: OutputSettings, state_folder: Path, console: str) -> list[Route]:
    destinations = settings.destinations()
    routes = []
    if "file" not in destinations:
        routes.append(Route("file", file.File(state_folder / file.FILE_NAME, file.PRIVATE), console=console))
    for name, destination in destinations.items():
        output = settings.open(name)
        rate = destination.notices_per_minute or settings.notices_per_minute
        route = Route(name, output, lowest_severity=destination.lowest_severity, console=console)
        routes.append(route._replace(rate=rate) if output.takes_digests else route)
    return routes
