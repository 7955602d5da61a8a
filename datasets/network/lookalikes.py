"""Names from desks and homes that share a trait with tunnels: random, encoded, or under a shared suffix."""

import base64

from numpy.random import Generator

from exfilwatch.datasets.network import grammar
from exfilwatch.datasets.network.grammar import DASHED, FULL_NAME, SHARED_SUFFIXES, scoped, under
from exfilwatch.datasets.network.services import ENDLESS, MADE_UP, Service
from exfilwatch.datasets.patterns.draws import between, log_uniform, pick
from exfilwatch.datasets.patterns.pattern import examples

_DASHED_NAME = "{www-|www-|cdn-|m-|}{brand:1-2}-{com|com|org|net|de|co-uk}"


def probes() -> list[Service]:
    """Browsers ask for random labels, to learn whether the resolver invents answers."""
    label = scoped("{letter:7-15}", "once")
    return [
        Service((label,), "", burst=3, gap=0.002, searched=True, weight=3),
        Service((label,), "", burst=3, gap=0.002),
        Service((label,), "{local|invalid|test@visit}", burst=2, gap=0.002, weight=0.2),
    ]


def speed_tests(rng: Generator) -> list[Service]:
    """A list of servers that other people run, each under the tester's domain."""
    server = "{speedtest|speed|st|sp|test}{|1|2|-01}"
    shapes = (
        f"{server}.{{brand:1-2}}.{{tld}}",
        f"{server}.{{place}}.{{brand}}.{{tld}}",
        "{place}.{brand}.{tld}",
    )
    found = []
    for _ in range(6):
        zone = grammar.sub_zone(rng)
        names = tuple(under(shape, zone) for shape in shapes)
        pool = between(rng, 20, 400)
        found.append(Service(names, pool=pool, burst=between(rng, 5, 30), gap=0.01, even=True))
    return found


def proxies(rng: Generator) -> list[Service]:
    """Caches, translators and libraries' proxies, which put a whole other host name in theirs."""
    found = [
        Service((_DASHED_NAME + ".cdn",), "ampproject.org", pool=ENDLESS, burst=1.5, weight=2),
        Service((_DASHED_NAME,), "translate.goog", pool=ENDLESS, burst=3),
    ]
    for _ in range(8):
        inner = pick(rng, [FULL_NAME, _DASHED_NAME, _DASHED_NAME + "-s", "{0-3}-" + FULL_NAME])
        pattern = under(inner, grammar.sub_zone(rng))
        found.append(Service((pattern,), pool=5000, burst=log_uniform(rng, 1, 8), gap=2, weight=0.5))
    return [*found, _encoding_proxy(rng), _encoding_proxy(rng)]


def _encoding_proxy(rng: Generator) -> Service:
    """A proxy or sandbox that encodes the other host's name, so that a benign label decodes to text."""
    encode = pick(rng, [base64.b16encode, base64.b32encode])
    inner = examples(FULL_NAME, rng, between(rng, 2, 40))
    labels = [encode(name.encode()).decode().rstrip("=").lower() for name in inner]
    pattern = under("{" + "|".join(labels) + "}", grammar.sub_zone(rng))
    return Service((pattern,), pool=len(labels), burst=1.5, gap=5, weight=0.3)


def measurements(rng: Generator) -> list[Service]:
    """Browsers and CDNs time a lookup that no cache can have answered."""
    known = ["gstatic.com", "akamaihd.net", "cloudfront.net", "fastly.net", "fbcdn.net", "azure.com"]
    found = []
    for zone in known + [MADE_UP] * 6:
        token = scoped(grammar.identifier(rng), pick(rng, ["once", "once", "visit"]))
        tail = pick(rng, ["", "", "-{v4|v6|ds}", "-{place}", "-1736{digit:6@visit}", "-{#digit}"])
        pattern = under(token + tail, grammar.sub_zone(rng, 1))
        found.append(Service((pattern,), zone, pool=6, burst=pick(rng, [1, 1, 2, 3]), gap=0.2))
    return found


def subscribers(rng: Generator) -> list[Service]:
    """The names that providers give addresses, looked up to confirm a reverse lookup."""
    found = []
    for _ in range(20):
        address = pick(
            rng, [DASHED, DASHED, grammar.REVERSED, "{hex:8}", "{001-223}{000-255}{000-255}{001-254}"]
        )
        stem = pick(rng, ["", "", "host-", "ip", "c-", "pool-", "cpe-", "static-", "{letter@domain}"])
        access = pick(rng, ["", "{dyn|dsl|cable|res|fibre|mobile%2}", "{place}{1-9}.{dynamic|static}"])
        found.append(
            Service((under(stem + address, access),), pool=ENDLESS, burst=log_uniform(rng, 1, 5), gap=30)
        )
    return found


def shared_tenants(rng: Generator) -> list[Service]:
    """Homes and hobbyists under dynamic DNS and free suffixes, each with a few hosts."""
    found = []
    for suffix in SHARED_SUFFIXES:
        for owner in ("{brand:1-2}", pick(rng, ["{brand}{1-999}", "{word}-{host}", "{base36:6-12}"])):
            zone = under(scoped(owner, "domain"), suffix)
            hosts = ("", "{host}", grammar.ordinary(rng))
            found.append(Service(hosts, zone, pool=pick(rng, [1, 1, 3, 12]), burst=3, gap=60))
    return found
