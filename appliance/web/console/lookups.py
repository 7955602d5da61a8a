"""What the archive holds on a host, a domain or a channel, gathered for one page."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

from fastapi import Depends, HTTPException, Request
from sqlalchemy import Connection

from exfilwatch.appliance.archive.searching.answers import ArchivedQuery, Coverage, Step, Totals
from exfilwatch.appliance.archive.searching.hunt import Archive, Hunt
from exfilwatch.appliance.store import cases, near_misses, typed
from exfilwatch.detector.evidence.near_misses import NearMiss
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor import hosts
from exfilwatch.sensor.errors import InputError

OFF = "The archive is turned off, so new queries are not kept. Set archive.enabled to turn it on."
_QUERIES = 100  # the latest
_COUNTED = 10_000  # hosts, domains, and steps of the overview
_MOST_BARS = 96
_FEWEST_BARS = 24  # so that one query is a bar and not a wall
_STEPS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86_400)  # seconds of one bar
_OVERVIEW_STEP = 900  # seconds; each longer bar is a multiple of it


class Lookups(NamedTuple):
    coverage: Coverage
    warnings: list[str]
    hosts: list[Totals]  # those with a flagged query first, and then the busiest; likewise the domains
    domains: list[Totals]
    is_cut: bool  # whether there are more of either
    queries: list[ArchivedQuery]
    bars: list[Step]  # without gaps
    step: int  # seconds


def archive_of(request: Request) -> Archive:
    if request.app.state.folder is None:
        raise HTTPException(404, "this console has no archive")
    return Archive(request.app.state.folder, request.app.state.database)


Searched = Annotated[Archive, Depends(archive_of)]


def is_off(request: Request) -> bool:
    """What was archived before may still be found."""
    return not request.app.state.settings.archive.enabled


def nearest_misses(connection: Connection) -> list[NearMiss]:
    """Without the channels of fellow victims, which are in a case although their scores fell short."""

    def is_in_a_case(miss: NearMiss) -> bool:
        wanted = cases.Filter("open", domain=miss.domain or "", client=miss.client)
        return bool(miss.domain and cases.count(connection, wanted))

    return [miss for miss in near_misses.read(connection) if not is_in_a_case(miss)]


def guess(text: str, address_named: Callable[[str], str | None] = lambda _: None) -> dict[str, str]:
    """Whether each word of a search is a client or a domain. A page that finds nothing offers the other.

    Raises InputError for two of a kind, of which only one could be searched for.

    >>> guess("10.1.0.0/16 Example[.]com"), guess("laptop-7")
    ({'client': '10.1.0.0/16', 'domain': 'example.com'}, {'client': 'laptop-7'})
    """
    if address := address_named(text):  # a name may have spaces
        return {"client": address}
    found: dict[str, str] = {}
    for word in text.split():
        address = address_named(word)
        name = address or typed.plain(word)
        is_client = address or hosts.address_of(name) or typed.network(name) or "." not in name
        if found.setdefault("client" if is_client else "domain", name) != name:
            raise InputError("the archive is searched for one domain, one host, or one of each")
    return found


def gather(hunt: Hunt) -> Lookups:
    """The whole archive is read once. What is asked after that needs only a short time of it."""
    overview = hunt.overview(_OVERVIEW_STEP, _COUNTED)
    by_host, by_domain, steps = overview.found
    warnings = overview.coverage.warnings
    if not steps:
        return Lookups(overview.coverage, warnings, [], [], False, [], [], 1)
    first = min(one.first for one in by_host)
    last = max(one.last for one in by_host)
    if overview.is_cut:  # a host that isn't listed may have asked earlier or later
        first = min(first, steps[0].ts)
        last = max(last, steps[-1].ts)
    step = _step(last - first)
    if step < _OVERVIEW_STEP:
        timeline = hunt.within(steps[0].ts, steps[-1].ts + _OVERVIEW_STEP).timeline(step, _MOST_BARS + 1)
        bars = timeline.found
        warnings += timeline.coverage.warnings
    else:
        bars = steps
    latest = hunt.within(_start_of_latest(steps), steps[-1].ts + _OVERVIEW_STEP).queries(_QUERIES)
    return Lookups(
        coverage=overview.coverage,
        warnings=list(dict.fromkeys(warnings + latest.coverage.warnings)),
        hosts=_flagged_first(by_host),
        domains=_flagged_first(by_domain),
        is_cut=overview.is_cut,
        queries=latest.found,
        bars=_bars(bars, first, last, step),
        step=step,
    )


def _start_of_latest(steps: Sequence[Step]) -> float:
    queries = 0
    for step in reversed(steps):
        queries += step.queries
        if queries >= _QUERIES:
            return step.ts
    return steps[0].ts


def _step(span: float) -> int:
    whole_days = math.ceil(span / _MOST_BARS / _STEPS[-1]) * _STEPS[-1]
    return next((step for step in _STEPS if span <= step * _MOST_BARS), whole_days)


def _flagged_first(totals: list[Totals]) -> list[Totals]:
    return sorted(totals, key=lambda one: (one.score or 0) < FLAGGED)


def _bars(steps: Sequence[Step], first: float, last: float, step: int) -> list[Step]:
    """The steps may be shorter than a bar."""
    in_bar = defaultdict(list)
    for one in steps:
        in_bar[int(one.ts // step)].append(one)
    end = int(last // step) + 1
    start = min(int(first // step), end - _FEWEST_BARS)
    return [_joined(at * step, in_bar[at]) for at in range(max(start, 0), end)]


def _joined(ts: float, steps: Sequence[Step]) -> Step:
    scores = [one.score for one in steps if one.score is not None]
    return Step(ts, sum(one.queries for one in steps), max(scores, default=None))
