import json
from dataclasses import asdict

import numpy as np
import pytest

from exfilwatch.detector.drift.margin_monitor import STEP, WARM_UP, Census, Monitor, census
from exfilwatch.detector.pipeline import Pipeline
from support import sites
from support.traffic import starter

DAY = 24  # steps
BITS = 1e6


def readings(monitor, densities, bits=BITS):
    return [monitor.read(at * STEP, Census(one * bits, bits, 1000)) for at, one in enumerate(densities)]


def settled(density, days=5):
    monitor = Monitor()
    readings(monitor, [density] * days * DAY)
    return monitor


def test_there_is_no_band_while_warming_up():
    has_band = [reading.high is not None for reading in readings(Monitor(), [0.01] * 4 * DAY)]
    assert has_band.index(True) + 1 == WARM_UP / STEP


@pytest.mark.parametrize(("density", "is_outside"), [(0.2, False), (0.23, False), (0.32, True), (0.05, True)])
def test_the_test_is_two_sided(density, is_outside):
    assert readings(settled(0.2), [density])[0].is_outside == is_outside


def test_one_talkative_channel_on_a_small_site_raises_no_alarm_though_the_density_never_varied():
    found = readings(settled(0), [0.05, 0.2, 0.6], bits=50_000)
    assert [reading.is_outside for reading in found] == [False, False, True]


def test_a_weekly_rhythm_with_noise_raises_no_alarm():
    week = np.repeat([0.2, 0.2, 0.2, 0.2, 0.2, 0.16, 0.16], DAY)
    densities = np.tile(week, 8) + np.random.default_rng(0).uniform(-0.03, 0.03, 8 * len(week))
    assert not any(reading.is_outside for reading in readings(Monitor(), densities))


def test_a_lasting_change_stays_outside_until_it_is_called_normal():
    monitor = settled(0.02, days=30)
    assert all(reading.is_outside for reading in readings(monitor, [0.3] * 20 * DAY))
    monitor.recalibrate(Census(0.3 * BITS, BITS, 1000))
    assert [reading.is_outside for reading in readings(monitor, [0.3, 0.5])] == [False, True]


def test_the_end_of_a_peak_that_was_called_normal_is_no_drift():
    monitor = settled(0.2)
    monitor.recalibrate(Census(0.4 * BITS, BITS, 1000))
    found = readings(monitor, [0.4] * 4 * DAY + [0.2, 0.02])
    assert [reading.is_outside for reading in found[-2:]] == [False, True]


def test_a_rise_that_carries_the_recent_reference_along_is_noticed_by_the_slow_one():
    rise = np.linspace(0.02, 0.17, 30 * DAY)
    assert any(reading.is_outside for reading in readings(settled(0.02, days=30), rise))
    forgetful = settled(0.02, days=30)
    for density in rise:
        forgetful.slow_history.clear()
        assert not readings(forgetful, [density])[0].is_outside


def test_the_history_is_bounded():
    monitor = settled(0.01, days=120)
    assert len(monitor.history) <= 14 * DAY
    assert len(monitor.slow_history) <= 14 * DAY


def test_a_stored_monitor_goes_on_as_it_would_have():
    monitor = settled(0.1, days=20)
    restored = Monitor.from_dict(json.loads(json.dumps(asdict(monitor))))
    assert readings(restored, [0.1, 0.3]) == readings(monitor, [0.1, 0.3])


def test_before_any_traffic_the_margin_is_empty():
    assert census(Pipeline(starter())) == (0, 0, 0)


def test_a_tunnel_that_the_forest_is_sure_is_benign_fills_the_margin():
    site = sites.Site()
    site.live(1)
    assert census(site.pipeline).density < 0.05
    site.live(2)
    assert census(site.pipeline).density > 0.1
