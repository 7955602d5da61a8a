"""What the labels in force do to the pipeline. Doing it twice changes nothing."""

from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.thresholds import DAY
from exfilwatch.trainer.loop.ledger import Ledger

QUIET_LIFE = 365 * DAY  # seconds after its traffic for which a benign label keeps such traffic quiet
_CASE_LIFE = 30 * DAY  # seconds after its traffic for which a miss gets its case back, if that was lost


def apply(pipeline: Pipeline, ledger: Ledger, now: float, seen: int) -> dict[str, int]:
    """Labels after `seen` are new. Returns, by review, the slot of each miss that became a new case."""
    cases = pipeline.cases
    expired = now - QUIET_LIFE
    verdicts = ledger.case_verdicts()
    misses = ledger.misses()

    missed = {claim.subject for claim in misses}
    confirmed = {claim.subject for claim in verdicts if claim.verdict == "exfil"}
    for review_id, case_id in cases.labelled().items():
        if review_id not in missed and case_id not in confirmed:
            cases.remove_labelled(review_id, now)

    benign = (claim for claim in verdicts if claim.verdict == "benign")
    cases.dismiss({claim.subject: claim.id for claim in benign if not 0 < claim.last < expired})

    opened = {}
    placed = cases.labelled()
    for claim in misses:
        is_current = claim.row > seen or 0 < now < claim.last + _CASE_LIFE
        if claim.miss and is_current and claim.subject not in placed:
            slot = cases.add_labelled(claim.subject, claim.miss, max(now, claim.last))
            if slot is not None:
                opened[claim.subject] = slot

    # The latest first, since a query is counted on the first benign label that covers it.
    claims = [claim for claim in reversed(ledger.decided()) if claim.last >= expired]
    pipeline.configure(quiet=[behaviour for claim in claims for behaviour in claim.behaviours.values()])
    return opened
