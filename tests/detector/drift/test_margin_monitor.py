import numpy as np
import pytest

from exfilwatch.detector.drift.margin_monitor import STEP, WARM_UP, Monitor

DAY = 24  # steps


def readings(monitor, counts, channels=1000, learn=True):
    return [monitor.read(at * STEP, int(count), channels, learn) for at, count in enumerate(counts)]


def settled(count):
    monitor = Monitor()
    readings(monitor, [count] * 5 * DAY)
    return monitor


def test_there_is_no_band_while_warming_up():
    has_band = [reading.high is not None for reading in readings(Monitor(), [10] * 4 * DAY)]
    assert has_band.index(True) + 1 == WARM_UP / STEP


@pytest.mark.parametrize(("count", "is_outside"), [(100, False), (115, False), (160, True), (40, True)])
def test_the_test_is_two_sided(count, is_outside):
    assert readings(settled(100), [count])[0].is_outside == is_outside


def test_a_few_channels_raise_no_alarm_though_the_density_never_varied():
    assert [reading.is_outside for reading in readings(settled(0), [1, 3, 10])] == [False, False, True]


def test_a_weekly_rhythm_with_noise_raises_no_alarm():
    week = np.repeat([20, 20, 20, 20, 20, 16, 16], DAY)
    counts = np.tile(week, 8) + np.random.default_rng(0).integers(-3, 4, 8 * len(week))
    assert not any(reading.is_outside for reading in readings(Monitor(), counts))


def test_a_lasting_change_stays_outside_until_it_is_called_normal():
    monitor = settled(10)
    assert all(reading.is_outside for reading in readings(monitor, [60] * 20 * DAY))
    monitor.recalibrate(60, 1000)
    assert [reading.is_outside for reading in readings(monitor, [60, 10])] == [False, True]


def test_the_history_is_bounded():
    monitor = Monitor()
    readings(monitor, [10] * 365 * DAY)
    assert len(monitor.history) <= 14 * DAY
