"""Running a stream through the pipeline, and gathering its cases in bounded memory."""

import json
from collections.abc import Iterable, Iterator

from exfilwatch.appliance.cli.output.terminal import print_cases, say, urgency
from exfilwatch.detector.cases.case import Case, CaseEvent
from exfilwatch.detector.pipeline import Pipeline, Scored

_SHOWN = 200  # cases in a table


class ReplayCases:
    """The final form of every case. The pipeline holds only so many, so those that it lets go are
    taken over as they leave: printed at once as JSON, and kept if they are among the most urgent."""

    def __init__(self, as_json: bool) -> None:
        self.count = 0
        self.most_urgent: list[Case] = []
        self._as_json = as_json

    def add(self, cases: Iterable[Case]) -> None:
        for case in cases:
            self.count += 1
            self.most_urgent.append(case)
            if self._as_json:
                print(json.dumps(case.to_dict()))
        self.most_urgent = sorted(self.most_urgent, key=urgency, reverse=True)[:_SHOWN]

    def follow(self, pipeline: Pipeline, stream: Iterable[Scored]) -> Iterator[Scored]:
        for scored in stream:
            self.add(notice.case for notice in scored.notices if notice.kind == CaseEvent.RETIRED)
            yield scored
        self.add(pipeline.cases.all())

    def print(self) -> None:
        if not self._as_json:
            print_cases(self.most_urgent)
            if self.count > _SHOWN:
                say(f"These are the {_SHOWN} most urgent cases; --json prints them all.")
