import random

import numpy as np
import pytest

from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Query
from exfilwatch.sensor.features import registry as c
from exfilwatch.trainer.loop.labels import Label
from exfilwatch.trainer.loop.learning.doubt import doubted
from exfilwatch.trainer.loop.learning.gate import Recent
from exfilwatch.trainer.loop.learning.lessons import kinds_of, lessons_from
from support import sites
from support.traffic import START, feed, tunnel

WORDS = ("red", "old", "oak", "sun", "tea", "fog", "map", "ink", "bay", "elm", "gum", "owl")


def hidden(number, count):
    rng = random.Random(number)
    names = (f"{''.join(rng.choices(WORDS, k=7))}.hidden{number}.com" for _ in range(count))
    return [Query(START + 100 * at, f"10.0.0.{number}", name) for at, name in enumerate(names)]


def evidence_of(*channels):
    pipeline = Pipeline(sites.loud_only()[0])
    feed(pipeline, [], *channels)
    found = map(pipeline.evidence.get, pipeline.evidence.channels().slot.tolist())
    return sorted(found, key=lambda evidence: evidence.domain)


def labels_of(verdicts, channels):
    pairs = enumerate(zip(verdicts, channels, strict=False), 1)
    return [Label(at, f"r{at}", False, verdict, "test", 0, (one,)) for at, (verdict, one) in pairs]


def doubts(verdicts, count=200, unlabelled=(), trusted=()):
    """About channels that all look alike, of `count` names each. `unlabelled` has the others' counts."""
    model = sites.loud_only()[0]
    channels = evidence_of(*(hidden(number, count) for number in range(len(verdicts))))
    others = evidence_of(*(hidden(number, names) for number, names in enumerate(unlabelled, 100)))
    return doubted(lessons_from(labels_of(verdicts, channels), model), model, Recent(others), trusted)


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (["exfil"], set()),
        (["exfil", "benign"], {2}),
        (["exfil", "exfil", "benign"], {3}),
        (["exfil", "benign", "benign"], {1}),
        (["benign", "benign"], set()),
    ],
)
def test_labels_of_channels_that_look_alike_vote_and_exfil_wins_a_tie(verdicts, expected):
    assert doubts(verdicts) == expected


def test_benign_labels_further_off_do_not_bear_out_one_on_a_tunnels_lookalike():
    model = sites.loud_only()[0]
    channels = evidence_of(*(hidden(number, 200) for number in range(5)))
    for further_off in channels[2:]:
        further_off.samples["features"][:, c.OWN_SHARE] = 0.5
    lessons = lessons_from(labels_of(["exfil", *["benign"] * 4], channels), model)
    assert doubted(lessons, model, Recent([]), ()) == {2}


def test_a_miss_that_sent_little_needs_four_labels_or_a_second_look():
    assert doubts(["exfil"] * 3, count=12) == {1, 2, 3}
    assert doubts(["exfil"] * 4, count=12) == set()
    assert doubts(["exfil"], count=12, trusted={1}) == set()


def test_a_miss_that_looks_like_many_of_the_sites_domains_is_doubted():
    assert doubts(["exfil"], unlabelled=[12] * 5) == set()
    assert doubts(["exfil"], unlabelled=[12] * 12) == {1}


def test_a_miss_is_not_doubted_for_the_other_hosts_and_domains_of_its_campaign():
    assert doubts(["exfil"], unlabelled=[200] * 30) == set()


def test_no_labels_give_no_doubts():
    assert doubted([], sites.loud_only()[0], Recent([]), ()) == set()


def test_unlike_misses_are_different_kinds():
    channels = evidence_of(hidden(1, 50), hidden(2, 50), tunnel("loud.com"))
    lessons = lessons_from(labels_of(["exfil"] * 3, channels), sites.loud_only()[0])
    assert sorted(sorted(one.label for one in kind) for kind in kinds_of(lessons)) == [[1, 2], [3]]


def test_lessons_that_are_read_together_are_as_when_read_alone():
    model = sites.loud_only()[0]
    labels = labels_of(["exfil"] * 3, evidence_of(hidden(1, 5), hidden(2, 50), tunnel("loud.com")))
    together = {one.label: one.evidence.features for one in lessons_from(labels, model)}
    for label in labels:
        [alone] = lessons_from([label], model)
        np.testing.assert_array_equal(together[label.id], alone.evidence.features)


def test_history_that_an_old_label_lacks_is_estimated():
    newest = [c.DATA_NAMES, c.DATA_BITS, c.SHARED_NAMES, c.DOMAIN_AGE]
    [evidence] = evidence_of(tunnel("loud.com"))
    stored = evidence.to_dict()
    for sample in stored["samples"]:
        for column in newest:
            del sample["features"][c.FEATURES[column]]
    old = Evidence.from_dict(stored)
    [lesson] = lessons_from(labels_of(["exfil"], [old]), sites.loud_only()[0])
    np.testing.assert_allclose(lesson.evidence.features[:, newest], evidence.features[:, newest], rtol=0.1)
    assert not old.features[:, newest].any()
