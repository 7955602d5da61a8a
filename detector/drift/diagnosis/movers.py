"""The domains and hosts behind a change."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import numpy as np
from scipy import stats

from exfilwatch.detector.drift.diagnosis.distances import Values
from exfilwatch.detector.drift.diagnosis.embedding import commonest
from exfilwatch.detector.drift.diagnosis.result import Mover
from exfilwatch.detector.drift.diagnosis.sample import Drawn
from exfilwatch.detector.drift.diagnosis.thresholds import THRESHOLDS
from exfilwatch.detector.drift.diagnosis.window import Window
from exfilwatch.detector.thresholds import FLAGGED, MARGIN
from exfilwatch.sensor.features.registry import NEW_BITS

MISSED = "exfil, but not flagged"
SUSPICIOUS = "newly suspicious"
TALKATIVE = "talkative new domain"
BUSIER = "many more queries"
UNLIKE = "unlike the reference"
_URGENCY = (MISSED, SUSPICIOUS, TALKATIVE, UNLIKE, BUSIER)  # the order in which they are listed

Naming = Callable[[Drawn], list[str]]


def domains(reference: Window, current: Window, unlike: Values) -> list[Mover]:
    """The domains behind a change, each with its clients.

    `unlike` is, for each row of the balanced current sample, the classifier's belief that it is current.
    """
    return _movers(reference, current, unlike, Drawn.domains, Drawn.clients)


def hosts(reference: Window, current: Window, unlike: Values) -> list[Mover]:
    """The hosts behind a change, each with its domains."""
    return _movers(reference, current, unlike, Drawn.clients, Drawn.domains)


def _movers(reference: Window, current: Window, unlike: Values, name: Naming, partner: Naming) -> list[Mover]:
    before = Counter(name(reference.by_query.drawn()))
    after = Counter(name(current.by_query.drawn()))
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
        for text in wanted[: THRESHOLDS.movers_per_reason]:
            own = drawn.take(np.array(groups[text]))
            score = float(own.rows["score"].mean())
            old_share = before[text] / max(before.total(), 1)
            new_share = after[text] / max(after.total(), 1)
            found[text] = Mover(text, reason, commonest(partner(own)), score, old_share, new_share)
    return sorted(found.values(), key=lambda mover: (_URGENCY.index(mover.reason), -mover.score))


def _candidates(reference: Window, current: Window, unlike: Values) -> Iterator[tuple[str, Drawn, int]]:
    """Each reason, the rows that it applies to, and how many of them one domain or host needs."""
    suspects = current.suspects.drawn()
    suspects = suspects.take(np.argsort(suspects.rows["rank"], kind="stable"))
    yield MISSED, _missed(current), 1
    yield UNLIKE, _unlike(current, unlike), THRESHOLDS.mover_queries
    yield SUSPICIOUS, _newly_suspicious(reference, suspects), THRESHOLDS.mover_queries
    yield BUSIER, current.by_query.drawn(), THRESHOLDS.mover_queries
    yield TALKATIVE, _talkative(reference, suspects), THRESHOLDS.mover_queries


def _missed(current: Window) -> Drawn:
    """The queries of exfil channels whose mean score is too low for a flag."""
    exfil = current.exfil.drawn().balanced()
    _, channel = np.unique(exfil.rows["channel"], return_inverse=True)
    is_missed = np.bincount(channel, exfil.rows["score"]) < FLAGGED * np.bincount(channel)
    return exfil.take(is_missed[channel])


def _unlike(current: Window, unlike: Values) -> Drawn:
    """One query of each channel that the classifier is sure is current."""
    sure = current.by_channel.drawn().balanced().take(unlike >= THRESHOLDS.unlike_belief)
    _, firsts = np.unique(sure.rows["channel"], return_index=True)
    return sure.take(firsts)


def _newly_suspicious(reference: Window, suspects: Drawn) -> Drawn:
    """Queries in or above the margin, of channels that had none there in the reference."""
    known = reference.suspects.drawn()
    suspected = set(_channels(known.take(known.rows["score"] >= MARGIN[0])))
    is_new = np.array([channel not in suspected for channel in _channels(suspects)], bool)
    return suspects.take(is_new & (suspects.rows["score"] >= MARGIN[0]))


def _talkative(reference: Window, suspects: Drawn) -> Drawn:
    """Queries below the margin, of channels that sent many new bits to a new domain."""
    samples = (reference.suspects, reference.by_channel, reference.by_query)
    seen = {domain for sample in samples for domain in sample.drawn().domains()}
    is_new = np.array([domain not in seen for domain in suspects.domains()], bool)
    sent_much = suspects.rows["features"][:, NEW_BITS] >= THRESHOLDS.talkative_bits
    return suspects.take(is_new & sent_much & (suspects.rows["score"] < MARGIN[0]))


def _channels(drawn: Drawn) -> list[tuple[str, str]]:
    """As text, since the keys of two windows need not share a seed."""
    return list(zip(drawn.clients(), drawn.domains(), strict=True))


def _grew(text: str, before: Counter[str], after: Counter[str]) -> bool:
    if after[text] * before.total() < THRESHOLDS.busier_factor * before[text] * after.total():
        return False
    table = [[counts[text], counts.total() - counts[text]] for counts in (before, after)]
    return bool(stats.fisher_exact(table, alternative="less").pvalue < THRESHOLDS.busier_significance)
