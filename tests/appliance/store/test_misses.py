from dataclasses import replace

import pytest

from exfilwatch.appliance.store import cases, labels, misses, queue, reviews, verdicts
from exfilwatch.detector.cases.case import Origin
from exfilwatch.detector.drift.review import Review, ReviewKind
from support.stored import START, case_and_evidence


@pytest.fixture
def review_id(connection):
    review = Review.of(case_and_evidence()[1][0], START, ReviewKind.RANDOM)
    reviews.add(connection, [review])
    return review.id


def record(connection, origin=Origin.SCORES):
    case, evidence = case_and_evidence()
    stored = cases.save(connection, replace(case, origin=origin), evidence)
    verdicts.follow(connection, stored)
    return stored


def waiting(connection):
    return {item.id for item in queue.find(connection, "todo", cases.Filter(), 10)}


def test_the_case_is_retracted_when_its_review_is_no_longer_exfil(connection, review_id):
    label = labels.add(connection, review_id, "exfil", "one")
    case = record(connection, Origin.LABEL)
    assert not waiting(connection)
    assert len(labels.after(connection, 0)) == 1
    assert misses.reviews_of(connection, case) == [review_id]
    assert misses.cases_of(connection, review_id) == [case]
    labels.add(connection, review_id, "withdrawn", "one", replaces=label)
    assert waiting(connection) == {review_id}
    assert not cases.find(connection, cases.Filter())
    labels.add(connection, review_id, "exfil", "one")
    assert not waiting(connection)
    assert cases.find(connection, cases.Filter()) == [(case, "exfil")]


def test_a_case_of_two_reviews_stands_when_one_was_a_mistake(connection, review_id):
    other = Review.of(case_and_evidence()[1][1], START, ReviewKind.RANDOM)
    reviews.add(connection, [other])
    labels.add(connection, review_id, "exfil", "one")
    mistake = labels.add(connection, other.id, "exfil", "one")
    case = record(connection, Origin.LABEL)
    labels.add(connection, other.id, "benign", "one", replaces=mistake)
    assert cases.get(connection, case.id) == (case, "exfil")
    assert misses.reviews_of(connection, case) == [review_id]


def test_a_reviews_exfil_label_wins_over_the_cases_benign_one_while_it_stands(connection, review_id):
    missed = labels.add(connection, review_id, "exfil", "one")
    case = record(connection, Origin.LABEL)
    own = labels.add(connection, case.id, "benign", "two")
    record(connection, Origin.LABEL)
    assert [(one.id, one.who) for one in labels.contradicting(connection, own)] == [(missed, "one")]
    assert cases.get(connection, case.id).verdict == "exfil"
    labels.undo(connection, missed, "one")
    assert cases.get(connection, case.id).verdict == "benign"


def test_a_case_that_the_model_opened_is_still_asked_about(connection, review_id):
    case = record(connection)
    labels.add(connection, review_id, "exfil", "one")
    assert waiting(connection) == {case.id}
