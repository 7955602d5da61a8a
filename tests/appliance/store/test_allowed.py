import pytest

from exfilwatch.appliance.store import allowed
from exfilwatch.sensor.errors import InputError


@pytest.mark.parametrize("entry", ["com", "*.CO.uk."])
def test_a_public_suffix_is_refused(connection, entry):
    with pytest.raises(InputError, match="is a public suffix"):
        allowed.add(connection, entry, "", "one")
    assert not allowed.added(connection)


@pytest.mark.parametrize("entry", ["corp", "ip6.arpa", "cloudfront.net", "example.co.uk", "com 10.0.0.7"])
def test_a_zone_with_one_owner_or_for_some_clients_is_taken(connection, entry):
    allowed.add(connection, entry, "", "one")
    assert len(allowed.added(connection)) == 1
