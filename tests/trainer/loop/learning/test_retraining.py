"""Retraining the shipped model on the base set that ships. CI also runs this on the built wheel."""

import json
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from exfilwatch.detector.drift.margin import candidates
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Query
from exfilwatch.trainer.loop.labels import Label
from exfilwatch.trainer.loop.learning.lessons import lessons_from
from exfilwatch.trainer.loop.learning.retraining import Job, _hold_out, judge_model, retrain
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
    site.live(3, attacked=False, extra=map(whisper, range(4)))
    assert not site.domains_in_cases() & {"quiet0.com", "quiet1.com", "quiet2.com", "quiet3.com"}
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
    sent = (f"{rng.choice(WORDS)}-{rng.randbytes(5).hex()}.eu.vendor{number}.com" for _ in range(150))
    return batch_of(
        Query(start + at * 60 + rng.uniform(0, 50), f"10.7.0.{number}", name) for at, name in enumerate(sent)
    )


@pytest.mark.quality
def test_a_run_of_false_cases_leads_to_a_model_that_opens_fewer():
    site = sites.Site(starter())
    feed(site.pipeline, *map(telemetry, range(9)))
    for case in site.pipeline.cases.all():
        site.label(case.id, "benign")
    site.loop.finish(retrain(site.loop.job()))
    assert site.kinds() == ["drift confirmed", "model swapped"], site.store.events
    fresh = sites.Site(site.pipeline.model)
    assert cases_of(telemetry(10))
    assert not feed(fresh.pipeline, telemetry(10))


def hidden(number, joint):
    """Words for data. With dots between them, it is another kind than with nothing."""
    rng = random.Random(number)
    sent = (f"{joint.join(rng.choices(WORDS, k=5))}.hidden{number}.com" for _ in range(300))
    start = sites.day(1).midnight
    return batch_of(Query(start + at * 100, f"10.7.0.{number}", name) for at, name in enumerate(sent))


def job_on(tunnels, wrong=0):
    """With a label for each tunnel, and so many ordinary channels labelled exfil by mistake."""
    site = sites.Site()
    site.live(1, attacked=False, extra=tunnels)
    channels = candidates(site.pipeline.evidence, 0)
    kept = list(map(site.pipeline.evidence.get, channels.slot.tolist()))
    ordinary = [one for one in kept if not site.analyst.is_exfil(one)]
    labelled = [*filter(site.analyst.is_exfil, kept), *ordinary[:wrong]]
    labels = [Label(at, f"r{at}", False, "exfil", "test", 0, (one,)) for at, one in enumerate(labelled, 1)]
    model = site.pipeline.model
    return Job(model, model, labels, frozenset(), ordinary[wrong:], 0, frozenset(range(len(tunnels) + 1)))


def opens_case(model, tunnel):
    return bool(feed(Pipeline(model), tunnel))


@pytest.mark.quality
def test_two_unlike_misses_are_both_learned_and_wrong_labels_are_set_aside():
    job = job_on([hidden(1, ""), hidden(2, ".")], wrong=3)
    outcome = retrain(job, sites.loud_only()[1])
    assert outcome.ruling.passed, outcome.ruling.objections
    assert (outcome.fitted, outcome.doubted, outcome.is_weak) == ([1, 2], [3, 4, 5], True)
    for tunnel in (hidden(8, ""), hidden(9, ".")):
        assert not opens_case(job.model, tunnel)
        assert opens_case(outcome.model, tunnel)


@pytest.mark.quality
def test_with_two_channels_of_a_kind_the_test_is_not_weak_and_the_whole_model_is_refitted():
    job = job_on([hidden(1, ""), hidden(2, "")])
    outcome = retrain(job, sites.loud_only()[1])
    assert (outcome.ruling.passed, outcome.is_weak) == (True, False)
    assert (outcome.model.suspicion != job.model.suspicion).any()
    tunnel = job.labels[0].evidence[0].features
    assert (
        outcome.model.members["spelling"].score(tunnel).mean()
        > job.model.members["spelling"].score(tunnel).mean()
    )


def test_with_only_wrong_labels_nothing_is_fitted():
    job = job_on([], wrong=3)
    outcome = retrain(job)
    assert (outcome.model, outcome.doubted) == (job.model, [1, 2, 3])
    assert "gains nothing" in outcome.ruling.objections[0]


def test_a_model_from_elsewhere_need_not_gain_but_may_not_lose():
    job = Job(starter(), starter(), [], frozenset(), [], 0)
    assert judge_model(job, starter()).ruling.passed
    objections = judge_model(job, sites.loud_only()[0]).ruling.objections
    assert any(one.startswith("recall on the base set falls") for one in objections)


def test_a_mistake_that_the_model_was_fitted_on_is_held_out_only_if_there_is_no_other():
    job = job_on([hidden(1, ""), hidden(2, ".")])
    lessons = lessons_from(job.labels, job.model)

    def held(fitted):
        split = _hold_out(replace(job, fitted=frozenset(fitted)), lessons, np.random.default_rng(0))
        return {lesson.label for kind in split.held for lesson in kind}

    assert held({1}) == {2}
    assert held({1, 2}) == held(()) == {1, 2}
