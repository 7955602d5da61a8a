"""Searching the archive, the nearest misses, and opening a review of any channel."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

from fastapi import APIRouter, Depends, Query, Request
from pydantic import Field

from exfilwatch.appliance.archive.searching import answers, channel_review
from exfilwatch.appliance.archive.searching.hunt import Hunt
from exfilwatch.appliance.archive.searching.search import Search
from exfilwatch.appliance.incident import host_names
from exfilwatch.appliance.web.console import lookups
from exfilwatch.appliance.web.console.access import Analyst, Store
from exfilwatch.appliance.web.console.api.shapes import Done, Given, Shown, Time, TypedTime, Word
from exfilwatch.appliance.web.console.lookups import Searched
from exfilwatch.sensor.errors import InputError

router = APIRouter(tags=["hunting"])

Row = TypeVar("Row")


class _Wanted(Given):
    domain: Word = Field("", description="It covers all names under it")
    client: Word = Field("", description="A host or a network")
    since: TypedTime | None = None
    until: TypedTime | None = None
    limit: int = Field(100, ge=1, le=10_000)


class _Stepped(_Wanted):
    step: int = Field(3600, ge=1, le=366 * 86_400, description="Seconds")


class ArchivedQuery(Shown):
    ts: Time
    client: str
    server: str
    qname: str
    domain: str
    qtype: str | None = Field(validation_alias="type_text")
    rcode: str | None = Field(validation_alias="rcode_text")
    answer_bytes: int
    process: str
    score: float | None


class Totals(Shown):
    name: str
    queries: int
    first: Time
    last: Time
    score: float | None = Field(description="The highest")


class Step(Shown):
    ts: Time
    queries: int
    score: float | None = Field(description="The highest")


class Answer(Shown, Generic[Row]):
    found: list[Row]
    is_cut: bool = Field(description="Whether there was more than the limit")
    oldest: Time | None = Field(description="How far back the archive goes")
    newest: Time | None
    silent_sites: list[str] = Field(description="In a fleet, those that didn't answer")
    warnings: list[str] = Field(description="Why the answer may be incomplete")


class NearMiss(Shown):
    client: str
    domain: str | None
    progress: float = Field(description="Toward a case, which 1 opens")
    queries: int
    bytes: int
    last: Time
    sample: str


class Channel(Given):
    client: Word = Field(pattern=r"\S")
    domain: Word = Field(description="Empty for the client's names that have none")


class OpenedReview(Done):
    id: str
    page: str


class _Asking:
    """One request's search of the archive, which goes into the audit log."""

    def __init__(self, request: Request, database: Store, archive: Searched, caller: Analyst) -> None:
        self._database = database
        self._request = request
        self._archive = archive
        self._caller = caller

    def answer(self, wanted: _Wanted, question: Callable[[Hunt], answers.Answer[Any]]) -> dict[str, Any]:
        if not (wanted.domain.strip() or wanted.client.strip()):
            raise InputError("give a domain, a client or both")
        since = wanted.since.timestamp() if wanted.since else None
        until = wanted.until.timestamp() if wanted.until else None
        with self._database.reading() as connection:
            search = host_names.in_search(connection, Search.of(wanted.domain, wanted.client, since, until))
        found, coverage, is_cut = question(self._archive.hunt(self._caller.name, search))
        off = [lookups.OFF] if lookups.is_off(self._request) else []
        return {
            "found": found,
            "is_cut": is_cut,
            "oldest": coverage.oldest,
            "newest": coverage.newest,
            "silent_sites": coverage.silent_sites,
            "warnings": off + coverage.warnings,
        }


Asking = Annotated[_Asking, Depends()]
Wanted = Annotated[_Wanted, Query()]


@router.get("/hunt/queries", response_model=Answer[ArchivedQuery])
def find_queries(asking: Asking, wanted: Wanted) -> Any:
    """The latest, newest first. Every search goes into the audit log."""
    return asking.answer(wanted, lambda hunt: hunt.queries(wanted.limit))


@router.get("/hunt/hosts", response_model=Answer[Totals])
def find_hosts(asking: Asking, wanted: Wanted) -> Any:
    """Who looked up a domain, busiest first."""
    return asking.answer(wanted, lambda hunt: hunt.hosts(wanted.limit))


@router.get("/hunt/domains", response_model=Answer[Totals])
def find_domains(asking: Asking, wanted: Wanted) -> Any:
    """What a host looked up, busiest first."""
    return asking.answer(wanted, lambda hunt: hunt.domains(wanted.limit))


@router.get("/hunt/timeline", response_model=Answer[Step])
def find_steps(asking: Asking, wanted: Annotated[_Stepped, Query()]) -> Any:
    """The latest steps that have queries, oldest first."""
    return asking.answer(wanted, lambda hunt: hunt.timeline(wanted.step, wanted.limit))


@router.get("/near-misses", response_model=list[NearMiss])
def list_near_misses(database: Store) -> Any:
    """The channels that have come closest to a case without opening one."""
    with database.reading() as connection:
        return lookups.nearest_misses(connection)


@router.post("/reviews", status_code=201)
def open_review(database: Store, archive: Searched, caller: Analyst, given: Channel) -> OpenedReview:
    """Of any archived channel. Label it like any review; the verdict exfil makes it a case."""
    review_id = channel_review.open_review(database, archive, caller.name, given.client, given.domain.strip())
    return OpenedReview(message=f"review {review_id} is open", id=review_id, page=f"/cases/{review_id}")
