"""The domains and hosts behind a change."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import numpy as np
from scipy import stats

from exfilwatch.detector.drift.diagnosis.distances import Values
from exfilwatch.detector.drift.diagnosis.embedding import commonest
from exfilwatch.detector.drift.diagnosis.result import Mover
from exfilwatch.detector.drift.diagnosis.sample import Drawn
from exfilwatch.detector.drift.diagnosis.window import Window
from exfilwatch.detector.model.file import FLAGGED, MARGIN
from exfilwatch.sensor.features.registry import NEW_BITS

MISSED = "exfil, but not flagged"
SUSPICIOUS = "newly suspicious"
TALKATIVE = "talkative new domain"
BUSIER = "many more queries"
UNLIKE = "unlike the reference"

Naming = Callable[[Drawn], list[str]]

_EACH = 5  # for each reason
_FEWEST_ROWS = 3
_MANY_BITS = 4000  # half a kilobyte
_GROWTH, _CHANCE = 3, 1e-4
_SURELY_CURRENT = 0.75


def domains(reference: Window, current: Window, unlike: Values) -> list[Mover]:
    """`unlike` is the domain classifier's belief in each row of the balanced current sample."""
    return _movers(reference, current, unlike, Drawn.domains, Drawn.clients)


def hosts(reference: Window, current: Window, unlike: Values) -> list[Mover]:
    return _movers(reference, current, unlike, Drawn.clients, Drawn.domains)


def _movers(reference: Window, current: Window, unlike: Values, name: Naming, partner: Naming) -> list[Mover]:
    before, after = (Counter(name(window.by_query.drawn())) for window in (reference, current))
    found: dict[str, Mover] = {}
    for reason, drawn, fewest in _candidates(reference, current, unlike):
        groups = defaultdict(list)
        for row, text in enumerate(name(drawn)):
            groups[text].append(row)
        wanted = [text for text, rows in groups.items() if len(rows) >= fewest and text not in found]
        if reason == BUSIER:
            wanted = [text for text in wanted if _grew(text, before, after)]
        if reason in (BUSIER, UNLIKE, MISSED):
            wanted.sort(key=lambda text: -len(groups[text]))
        for text in wanted[:_EACH]:
            own = drawn.take(np.array(groups[text]))
            shares = (counts[text] / max(counts.total(), 1) for counts in (before, after))
            found[text] = Mover(
                text, reason, commonest(partner(own)), float(own.rows["score"].mean()), *shares
            )
    return list(found.values())


def _candidates(reference: Window, current: Window, unlike: Values) -> Iterator[tuple[str, Drawn, int]]:
    """Each reason, the rows that it applies to, and how many of them one domain or host needs."""
    exfil = current.exfil.drawn()
    rows = exfil.balanced()
    _, channel = np.unique(rows.rows["channel"], return_inverse=True)
    missed = np.bincount(channel, rows.rows["score"]) < FLAGGED * np.bincount(channel)
    yield MISSED, rows.take(missed[channel]), 1

    surely = current.by_channel.drawn().balanced().take(unlike >= _SURELY_CURRENT)
    yield UNLIKE, surely.take(np.unique(surely.rows["channel"], return_index=True)[1]), _FEWEST_ROWS

    known, suspects = reference.suspects.drawn(), current.suspects.drawn()
    suspects = suspects.take(np.argsort(suspects.rows["rank"], kind="stable"))
    suspected = set(_channels(known.take(known.rows["score"] >= MARGIN[0])))
    is_new = np.array([channel not in suspected for channel in _channels(suspects)], bool)
    yield SUSPICIOUS, suspects.take(is_new & (suspects.rows["score"] >= MARGIN[0])), _FEWEST_ROWS
    yield BUSIER, current.by_query.drawn(), _FEWEST_ROWS

    seen = {*known.domains(), *reference.by_channel.drawn().domains(), *reference.by_query.drawn().domains()}
    is_new = np.array([domain not in seen for domain in suspects.domains()], bool)
    talks = (suspects.rows["features"][:, NEW_BITS] >= _MANY_BITS) & (suspects.rows["score"] < MARGIN[0])
    yield TALKATIVE, suspects.take(is_new & talks), _FEWEST_ROWS


def _channels(drawn: Drawn) -> list[tuple[str, str]]:
    """As text, since the keys of two windows need not share a seed."""
    return list(zip(drawn.clients(), drawn.domains(), strict=True))


def _grew(text: str, before: Counter[str], after: Counter[str]) -> bool:
    if after[text] * before.total() < _GROWTH * before[text] * after.total():
        return False
    table = [[counts[text], counts.total() - counts[text]] for counts in (before, after)]
    return bool(stats.fisher_exact(table, alternative="less").pvalue < _CHANCE)
