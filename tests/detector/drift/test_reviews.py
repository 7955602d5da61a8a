from itertools import combinations

import numpy as np
import pytest

from exfilwatch.detector.drift import reviews
from exfilwatch.detector.drift.likeness import looks
from exfilwatch.detector.drift.review import ReviewKind
from support import sites


@pytest.fixture(scope="module")
def site():
    site = sites.Site()
    site.live(1)
    site.live(2)
    return site


def test_a_tunnel_that_the_model_misses_is_among_the_first_three(site):
    chosen = reviews.choose(site.pipeline, 3, ())
    assert [site.analyst.is_exfil(review.evidence) for review in chosen].count(True) == 1


def test_the_budget_is_kept_and_some_of_it_is_random(site):
    chosen = reviews.choose(site.pipeline, 10, ())
    assert len(chosen) == 10
    assert {ReviewKind.INFORMATIVE, ReviewKind.RANDOM} <= {review.why for review in chosen}


def test_no_two_are_alike_or_share_a_domain_or_are_in_a_case(site):
    chosen = [review.evidence for review in reviews.choose(site.pipeline, 20, ())]
    for one, other in combinations(chosen, 2):
        assert one.domain != other.domain or one.domain is None
        assert np.abs(looks(one.features) - looks(other.features)).max() >= 1
    assert site.domains_in_cases()
    assert not site.domains_in_cases() & {evidence.domain for evidence in chosen}


def test_nothing_is_asked_twice(site):
    asked = {review.evidence.subject for review in reviews.choose(site.pipeline, 10, ())}
    later = {review.evidence.subject for review in reviews.choose(site.pipeline, 10, asked)}
    assert later and not later & asked


def test_the_first_review_is_the_tunnel_in_the_margin(site):
    [review] = reviews.choose(site.pipeline, 1, ())
    assert review.why is ReviewKind.MARGINAL
    assert site.analyst.is_exfil(review.evidence)


def test_a_miss_is_followed_up_by_its_lookalikes_on_other_hosts():
    site = sites.Site()
    site.live(2)
    site.live(3)
    [miss] = reviews.choose(site.pipeline, 1, ())
    later = reviews.around(site.pipeline, site.pipeline.evidence.find(miss.evidence), 4, ())
    alike = [review.evidence for review in later if review.why is ReviewKind.LOOKALIKE]
    assert site.analyst.is_exfil(alike[0])
    assert alike[0].client != miss.evidence.client
