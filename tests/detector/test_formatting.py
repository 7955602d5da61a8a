import pytest

from exfilwatch.detector.formatting import duration, percent


@pytest.mark.parametrize(
    ("share", "text"), [(0, "0%"), (1e-6, "<0.001%"), (0.01234, "1.2%"), (0.995, ">99%"), (1, "100%")]
)
def test_a_few_are_never_shown_as_none_nor_most_as_all(share, text):
    assert percent(share) == text


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(1, "1 second"), (119, "119 seconds"), (5400, "90 minutes"), (9000, "2.5 hours"), (172_800, "2 days")],
)
def test_a_duration_takes_the_largest_unit_of_which_there_are_two(seconds, text):
    assert duration(seconds) == text
