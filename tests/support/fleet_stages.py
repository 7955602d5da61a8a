"""The fleet's logic in one process, with lists in place of streams."""

import time

from exfilwatch.appliance.fleet.hub import merge
from exfilwatch.appliance.fleet.hub.stage_two import StageTwo
from exfilwatch.appliance.fleet.sensor import partitioner
from exfilwatch.appliance.fleet.settings import FleetSettings
from exfilwatch.appliance.fleet.transport import streams
from exfilwatch.appliance.fleet.transport.reports import Assembler
from exfilwatch.appliance.fleet.worker.partition import Partition
from exfilwatch.appliance.service.state import TrafficState
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch, Query
from support.traffic import starter

NOW = 1_750_000_000.0


def asked(names, client="10.0.0.7", start=NOW, step=3.0):
    return Batch.from_queries(Query(start + at * step, client, name) for at, name in enumerate(names))


class Stages:
    def __init__(self, policy=None, partitions=3, **settings):
        self.settings = FleetSettings(partitions=partitions, **settings)
        self.queries = [[] for _ in range(partitions)]
        self.reports = [[] for _ in range(partitions)]
        self.notices = []
        self.partitions = [Partition(starter(), self.settings) for _ in range(partitions)]
        self.scorer = TrafficState(Pipeline(starter(), policy))
        self.pipeline = self.scorer.pipeline
        self.stage_two = StageTwo(self.scorer, [])
        self.rows = 0
        self._batches = 0
        self.resume([merge.Place()] * partitions)

    def resume(self, places):
        """As a hub does from its checkpoint."""
        self.queues = [*map(merge.ReportQueue, places)]
        self._read = [place.report for place in places]
        self._assemblers = [Assembler() for _ in places]

    def publish(self, site, batch, number=None):
        self._batches += 1
        for at, messages in partitioner.messages(
            batch, len(self.queries), site, number or self._batches
        ).items():
            for data in messages:
                self.deliver(site, at, data)

    def deliver(self, site, at, data):
        subject = streams.queries_subject(site, at, len(self.queries))
        self.queries[at].append(streams.Message(len(self.queries[at]) + 1, subject, time.time(), data))

    def work(self, at, most=None):
        if messages := self.queries[at][self.partitions[at].position :][:most]:
            self.reports[at] += self.partitions[at].score(messages, starter()).to_pieces()

    def pool(self, once=False):
        for at, (queue, assembler) in enumerate(zip(self.queues, self._assemblers, strict=True)):
            for number, data in enumerate(self.reports[at][self._read[at] :], self._read[at] + 1):
                if report := assembler.add(number, data):
                    queue.add(report, assembler.settled(number), 0)
            self._read[at] = len(self.reports[at])
            queue.sent = len(self.queries[at])
            queue.is_read_out = True
        while merged := merge.take(self.queues, 0):
            for scored in self.stage_two.process(merged):
                self.rows += len(scored.batch)
                self.notices += scored.notices
            if once:
                return

    def run(self, **sites):
        for site, batch in sites.items():
            self.publish(site, batch)
        for at in range(len(self.queries)):
            self.work(at)
        self.pool()
        return self.pipeline.cases.all()

    def refusal(self, domain):
        (case,) = [case for case in self.pipeline.cases.all() if domain in case.domains]
        return self.scorer.survey.targets(case, self.pipeline)[0].refusal
