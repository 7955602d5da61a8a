"""A review of any channel in the archive, so that it can be labelled, and by an exfil label made a case.

The archive holds no features, so the channel's queries are scored again.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.appliance.archive.searching.answers import ArchivedQuery
from exfilwatch.appliance.archive.searching.hunt import Archive
from exfilwatch.appliance.archive.searching.search import Search
from exfilwatch.appliance.store import audit, models, reviews, status
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.drift.review import Review, ReviewKind
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import SAMPLE, SAMPLES
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.model.shapes import bytes_carried
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.features.extractor import read_keys

MOST_QUERIES = 10_000  # the channel's latest, of which the review is made
_MOST_OF_DOMAIN = 100_000  # queries of all hosts that are scored beside them


def open_review(database: Database, archive: Archive, who: str, client: str, domain: str) -> str:
    """The review's id. An empty domain means the client's names that have none.

    A review that already covers the channel's latest query is used again.
    """
    search = Search.of_channel(Search.of(client=client).clients[0], domain)
    answer = archive.hunt(who, search).queries(MOST_QUERIES)
    latest = answer.found
    if not latest:
        said = " ".join([answer.coverage.sentence, *answer.coverage.warnings])
        raise InputError(f"no archived query has {search}. {said}")
    if len({(query.client, query.domain) for query in latest}) > 1:
        raise InputError(f"more than one channel has {search}; give one host and one domain")
    newest = latest[0]
    with database.reading() as connection:
        if known := reviews.covering(connection, newest.client, newest.domain or None, newest.ts):
            return known
        model = models.load(connection, models.current(connection).number)
        service = status.read(connection)
    evidence = _evidence(_surroundings(archive, who, latest), newest, model)
    now = max(newest.ts, service.traffic_time or 0) if service else newest.ts
    review = Review.of(evidence, now, ReviewKind.HUNTED)
    with database.writing() as connection:
        reviews.add(connection, [review])
        audit.add(connection, who, "review opened", f"{review.id}: {search}")
    return review.id


def _surroundings(archive: Archive, who: str, latest: list[ArchivedQuery]) -> Batch:
    """With what other hosts asked under the domain meanwhile, on which some features depend."""
    newest = latest[0]
    if newest.domain:
        answer = archive.hunt(who, Search.of(newest.domain, "", latest[-1].ts, newest.ts)).batch(
            _MOST_OF_DOMAIN
        )
        if not answer.is_cut and not answer.coverage.silent_sites and len(answer.found.batch):
            return answer.found.batch
    return Batch.from_queries(
        Query(one.ts, one.client, one.qname, one.qtype, one.server) for one in latest[::-1]
    )


def _evidence(batch: Batch, newest: ArchivedQuery, model: Model) -> Evidence:
    parts = list(Pipeline(model).run([batch]))
    facts = np.concatenate([part.facts for part in parts])
    features = np.concatenate([part.features for part in parts])
    scores = np.concatenate([part.scores for part in parts])
    [channel] = read_keys(Batch.from_queries([Query(0, newest.client, newest.qname)]))["channel"]
    rows = np.flatnonzero(facts["channel"] == channel)
    distinct = rows[np.unique(facts["name"][rows], return_index=True)[1]]
    chosen = _sampled(rows, distinct)
    samples: NDArray[Any] = np.zeros(len(chosen), SAMPLE)
    samples["ts"] = batch.ts[chosen]
    samples["qtype"] = batch.qtype[chosen]
    samples["score"] = scores[chosen]
    samples["features"] = features[chosen]
    samples["domain_start"] = facts["domain_start"][chosen]
    for sample, name in zip(samples, map(batch.name, chosen), strict=True):
        sample["size"] = len(name)
        sample["name"][: len(name)] = list(name)
    return Evidence(
        newest.client,
        newest.domain or None,
        first=float(batch.ts[rows[0]]),
        last=newest.ts,
        queries=len(rows),
        names=len(distinct),
        bytes=int(sum(map(bytes_carried, features[distinct]))),
        samples=samples,
    )


def _sampled(rows: NDArray[np.intp], distinct: NDArray[np.intp]) -> NDArray[np.intp]:
    """In time order. Distinct names come before repeats, so that polling doesn't crowd out the data."""
    if len(distinct) >= SAMPLES:
        return np.sort(distinct)[np.linspace(0, len(distinct) - 1, SAMPLES).astype(np.intp)]
    repeats = np.setdiff1d(rows, distinct)[len(distinct) - SAMPLES :]
    return np.union1d(distinct, repeats)
