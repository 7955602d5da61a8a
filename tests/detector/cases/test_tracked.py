import pytest

from exfilwatch.detector.pipeline import Pipeline
from support.traffic import feed, starter, tunnel


@pytest.mark.parametrize("size", [7, 2000])
def test_each_rise_in_severity_is_told_at_once_wherever_batches_are_cut(size):
    queries = tunnel("leak.com", count=2000)
    notices = feed(Pipeline(starter()), *(queries[at : at + size] for at in range(0, len(queries), size)))
    high, critical = [notice.case for notice in notices if notice.kind == "rose in severity"]
    assert notices[0].case.severity == "medium"
    assert high.severity == "high"
    assert 1000 <= high.bytes < 1100
    assert critical.severity == "critical"
    assert 100_000 <= critical.bytes < 100_100
