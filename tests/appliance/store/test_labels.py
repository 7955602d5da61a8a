from dataclasses import replace

import pytest

from exfilwatch.appliance.store import audit, cases, doubts, events, labels, models, queue, reviews, verdicts
from exfilwatch.detector.cases.case import CaseEvent, Notice
from exfilwatch.detector.drift.review import Review, ReviewKind
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.loop.ports import Version
from support.stored import START, case_and_evidence


@pytest.fixture
def case_id(connection):
    return cases.save(connection, *case_and_evidence()).id


def test_a_label_keeps_the_evidence_of_its_time(connection, case_id):
    labels.add(connection, case_id, "exfil", "one")
    case, evidence = case_and_evidence()
    cases.save(connection, case, evidence[:1])
    (label,) = labels.after(connection, 0)
    assert len(label.evidence) == 2
    assert cases.get(connection, case_id).verdict == "exfil"
    assert audit.latest(connection, 1)[0][2:] == ("one", "label", f"{label.id}: exfil for {case_id}")


def test_no_analyst_silently_overwrites_another(connection, case_id):
    first = labels.add(connection, case_id, "exfil", "one")
    with pytest.raises(labels.Conflict, match="one has labelled"):
        labels.add(connection, case_id, "benign", "two")
    second = labels.add(connection, case_id, "benign", "two", replaces=first)
    with pytest.raises(labels.Conflict, match="two has labelled"):
        labels.add(connection, case_id, "unsure", "one", replaces=first)
    labels.add(connection, case_id, "withdrawn", "two", replaces=second)
    history = labels.history(connection, case_id)
    assert len(history) == 3
    assert not labels.in_force(history)
    assert not cases.get(connection, case_id).verdict


def test_a_narrowed_label_covers_only_its_part(connection, case_id):
    labels.add(connection, case_id, "benign", "one", zone="B.leak.com.")
    assert [one.client for one in labels.after(connection, 0)[0].covered()] == ["10.0.0.2"]
    assert cases.get(connection, case_id).verdict is None


def listed(connection, view):
    return [item.id for item in queue.find(connection, view, cases.Filter(), 10)]


@pytest.mark.parametrize(
    "parts",
    [
        ({"clients": ["10.0.0.1"]}, {"clients": ["10.0.0.2"]}),
        ({"zone": "a.leak.com"}, {"zone": "b.leak.com"}),
    ],
)
def test_parts_that_cover_a_case_give_it_a_verdict_until_another_client_joins(connection, case_id, parts):
    labels.add(connection, case_id, "benign", "one", **parts[0])
    assert listed(connection, "todo") == [case_id]
    labels.add(connection, case_id, "exfil", "one", **parts[1])
    assert listed(connection, "todo") == []
    assert listed(connection, "exfil") == [case_id]
    case, evidence = case_and_evidence()
    verdicts.follow(connection, cases.save(connection, replace(case, clients=["10.0.0.3"]), evidence))
    assert listed(connection, "todo") == ([case_id] if "clients" in parts[0] else [])


def test_exfil_on_a_part_wins_over_benign_on_the_whole(connection, case_id):
    part = labels.add(connection, case_id, "exfil", "one", clients=["10.0.0.1"])
    whole = labels.add(connection, case_id, "benign", "two")
    assert [other.id for other in labels.contradicting(connection, whole)] == [part]
    assert listed(connection, "exfil") == [case_id]


def test_an_undo_puts_back_the_earlier_label_with_its_author(connection, case_id):
    first = labels.add(connection, case_id, "exfil", "one")
    before = labels.in_force(labels.history(connection, case_id))
    second = labels.add(connection, case_id, "benign", "two", replaces=first)
    with pytest.raises(InputError, match="only they can undo"):
        labels.undo(connection, second, "one")
    with pytest.raises(labels.Conflict, match="two has changed"):
        labels.undo(connection, first, "one")
    labels.undo(connection, second, "two")
    assert labels.in_force(labels.history(connection, case_id)) == before
    with pytest.raises(labels.Conflict, match="one has labelled"):
        labels.add(connection, case_id, "benign", "two")
    labels.undo(connection, first, "one")
    assert listed(connection, "todo") == [case_id]


def test_a_benign_case_that_grows_is_back_in_to_do_until_it_is_labelled_again(connection, case_id):
    first = labels.add(connection, case_id, "benign", "one")
    events.add_notice(connection, Notice(CaseEvent.GREW, START, case_and_evidence()[0]))
    assert listed(connection, "todo") == [case_id]
    second = labels.add(connection, case_id, "benign", "one", replaces=first)
    assert listed(connection, "todo") == []
    labels.undo(connection, second, "one")
    assert listed(connection, "todo") == [case_id]


def test_a_doubted_label_is_in_to_do_until_it_is_given_again(connection, case_id):
    first = labels.add(connection, case_id, "benign", "one")
    models.add(connection, Version(1, None, 0, "tried", doubted=[first]), None)
    assert listed(connection, "todo") == [case_id]
    assert listed(connection, "doubted") == [case_id]
    assert queue.waiting(connection) == (1, 0)
    labels.add(connection, case_id, "benign", "two", replaces=first)
    assert not doubts.waiting(connection)
    assert listed(connection, "todo") == []


@pytest.mark.parametrize(
    ("verdict", "more", "message"),
    [
        ("bad", {}, "is no verdict"),
        ("withdrawn", {}, "no label .* to withdraw"),
        (
            "benign",
            {"clients": ["10.0.0.1"], "zone": "b.leak.com"},
            "no query from 10.0.0.1 under b.leak.com",
        ),
        ("benign", {"zone": "other.com"}, "no query under other.com"),
        ("benign", {"comment": "x" * 5000}, "at most 4,000"),
    ],
)
def test_refusals(connection, case_id, verdict, more, message):
    with pytest.raises(InputError, match=message):
        labels.add(connection, case_id, verdict, "one", **more)
    assert not labels.after(connection, 0)


def test_a_review_waits_until_it_is_labelled(connection):
    review = Review.of(case_and_evidence()[1][0], START, ReviewKind.RANDOM)
    reviews.add(connection, [review, review])
    assert [one.id for one in reviews.waiting(connection)] == [review.id]
    labels.add(connection, review.id, "benign", "one")
    assert not reviews.waiting(connection)
