import pytest

from exfilwatch.appliance.fleet.hub.report_input import sites_in
from exfilwatch.appliance.service.sources import Bookmark


@pytest.mark.parametrize(
    "saved", [{"sites": ["paris", "oslo"]}, {"votes": {"paris": [7, 3], "oslo": [1, 1]}}]
)
def test_sites_are_read_from_todays_bookmark_and_from_the_first_releases(saved):
    assert sites_in(Bookmark({"places": []} | saved, 0)) == ["paris", "oslo"]
