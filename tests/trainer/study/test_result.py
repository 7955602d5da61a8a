from exfilwatch.trainer.study.result import DayResult, Happening, Run


def run_of(recalls, events=(), labels=()):
    days = [DayResult(day, recall, float(day < 3), 1000, 1, 0, 0) for day, recall in enumerate(recalls, 1)]
    happenings = [Happening(day, kind, "") for day, kind in events]
    return Run("ours", 0.01, 3, days, [], happenings, list(labels), drift_began=3.5)


def test_an_alarm_before_the_first_drifted_query_is_false_even_on_that_day():
    events = [(1.5, "drift confirmed"), (3.2, "alarm"), (3.3, "drift confirmed"), (4.1, "alarm")]
    summary = run_of([1, 1, 0, 0], events).summary()
    assert (summary["false_alarms"], summary["first_alarm_day"]) == (2, 4)


def test_no_label_sets_the_day_of_the_density_alarm():
    summary = run_of([1, 1, 0, 0], [(1.5, "drift confirmed"), (3.6, "drift confirmed")]).summary()
    assert (summary["first_alarm_day"], summary["first_density_alarm_day"]) == (3, None)
    assert (summary["false_alarms"], summary["false_density_alarms"]) == (1, 0)


def test_labels_count_from_the_drift_to_the_end_of_the_day_of_recovery():
    summary = run_of([1, 1, 0, 0.96, 0.5, 1], labels=[(3, 7), (4, 10), (5, 20)]).summary()
    assert (summary["recovered_day"], summary["labels"], summary["days_under_target"]) == (4, 10, 1)
    assert (summary["recall_before"], summary["recall_static"]) == (1, 0)
    assert (summary["recall_retrained"], summary["false_positive_rate"]) == (0.82, 0.001)


def test_no_recovery_is_reported_as_none():
    summary = run_of([1, 1, 0.2, 0.4], labels=[(4, 10)]).summary()
    assert (summary["recovered_day"], summary["first_alarm_day"], summary["labels"]) == (None, None, 10)
