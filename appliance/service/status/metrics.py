"""The page that Prometheus scrapes. It is made from the store, and no label holds anything from traffic."""

from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import Connection

from exfilwatch.appliance.store import blocks, cases, deliveries, drift, reviews, status
from exfilwatch.appliance.store.database import Database
from exfilwatch.trainer.loop.events import Phase


def render(database: Database) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Stored(database))
    return generate_latest(registry)


class _Stored(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterable[Metric]:
        with self._database.reading() as connection:
            latest = status.read(connection)
            healthy = bool(latest and latest.is_running and not latest.problems)
            found = [_gauge("healthy", "Whether /healthz passes.", healthy)]
            if latest:
                found += [*_of_service(latest), *_of_sources(latest.sources), *_of_drift(connection, latest)]
            return [*found, *_of_queue(connection), *_of_outputs(connection)]


def _of_service(latest: status.Status) -> Iterator[Metric]:
    yield _gauge("start_time_seconds", "When the service started.", latest.started)
    yield _gauge("model_version", "The version of the model in use.", latest.version)
    standings = {phase.value: phase == latest.standing for phase in Phase}
    yield _gauges("standing", "Where the loop stands.", "standing", standings)
    counts = CounterMetricFamily("exfilwatch_queries", "Queries, by what became of them.", labels=["outcome"])
    for outcome, count in latest.counts.items():
        counts.add_metric([outcome], count)
    yield counts


def _of_sources(sources: list[status.Source]) -> Iterator[Metric]:
    read = CounterMetricFamily("exfilwatch_source_queries", "Queries read.", labels=["source"])
    dropped = CounterMetricFamily("exfilwatch_source_dropped", "Lost to overload.", labels=["source"])
    skipped = CounterMetricFamily("exfilwatch_source_skipped", "Not scored.", labels=["source", "reason"])
    for source in sources:
        read.add_metric([source.name], source.queries)
        dropped.add_metric([source.name], source.dropped)
        for reason, count in source.skipped.items():
            skipped.add_metric([source.name, reason], count)
    yield from (read, dropped, skipped)
    silences = {source.name: source.silent_seconds for source in sources}
    yield _gauges("source_silent_seconds", "Time since its last query.", "source", silences)


def _of_drift(connection: Connection, latest: status.Status) -> Iterator[Metric]:
    for reading in drift.readings(connection, (latest.traffic_time or 0) - 86_400)[-1:]:
        yield _gauge("margin_density", "The share of new information in the margin.", reading.density)
        band = {"low": reading.low, "high": reading.high}
        edges = {edge: value for edge, value in band.items() if value is not None}
        yield _gauges("margin_density_band", "Its usual range here.", "edge", edges)


def _of_queue(connection: Connection) -> Iterator[Metric]:
    counts = {
        verdict: cases.count(connection, cases.Filter(state="open", verdict=verdict))
        for verdict in (cases.UNLABELLED, "exfil", "benign")
    }
    yield _gauges("open_cases", "Open cases, by their label.", "label", counts)
    yield _gauge("reviews_waiting", "Reviews with no label.", len(reviews.waiting(connection)))


def _of_outputs(connection: Connection) -> Iterator[Metric]:
    outputs = deliveries.outputs(connection)
    zone = blocks.zone(connection)
    yield _gauges("output_waiting", "Events not delivered.", "output", {o.name: o.waiting for o in outputs})
    lags = {output.name: output.lag_seconds for output in outputs}
    yield _gauges("output_lag_seconds", "The age of the oldest event not delivered.", "output", lags)
    failing = {output.name: bool(output.error) for output in outputs}
    yield _gauges("output_failing", "Whether the last attempt failed.", "output", failing)
    refused = {output.name: output.set_aside for output in outputs}
    yield _gauges("output_set_aside", "Events that the receiver refused.", "output", refused)
    yield _gauge("blocks", "Names that are blocked.", len(blocks.listed(connection)))
    yield _gauge("zone_failing", "Whether the zone's last write or reload failed.", bool(zone and zone.error))


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"exfilwatch_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"exfilwatch_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
