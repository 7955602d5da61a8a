"""Batch in, scores and notices out. Replay, the study and the service all drive this one object.

It joins the two stages. It does no I/O and reads no clock, and its results don't depend on where
batches are cut.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.cases.case import Notice
from exfilwatch.detector.evidence.queries import Queries
from exfilwatch.detector.evidence.suppression import Behaviour
from exfilwatch.detector.first_stage import FirstStage, Scores
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.policy import Policy
from exfilwatch.detector.second_stage import SecondStage
from exfilwatch.sensor.ahead import ahead
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.clock import Clock, Leap
from exfilwatch.sensor.features.saved_tables import Arrays, with_feature_names

STATE_FORMAT = 1


class Scored(NamedTuple):
    """The queries that a call settled, which lag those given while a timestamp is in doubt."""

    batch: Batch
    features: NDArray[np.float32]
    facts: NDArray[Any]
    scores: NDArray[np.float32]
    evidence: NDArray[np.int64]  # the serial of the evidence that each went into, or 0
    notices: list[Notice]


class Addresses(NamedTuple):
    """Of a batch's clients, without their sites."""

    of_queries: NDArray[np.uint64]
    of_strays: NDArray[np.uint64]


class _Halfway(NamedTuple):
    """A batch between the stages."""

    batch: Batch
    scores: Scores
    trusted_time: float


class Pipeline:
    """A secret `seed` stops crafted hash collisions.

    >>> from exfilwatch.sensor.batch import Query
    >>> pipeline = Pipeline(Model.load())
    >>> from random import Random
    >>> names = [f"{Random(at).randbytes(30).hex()}.example.com" for at in range(20)]
    >>> queries = [Query(at, "10.0.0.5", name, qtype=16) for at, name in enumerate(names)]
    >>> notices = [one for scored in pipeline.run([Batch.from_queries(queries)]) for one in scored.notices]
    >>> notices[0].kind.value, notices[0].case.domains
    ('opened', ['example.com'])
    """

    def __init__(self, model: Model, policy: Policy | None = None, seed: int = 0) -> None:
        self.seed = seed
        self._clock = Clock()
        self._first = FirstStage(model, seed)
        self._second = SecondStage(model, policy or Policy(), seed)
        self._counts: Counter[str] = Counter()
        self.evidence = self._second.evidence
        self.cases = self._second.cases
        self.configure = self._second.configure

    @property
    def model(self) -> Model:
        return self._first.model

    @property
    def policy(self) -> Policy:
        return self._second.policy

    @property
    def quiet(self) -> Sequence[Behaviour]:
        return self._second.quiet

    @property
    def now(self) -> float:
        """The time of the last query scored; not a number before the first."""
        return self._clock.now

    @property
    def trusted_time(self) -> float:
        """The same, but before any long leap that the traffic has not borne out yet."""
        return self._clock.trusted

    def process(self, batch: Batch) -> Scored:
        return self._finish(self._score(batch))

    def flush(self) -> Scored:
        """Score the few queries held after a leap in time: at the end of a stream, or when it is idle."""
        return self._finish(self._score(Batch.empty(), flush=True))

    def run(self, batches: Iterable[Batch]) -> Iterator[Scored]:
        """A whole stream, to its end."""
        yield from map(self.process, batches)
        yield self.flush()

    def run_in_threads(self, batches: Iterable[Batch]) -> Iterator[Scored]:
        """As `run`, with the same results, but reading and each stage have a thread.

        The first stage is some batches ahead, so until the end ask only `cases` and `evidence`.
        """
        yield from map(self._finish, ahead(map(self._score, ahead(batches))))
        yield self.flush()

    def process_scored(self, batch: Batch, scores: Scores, addresses: Addresses) -> Scored:
        """The second stage alone, for queries that a fleet's workers have scored; `count` takes their
        counts. A late site doesn't turn time back."""
        self._clock.advance(np.fmax.accumulate(np.fmax(batch.ts, self.now)))
        return self._judge(_Halfway(batch, scores, self.trusted_time), addresses)

    def swap(self, model: Model) -> None:
        """Score with another model from now on, and score the last week's evidence again with it."""
        self._first.model = model
        self._second.swap(model, self.trusted_time)

    def forget_history(self) -> None:
        """Free the first stage's tables, which a stream that has ended needs no more. Cases stay."""
        self._first = FirstStage(self.model, self.seed)

    def count(self, counts: Mapping[str, int]) -> None:
        self._counts.update(counts)

    def counts(self) -> Counter[str]:
        """Queries scored and flagged, and those that were scored but are no evidence, by reason."""
        allowed, quiet = self.evidence.suppressed()
        return self._counts + Counter(
            {
                "flagged but allow-listed": allowed,
                "flagged but like a benign label": quiet,
                "wild timestamps set aside": self._clock.wild,
            }
        )

    def save(self) -> dict[str, NDArray[Any]]:
        """All that was learned from traffic, as arrays for `numpy.savez`. Most are live views."""
        cases, case_tables = self.cases.save()
        rest = {
            "format": STATE_FORMAT,
            "seed": self.seed,
            "clock": [self._clock.now, self._clock.wild],
            "leap": self._clock.leap,
            "counts": self._counts,
            "aliases": list(self.evidence.aliases.items()),
            "cases": cases,
            "outgrown": sorted(self.cases.outgrown),
            "tipped": self.cases.flood.save(),
        }
        arrays = self._first.save() | self.evidence.save() | case_tables | self._clock.held.to_arrays("held_")
        return with_feature_names(arrays | {"rest": np.frombuffer(json.dumps(rest).encode(), np.uint8)})

    @classmethod
    def restore(cls, saved: Arrays, model: Model, policy: Policy | None = None) -> "Pipeline":
        """Tables may have grown since; see `saved_tables`. Raises ValueError for another format."""
        rest = json.loads(saved["rest"].tobytes())
        if rest["format"] != STATE_FORMAT:
            raise ValueError(
                f"saved state has format {rest['format']}, and this release reads {STATE_FORMAT}"
            )
        pipeline = cls(model, policy, rest["seed"])
        pipeline._clock.now, pipeline._clock.wild = rest["clock"]
        pipeline._clock.leap = Leap(*rest["leap"]) if rest.get("leap") else None
        pipeline._clock.held = Batch.from_arrays(saved, "held_")
        pipeline._counts.update(rest["counts"])
        pipeline._first.restore(saved)
        pipeline.evidence.restore(saved)
        pipeline.evidence.remember(dict(rest["aliases"]))
        pipeline.cases.restore(rest["cases"], saved)
        pipeline.cases.flood.restore(rest.get("tipped", ()))
        pipeline.cases.outgrown.update(rest.get("outgrown", ()))
        return pipeline

    def _score(self, batch: Batch, flush: bool = False) -> _Halfway:
        settled = self._clock.admit(batch, flush)
        return _Halfway(settled, self._first.score(settled), self.trusted_time)

    def _finish(self, halfway: _Halfway) -> Scored:
        self.count({name: int(np.count_nonzero(which)) for name, which in halfway.scores.counted().items()})
        return self._judge(halfway, Addresses(halfway.batch.client, halfway.batch.strays["client"]))

    def _judge(self, halfway: _Halfway, addresses: Addresses) -> Scored:
        batch, found, trusted_time = halfway
        self.evidence.remember(batch.aliases)
        queries = Queries.of(batch, addresses.of_queries, found.facts, found.features, found.scores)
        self._second.judge(queries)
        if len(batch.strays):
            self._second.judge_strays(batch.strays, addresses.of_strays)
        self.cases.close_idle(trusted_time)
        notices = self.cases.take_notices()
        return Scored(batch, found.features, found.facts, found.scores, queries.evidence, notices)
