"""Changing the model in use: after the gate, after an upgrade, at a person's word or at the labels'."""

from contextlib import suppress

from exfilwatch.detector.formatting import counted
from exfilwatch.detector.model.file import Model
from exfilwatch.sensor.errors import ExfilwatchError, InputError
from exfilwatch.trainer.loop import lineage, needs
from exfilwatch.trainer.loop.alarm import Watch
from exfilwatch.trainer.loop.asking import FOR_RETRAINING
from exfilwatch.trainer.loop.attempt import Candidate
from exfilwatch.trainer.loop.context import Context
from exfilwatch.trainer.loop.events import LoopEvent
from exfilwatch.trainer.loop.ports import Version

_SHIPPED = "the model that ships with this release"


class Swapping:
    def __init__(self, context: Context, watch: Watch) -> None:
        self._context = context
        self._store = context.store
        self._state = context.state
        self._watch = watch

    def promote(self, version: Version) -> None:
        """Use a version that has just passed the gate."""
        message = f"version {version.number} passed the gate and replaced version {version.parent}"
        if version.labels:
            message += f"; it was fitted on {counted(len(version.labels), 'label')}"
        if version.is_weak:
            message += "; the test was weak, with one labelled channel, so its new cases are watched"
        self._use(version.number, LoopEvent.MODEL_SWAPPED, message)

    def roll_back(self, number: int | None) -> None:
        """At a person's word: to the current version's parent, or to any version that passed the gate."""
        context = self._context
        state = self._state
        current = self._store.current_version()
        number = current.parent if number is None else number
        if number is None:
            raise InputError(f"version {current.number} is the first model, so there is none to roll back to")
        passed = {version.number: version for version in self._store.versions() if not version.objections}
        if number not in passed:
            raise InputError(f"there is no version {number} that passed the gate")
        is_objected_to = bool(lineage.objection(context, passed[number]))
        self._switch(number, "")
        state.pardoned = number if is_objected_to else None
        state.let_stand = list(filter(context.ledger.is_taken_back, passed[number].labels))
        # What this version misses is said again, but only later labels may overrule the person.
        state.tried = context.ledger.read
        state.corrections = needs.corrections(context, state.tried)

    def upgrade(self, shipped: Model) -> Candidate | None:
        """Use a new release's model at once. If the site has retrained, return it for the gate instead."""
        mark = lineage.mark_of(shipped)
        if self._state.shipped != mark and lineage.is_outdated(self._store, shipped):
            if lineage.has_retrained(self._store):
                return Candidate(shipped, f"{_SHIPPED}, with this site's labels", "shipped")
            parent = self._store.current_version().number
            number = len(self._store.versions()) + 1
            version = Version(number, parent, self._context.now, _SHIPPED, base="shipped")
            self._store.add_version(version, shipped)
            self._use(
                number, LoopEvent.MODEL_SWAPPED, f"version {number}, {_SHIPPED}, replaced version {parent}"
            )
        self._state.shipped = mark
        return None

    def follow_labels(self) -> None:
        """Roll back a version that labels speak against, and use it again if they no longer do."""
        state = self._state
        with suppress(ExfilwatchError):  # a model can't be read now; this is tried again each hour
            if state.suspended:
                suspended = self._store.versions()[state.suspended - 1]
                if not lineage.objection(self._context, suspended):
                    self._switch(suspended.number, ": the labels against it were taken back")
            current = self._store.current_version()
            if current.parent and current.number != state.pardoned:
                objection = lineage.objection(self._context, current)
                if objection:
                    self._switch(current.parent, f": {objection}")
                    state.suspended = current.number

    def _switch(self, number: int, reason: str) -> None:
        current = self._store.current_version().number
        kind = LoopEvent.MODEL_ROLLED_BACK if number < current else LoopEvent.MODEL_RESTORED
        self._use(number, kind, f"version {number} replaced version {current}{reason}")

    def _use(self, number: int, kind: LoopEvent, message: str) -> None:
        model = self._store.model(number)
        self._store.set_current_version(number)
        self._context.pipeline.swap(model)
        self._watch.recalibrate()
        state = self._state
        state.drift = ""  # what this model misses is told afresh
        state.attempts = 0
        state.let_stand = []
        state.suspended = None
        state.caused.pop(FOR_RETRAINING, None)
        self._context.tell(kind, message)
