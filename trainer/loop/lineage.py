"""Which model retraining builds on, and when labels speak against the model in use."""

import hashlib

from exfilwatch.detector.formatting import counted
from exfilwatch.detector.model.file import Model, shipped
from exfilwatch.detector.thresholds import DAY
from exfilwatch.trainer.loop.context import Context
from exfilwatch.trainer.loop.ports import Store, Version

PROBATION = 14 * DAY  # seconds for which a model that passed a weak test is watched
FALSE_CASES = 2  # of its new cases that are labelled benign, which roll it back if they are most

_NEW_CASE_GAIN = (
    0.25  # share of a case's samples that a model flags beyond its parent, if the case is its own
)


def root(store: Store) -> Version:
    """The ancestor that the current version's line began with: the first, an import or an upgrade."""
    versions = store.versions()
    version = store.current_version()
    while version.parent and not version.base:
        version = versions[version.parent - 1]
    return version


def has_retrained(store: Store) -> bool:
    """Whether the current version, or any that it replaced in turn, was fitted on labels."""
    versions = store.versions()
    version = store.current_version()
    while version.parent and not version.labels:
        version = versions[version.parent - 1]
    return bool(version.labels)


def first_model(store: Store) -> Model:
    """The model that is taught every label afresh. Raises InputError if that is damaged."""
    version = root(store)
    return shipped() if version.base == "shipped" else store.model(version.number)


def mark_of(model: Model) -> str:
    """Tells shipped models apart, also those that differ only in their second stage."""
    return hashlib.sha256(model.checksum.encode() + model.suspicion.tobytes()).hexdigest()


def is_outdated(store: Store, latest: Model) -> bool:
    """Whether the current line began with a shipped model other than this one, and not with a user's."""
    version = root(store)
    if version.base:
        return version.base == "shipped"
    first = store.model(version.number)
    was_shipped = first.about.get("name") == "starter" and "files" not in first.about  # `train` lists files
    return was_shipped and mark_of(first) != mark_of(latest)


def is_on_probation(version: Version, now: float) -> bool:
    return version.is_weak and now - version.ts < PROBATION


def objection(context: Context, version: Version) -> str:
    """Why labels want this version's parent back, if they do."""
    if not version.parent:
        return ""
    parent = context.store.versions()[version.parent - 1]
    lessons = list(filter(context.ledger.was_miss, set(version.labels).difference(parent.labels)))
    if lessons and not version.base and all(map(context.ledger.is_taken_back, lessons)):
        return f"every miss that version {version.number} was taught has been taken back"
    verdicts = _verdicts_on_new_cases(context, version, parent) if version.is_weak else []
    false = verdicts.count("benign")
    if false >= FALSE_CASES and 2 * false > len(verdicts):
        return (
            f"version {version.number} passed only a weak test, and {false} of the "
            f"{counted(len(verdicts), 'labelled case')} that only it finds are benign"
        )
    return ""


def _verdicts_on_new_cases(context: Context, version: Version, parent: Version) -> list[str]:
    since = [claim for claim in context.ledger.case_verdicts() if claim.id > version.last_label]
    watched = [claim for claim in since if is_on_probation(version, claim.last)]
    if sum(claim.verdict == "benign" for claim in watched) < FALSE_CASES:
        return []
    new = context.store.model(version.number).forest
    old = context.store.model(parent.number).forest
    return [
        one.verdict for one in watched if one.flagged_share(new) - one.flagged_share(old) >= _NEW_CASE_GAIN
    ]
