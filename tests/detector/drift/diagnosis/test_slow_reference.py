from dataclasses import replace

import numpy as np

from exfilwatch.datasets.scenarios.shifts import two_days
from exfilwatch.detector.drift.diagnosis import slow_reference
from exfilwatch.detector.drift.diagnosis.compare import diagnose_slowly
from exfilwatch.detector.drift.diagnosis.findings import how_moved
from exfilwatch.detector.drift.diagnosis.shifts import numeric
from exfilwatch.detector.drift.diagnosis.window import Window
from exfilwatch.detector.thresholds import DAY
from support.windows import network, unlabelled, window


def day(number):
    made = Window(history=1000 * number)
    made.queries = 1000
    made.start = number * DAY + 10
    made.end = (number + 1) * DAY - 10
    return made


def test_the_slow_reference_is_one_to_two_weeks_old_once_there_is_one():
    earlier = []
    ages = []
    for number in range(40):
        earlier = slow_reference.kept(earlier, day(number))
        slow = slow_reference.chosen(earlier, day(number - 1))
        ages.append(slow and number - slow.start // DAY)
        assert len(earlier) <= 2
    assert ages[:4] == [None, None, None, 2]
    assert set(ages[8:]) == set(range(7, 14))


def test_a_change_that_came_days_ago_is_still_found():
    before, after = (unlabelled(one.batch) for one in two_days("covariate", network()))
    slow = window(before)
    yesterday, today = (window(replace(after, ts=after.ts + days * DAY)) for days in (5, 6))
    assert diagnose_slowly(None, yesterday, today).kind is None
    found = diagnose_slowly(slow, yesterday, today)
    assert (found.kind, found.is_slow) == ("covariate", True)
    assert "This is against 7 days earlier" in found.sentence


def test_a_move_too_fine_to_read_is_no_move():
    shift = numeric("own_share", np.full(500, 2e-7), np.full(500, 9e-7), (500, 500), 0)
    assert (shift.effect, shift.bins) == (0, ["≤0"])


def test_a_move_that_leaves_the_median_is_told_by_the_part_that_moved():
    after = np.repeat([0.0, 0.5], [300, 200])
    shift = numeric("digit_share", np.zeros(500), after, (500, 500), 0)
    assert how_moved(shift) == "above 0 in 40% of channels, from 0%"
