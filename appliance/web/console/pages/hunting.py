"""The Hunt page, and those of a host, a domain and a channel.

A page keeps itself up to date, but each search of the archive is audited. So the page has only what
the store knows, and its script fetches the archive's answer once, as a part.
"""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

from exfilwatch.appliance.archive.searching.search import LAST_TIME, Search
from exfilwatch.appliance.store import hosts, queue, typed
from exfilwatch.appliance.store.cases import Filter
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.web.console import lookups, rendering
from exfilwatch.appliance.web.console.access import Analyst, Store
from exfilwatch.appliance.web.console.api.shapes import Word
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor.errors import ExfilwatchError, InputError

router = APIRouter()

_CASES = 8  # and reviews, on one page


class Sought(BaseModel):
    q: Word = ""  # as typed into a search box
    client: Word = ""
    domain: Word = ""
    no_domain: bool = False  # only the client's names that have none
    since: float | None = Field(None, ge=0, le=LAST_TIME)
    until: float | None = Field(None, ge=0, le=LAST_TIME)

    @property
    def is_empty(self) -> bool:
        return not (self.client.strip() or self.domain.strip())

    @property
    def kind(self) -> str:
        if not self.client:
            return "domain"
        if typed.network(self.client):
            return "network"
        return "channel" if self.domain or self.no_domain else "host"

    def guessed(self, database: Database) -> "Sought":
        """A name in the users' table of hosts stands for its address."""
        if not self.q.strip():
            return self.model_copy(update={"q": ""})
        with database.reading() as connection:
            meant = lookups.guess(self.q, hosts.Directory(connection).address_named)
        return self.model_copy(update={"q": ""} | meant)

    def query(self, **changed: object) -> str:
        return urlencode(self.model_copy(update=changed).model_dump(exclude_defaults=True))

    def to_search(self) -> Search:
        if self.is_empty:
            raise InputError("give a domain, a client or both")
        search = Search.of(self.domain, self.client, self.since, self.until)
        if self.no_domain and search.clients:
            return Search.of_channel(search.clients[0], "", self.since, self.until)
        return search


@router.get("/hunt")
def hunt_page(request: Request, database: Store, sought: Annotated[Sought, Query()]) -> Response:
    error = ""
    if sought.q:
        try:
            return RedirectResponse(f"/hunt?{sought.guessed(database).query()}", 303)
        except InputError as refusal:  # told above the box, which keeps the text
            error = str(refusal)
    with database.reading() as connection:
        if sought.is_empty or error:
            off = lookups.OFF if lookups.is_off(request) else ""
            misses = lookups.nearest_misses(connection)
            return rendering.page(
                request, connection, "hunt.html", misses=misses, off=off, q=sought.q, error=error
            )
        wanted = Filter(domain=sought.domain, client=sought.client, since=sought.since, until=sought.until)
        found = queue.find(connection, "all", wanted, _CASES + 1)
        items = [item for item in found if not (sought.no_domain and item.domains)]
        return rendering.page(
            request,
            connection,
            "hunted.html",
            sought=sought,
            items=items[:_CASES],
            has_more=len(found) > _CASES,
        )


@router.get("/parts/lookups")
def lookups_part(
    request: Request,
    database: Store,
    archive: lookups.Searched,
    caller: Analyst,
    typed_in: Annotated[Sought, Query()],
) -> Response:
    sought = typed_in
    found = None
    error = ""
    try:
        sought = typed_in.guessed(database)
        found = lookups.gather(archive.hunt(caller.name, sought.to_search()))
    except ExfilwatchError as refusal:  # an outage too is told inside the page
        error = str(refusal)
    off = lookups.OFF if lookups.is_off(request) else ""
    with database.reading() as connection:
        directory = hosts.Directory(connection)
        return rendering.fragment(
            "lookups.html",
            sought=sought,
            found=found,
            error=error,
            off=off,
            directory=directory,
            FLAGGED=FLAGGED,
        )
