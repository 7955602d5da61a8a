"""The verdict that a case or a review shows, which is worked out again from the labels in force.

Exfil wins over a benign label that it contradicts. Parts that together cover a case give it a verdict.
A case that reviews made shows theirs, and is retracted when none of them is exfil any more.
"""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import ColumnElement, Connection, select

from exfilwatch.appliance.store import cases, label_history, misses, reviews, schema
from exfilwatch.appliance.store.label_history import LabelSummary
from exfilwatch.detector.cases.case import Case, Origin
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import name_of
from exfilwatch.sensor import names
from exfilwatch.trainer.loop.claims import Claim
from exfilwatch.trainer.loop.labels import Label

_PRECEDENCE = ("exfil", "unsure", "benign")  # among the parts of a case
_RELATED = 200  # the latest cases, and reviews, that are searched for a contradiction


def settle(connection: Connection, label: Label) -> None:
    """Call when this label has been added."""
    asked = None if label.of_case else reviews.get(connection, label.subject)
    if asked:
        evidence = asked.review.evidence
        own = label_history.in_force(label_history.history(connection, label.subject))
        whole = next((entry.verdict for entry in own if entry.is_whole), None)
        verdict = _combined(own) if whole or _parts_cover(own, [evidence.client], [evidence]) else None
        table = schema.reviews
        connection.execute(table.update().where(table.c.id == label.subject).values(verdict=verdict))
    for case_id in {label.subject, *_related_cases(connection, label.evidence)}:
        stored = cases.get(connection, case_id)
        if stored:
            _settle_case(connection, stored.case)


def follow(connection: Connection, case: Case) -> None:
    """Call when the case has been saved. A verdict on the whole of it doesn't depend on its traffic."""
    own = label_history.in_force(label_history.history(connection, case.id))
    is_of_reviews = case.origin == Origin.LABEL
    had_their_verdict = not own and cases.verdicts(connection, [case.id])[case.id] is not None
    if is_of_reviews or had_their_verdict or not all(entry.is_whole for entry in own):
        _settle_case(connection, case)


def contradicting(connection: Connection, label: Label) -> list[LabelSummary]:
    """The labels in force, on any case or review, that say the opposite of some of the same traffic."""
    subjects = {label.subject, *_related_cases(connection, label.evidence)}
    subjects.update(_related_reviews(connection, label.evidence))
    opposite = {
        entry.id: entry
        for entry in label_history.in_force(label_history.history(connection, *subjects))
        if {entry.verdict, label.verdict} == {"exfil", "benign"} and entry.scope != label.scope
    }
    if not opposite:
        return []
    claim = Claim.of(label)
    others = label_history.with_evidence(connection, opposite)
    return [opposite[other.id] for other in others if claim.contradicts(Claim.of(other))]


def _settle_case(connection: Connection, case: Case) -> None:
    own = label_history.in_force(label_history.history(connection, case.id))
    made_by = misses.reviews_of(connection, case)
    verdict = _case_verdict(connection, case, own) or ("exfil" if made_by else None)
    shown = {"verdict": verdict, "labelled": max((entry.ts for entry in own), default=None)}
    connection.execute(schema.cases.update().where(schema.cases.c.id == case.id).values(shown))
    if case.origin == Origin.LABEL and not case.merged_into:
        stands = bool(made_by) or any(entry.verdict == "exfil" and entry.is_whole for entry in own)
        if stands == (case.state == "retracted"):
            cases.save(connection, replace(case, state="open" if stands else "retracted"))


def _case_verdict(connection: Connection, case: Case, own: list[LabelSummary]) -> str | None:
    if not own:
        return None
    whole = next((entry for entry in own if entry.is_whole), None)
    if not whole:
        return (
            _combined(own) if _parts_cover(own, case.clients, cases.evidence(connection, case.id)) else None
        )
    if whole.verdict == "benign":
        (label,) = label_history.with_evidence(connection, [whole.id])
        return "exfil" if contradicting(connection, label) else "benign"
    return whole.verdict


def _combined(own: Sequence[LabelSummary]) -> str:
    return min((entry.verdict for entry in own), key=_PRECEDENCE.index)


def _parts_cover(parts: Sequence[LabelSummary], clients: Sequence[str], evidence: Sequence[Evidence]) -> bool:
    """Whether each client has a label, and each query that was kept lies under one."""

    def zones_of(client: str) -> list[bytes]:
        return [names.from_text(one.zone or ".") for one in parts if not one.clients or client in one.clients]

    return all(map(zones_of, clients)) and all(
        any(names.is_under(name_of(sample), zone) for zone in zones_of(channel.client))
        for channel in evidence
        for sample in channel.samples
    )


def _related_cases(connection: Connection, evidence: Sequence[Evidence]) -> list[str]:
    """Those that have one of these clients, and one of these domains if there are any."""
    party = schema.case_parties.c
    case = schema.cases.c

    def having(role: str, wanted: set[str]) -> ColumnElement[bool]:
        return case.id.in_(select(party.case_id).where(party.role == role, party.name.in_(wanted)))

    query = select(case.id).where(having("client", {one.client for one in evidence}))
    if domains := {one.domain for one in evidence if one.domain}:
        query = query.where(having("domain", domains))
    return list(connection.scalars(query.order_by(case.last.desc()).limit(_RELATED)))


def _related_reviews(connection: Connection, evidence: Sequence[Evidence]) -> list[str]:
    review = schema.reviews.c
    same_domain = review.domain.in_({one.domain for one in evidence if one.domain}) | review.domain.is_(None)
    query = select(review.id).where(review.client.in_({one.client for one in evidence}), same_domain)
    return list(connection.scalars(query.order_by(review.asked.desc()).limit(_RELATED)))
