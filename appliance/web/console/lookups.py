"""What the archive holds on a host, a domain or a channel, gathered for one page."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from fastapi import Depends, HTTPException, Request

from exfilwatch.appliance.archive.answers import ArchivedQuery, Coverage, Step, Totals
from exfilwatch.appliance.archive.hunt import Archive, Hunt
from exfilwatch.appliance.store import typed
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor import hosts

OFF = "The archive is turned off, so new queries are not kept. Set archive.enabled to turn it on."
_QUERIES = 100  # the latest
_COUNTED = 10_000  # hosts, and domains
_MOST_BARS = 96
_FEWEST_BARS = 24  # so that one query is a bar and not a wall
_STEPS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86_400)  # seconds of one bar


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


def guess(text: str) -> dict[str, str]:
    """Whether each word of a search is a client or a domain. A page that finds nothing offers the other.

    >>> guess("10.1.0.0/16 Example[.]com"), guess("laptop-7")
    ({'client': '10.1.0.0/16', 'domain': 'example.com'}, {'client': 'laptop-7'})
    """
    found = {}
    for word in text.split():
        name = typed.plain(word)
        if hosts.address_of(name) or typed.network(name) or "." not in name:
            found["client"] = name
        else:
            found["domain"] = name
    return found


def gather(hunt: Hunt) -> Lookups:
    by_host = hunt.hosts(_COUNTED)
    if not by_host.found:
        return Lookups(by_host.coverage, by_host.coverage.warnings, [], [], False, [], [], 1)
    first = min(one.first for one in by_host.found)
    last = max(one.last for one in by_host.found)
    step = _step(last - first)
    by_domain = hunt.domains(_COUNTED)
    latest = hunt.queries(_QUERIES)
    timeline = hunt.timeline(step, _MOST_BARS + 1)
    warnings = [one for answer in (by_host, by_domain, latest, timeline) for one in answer.coverage.warnings]
    return Lookups(
        coverage=by_host.coverage,
        warnings=list(dict.fromkeys(warnings)),
        hosts=_flagged_first(by_host.found),
        domains=_flagged_first(by_domain.found),
        is_cut=by_host.is_cut or by_domain.is_cut,
        queries=latest.found,
        bars=_without_gaps(timeline.found, first, last, step),
        step=step,
    )


def _step(span: float) -> int:
    whole_days = math.ceil(span / _MOST_BARS / _STEPS[-1]) * _STEPS[-1]
    return next((step for step in _STEPS if span <= step * _MOST_BARS), whole_days)


def _flagged_first(totals: list[Totals]) -> list[Totals]:
    return sorted(totals, key=lambda one: (one.score or 0) < FLAGGED)


def _without_gaps(steps: Sequence[Step], first: float, last: float, step: int) -> list[Step]:
    known = {int(one.ts // step): one for one in steps}
    end = int(last // step) + 1
    start = min(int(first // step), end - _FEWEST_BARS)
    return [known.get(at, Step(at * step, 0, None)) for at in range(max(start, 0), end)]
