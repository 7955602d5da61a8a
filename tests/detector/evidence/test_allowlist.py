import pytest

from exfilwatch.appliance import settings
from exfilwatch.detector.evidence.allowlist import Allow, from_lines, reputation_services
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy
from exfilwatch.sensor.batch import Query
from exfilwatch.sensor.errors import InputError
from support.traffic import HOST, RESOLVER, START, UPSTREAM, cases_of, feed, starter, tunnel

OTHER = "2001:db8::7"
CHANNELS = {"a": (HOST, "t.leak.com"), "b": (OTHER, "u.leak.com"), "c": (HOST, "notleak.com")}


def policy(*lines):
    return Policy(from_lines(lines, "list"))


@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("other.com", "abc"),
        ("LEAK.com.  # a reason", "c"),
        ("*.t.leak.com", "bc"),
        ("10.0.0.0/24", "b"),
        ("2001:db8::/32", "ac"),
        ("leak.com 10.0.0.5", "bc"),
        ("10.0.1.0/24, leak.com", "abc"),
    ],
)
def test_an_entry_covers_its_zone_its_network_or_the_one_for_the_other(line, left):
    pipeline = Pipeline(starter(), policy(line))
    feed(pipeline, [query for client, zone in CHANNELS.values() for query in tunnel(zone, client=client)])
    assert sum(case.queries for case in pipeline.cases.all()) == 30 * len(left)
    assert {one for case in pipeline.cases.all() for one in case.clients} == {
        CHANNELS[key][0] for key in left
    }
    assert pipeline.counts()["flagged but allow-listed"] == 30 * (3 - len(left))


def test_a_network_entry_covers_throwaway_domains():
    assert cases_of(tunnel("com", length=16, count=100, server=UPSTREAM), policy=policy(HOST)) == []


@pytest.mark.parametrize(
    "line", ["*", ".", "a.com b.com", "10.0.0.300", "10.0.*", "0.0.0.0/0", "::/0", "https://a.com/", "a..com"]
)
def test_a_bad_entry_is_refused_with_its_place(line):
    with pytest.raises(InputError, match=r"^list, entry 3: "):
        policy("# a comment", "", line)


def test_an_entry_comes_back_from_its_text():
    entry = Allow.from_text("bücher.example 10.1.2.3/16")
    assert (
        entry.to_text() == "xn--bcher-kva.example 10.1.0.0/16" and Allow.from_text(entry.to_text()) == entry
    )


def test_a_named_forwarder_can_be_allowed_only_for_a_domain():
    with pytest.raises(InputError, match=f"covers the forwarder {RESOLVER}"):
        Policy(from_lines(["10.0.0.0/24"], "list"), [RESOLVER])
    narrow = Policy(from_lines([f"{RESOLVER} a.com"], "list"), [RESOLVER])
    assert [case.domains for case in cases_of(tunnel("a.com", "b.com", client=RESOLVER), policy=narrow)] == [
        ["b.com"]
    ]


def test_an_entry_stops_covering_a_client_that_is_seen_to_forward():
    legs = (0, HOST, RESOLVER), (0.01, RESOLVER, UPSTREAM)
    relays = [Query(START + at + lag, a, f"www.s{at}.com", 1, b) for at in range(4) for lag, a, b in legs]
    behind = tunnel("leak.com", client=RESOLVER, server=UPSTREAM, start=START + 60)
    assert cases_of(behind, policy=policy(RESOLVER)) == []
    assert len(cases_of(relays + behind, policy=policy(RESOLVER))) == 1


def test_every_shipped_entry_is_a_zone_with_a_reason():
    assert {bool(entry.zone and entry.reason and not entry.network) for entry in reputation_services()} == {
        True
    }


@pytest.mark.parametrize(
    ("toml", "left"),
    [
        ("", ["leak.com"]),
        ('watch = ["e5.sk"]', ["e5.sk", "leak.com"]),
        ("allow_reputation_services = false", ["e5.sk", "leak.com", "sophosxl.net"]),
        ('allow = ["leak.com"]', []),
        ('allow_file = "allow.txt"', []),
    ],
)
def test_settings_add_entries_and_override_shipped_ones(tmp_path, toml, left):
    (tmp_path / "allow.txt").write_text("\ufeff# ours\r\nleak.com # a vendor\r\n")
    (tmp_path / "site.toml").write_text(toml)
    zones = "e5.sk", "leak.com", "sophosxl.net"
    queries = [query for at, zone in enumerate(zones) for query in tunnel(zone, client=f"10.0.1.{at}")]
    cases = cases_of(queries, policy=settings.load(tmp_path / "site.toml").policy())
    assert sorted(domain for case in cases for domain in case.domains) == left
