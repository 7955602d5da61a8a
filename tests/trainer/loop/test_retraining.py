"""Retraining the shipped model on the base set that ships. CI also runs this on the built wheel."""

import json
import random
import subprocess
import sys

import pytest

from exfilwatch.sensor.batch import Query
from exfilwatch.trainer.loop.labels import Label
from exfilwatch.trainer.loop.retraining import Job, retrain
from support import sites
from support.traffic import batch_of, cases_of, feed, starter

WORDS = ["mail", "shop", "news", "blog", "wiki", "docs", "chat", "play"]
WITH_MODEL = (
    "import sys; from exfilwatch.appliance.cli.main import main; sys.argv += ['--model', {!r}]; main()"
)


def whisper(number):
    """A word and a digit a name, which is too little for the shipped model."""
    rng, start = random.Random(number), sites.day(3).midnight
    sent = (f"{rng.choice(WORDS)}{rng.randrange(10)}.quiet{number}.com" for _ in range(40))
    return batch_of(
        Query(start + at * 300 + rng.uniform(0, 200), f"10.7.0.{number}", name)
        for at, name in enumerate(sent)
    )


@pytest.mark.quality
def test_a_retrained_model_learns_a_miss_and_scores_as_well_on_other_authors_captures(shared, tmp_path):
    site = sites.Site(starter())
    site.live(3, attacked=False, extra=map(whisper, range(3)))
    assert not site.domains_in_cases() & {"quiet0.com", "quiet1.com", "quiet2.com"}
    site.answer()
    kept = map(site.pipeline.evidence.get, sorted(site.pipeline.evidence.channels().slot.tolist()))
    missed = [evidence for evidence in kept if site.analyst.is_exfil(evidence)]
    labels = [Label(100 + at, f"r{at}", False, "exfil", "test", 0, (one,)) for at, one in enumerate(missed)]

    outcome = retrain(Job(starter(), starter(), site.store.labels + labels, frozenset(), [], 0))
    assert outcome.ruling.passed, outcome.ruling.objections
    assert not cases_of(whisper(9))
    fresh = sites.Site(outcome.model)
    fresh.live(3, attacked=False, extra=[whisper(9)])
    assert "quiet9.com" in fresh.domains_in_cases()

    (path := tmp_path / "retrained.model").write_bytes(outcome.model.to_bytes())
    command = [sys.executable, "-P", "-c", WITH_MODEL.format(str(path))]
    printed = subprocess.check_output(
        [sys.executable, shared / "traffic/score", shared / "traffic/check", *command]
    )
    found = json.loads(printed.splitlines()[-1])
    assert found["caught"] >= 33 and found["families_missed"] == [] and found["false_domains"] <= 2
    assert found["hard_flagged"] <= 1 and found["median_names_before_case"] <= 5


def telemetry(number):
    """Harmless, but near enough to a tunnel to open a case."""
    rng, start = random.Random(number), sites.day(3).midnight + number * 3600
    sent = (f"{rng.choice(WORDS)}-{rng.randrange(10**6)}.eu.vendor{number}.com" for _ in range(150))
    return batch_of(
        Query(start + at * 60 + rng.uniform(0, 50), f"10.7.0.{number}", name) for at, name in enumerate(sent)
    )


def test_a_run_of_false_cases_leads_to_a_model_that_opens_fewer():
    site = sites.Site(starter())
    feed(site.pipeline, *map(telemetry, range(9)))
    for case in site.pipeline.cases.all():
        site.label(case.id, "benign")
    site.loop.finish(retrain(site.loop.job()))
    assert site.kinds() == ["drift confirmed", "model swapped"], site.store.events
    fresh = sites.Site(site.pipeline.model)
    assert cases_of(telemetry(10)) and not feed(fresh.pipeline, telemetry(10))
