"""All that a diagnosis needs of a stretch of traffic, gathered while scoring, in a few megabytes."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.drift.diagnosis import quality
from exfilwatch.detector.drift.diagnosis.sample import Numbers, Sample
from exfilwatch.detector.drift.diagnosis.timeline import Timeline
from exfilwatch.detector.pipeline import Pipeline, Scored
from exfilwatch.sensor.batch import EXFIL, Batch
from exfilwatch.sensor.features.novelty import ORIGINAL
from exfilwatch.sensor.features.registry import FEATURES, NEW_BITS
from exfilwatch.sensor.tally import Tally

FORMAT = 1
CHANNELS = 4000
QUERIES = 2000
SUSPECTS, NAMES_OF_SUSPECT = 250, 8

_LABELLED = 1000  # exfil channels
_MOST_OF_CHANNEL = 200  # queries, when channels are few
_LATE = 60.0  # seconds behind the newest query, from which a query counts as clock trouble
_BENEFIT_OF_DOUBT = 0.05  # added to scores, so that a talkative channel is kept even if the forest trusts it
_ODD = 0x2545F4914F6CDD1D


class Thinned(NamedTuple):
    """About each query that a fleet's workers passed on, out of many more."""

    weights: NDArray[np.int64]  # how many it stands for
    ranks: Numbers  # the key by which its channel was sampled
    of_channels: NDArray[np.bool_]  # it was drawn for `by_channel`
    of_queries: NDArray[np.bool_]


class Window:
    """Statistics come from `by_channel` alone. The other samples say who is behind a change."""

    def __init__(self, history: int) -> None:
        """`history` is how many queries the pipeline has scored so far: `counts()["scored"]`."""
        self.history = history
        self.by_channel = Sample(CHANNELS, 1, _MOST_OF_CHANNEL)
        self.by_query = Sample(QUERIES, QUERIES, QUERIES)
        self.suspects = Sample(SUSPECTS * NAMES_OF_SUSPECT, NAMES_OF_SUSPECT, NAMES_OF_SUSPECT)
        self.exfil = Sample(_LABELLED, 1, _MOST_OF_CHANNEL)
        self.timeline = Timeline()
        self.faults: Counter[str] = Counter()
        self.queries = 0
        self.start, self.end = math.inf, -math.inf
        self.silence = 0.0  # the longest, in seconds
        self._newest = -math.inf  # query, or else the first tick

    @classmethod
    def of(cls, pipeline: Pipeline, batches: Iterable[Batch], tally: Tally | None = None) -> "Window":
        """Of a whole stream. `tally` is the one that its reader fills."""
        window, tally = cls(pipeline.counts()["scored"]), tally or Tally()
        before = quality.faults(Tally(), pipeline.counts())
        for scored in pipeline.run(batches):
            window.add(scored)
        window.add_faults(quality.faults(tally, pipeline.counts()) - before)
        return window

    def add(self, scored: Scored, thinned: Thinned | None = None) -> None:
        batch, facts = scored.batch, scored.facts
        if not len(batch):
            return
        untyped = batch.qtype == 0
        self.queries += int(thinned.weights.sum()) if thinned else len(batch)
        self.timeline.add(scored, thinned.weights if thinned else 1)
        self._follow_time(batch.ts)
        self.faults[quality.UNTYPED] += int(
            thinned.weights[untyped].sum() if thinned else np.count_nonzero(untyped)
        )
        original, channel = facts["copy"] == ORIGINAL, facts["channel"]
        draw = _scrambled(_scrambled(batch.ts.view(np.int64) ^ channel) ^ facts["name"])
        if thinned:
            self.by_channel.add(scored, original & thinned.of_channels, thinned.ranks, draw)
        else:
            self.by_channel.add(scored, original, channel, draw)
        self.by_query.add(scored, original & thinned.of_queries if thinned else original, draw, draw)
        self.exfil.add(scored, original & (batch.label == EXFIL), channel, draw)
        concern = (scored.features[:, NEW_BITS] * (scored.scores + _BENEFIT_OF_DOUBT)).astype(np.int64)
        self.suspects.add(scored, scored.evidence != 0, -concern, -concern)

    def add_faults(self, faults: Counter[str]) -> None:
        """See `quality.faults`."""
        self.faults.update(faults)

    def tick(self, now: float) -> None:
        """Say that a live source was listened to until now, so that silence at either end counts."""
        self._newest = now if math.isinf(self._newest) else self._newest
        self.start, self.end = min(self.start, now), max(self.end, now)
        self.silence = max(self.silence, now - self._newest)

    def save(self) -> dict[str, NDArray[Any]]:
        """Arrays for `numpy.savez`, which later queries leave as they are."""
        rest = {
            "format": FORMAT,
            "features": FEATURES,
            "history": self.history,
            "queries": self.queries,
            "faults": self.faults,
            "times": [self.start, self.end, self.silence, self._newest],
            "buckets": [self.timeline.width, self.timeline.first],
        }
        arrays: dict[str, NDArray[Any]] = {
            "rest": np.frombuffer(json.dumps(rest).encode(), np.uint8),
            "counts": self.timeline.counts.copy(),
        }
        for name, sample in self._samples().items():
            arrays |= sample.save(name)
        return arrays

    @classmethod
    def restore(cls, saved: Mapping[str, NDArray[Any]]) -> "Window":
        """Raises ValueError for a window of another format."""
        rest = json.loads(saved["rest"].tobytes())
        if rest["format"] != FORMAT:
            raise ValueError("the window was saved by a release with another format")
        window = cls(rest["history"])
        window.queries, window.faults = rest["queries"], Counter(rest["faults"])
        window.start, window.end, window.silence, window._newest = rest["times"]
        width, first = rest["buckets"]
        window.timeline = Timeline(width, first, saved["counts"].copy())
        for name, sample in window._samples().items():
            sample.restore(saved, name, rest["features"])
        return window

    def _samples(self) -> dict[str, Sample]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Sample)}

    def _follow_time(self, ts: NDArray[np.float64]) -> None:
        newest = np.maximum.accumulate(np.append(ts[0] if math.isinf(self._newest) else self._newest, ts))
        self.faults[quality.BACKWARD] += int(np.count_nonzero(newest[1:] - ts > _LATE))
        self.silence = max(self.silence, float(np.diff(newest).max()))
        self._newest = float(newest[-1])
        self.start, self.end = min(self.start, float(ts.min())), max(self.end, self._newest)


def _scrambled(keys: Numbers) -> Numbers:
    keys = (keys ^ (keys >> 32 & 0xFFFFFFFF)) * _ODD
    return keys ^ (keys >> 32 & 0xFFFFFFFF)
