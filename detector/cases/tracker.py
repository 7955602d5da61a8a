"""Cases as the pipeline offers them: their life under traffic, and what labels and blocks do to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from exfilwatch.detector.cases.case import CaseEvent, Notice, Origin
from exfilwatch.detector.cases.lifecycle import Lifecycle
from exfilwatch.detector.cases.table import case_id_of
from exfilwatch.detector.evidence.record import Evidence, subject_of
from exfilwatch.detector.rules.pools import LISTED_CHANNELS


class CaseTracker(Lifecycle):
    def dismiss(self, labels: Mapping[str, int]) -> None:
        """Set aside these cases, each by its benign label, and no others. New behaviour opens a new case."""
        for case in self._by_slot.values():
            label = labels.get(case.id, 0)
            self._set_dismissed(case, 0 if label in self.outgrown else label)

    def dismissed_refs(self) -> dict[int, int]:
        """By label, the case on which the kernels count what that label keeps quiet."""
        return {case.label: case.ref for case in self._by_slot.values() if case.label}

    def list_quiet(self, label: int, client: str, domain: str | None) -> None:
        """Name a channel on the case whose label keeps the channel quiet."""
        case = self._with_label(label)
        if case and len(case.clients) < LISTED_CHANNELS and subject_of(client, domain) in case.subjects:
            case.clients[client] = None

    def labelled(self) -> dict[str, str]:
        """By review, the id of the case that the review's exfil label made or added to."""
        return {review: case.id for case in self._by_slot.values() for review in case.labelled}

    def add_labelled(self, review_id: str, evidence: Evidence, ts: float) -> int | None:
        """Put a missed channel in its domain's case, or in one that a label made for its client, or in a
        new one. Returns the channel's slot if the case is new. A label merges no cases, for undo's sake."""
        slot = self._store.find(evidence)
        case = self._with_ref(self._store.case_of(slot)) if slot is not None else None
        case = case or self._by_subject.get(evidence.subject)
        if case and evidence.client in case.clients and self._totals["last"][case.slot] >= evidence.first:
            if case.origin == Origin.LABEL:
                case.labelled[review_id] = list(evidence.channel)
            return None
        if slot is None:
            slot = self._store.put(evidence, ts)
        if not case and not self._store.is_of_forwarder(slot):
            made = (one for one in self._by_slot.values() if one.origin == Origin.LABEL and not one.closed)
            case = next((one for one in made if evidence.client in one.clients and not one.dismissed), None)
        earlier = [case] if case else []
        if not case:
            case = self._create(evidence.subject, ts, Origin.LABEL)
            if (
                case_id_of(review_id) not in self.ids()
            ):  # the same, however often the label is undone and given
                case.id = case_id_of(review_id)
        case.labelled[review_id] = list(evidence.channel)
        self._gather_into(case, earlier, [slot], ts)
        return None if earlier else slot

    def remove_labelled(self, review_id: str, ts: float) -> None:
        """The reverse of `add_labelled`. What the model has found since then stays a case."""
        case = next(one for one in self._by_slot.values() if review_id in one.labelled)
        whole = self._describe(case)
        self._unindex(case)
        client, domain = case.labelled.pop(review_id)
        case.drop(client, domain, self._store)
        if case.origin == Origin.LABEL and not case.labelled:
            if not case.kept(self._store):
                self._notices.append(Notice(CaseEvent.RETRACTED, ts, replace(whole, state="retracted")))
                self._remove(case)
                return
            case.origin = Origin.SCORES
        if not case.dismissed:
            self._by_subject = dict.fromkeys(case.subjects, case) | self._by_subject
        self._notices.append(Notice(CaseEvent.NARROWED, ts, self._describe(case)))

    def add_rescored(self, channels: Sequence[Evidence], ts: float) -> None:
        """Put in one case the channels that a new model found in earlier traffic, unless they have one."""
        slots = []
        for evidence in channels:
            slot = self._store.find(evidence)
            if slot is None:
                slots.append(self._store.put(evidence, ts))
            elif not self.id_of(slot):
                slots.append(slot)
        if slots:
            self.gather(slots, ts, Origin.RESCORED)

    def mark_blocked(self, since: Mapping[str, float]) -> None:
        """Give one notice for each of these cases, at its first query after that time, and for no other."""
        self._blocked_since = dict(since)
        self._noticed_blocks &= set(since.items())
        for case in self._by_slot.values():
            blocked = case.id in since and (case.id, since[case.id]) not in self._noticed_blocks
            if blocked != case.blocked:
                case.blocked = blocked
                self._set_next_notice(case)
