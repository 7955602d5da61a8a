"""The release's own account of its store, its models and its checkpoint."""

from dataclasses import asdict

import httpx
import numpy as np
from operation import ALL, STATE
from story import at, day_with, hidden, loud

from exfilwatch.appliance.service import web
from exfilwatch.appliance.service.scoring import Scorer
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import allowed, cases, events, labels, models, reviews
from exfilwatch.appliance.store.loop_store import LoopStore
from exfilwatch.detector import reviews as review_kinds
from exfilwatch.detector.cases import LABELLED, RESCORED
from exfilwatch.detector.entry import NOT_DNS, THROWAWAYS
from exfilwatch.detector.pipeline import Pipeline, Policy
from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch
from exfilwatch.sensor.columns import FEATURES
from exfilwatch.trainer.labels import rows_from

ORIGINS = {RESCORED: "rescored", LABELLED: "label", NOT_DNS: "not-dns", THROWAWAYS: "random-domains"}
REVIEW_KINDS = {
    review_kinds.MARGINAL: "marginal",
    review_kinds.INFORMATIVE: "informative",
    review_kinds.RANDOM: "random",
    review_kinds.SAME_HOST: "same-host",
    review_kinds.NEWLY_FLAGGED: "newly-flagged",
}


def described(evidence):
    """Each channel's totals, the number of its samples, and the last of them."""
    channels = [channel.to_dict() for channel in evidence]
    return [one | {"samples": len(one["samples"]), "last_sample": one["samples"][-1]} for one in channels]


def origin_of(case):
    return next((origin for reason, origin in ORIGINS.items() if reason in case.reasons), "scores")


def store_contents(database):
    with database.reading() as connection:
        given = labels.after(connection, 0)
        current = models.load(connection, models.current(connection).number)
        decided = {label.scope: label for label in given}.values()
        decided = [label for label in decided if label.verdict in ("exfil", "benign")]
        return {
            "cases": [
                {
                    "case": vars(case) | {"origin": origin_of(case)},
                    "printed": case.to_dict() | {"verdict": verdict},
                    "timeline": cases.timeline(connection, case.id),
                    "evidence": described(cases.evidence(connection, case.id)),
                }
                for case, verdict in cases.find(connection, cases.Filter())
            ],
            "reviews": [
                {
                    "id": review.id,
                    "asked": review.asked,
                    "kind": REVIEW_KINDS[review.why],
                    "verdict": reviews.get(connection, review.id).verdict,
                    "evidence": described([review.evidence]),
                }
                for review in reviews.latest(connection, ALL)
            ],
            "waiting_reviews": [review.id for review in reviews.waiting(connection)],
            "labels": [vars(label) | {"evidence": described(label.evidence)} for label in given],
            "training_rows": {label.id: len(rows) for label, rows in rows_from(decided, current.trigrams)},
            "events": [
                event._asdict()
                | {"case": event.case and {"id": event.case.id, "origin": origin_of(event.case)}}
                for event in events.after(connection, 0, ALL)
            ],
            "allowed": [entry._asdict() for entry in allowed.added(connection)],
            "loop": asdict(LoopStore(database).saved_state()),
        }


def api_answers(database, token, store):
    paths = ["cases", "blocks", "users", "tokens", "audit", "models", "drift", "diagnoses/2"]
    paths += [f"cases/{subject}" for subject in sorted({label["subject"] for label in store["labels"]})]
    with web.serving(database, Settings(listen="127.0.0.1:0")) as url:
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=f"{url}/api/", headers=headers, trust_env=False) as client:
            return {path: client.get(path).raise_for_status().json() for path in paths}


def model_scores(*versions):
    """Features by name, of ordinary queries and of both kinds of tunnel, and each model's scores."""
    batch = day_with(1, hidden(1) + loud("probe.com", "10.0.5.1", at(1, 9)))
    scored = Pipeline(versions[0]).process(batch)
    tunnels = np.flatnonzero(scored.batch.label == EXFIL)[::6]
    ordinary = np.flatnonzero(scored.batch.label == BENIGN)[::10]
    features = scored.features[np.concatenate([tunnels, ordinary])]
    return {
        "features": dict(zip(FEATURES, features.T.tolist(), strict=True)),
        "scores": {number: model.forest.score(features).tolist() for number, model in enumerate(versions, 1)},
    }


def sample_contents(drawn):
    sums = drawn.rows["features"].sum(axis=0, dtype=float).tolist()
    return {
        "channels": drawn.channels,
        "rows": len(drawn.rows),
        "sums": dict(zip(FEATURES, sums, strict=True)),
    }


def checkpoint_contents(model):
    """What the checkpoint holds, and what the release makes of one more query of an open case."""
    scorer = Scorer.restore(STATE, model, Policy())
    contents = {
        "bookmarks": scorer.bookmarks,
        "now": scorer.pipeline.now,
        "counts": dict(scorer.pipeline.counts()),
        "cases": [
            {name: getattr(case, name) for name in ("id", "state", "domains", "clients", "queries", "bytes")}
            | {"origin": origin_of(case)}
            for case in scorer.pipeline.cases.all()
        ],
        "days": [{"queries": day.queries, "start": day.start, "end": day.end} for day in scorer.days],
        "samples": [sample_contents(day.by_channel.drawn()) for day in scorer.days],
    }
    [query] = loud("ongoing.com", "10.0.5.9", at(10, 20) + 45, 1)
    [features] = scorer.score(Batch.from_queries([query])).features.tolist()
    return contents | {"further": query._asdict(), "features": dict(zip(FEATURES, features, strict=True))}
