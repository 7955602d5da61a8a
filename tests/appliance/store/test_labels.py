import pytest

from exfilwatch.appliance.store import audit, cases, labels, reviews
from exfilwatch.detector.drift.review import Review, ReviewKind
from exfilwatch.sensor.errors import InputError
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
