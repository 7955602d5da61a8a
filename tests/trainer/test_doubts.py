from exfilwatch.sensor import domains, names
from support import sites


def with_wrong_labels():
    """Every second harmless review is labelled exfil."""
    site, wrong = sites.missing_a_tunnel(), []
    answered = {label.subject for label in site.store.labels}
    for at, review in enumerate([one for one in site.store.reviews if one.id not in answered]):
        is_exfil = site.analyst.is_exfil(review.evidence)
        wrong += [review.id] * (not is_exfil and at % 2 == 0)
        site.label(review.id, "exfil" if is_exfil or review.id in wrong else "benign")
    return site, wrong


def test_wrong_exfil_labels_are_set_aside_and_named_and_the_real_miss_is_learned():
    site, wrong = with_wrong_labels()
    site.retrain()
    swapped = site.store.events[-1]
    assert swapped.kind == "model swapped" and all(subject in swapped.message for subject in wrong[:5])
    fitted = {site.store.labels[number - 1].subject for number in site.store.current_version().labels}
    assert wrong and not fitted & set(wrong)
    site.live(3)
    assert names.to_text(domains.domain_of(sites.day(3).attacks.name(0))) in site.domains_in_cases()
