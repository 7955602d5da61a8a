"""Running a stream through the pipeline, and gathering its cases in bounded memory."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from exfilwatch.appliance.cli.output.terminal import counted, print_cases, say, urgency
from exfilwatch.appliance.incident import extraction
from exfilwatch.appliance.incident.recorder import OLDER, OLDER_TO_EXTRACT, Recorder
from exfilwatch.detector.cases.case import Case, CaseEvent
from exfilwatch.detector.evidence.near_misses import NearMiss, nearest
from exfilwatch.detector.pipeline import Pipeline, Scored

_SHOWN = 200  # cases in a table
# Putting a query back together costs twenty times as much as scoring it, so a replay does only so many.
_EFFORT = 20_000  # queries; the case that uses them up is still done whole
_EFFORT_TO_EXTRACT = 2_000_000
_LEAST_EFFORT = 400  # that any case counts for
_MISSES = 5  # channels


class ReplayCases:
    """The final form of every case. The pipeline holds only so many, so those that it lets go are
    taken over as they leave: printed at once as JSON, and kept if they are among the most urgent.

    Payloads are written into the folder `extract`, if one is given. `on_case` is given every case.
    """

    def __init__(
        self, as_json: bool, extract: Path | None = None, on_case: Callable[[Case], None] | None = None
    ) -> None:
        self._on_case = on_case
        self.count = 0
        self.most_urgent: list[Case] = []
        self.misses: list[NearMiss] = []
        self._as_json = as_json
        self._extract = extract
        self._extracted = 0
        self._most_effort = _EFFORT_TO_EXTRACT if extract else _EFFORT
        self._effort = 0
        self._unexamined = 0
        self._dropped = 0
        if extract:
            extraction.prepare(extract)

    def follow(self, pipeline: Pipeline, stream: Iterable[Scored]) -> Iterator[Scored]:
        recorder = Recorder(pipeline.evidence, older=OLDER_TO_EXTRACT if self._extract else OLDER)
        pipeline.cases.noticed = {CaseEvent.RETIRED}
        for scored in stream:
            recorder.add(scored)
            retired = [notice.case for notice in scored.notices if notice.kind == CaseEvent.RETIRED]
            self._add(retired, recorder, pipeline)
            yield scored
        pipeline.forget_history()  # which makes room for recovering payloads
        self._effort = 0  # retired cases leave the last ones their share
        self._add(pipeline.cases.all(), recorder, pipeline)
        self._dropped = recorder.dropped
        self.misses = nearest(pipeline.evidence, _MISSES)

    def warnings(self) -> Iterator[str]:
        advice = "replay fewer files at once" if self._extract else "`replay --extract` looks further"
        if self._unexamined:
            yield f"no payload was looked for in {counted(self._unexamined, 'larger case')}; {advice}"
        if self._dropped:
            lost = counted(self._dropped, "query", "queries")
            yield f"payloads lack {lost}; {advice}"

    def print(self) -> None:
        if not self._as_json:
            print_cases(self.most_urgent)
            if self.count > _SHOWN:
                say(f"These are the {_SHOWN} most urgent cases; --json prints them all.")
        if self.misses:
            say("Nearest misses, with how far each got toward a case:")
        for miss in self.misses:
            queries = counted(miss.queries, "query", "queries")
            say(f"  {miss.progress:4.0%}  {miss.client} to {miss.domain or 'no domain'}, {queries}")
        for warning in self.warnings():
            say(f"Warning: {warning}")
        if self._extract:
            say(f"Wrote {counted(self._extracted, 'payload')} to {self._extract}")

    def _add(self, cases: Sequence[Case], recorder: Recorder, pipeline: Pipeline) -> None:
        # The smallest first: a large case is urgent anyway, and a small one may hold a key.
        by_size = sorted(cases, key=lambda case: case.queries)
        examined = {case.id: self._examine(case, recorder, pipeline) for case in by_size}
        self.count += len(cases)
        for case in cases:
            if self._as_json:
                print(json.dumps(examined[case.id].to_dict()))
            if self._on_case:
                self._on_case(examined[case.id])
        self.most_urgent = sorted([*self.most_urgent, *examined.values()], key=urgency, reverse=True)[:_SHOWN]

    def _examine(self, case: Case, recorder: Recorder, pipeline: Pipeline) -> Case:
        if not case.origin.has_tunnel:
            return case
        if self._effort >= self._most_effort:
            self._unexamined += 1
            return case
        from exfilwatch.appliance.incident import replayed  # traffic with no case needs none of it

        self._effort += max(case.queries, _LEAST_EFFORT)
        case, payloads = replayed.examine(case, recorder, pipeline)
        if self._extract:
            self._extracted += extraction.write(self._extract, case.id, payloads)
        return case
