"""Drift, cases and rollbacks follow the labels in force. The gate's word is made up here."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from exfilwatch.detector.drift.review import ReviewKind
from exfilwatch.detector.model.forest import NODE, Forest
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.errors import OutageError
from exfilwatch.trainer.loop import ledger
from exfilwatch.trainer.loop.attempt import Candidate
from exfilwatch.trainer.loop.machine import Loop
from support.sites import Site, review_of, wordy
from support.traffic import DAY, HOUR, START, feed, ordinary, starter, tunnel


def blind(**about):
    """In both stages, since long names in TXT queries add up even at a score of 0."""
    suspicion = np.zeros_like(starter().suspicion)
    suspicion[..., 0] = -30
    model = starter().refitted(Forest(np.zeros(1, NODE), np.zeros(1, np.uint32)), **about)
    return replace(model, suspicion=suspicion)


def missing(site):
    """Label five reviews, the first of them, `site.miss`, exfil."""
    site.miss = site.review("missed.com")
    site.label(site.miss, "exfil")
    site.label_harmless(4)
    return site


@pytest.fixture
def site():
    return missing(Site(blind()))


def test_undoing_an_exfil_label_takes_back_its_case_its_drift_and_its_follow_ups():
    site = Site(blind())
    review = site.review("harmless.com")
    feed(site.pipeline, tunnel("other.com", client="10.0.0.9", start=START + 100))
    before = site.loop.standing(), list(site.store.reviews)
    site.label(review, "exfil")
    assert site.domains_in_cases() == {"harmless.com"}
    assert site.loop.phase == "drift"
    assert len(site.store.reviews) == 2
    site.restart()
    site.label(review, "withdrawn")
    assert not site.pipeline.cases.all()
    assert (site.loop.standing(), site.store.reviews) == before
    assert [notice.kind for notice in site.pipeline.cases.take_notices()] == ["opened", "retracted"]
    assert site.kinds() == ["drift confirmed", "drift withdrawn"]


def test_a_miss_becomes_a_case_though_its_evidence_was_evicted():
    asked = Site(blind())
    review = asked.review("missed.com")
    site = Site(blind())
    site.store.reviews = asked.store.reviews
    feed(site.pipeline, ordinary(START + 3 * DAY, 10))
    site.label(review, "exfil")
    (case,) = site.pipeline.cases.all()
    assert (case.clients, case.domains) == (["10.0.0.9"], ["missed.com"])
    assert case.queries == asked.store.reviews[0].evidence.queries
    assert case.samples[0].endswith(".missed.com")


def test_a_review_leaves_the_queue_when_the_model_puts_its_channel_in_a_case():
    site = Site(starter())
    site.review("caught.com")
    others = [site.review("harmless.com", "10.0.0.10"), site.review("hunted.com", why=ReviewKind.HUNTED)]
    feed(site.pipeline, tunnel("caught.com", "hunted.com", client="10.0.0.9", start=START + 600))
    site.loop.tick()
    assert site.domains_in_cases() == {"caught.com", "hunted.com"}
    assert [review.id for review in site.store.reviews] == others


@pytest.mark.parametrize(("score", "is_drift"), [(1, False), (0, True)])
def test_one_hunted_name_shows_drift_only_if_the_model_does_not_flag_it(score, is_drift):
    model = blind()
    model.forest.nodes["value"] = score
    site = Site(model)
    feed(site.pipeline, tunnel("leak.com", count=1))
    review = review_of(site.pipeline, "leak.com", ReviewKind.HUNTED)
    site.store.add_reviews([review])
    site.label(review.id, "exfil")
    assert site.domains_in_cases() == {"leak.com"}
    assert bool(site.loop.state.drift) == is_drift


def test_a_waiting_review_gains_what_its_channel_sends_later():
    site = Site(blind())
    site.review("waiting.com")
    site.label(site.review("answered.com", "10.0.0.10"), "benign")
    before = [review.evidence.names for review in site.store.reviews]
    for domain, client in (("waiting.com", "10.0.0.9"), ("answered.com", "10.0.0.10")):
        feed(site.pipeline, wordy(domain, client, site.loop.now + 600, count=40))
    site.loop.tick()
    waiting, answered = site.store.reviews
    assert waiting.evidence.names > before[0] + 10
    assert answered.evidence.names == before[1]


def test_a_review_stays_though_another_label_put_its_channel_in_a_case():
    site = Site(blind())
    first = site.review("missed.com")
    again = replace(site.store.reviews[0], id="again")
    site.store.add_reviews([again])
    site.label(first, "exfil")
    feed(site.pipeline, ordinary(START + 600))
    site.loop.tick()
    assert again in site.store.reviews


def test_one_of_two_misses_leaves_their_case_when_its_label_is_taken_back(site):
    second = site.review("second.com")
    site.label(second, "exfil")
    assert [case.domains for case in site.pipeline.cases.all()] == [["missed.com", "second.com"]]
    site.label(site.miss, "benign")
    assert [case.domains for case in site.pipeline.cases.all()] == [["second.com"]]


def test_a_swap_tells_how_many_labels_the_model_was_fitted_on(site):
    site.conclude(site.loop.job(), doubted=[2])
    (told,) = [event.message for event in site.store.events if event.kind == "model swapped"]
    assert len(site.store.current_version().labels) == 4
    assert "it was fitted on 4 labels" in told


def test_a_miss_labelled_during_training_starts_the_next(site):
    job = site.loop.job()
    site.label(site.review("unlike.com", "10.0.0.10"), "exfil")
    site.conclude(job)
    assert site.store.current_version().number == 2
    assert "unlike.com" in site.loop.standing()[1]
    site.conclude(site.loop.job())
    assert not site.loop.job()
    assert site.loop.phase == "warming up"


def test_a_store_outage_starts_no_job_on_another_model(site, monkeypatch):
    def fail(_):
        raise OutageError("down")

    with monkeypatch.context() as patch:
        patch.setattr(site.store, "model", fail)
        with pytest.raises(OutageError):
            site.loop.job()
    assert site.loop.job().first is site.store.model(1)


def test_after_three_rejections_it_says_that_it_has_stopped_and_a_correction_starts_it_again(site):
    for _ in range(3):
        site.conclude(site.loop.job(), ["it gains nothing"])
        assert not site.loop.job()
        site.label_harmless(5)
    assert not site.loop.job()
    assert site.loop.phase == "drift"
    assert "retraining has stopped, since 3 models failed the gate" in site.loop.standing()[1]
    site.label(site.store.labels[1].subject, "unsure")
    assert site.loop.job()


def test_a_doubted_miss_waits_to_be_checked_and_is_then_not_doubted_again(site):
    site.conclude(site.loop.job(), ["it gains nothing"], doubted=[1])
    site.label_harmless(5)
    assert not site.loop.job()
    assert "stopped until you check the 1 label that it doubts" in site.loop.standing()[1]
    assert site.kinds()[-1] == "labels doubted"
    site.label(site.miss, "exfil")
    job = site.loop.job()
    (checked,) = job.checked
    site.conclude(job, ["it gains nothing"], doubted=[checked])
    assert site.store.versions()[-1].doubted == []


def test_it_says_that_retraining_waits_for_sound_input(site):
    site.loop.input_is_broken = True
    assert not site.loop.job()
    assert "retraining waits until the input is sound" in site.loop.standing()[1]


def test_taking_back_what_a_model_was_taught_rolls_it_back_and_giving_it_again_restores_it(site):
    site.conclude(site.loop.job())
    site.label(site.miss, "withdrawn")
    assert site.store.current_version().number == 1
    assert "has been taken back" in site.store.events[-1].message
    site.label(site.miss, "exfil")
    assert site.store.current_version().number == 2
    assert "model restored" in site.kinds()


def test_a_model_that_learned_one_wrong_miss_among_others_is_fitted_again(site):
    site.label(site.review("second.com", "10.0.0.10"), "exfil")
    site.conclude(site.loop.job())
    site.label(site.miss, "benign")
    assert "fitted on 1 exfil label since taken back" in site.loop.standing()[1]
    assert 1 not in [label.id for label in site.loop.job().labels]


def label_new_cases(site, *verdicts):
    for at, verdict in enumerate(verdicts):
        domain = f"new{at}.com"
        feed(site.pipeline, tunnel(domain, client=f"10.0.6.{at}", start=site.loop.now + 1))
        site.label(next(case.id for case in site.pipeline.cases.all() if domain in case.domains), verdict)


@pytest.mark.parametrize(
    ("is_weak", "verdicts", "version"),
    [
        (True, ["benign", "benign"], 1),
        (True, ["exfil", "exfil", "benign", "benign"], 2),
        (True, ["benign"], 2),
        (False, ["benign", "benign"], 2),
    ],
)
def test_a_weakly_tested_model_is_rolled_back_if_its_new_cases_are_benign(site, is_weak, verdicts, version):
    site.conclude(site.loop.job(), model=starter(), is_weak=is_weak)
    assert ("weak test" in site.loop.standing()[1]) == is_weak
    label_new_cases(site, *verdicts)
    assert site.store.current_version().number == version


def test_a_person_may_overrule_that_rollback(site):
    site.conclude(site.loop.job(), model=starter(), is_weak=True)
    label_new_cases(site, "benign", "benign")
    (told,) = [event.message for event in site.store.events if event.kind == "model rolled back"]
    assert "passed only a weak test, and 2 of the 2 labelled cases" in told
    site.loop.roll_back(2)
    site.label_harmless(1)
    assert site.store.current_version().number == 2


def test_after_a_rollback_by_hand_no_retraining_undoes_it_at_once(site):
    site.conclude(site.loop.job())
    site.loop.roll_back()
    assert not site.loop.job()
    assert "the model missed" in site.loop.standing()[1]


def test_a_site_that_never_retrained_gets_a_new_shipped_model():
    site = Site(blind(name="starter"))
    site.loop.upgrade(starter())
    assert site.pipeline.model is starter()
    site.loop.roll_back()
    site.restart()
    site.loop.upgrade(starter())
    assert site.store.current_version().number == 1


@pytest.mark.parametrize("about", [{"name": "ours"}, {"name": "starter", "files": ["ours.csv"]}])
def test_an_upgrade_leaves_a_users_model(about):
    site = Site(blind(**about))
    site.loop.upgrade(starter())
    assert len(site.store.versions()) == 1
    assert not site.loop.job()


def test_a_retrained_sites_labels_go_onto_a_new_shipped_model_through_the_gate():
    site = missing(Site(blind(name="starter")))
    site.conclude(site.loop.job())
    site.loop.upgrade(starter())
    job = site.loop.job()
    assert job.first is starter()
    assert len(job.labels) == 5
    site.conclude(job, model=starter())
    site.loop.request_retraining("an admin")
    assert site.loop.job().first.checksum == starter().checksum


def test_retraining_builds_on_an_imported_model(site):
    imported = replace(starter())
    site.loop.candidate = Candidate(imported, "imported", "imported")
    site.conclude(site.loop.job(), model=imported)
    site.loop.request_retraining("an admin")
    assert site.loop.job().first is imported


def test_the_ledger_is_bounded_and_keeps_every_miss(site, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_KEPT", 3)
    kept = ledger.Ledger()
    for claim in site.store.claims_after(0):
        kept.take(claim)
    assert [claim.id for claim in kept.decided()] == [1, 4, 5]


def test_the_loop_keeps_a_small_part_of_a_label_on_a_large_case():
    site = Site(starter())
    feed(site.pipeline, *(tunnel("a.com", client=f"10.0.7.{at}", start=START + 40 * at) for at in range(30)))
    (case,) = site.pipeline.cases.all()
    site.label(case.id, "benign")
    (label,) = site.store.labels
    (claim,) = site.store.claims_after(0)
    assert len(label.evidence) == 30
    assert len(pickle.dumps(claim)) < len(pickle.dumps(label)) / 10
    assert not any(np.shares_memory(claim.features, one.samples) for one in label.evidence)


def test_a_start_compiles_what_all_labels_keep_quiet_once(site, monkeypatch):
    compiled = []
    monkeypatch.setattr(site.pipeline, "configure", lambda quiet: compiled.append(len(quiet)))
    site.restart()
    site.loop.tick()
    assert compiled == [5]


def test_ten_lines_dated_2036_move_and_expire_nothing(site):
    waiting = site.review("waiting.com")
    site.loop.tick()
    before = site.loop.now, site.loop.state.to_dict()
    feed(site.pipeline, ordinary(2_090_000_000, 10))
    site.loop.tick()
    assert site.pipeline.now > 2e9
    assert (site.loop.now, site.loop.state.to_dict()) == before
    assert site.store.reviews[-1].id == waiting


def test_past_logs_give_reviews_from_each_of_their_days():
    site = Site(blind())
    site.loop = Loop(Pipeline(blind()), site.store, daily_reviews=2)
    site.loop.is_in_past = True
    midnight = START // DAY * DAY
    for hour in range(9 * 24):
        start = midnight + hour * HOUR
        feed(site.loop.pipeline, wordy(f"hour{hour}.com", f"10.0.5.{hour}", start))
        site.loop.tick()
    assert not site.store.reviews
    site.loop.leave_past()
    assert {(review.evidence.last - midnight) // DAY for review in site.store.reviews} == set(range(9))
    assert {review.asked for review in site.store.reviews} == {site.loop.now}
