from exfilwatch.detector.drift.evictions import EVICTED
from exfilwatch.detector.drift.margin import candidates
from exfilwatch.detector.evidence.store import EvidenceStore
from support.sites import Site, wordy
from support.traffic import DAY, HOUR, START, feed, ordinary, starter


def fill(site, channels, start, ending, names=3):
    """Returns the serials of all channels that could be reviewed, after the loop's next hour."""
    clients = (f"10.1.{at // 250}.{at % 250}" for at in range(channels))
    sent = (wordy(f"shop{at}.{ending}", client, start, names) for at, client in enumerate(clients))
    feed(site.pipeline, sorted(query for channel in sent for query in channel))
    site.loop.tick()
    feed(site.pipeline, ordinary(start + HOUR))
    site.loop.tick()
    return set(candidates(site.pipeline.evidence, 0).serial.tolist())


def test_channels_that_make_room_for_others_are_counted():
    site = Site(starter(), daily_reviews=0)
    before = fill(site, EvidenceStore.slots // 2, START, "com")
    assert not site.pipeline.counts()[EVICTED]
    after = fill(site, EvidenceStore.slots // 2, START + 2 * HOUR, "net")
    assert before - after
    assert site.pipeline.counts()[EVICTED] == len(before - after)


def test_a_channel_that_starts_over_after_a_quiet_week_was_not_evicted():
    site = Site(starter(), daily_reviews=0)
    before = fill(site, 20, START, "com")
    feed(site.pipeline, *(ordinary(START + day * DAY, 50) for day in range(1, 9)))
    assert before
    assert before.isdisjoint(fill(site, 20, START + 8 * DAY + HOUR, "com", names=12))
    assert not site.pipeline.counts()[EVICTED]
