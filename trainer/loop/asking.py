"""The reviews that are put to analysts: each day's, and those that an alarm, a miss or a model calls for."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import zip_longest

from exfilwatch.detector.drift import reviews
from exfilwatch.detector.drift.margin_monitor import WINDOW
from exfilwatch.detector.drift.review import REVIEW_LIFE, Review, ReviewKind
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.thresholds import DAY, THRESHOLDS
from exfilwatch.trainer.loop.context import Context

DAILY_REVIEWS = 10
FOR_RETRAINING = "retraining"  # as the cause of reviews; any other cause is the id of a missed review

_ASK_AGAIN = 30 * DAY  # seconds before a subject is reviewed a second time
_NEWLY_FLAGGED = 3  # reviews after each attempt
_FOLLOW_UPS = 4  # reviews after each miss
_PAST_DAYS = 3  # days' worth of reviews that past logs give, or one for each of their days if that is more


class Asking:
    def __init__(self, context: Context, daily: int) -> None:
        self.daily = daily
        self._context = context
        self._past: list[list[Review]] = []  # the best of each past day, not asked yet

    def waiting(self) -> list[Review]:
        answered = self._context.ledger.answered()
        asked = self._context.store.reviews_since(self._context.now - REVIEW_LIFE)
        return [review for review in asked if review.id not in answered]

    def choose(self, count: int, span: float = WINDOW) -> list[Review]:
        """The best that are not asked yet, and unlike those that wait. `ask` puts them to analysts."""
        if count <= 0 or not self._context.has_traffic:
            return []
        waiting = [review.evidence for review in self.waiting()]
        return reviews.choose(self._context.pipeline, count, self._asked(), waiting, span)

    def ask(self, chosen: list[Review], cause: str = "") -> list[str]:
        """Returns their ids. Those with a `cause` leave the queue if that is taken back."""
        ids = [review.id for review in chosen]
        if chosen:
            self._context.store.add_reviews(chosen)
            if cause:
                self._context.state.caused.setdefault(cause, []).extend(ids)
        return ids

    def ask_daily(self) -> list[str]:
        """Fill the queue. What passed while it was full, over a weekend say, still gets its turn."""
        state = self._context.state
        now = self._context.now
        count = self.daily - len(self.waiting())
        span = min(max(now - state.reviewed, WINDOW), THRESHOLDS.idle)
        if 2 * count >= self.daily:
            state.reviewed = now
        recent = {review.id for review in self._context.store.reviews_since(now - REVIEW_LIFE)}
        state.caused = {cause: ids for cause, ids in state.caused.items() if recent.intersection(ids)}
        return self.ask(self.choose(count, span))

    def ask_for_retraining(self, wanted: int) -> None:
        self.ask(self.choose(wanted - len(self.waiting()), THRESHOLDS.idle), FOR_RETRAINING)

    def follow_up(self, review_id: str, slot: int) -> None:
        """Ask about the other domains of a client whose channel in this slot was missed."""
        self.ask(reviews.around(self._context.pipeline, slot, _FOLLOW_UPS, self._asked()), review_id)

    def ask_about_flagged(self, newly_flagged: Iterable[Evidence]) -> None:
        asked = self._asked()
        chosen = []
        for evidence in newly_flagged:
            if evidence.subject not in asked and not self._case_of(evidence):
                asked.add(evidence.subject)
                chosen.append(Review.of(evidence, self._context.now, ReviewKind.NEWLY_FLAGGED))
        self.ask(chosen[:_NEWLY_FLAGGED])

    def keep_only(self, causes: Collection[str]) -> None:
        """Take back the unanswered reviews that were asked for any other cause."""
        caused = self._context.state.caused
        for cause in [cause for cause in caused if cause not in causes]:
            self._context.store.remove_reviews(set(caused.pop(cause)) - self._context.ledger.answered())

    def withdraw_caught(self) -> None:
        """Take back the unanswered reviews of channels that the model has since put in a case.

        A tunnel is in the margin until its case opens. An exfil label on that review would confirm a drift
        that there is not, and teach the tunnel's first few names, which ordinary channels have too.
        """
        by_labels = set(self._context.pipeline.cases.labelled().values())
        asked = (review for review in self.waiting() if review.why != ReviewKind.HUNTED)
        cases = {review.id: self._case_of(review.evidence) for review in asked}
        caught = {review_id for review_id, case in cases.items() if case and case not in by_labels}
        if caught:
            self._context.store.remove_reviews(caught)

    def keep_current(self) -> None:
        """Give each waiting review what its channel has sent since.

        A tunnel may be asked about in its first minutes, and labelled the next morning. Those first few
        names say little to an analyst, and would teach a model little.
        """
        store = self._context.pipeline.evidence
        grown = []
        for review in self.waiting():
            slot = None if review.why == ReviewKind.HUNTED else store.find(review.evidence)
            if slot is None:
                continue
            latest = store.get(slot)
            if latest.first == review.evidence.first and latest.names > review.evidence.names:
                grown.append(replace(review, evidence=latest))
        if grown:
            self._context.store.update_reviews(grown)

    def note_past_day(self) -> None:
        """Of past logs: choose the day's best now, while its evidence is still kept."""
        if self.daily and self._context.has_traffic:
            noted = {review.evidence.subject for day in self._past for review in day}
            self._past.append(
                reviews.choose(self._context.pipeline, self.daily, self._asked() | noted, (), WINDOW)
            )

    def ask_about_past(self) -> list[str]:
        """Each past day's best, then each day's second best, and so on; but for those now in a case."""
        self.note_past_day()
        days = [[one for one in day if not self._case_of(one.evidence)] for day in self._past]
        self._past = []
        ranked = [review for rank in zip_longest(*days) for review in rank if review]
        now = self._context.now
        self._context.state.reviewed = now
        return self.ask(
            [replace(one, asked=now) for one in ranked[: max(_PAST_DAYS * self.daily, len(days))]]
        )

    def _case_of(self, channel: Evidence) -> str | None:
        """The id of the case that the channel is in now."""
        pipeline = self._context.pipeline
        slot = pipeline.evidence.find(channel)
        return None if slot is None else pipeline.cases.id_of(slot)

    def _asked(self) -> set[str]:
        """The subjects of recent reviews and labels."""
        since = self._context.now - _ASK_AGAIN
        recent = [review.evidence for review in self._context.store.reviews_since(since)]
        return {one.subject for one in recent if one.last > since} | self._context.ledger.subjects_since(
            since
        )
