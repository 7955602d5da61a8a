from exfilwatch.appliance.service.jobs.schedule import Schedule
from support.service import ManualClock


def runs_of(every, steps, first_in=0, moved_to=None):
    """The times at which a job runs, as the clock takes these steps."""
    clock = ManualClock()
    start = clock.now
    schedule = Schedule(clock)
    times = []

    def job():
        times.append(clock.now - start)
        if moved_to is not None:
            schedule.run_in(job, moved_to)

    schedule.add(job, every, first_in)
    for seconds in steps:
        clock.now += seconds
        schedule.run_due()
    return times


def test_a_job_runs_once_in_each_period():
    assert runs_of(2, [0, 1, 1, 1, 1]) == [0, 2, 4]


def test_a_job_can_wait_for_its_first_run():
    assert runs_of(2, [0, 1, 1, 1], first_in=3) == [3]


def test_missed_periods_are_not_made_up_for():
    assert runs_of(2, [0, 100, 0, 1, 1]) == [0, 100, 102]


def test_a_job_can_move_its_own_next_run():
    assert runs_of(100, [0, 1, 1], moved_to=0) == [0, 1, 2]
