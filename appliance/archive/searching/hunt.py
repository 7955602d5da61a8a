"""Searching the archive, of one appliance or of a whole fleet.

    hunt = Archive(state, database).hunt(who, Search.of(domain="example.com"))
    answer = hunt.hosts()

Show `answer.coverage.sentence` and `answer.coverage.warnings` with whatever was found. Any thread or
process may search. Every method may raise OutageError.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from exfilwatch.appliance.archive import files
from exfilwatch.appliance.archive.files import HOUR, MICROSECONDS
from exfilwatch.appliance.archive.searching import engine, relay
from exfilwatch.appliance.archive.searching.answers import (
    Answer,
    ArchivedQuery,
    Overview,
    Reply,
    ScoredBatch,
    Step,
    Totals,
    Use,
)
from exfilwatch.appliance.archive.searching.search import Kind, Question, Search, displayed, some, spelled
from exfilwatch.appliance.store import audit
from exfilwatch.appliance.store.database import Database
from exfilwatch.sensor import names
from exfilwatch.sensor.errors import InputError

MOST_ROWS = 200_000  # of one answer
AUDIT_ACTION = "archive searched"
_PAGE = 50_000  # queries
_ZONES_AT_ONCE = 3000  # of the longest, so many fit in one NATS message
_SCORE_DECIMALS = 3


class Archive:
    def __init__(self, state: Path, database: Database) -> None:
        self._state = state.resolve()
        self._database = database

    def hunt(self, who: str, search: Search) -> "Hunt":
        """One entry in the audit log covers all that is then asked of the hunt."""
        self._audit(who, str(search))
        return Hunt(self._state, search)

    def sightings(
        self, who: str, zones: Iterable[str], since: float | None = None
    ) -> Answer[dict[str, list[Totals]]]:
        """Those of the zones that were asked for, spelled as given, each with its hosts, busiest first."""
        wanted = list(zones)
        self._audit(who, f"zones {some(dict.fromkeys(map(spelled, wanted)))}")
        return sightings(self._state, wanted, since)

    def _audit(self, who: str, detail: str) -> None:
        with self._database.writing() as connection:
            audit.add(connection, who, AUDIT_ACTION, detail)


class Hunt:
    """Questions about the queries that one search matches. In a fleet, each client ends with its @site."""

    def __init__(self, state: Path, search: Search) -> None:
        self.search = search
        self._state = state

    def queries(self, limit: int = 100) -> Answer[list[ArchivedQuery]]:
        """The latest, newest first."""
        answer = self._rows("newest", self.search, limit)
        return Answer(_listed(answer.found), answer.coverage, answer.is_cut)

    def pages(self, size: int = _PAGE) -> Iterator[Answer[list[ArchivedQuery]]]:
        """All the queries, oldest first. A page is cut only if more than MOST_ROWS have the same time."""
        search = self.search
        limit = size
        while True:
            answer = self._rows("oldest", search, limit)
            page = _listed(answer.found)
            if not answer.is_cut:
                yield Answer(page, answer.coverage, False)
                return
            since = page[-1].ts
            if page[0].ts < since:
                yield Answer([query for query in page if query.ts < since], answer.coverage, False)
                limit = size
            elif limit < MOST_ROWS:
                limit = MOST_ROWS
            else:
                yield Answer(page, answer.coverage, True)
                since += 1 / MICROSECONDS
            search = msgspec.structs.replace(search, since=since)

    def batch(self, limit: int = MOST_ROWS) -> Answer[ScoredBatch]:
        """The earliest, in the order in which they were asked."""
        # These import numba, which no other question needs.
        from exfilwatch.appliance.archive.columns import to_batch
        from exfilwatch.sensor.batch import Batch

        table, coverage, is_cut = self._rows("oldest", self.search, limit)
        if table is None:
            return Answer(ScoredBatch(Batch.empty(), np.zeros(0, np.float32)), coverage, is_cut)
        return Answer(ScoredBatch(to_batch(table), np.array(table["score"], np.float32)), coverage, is_cut)

    def timeline(self, step: int = HOUR, limit: int = 10_000) -> Answer[list[Step]]:
        """The latest steps of so many seconds that have queries, oldest first."""
        if step < 1:
            raise InputError(f"a timeline's step is at least a second, not {step}")
        reply = _ask(self._state, Question("timeline", self.search, _checked(limit) + 1, step))
        steps = _steps(reply, step)
        return Answer(steps[-limit:], reply.coverage, len(steps) > limit)

    def hosts(self, limit: int = 1000) -> Answer[list[Totals]]:
        """Busiest first."""
        reply = _ask(self._state, Question("hosts", self.search, _checked(limit) + 1))
        found = _hosts(reply)
        return Answer(found[:limit], reply.coverage, len(found) > limit)

    def domains(self, limit: int = 1000) -> Answer[list[Totals]]:
        """Busiest first. Names with no domain are counted under an empty one."""
        reply = _ask(self._state, Question("domains", self.search, _checked(limit) + 1))
        found = _domains(reply)
        return Answer(found[:limit], reply.coverage, len(found) > limit)

    def overview(self, step: int, limit: int) -> Answer[Overview]:
        """What `hosts`, `domains` and `timeline` give, for the time that one of them takes."""
        reply = _ask(self._state, Question("overview", self.search, _checked(limit) + 1, step))
        hosts = _hosts(reply)
        domains = _domains(reply)
        steps = _steps(reply, step)
        is_cut = max(len(hosts), len(domains), len(steps)) > limit
        return Answer(Overview(hosts[:limit], domains[:limit], steps[-limit:]), reply.coverage, is_cut)

    def within(self, since: float, until: float) -> "Hunt":
        """Those of its queries that lie between the two times."""
        own = self.search
        if own.until is not None:
            until = min(until, own.until)
        return Hunt(self._state, msgspec.structs.replace(own, since=max(since, own.since or 0), until=until))

    def _rows(self, kind: Kind, search: Search, limit: int) -> Answer[pa.Table | None]:
        table, coverage = _ask(self._state, Question(kind, search, _checked(limit) + 1))
        if table is None:
            return Answer(None, coverage, False)
        order = "descending" if kind == "newest" else "ascending"
        return Answer(table.sort_by([("ts", order), ("serial", order)])[:limit], coverage, len(table) > limit)


def sightings(
    state: Path, zones: Iterable[str], since: float | None = None
) -> Answer[dict[str, list[Totals]]]:
    """`Archive.sightings` for the service's own watch on zones, which is not audited."""
    spellings: dict[str, list[str]] = {}
    for zone in dict.fromkeys(zones):
        spellings.setdefault(spelled(zone), []).append(zone)
    wanted = tuple(spellings)
    found: dict[str, list[Totals]] = {}
    replies = []
    for start in range(0, max(len(wanted), 1), _ZONES_AT_ONCE):
        part = wanted[start : start + _ZONES_AT_ONCE]
        replies.append(_ask(state, Question("zones", Search(since=since), MOST_ROWS, zones=part)))
        for (zone, client), totals in _totalled(replies[-1], "zone", "client"):
            for spelling in spellings.get(zone, []):
                found.setdefault(spelling, []).append(Totals(client, *totals))
    worst = max((reply.coverage for reply in replies), key=lambda coverage: len(coverage.warnings))
    return Answer(found, worst, any(len(reply.table or ()) >= MOST_ROWS for reply in replies))


def uses(state: Path, domains: Sequence[str]) -> list[Use]:
    """Of those of the domains that were asked for. The service's own, and so not audited."""
    wanted = {spelled(domain): domain for domain in domains}
    reply = _ask(state, Question("uses", Search(), len(wanted), zones=tuple(wanted)))
    rows = _grouped(reply, ["domain"], {"first": min, "hosts": sum})
    return [
        Use(wanted[row["domain"]], row["first"] / MICROSECONDS, row["hosts"])
        for row in rows
        if row["domain"] in wanted
    ]


def _ask(state: Path, question: Question) -> Reply:
    if (state / relay.SOCKET).exists():
        return relay.ask(state, question)
    return engine.ask(state / files.FOLDER, question)


def _checked(limit: int) -> int:
    if not 1 <= limit <= MOST_ROWS:
        raise InputError(f"give a limit from 1 to {MOST_ROWS:,}, not {limit}")
    return limit


def _listed(table: pa.Table | None) -> list[ArchivedQuery]:
    if table is None:
        return []
    rows = table.drop_columns("serial").to_pylist()
    texts = {wire: names.to_text(wire) for wire in {row["name"] for row in rows}}
    for row in rows:
        row["ts"] /= MICROSECONDS
        row["qname"] = texts[row.pop("name")]
        row["domain"] = displayed(row["domain"])
        row["score"] = _score(row["score"])
    return [ArchivedQuery(**row) for row in rows]


def _score(stored: float | None) -> float | None:
    return None if stored is None else round(stored, _SCORE_DECIMALS)


def _hosts(reply: Reply) -> list[Totals]:
    return [Totals(client, *totals) for (client,), totals in _totalled(reply, "client")]


def _domains(reply: Reply) -> list[Totals]:
    return [Totals(displayed(domain), *totals) for (domain,), totals in _totalled(reply, "domain")]


def _steps(reply: Reply, step: int) -> list[Step]:
    rows = _grouped(reply, ["step"], {"queries": sum, "score": max})
    steps = [Step(float(row["step"] * step), row["queries"], _score(row["score"])) for row in rows]
    return sorted(steps, key=lambda one: one.ts)


def _grouped(
    reply: Reply, keys: list[str], measures: dict[str, Callable[[list[Any]], Any]]
) -> list[dict[str, Any]]:
    """Several sites may each have a row for the same keys. A row that lacks them is of another list.

    Arrow's own grouping would import pandas, which takes longer than many a search.
    """
    if reply.table is None:
        return []
    keyed = reply.table.filter(reply.table[keys[0]].is_valid())
    groups: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in keyed.select([*keys, *measures]).to_pylist():
        group = groups.setdefault(tuple(row[key] for key in keys), row)
        if group is not row:
            for name, measure in measures.items():
                known = [value for value in (group[name], row[name]) if value is not None]
                group[name] = measure(known) if known else None
    return list(groups.values())


def _totalled(reply: Reply, *keys: str) -> Iterator[tuple[list[str], tuple[int, float, float, float | None]]]:
    rows = _grouped(reply, list(keys), {"queries": sum, "first": min, "last": max, "score": max})
    for row in sorted(rows, key=lambda row: (-row["queries"], [row[key] for key in keys])):
        first = row["first"] / MICROSECONDS
        last = row["last"] / MICROSECONDS
        yield [row[key] for key in keys], (row["queries"], first, last, _score(row["score"]))
