"""The labels in force, which are all that the rest of the loop knows of labels."""

from collections import defaultdict

from exfilwatch.detector.evidence.record import subject_of
from exfilwatch.trainer.loop.claims import Channel, Claim, Scope

MOST_KEPT = 10_000  # claims; beyond these the oldest are forgotten, but never a miss


class Ledger:
    def __init__(self) -> None:
        self.read = 0  # the id of the last label taken
        self.superseded: set[int] = set()  # exfil and benign labels that are no longer in force
        self.checked: set[int] = set()  # labels that repeat the verdict which they replace
        self._claims: dict[Scope, Claim] = {}
        self._miss_scopes: dict[int, Scope] = {}  # of every review label that has said exfil

    def take(self, claim: Claim) -> None:
        self.read = claim.row
        before = self._claims.pop(claim.scope, None)
        if before and before.is_decided:
            self.superseded.add(before.id)
            if before.verdict == claim.verdict and claim.id == claim.row:
                self.checked.add(claim.id)
        self.superseded.discard(claim.id)
        if claim.verdict != "withdrawn":
            self._claims[claim.scope] = claim
        if claim.miss:
            self._miss_scopes[claim.id] = claim.scope
        if len(self._claims) > MOST_KEPT:
            oldest = next((scope for scope, kept in self._claims.items() if not kept.miss), None)
            if oldest:
                del self._claims[oldest]

    def decided(self) -> list[Claim]:
        """The exfil and benign ones, oldest first."""
        return sorted((one for one in self._claims.values() if one.is_decided), key=lambda one: one.id)

    def misses(self) -> list[Claim]:
        """The reviews that are labelled exfil, oldest first."""
        return [claim for claim in self.decided() if claim.miss]

    def case_verdicts(self) -> list[Claim]:
        """Those on whole cases, oldest first, without the benign ones that an exfil label overrules."""
        decided = self.decided()
        exfil: dict[Channel | str, list[Claim]] = defaultdict(list)
        for claim in decided:
            if claim.verdict == "exfil":
                for key in _keys(claim):
                    exfil[key].append(claim)

        def is_overruled(claim: Claim) -> bool:
            return any(claim.contradicts(other) for key in _keys(claim) for other in exfil.get(key, ()))

        whole = (claim for claim in decided if claim.of_case and claim.is_whole)
        return [claim for claim in whole if claim.verdict == "exfil" or not is_overruled(claim)]

    def answered(self) -> set[str]:
        """The ids of the cases and reviews that have a label, be it unsure."""
        return {claim.subject for claim in self._claims.values()}

    def subjects_since(self, ts: float) -> set[str]:
        """See `record.subject_of`. Those of the exfil and benign labels on traffic after this time."""
        recent = (claim for claim in self._claims.values() if claim.last > ts)
        return {subject_of(*channel) for claim in recent for channel in claim.behaviours}

    def was_miss(self, label_id: int) -> bool:
        return label_id in self._miss_scopes

    def is_taken_back(self, label_id: int) -> bool:
        """Whether the label said that a review was exfil, and the label in force there does not."""
        if not self.was_miss(label_id):
            return False
        claim = self._claims.get(self._miss_scopes[label_id])
        return not claim or claim.verdict != "exfil"


def _keys(claim: Claim) -> list[Channel | str]:
    """What another claim must share with this one to contradict it."""
    return [claim.subject, *claim.behaviours]
