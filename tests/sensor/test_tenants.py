import pytest

from exfilwatch.sensor import names
from exfilwatch.sensor.tenants import is_shared_suffix, tenant_of


@pytest.mark.parametrize(
    ("name", "tenant"),
    [
        ("data.t.Bad.duckdns.org", "bad.duckdns.org"),
        ("evil.eu.org", "evil.eu.org"),
        ("a.shop.com.ru", "shop.com.ru"),
        ("duckdns.org", None),
        ("a.example.co.uk", None),
        ("printer.lan", None),
    ],
)
def test_a_name_under_a_shared_suffix_has_a_tenant(name, tenant):
    found = tenant_of(names.from_text(name))
    assert (found and names.to_text(found)) == tenant


def test_a_registrys_suffix_is_not_a_shared_one():
    zones = ["workers.dev", "co.uk", "com", "example.com", "bad.duckdns.org"]
    assert [zone for zone in zones if is_shared_suffix(names.from_text(zone))] == ["workers.dev"]
