from importlib.resources import files

import pytest
from publicsuffixlist import PublicSuffixList

from exfilwatch.sensor import names
from exfilwatch.sensor.domains import domain_of
from exfilwatch.sensor.tenants import is_shared_suffix, tenant_of

NIBBLES = ".".join("0123456789abcdef" * 2)


def domain(text):
    found = domain_of(names.from_text(text))
    return found and names.to_text(found)


def test_every_rule_gives_the_domain_that_the_list_does_by_its_icann_section_or_else_the_tenants_zone():
    reference = PublicSuffixList(only_icann=True)
    lines = files("publicsuffixlist").joinpath("public_suffix_list.dat").read_text("utf-8").splitlines()
    rules = [line.lstrip("!*.") for line in lines if line and not line.startswith("//")]
    assert len(rules) > 5000
    for rule in rules:
        zone = ".".join(
            part if part.isascii() else "xn--" + part.encode("punycode").decode() for part in rule.split(".")
        )
        for name in (zone, f"shop.{zone}", f"a.b.shop.{zone}"):
            tenant = tenant_of(names.from_text(name))
            is_below_tenant = tenant and names.to_text(tenant) != name
            if is_below_tenant and tenant[0] > max(15, len(name) - len(names.to_text(tenant))):
                is_below_tenant = False  # the tenant's own label may be the data
            expected = names.to_text(tenant) if is_below_tenant else reference.privatesuffix(name)
            # A name that is itself a shared suffix has no tenant, and stays with its host.
            is_suffix = is_shared_suffix(names.from_text(name))
            assert domain(name) == (reference.privatesuffix(name) if is_suffix else expected), name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("D1.CloudFront.NET", "cloudfront.net"),
        ("data.t.Bad.duckdns.org", "bad.duckdns.org"),
        ("www.mzxw6ytb3tkqmzxw6ytb3tkq.duckdns.org", "duckdns.org"),
        (r"a.b\.c.com", r"b\.c.com"),
        ("host.corp.lan", "corp.lan"),
        (".", None),
        ("printer", None),
        ("printer.lan", None),
        ("dnscat.3fa8010c5e77d1b2a90e4f", None),
        ("3fa8010c5e77d1b2a90e4f3fa8010c5e77.com", None),
        ("averylongbrandnamethatgoesonandonandon.com", "averylongbrandnamethatgoesonandonandon.com"),
        ("4.3.2.10.in-addr.arpa", "10.in-addr.arpa"),
        (f"{NIBBLES}.ip6.arpa", f"{NIBBLES[-23:]}.ip6.arpa"),
    ],
)
def test_names_that_the_list_does_not_settle(name, expected):
    assert domain(name) == expected
