"""Why a better model is wanted, and whether retraining can start. Both follow from the labels in force."""

from itertools import compress
from typing import NamedTuple

from exfilwatch.detector.formatting import counted
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.trainer.loop.claims import Claim
from exfilwatch.trainer.loop.context import Context
from exfilwatch.trainer.loop.learning.lessons import are_missed, refreshed

FEWEST_LABELS = 5  # to retrain on; as many new ones for another attempt, unless there is news
ATTEMPTS = 3  # that fail one after another, before retraining waits for news

_FALSE_RUN = 4  # benign cases, among so many labelled in a row:
_RUN_LENGTH = 5


class Needs(NamedTuple):
    misses: list[Claim]  # that the current model has not learned
    false_run: int  # the label that completed a run of false cases, or 0
    taken_back: list[int]  # exfil labels that the current model was fitted on, and that no longer hold
    doubted: list[int]  # labels in force that the last attempt set aside
    has_news: bool  # since the last attempt, a miss was labelled or a label was corrected
    wanted: int  # more labels, before retraining
    is_stopped: bool  # more labels of the usual kind would not help

    @property
    def drift(self) -> str:
        """Empty if the current model will do."""
        if self.misses and self.misses[-1].miss:
            client, domain = self.misses[-1].miss.channel
            others = len(self.misses) - 1
            more = f", and in {counted(others, 'more channel')}" if others else ""
            return f"the model missed exfiltration from {client} to {domain or 'no domain'}{more}"
        if self.false_run:
            return f"{_FALSE_RUN} of the last {_RUN_LENGTH} labelled cases were benign"
        if self.taken_back:
            return f"the model was fitted on {counted(len(self.taken_back), 'exfil label')} since taken back"
        return ""

    def arose_after(self, label_id: int) -> bool:
        return self.false_run > label_id or any(claim.id > label_id for claim in self.misses)


def find(context: Context) -> Needs:
    state = context.state
    ledger = context.ledger
    fitted = set(context.store.current_version().labels)
    unlearned = {claim: claim.miss for claim in ledger.misses() if claim.miss and claim.id not in fitted}
    model = context.pipeline.model
    tunnels = refreshed(list(unlearned.values()), model)
    missed = compress(unlearned, are_missed(model, tunnels))
    misses = [claim for claim in missed if not _is_flagged_but_brief(claim, model)]
    false_run = _false_run([claim for claim in ledger.case_verdicts() if claim.id > state.run_from])
    taken_back = sorted(filter(ledger.is_taken_back, fitted.difference(state.let_stand)))
    doubted = [one for one in context.store.versions()[-1].doubted if one not in ledger.superseded]

    is_corrected = corrections(context, state.tried) != state.corrections
    has_news = is_corrected or any(claim.id > state.tried for claim in misses)
    is_due = has_news or bool(state.requested)
    usable = [claim for claim in ledger.decided() if is_due or claim.id > state.tried]
    has_only_doubts = bool(misses) and all(claim.id in doubted for claim in misses)
    is_spent = max(state.attempts, state.failures) >= ATTEMPTS or has_only_doubts
    return Needs(
        misses,
        false_run,
        taken_back,
        doubted,
        has_news,
        wanted=max(FEWEST_LABELS - len(usable), 0),
        is_stopped=is_spent and not is_due and false_run <= state.tried,
    )


def corrections(context: Context, last_label: int) -> int:
    """How many of the labels up to this one have been replaced or withdrawn."""
    return sum(one <= last_label for one in context.ledger.superseded)


def _is_flagged_but_brief(claim: Claim, model: Model) -> bool:
    """One or two names, as a hunt finds of a fellow victim, are too few for a case under any model."""
    is_brief = claim.miss is not None and claim.miss.names < THRESHOLDS.fewest_names
    return is_brief and claim.flagged_share(model.forest) == 1


def _false_run(verdicts: list[Claim]) -> int:
    for end in range(1, len(verdicts) + 1):
        latest = verdicts[max(end - _RUN_LENGTH, 0) : end]
        if sum(claim.verdict == "benign" for claim in latest) >= _FALSE_RUN:
            return latest[-1].id
    return 0
