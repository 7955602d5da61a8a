from dataclasses import replace

import pytest

from exfilwatch.detector.drift import reviews
from exfilwatch.detector.drift.margin_monitor import Monitor
from exfilwatch.detector.drift.review import ReviewKind
from exfilwatch.sensor import domains, names
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.loop.learning.retraining import retrain
from support import sites, traffic


def tunnel_of(number):
    return names.to_text(domains.domain_of(sites.day(number).attacks.name(0)))


@pytest.fixture
def site():
    return sites.missing_a_tunnel()


def test_a_confirmed_miss_leads_to_a_model_that_catches_fresh_attackers(site):
    assert tunnel_of(2) not in site.domains_in_cases()
    site.answer()
    site.retrain()
    assert site.kinds() == ["drift confirmed", "model swapped"]
    version = site.store.current_version()
    assert (version.number, version.parent) == (2, 1)
    assert version.labels and version.figures["recall on held-out labels"][1] > 0.9
    site.live(4)
    assert {tunnel_of(2), tunnel_of(4)} <= site.domains_in_cases()


def test_scoring_goes_on_during_training_and_what_leaked_meanwhile_becomes_a_case(site):
    site.answer()
    job = site.loop.job()
    site.live(4)
    assert site.loop.standing()[0] == "training" and site.loop.job() is None
    assert tunnel_of(4) not in site.domains_in_cases()
    site.loop.finish(retrain(job, sites.loud_only()[1]))
    assert tunnel_of(4) in site.domains_in_cases()


def test_rollback_is_one_step_and_can_be_undone(site):
    with pytest.raises(InputError, match="first model"):
        site.loop.roll_back()
    site.answer()
    site.retrain()
    retrained = site.pipeline.model
    site.loop.roll_back()
    assert site.pipeline.model is sites.loud_only()[0]
    site.loop.roll_back(2)
    assert site.pipeline.model is retrained


def test_a_model_fitted_on_a_label_that_was_since_corrected_is_thrown_away(site):
    site.answer()
    job = site.loop.job()
    site.label(next(label.subject for label in site.store.labels if label.verdict == "exfil"), "benign")
    site.loop.finish(retrain(job, sites.loud_only()[1]))
    assert "a label was corrected" in site.store.events[-1].message
    assert site.store.current_version().number == 1


def test_a_corrected_label_is_unlearned(site):
    site.answer()
    site.retrain()
    mistaken = [label for label in site.store.labels if label.verdict == "exfil" and not label.of_case]
    for label in mistaken:
        site.label(label.subject, "benign")
    assert site.pipeline.model.forest.score(mistaken[0].evidence[0].features).max() < 0.5


def test_with_too_few_labels_it_says_how_many_and_waits():
    site = sites.Site()
    site.live(2)
    site.label(site.store.reviews[0].id, "unsure")
    site.label(site.store.reviews[-1].id, "benign")
    site.loop.request_retraining("an admin")
    assert site.loop.job() is None
    assert "4 more labels" in site.store.events[-1].message and "4 more labels" in site.loop.standing()[1]


def test_an_analyst_who_calls_every_tunnel_benign_gets_no_new_model():
    site = sites.Site()
    start = sites.day(1).midnight
    loud = [traffic.tunnel(f"tunnel{n}.com", client=f"10.7.0.{n}", start=start + 3600 * n) for n in range(6)]
    site.live(1, extra=map(traffic.batch_of, loud))
    site.analyst.calls_tunnels_benign = True
    site.answer()
    site.retrain()
    assert site.kinds() == ["drift confirmed", "model rejected"]
    site.live(2, extra=[traffic.batch_of(traffic.tunnel("fresh.com", start=start + 100_000))])
    assert "fresh.com" in site.domains_in_cases()


def test_a_failed_training_keeps_the_model_and_says_that_it_has_stopped(site):
    site.answer()
    while site.loop.job():
        site.loop.fail("out of memory")
    assert site.kinds().count("training failed") == 3
    assert site.pipeline.model is sites.loud_only()[0]
    assert "has stopped, since it failed 3 times (out of memory)" in site.loop.standing()[1]
    site.loop.request_retraining("an admin")
    assert site.loop.job()


def test_unanswered_reviews_do_not_pile_up():
    site = sites.Site()
    for number in range(3, 7):
        site.live(number, attacked=False)
    assert len(site.store.reviews) == 10


def test_a_tunnel_that_passed_while_nobody_answered_is_still_asked_about():
    site = sites.Site()
    for number in (2, 3, 4):
        site.live(number, attacked=number == 2)
    site.answer()
    assert tunnel_of(2) not in site.domains_in_cases()
    site.live(5, attacked=False)
    site.answer()
    assert tunnel_of(2) in site.domains_in_cases()


def alarmed(is_sound=True, daily_reviews=10, site=None):
    """A site whose reference says that a third of its channels are always in the margin."""
    site = site or sites.Site(daily_reviews=daily_reviews)
    site.live(3, attacked=False)
    site.loop.state.monitor = Monitor(1e6, [(8e5, 0.33)] * 48)
    site.loop.input_is_sound = is_sound
    site.live(4, attacked=False)
    return site


def test_an_alarm_asks_for_more_reviews_and_harmless_labels_dismiss_it():
    site = alarmed()
    assert site.loop.standing()[0] == "alarm" and len(site.store.reviews) > 10
    site.answer()
    site.live(5, attacked=False)
    assert site.kinds() == ["alarm", "alarm dismissed"] and site.loop.job() is None


def test_each_label_on_the_alarms_reviews_counts_down_by_one():
    site = alarmed()
    asked = list(site.loop.state.alarm.reviews)
    for left, review_id in zip(range(len(asked), 0, -1), asked, strict=True):
        assert f"; {left} more label" in site.loop.standing()[1]
        site.label(review_id, "benign")
    assert site.kinds() == ["alarm", "alarm dismissed"]
    assert "inside its band" not in site.loop.standing()[1]


def test_taking_back_the_label_that_dismissed_an_alarm_brings_back_the_alarm_and_the_band():
    site = alarmed()
    *others, last = site.loop.state.alarm.reviews
    for review_id in others:
        site.label(review_id, "benign")
    before = site.loop.standing(), site.loop.state.to_dict()["monitor"]
    site.label(last, "benign")
    site.label(last, "withdrawn")
    assert (site.loop.standing(), site.loop.state.to_dict()["monitor"]) == before


def test_an_alarm_is_not_dismissed_on_old_reviews_while_newcomers_are_in_the_margin(monkeypatch):
    site = alarmed()
    site.review("newcomer.com")
    newcomer = replace(site.store.reviews.pop(), why=ReviewKind.MARGINAL)
    monkeypatch.setattr(
        reviews, "choose", lambda _, count, asked, *__: [newcomer][: "newcomer.com" not in asked]
    )
    old = list(site.loop.state.alarm.reviews)
    site.live(5, attacked=False)
    for review_id in old:
        site.label(review_id, "benign")
    assert site.kinds() == ["alarm"]
    assert site.loop.state.alarm.reviews == [*old, newcomer.id]


def test_an_alarm_asks_for_reviews_where_none_are_asked_daily():
    site = alarmed(daily_reviews=0)
    assert len(site.store.reviews) >= 5


def test_a_request_with_no_labels_silences_no_alarm_and_can_be_cancelled():
    site = sites.Site()
    site.loop.request_retraining("an admin")
    assert site.loop.standing() == ("drift", "an admin asked for retraining; 5 more labels before retraining")
    alarmed(site=site)
    assert site.loop.phase == "alarm"
    site.loop.cancel_request()
    with pytest.raises(InputError, match="no request"):
        site.loop.cancel_request()


def test_broken_input_raises_no_alarm():
    assert alarmed(is_sound=False).kinds() == []


def test_a_restart_neither_forgets_a_drift_nor_acts_on_a_label_again(site):
    site.answer()
    site.restart()
    site.retrain()
    assert site.kinds() == ["drift confirmed", "model swapped"]


def rotating(number, client):
    """Six short names to each of eight domains, which the loud-only model doesn't flag."""
    zones = [f"day{number}zone{at}.com" for at in range(8)]
    start = sites.day(number).midnight + 40_000
    return traffic.batch_of(traffic.tunnel(*zones, count=48, length=20, client=client, start=start, gap=30))


def test_a_missed_rotation_is_asked_about_and_becomes_one_case():
    site = sites.Site()
    site.live(3, attacked=False, extra=[rotating(3, "10.7.0.1")])
    site.answer()
    assert not site.domains_in_cases()
    site.live(4, attacked=False, extra=[rotating(4, "10.7.0.2")])
    site.answer()
    assert [review.why for review in site.store.reviews].count(ReviewKind.SAME_HOST) == 4
    site.answer()
    site.retrain()
    found = [(case.clients, len(case.domains)) for case in site.pipeline.cases.all()]
    assert (["10.7.0.2"], 8) in found
    assert [domains for clients, domains in found if clients == ["10.7.0.1"]] == [8]
