"""The release's store, after its migration."""

import json
from collections import Counter

import numpy as np

from exfilwatch.appliance.store import allowed, cases, events, labels, reviews
from exfilwatch.appliance.store.loop_store import LoopStore
from exfilwatch.detector.cases.case import Origin
from exfilwatch.detector.drift.review import ReviewKind
from exfilwatch.sensor.features.registry import FEATURES
from exfilwatch.trainer.loop.learning.lessons import lessons_from
from support.commands import run

ALL = 10_000  # rows: more than any table of the fixture has


def described(evidence):
    """As `make.described` records it."""
    channels = [channel.to_dict() for channel in evidence]
    return [one | {"samples": len(one["samples"]), "last_sample": one["samples"][-1]} for one in channels]


def test_cases_keep_their_fields_and_gain_their_origins(connection, expected, assert_holds):
    found = {stored.case.id: stored.case for stored in cases.find(connection, cases.Filter())}
    recorded = {one["case"]["id"]: one["case"] for one in expected["store"]["cases"]}
    assert found.keys() == recorded.keys()
    assert_holds(found, recorded)
    assert all(isinstance(case.origin, Origin) for case in found.values())
    origins = {case.origin for case in found.values()}
    assert origins == {"scores", "rescored", "label", "not-dns", "random-domains"}
    assert {case.state for case in found.values()} == {"open", "closed", "merged"}


def test_cases_keep_their_evidence_and_timelines(connection, expected, assert_holds):
    for one in expected["store"]["cases"]:
        assert_holds(described(cases.evidence(connection, one["case"]["id"])), one["evidence"])
        assert_holds(cases.timeline(connection, one["case"]["id"]), one["timeline"])


def test_the_shell_prints_the_same_cases(released, database, expected, assert_holds):
    done = run("cases", "--json", "--state", released / "state")
    assert done.returncode == 0, done.stderr
    printed = {case["id"]: case for case in map(json.loads, done.stdout.splitlines())}
    assert_holds(printed, {one["case"]["id"]: one["printed"] for one in expected["store"]["cases"]})


def test_reviews_keep_their_evidence_and_verdicts_and_gain_their_kinds(connection, expected, assert_holds):
    recorded = expected["store"]["reviews"]
    assert [review.id for review in reviews.latest(connection, ALL)] == [one["id"] for one in recorded]
    for one in recorded:
        stored = reviews.get(connection, one["id"])
        assert stored.review.why is ReviewKind(one["kind"])
        assert stored.review.asked == one["asked"]
        assert stored.verdict == one["verdict"]
        assert_holds(described([stored.review.evidence]), one["evidence"])


def test_the_same_reviews_wait(connection, expected):
    waiting = {review.id for review in reviews.waiting(connection)}
    assert waiting == set(expected["store"]["waiting_reviews"])


def test_every_kind_of_label_keeps_its_scope_and_evidence(connection, expected, assert_holds):
    given = labels.after(connection, 0)
    found = [vars(label) | {"evidence": described(label.evidence)} for label in given]
    assert_holds(found, expected["store"]["labels"])
    assert {label.verdict for label in given} == {"exfil", "benign", "unsure", "withdrawn"}


def test_labels_give_retraining_the_same_rows(connection, current_model, expected):
    in_force = {label.scope: label for label in labels.after(connection, 0)}
    decided = [label for label in in_force.values() if label.verdict in ("exfil", "benign")]
    rows = Counter()
    for lesson in lessons_from(decided, current_model):
        rows[str(lesson.label)] += len(lesson.evidence.samples)
        assert lesson.evidence.features.shape[1] == len(FEATURES)
        assert np.isfinite(lesson.evidence.features).all()
    assert rows == expected["store"]["training_rows"]


def test_events_keep_their_cases(connection, expected, assert_holds):
    assert_holds(events.after(connection, 0, ALL), expected["store"]["events"])


def test_the_allow_list_keeps_its_entry(connection, expected, assert_holds):
    assert_holds(allowed.added(connection), expected["store"]["allowed"])


def test_the_loop_knows_which_labels_it_has_acted_on(database, expected, assert_holds):
    recorded = {name: expected["store"]["loop"][name] for name in ("seen", "tried", "step", "review_day")}
    assert_holds(LoopStore(database).saved_state(), recorded)


def test_the_monitor_learns_its_band_again_since_density_had_another_meaning(database, expected):
    monitor = LoopStore(database).saved_state().monitor
    assert expected["store"]["loop"]["monitor"]["history"]
    assert (monitor.watched, monitor.history) == (86_400, [])
