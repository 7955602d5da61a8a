"""When the domains of cases and reviews were first asked for, and by how many hosts, from the archive."""

from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

from exfilwatch.appliance.archive.searching import hunt
from exfilwatch.appliance.store import context
from exfilwatch.appliance.store.database import Database

_AT_ONCE = 1000  # domains, for which the whole archive is read once
_REVIEWS = 200  # the latest, among which new ones are looked for
_FRESH_SECONDS = 600.0  # for which a domain's history isn't counted again


class Histories:
    def __init__(self, database: Database, state: Path, clock: Callable[[], float]) -> None:
        self._database = database
        self._state = state
        self._clock = clock
        self._due: dict[str, None] = {}  # domains, in their order
        self._counted: dict[str, float] = {}  # when
        self._reviews: set[str] = set()  # ids

    def note(self, domains: Iterable[str]) -> None:
        """Call once the archive has their queries."""
        self._due |= dict.fromkeys(domains)

    def update(self) -> None:
        """Raises OutageError, and then the same domains are still due."""
        with self._database.reading() as connection:
            reviewed = context.reviewed_domains(connection, _REVIEWS)
        self.note(domain for review_id, domain in reviewed.items() if review_id not in self._reviews)
        self._reviews = set(reviewed)
        now = self._clock()
        self._counted = {one: at for one, at in self._counted.items() if now - at < _FRESH_SECONDS}
        domains = list(islice((one for one in self._due if one not in self._counted), _AT_ONCE))
        if not domains:
            return
        found = hunt.uses(self._state, domains)
        if found:
            with self._database.writing() as connection:
                context.extend_histories(connection, (context.History(*use) for use in found))
        self._counted |= {use.domain: now for use in found}
        for domain in domains:
            del self._due[domain]
