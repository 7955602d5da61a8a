"""A network's services, most of them drawn from the grammar, by the activity that leads a host to them."""

from dataclasses import replace

from dns.rdatatype import SRV, TXT
from numpy.random import Generator

from exfilwatch.datasets.network import grammar, lookalikes, servers, services
from exfilwatch.datasets.network.grammar import under
from exfilwatch.datasets.network.services import ADDRESSES, ALIASES, CLOUD, MADE_UP, Service
from exfilwatch.datasets.patterns.draws import log_uniform, pick, weighted
from exfilwatch.datasets.patterns.pattern import example

_LONGEST_POLL = 43_200  # seconds that one visit of polling lasts, on average


def catalogue(rng: Generator, home: str) -> dict[str, list[Service]]:
    """Every activity's services, for a network whose own domain is `home`."""
    giants = tuple(_giant(rng) for _ in range(6))
    return {
        "site": [_site(rng) for _ in range(200)],
        "embed": _ranked(rng, [_embedded(rng) for _ in range(900)], CLOUD + giants),
        "alias": _ranked(rng, [_alias(rng) for _ in range(150)], ALIASES + CLOUD[:2] + giants),
        "app": _ranked(rng, [_app(rng) for _ in range(300)], CLOUD[1:7] + giants),
        "poll": _ranked(rng, [_poll(rng) for _ in range(120)]),
        "tenant": _ranked(rng, [_platform(rng) for _ in range(40)]),
        "niche": [_niche(rng) for _ in range(300)],
        "walk": [_walk(rng) for _ in range(60)],
        "survey": [_survey(rng) for _ in range(40)] + lookalikes.speed_tests(rng),
        "slip": services.slips(),
        "junk": services.junk(rng),
        "probe": lookalikes.probes(),
        "directory": services.directory(rng, home),
        "reverse": services.reverse(rng),
        "antivirus": services.antivirus(),
        "blocklist": services.blocklists(rng),
        "mail": services.mail() + servers.senders(rng),
        "bulk mail": servers.bulk_senders(rng),
        "workload": servers.workloads(rng),
        "cluster": servers.cluster(rng),
        "build": servers.builds(rng),
        "record": servers.records(),
        "discovery": servers.discovery(rng, home),
        "proxy": lookalikes.proxies(rng),
        "measurement": lookalikes.measurements(rng),
        "subscriber": lookalikes.subscribers(rng),
        "shared": lookalikes.shared_tenants(rng),
    }


def new_cdn(rng: Generator, domain: str) -> Service:
    """A service whose host names are hashes, to add to a network that has not seen it."""
    return Service((grammar.hashed(rng),), domain, pool=2000, burst=2, plain=0.1)


def _ranked(rng: Generator, drawn: list[Service], known: tuple[Service, ...] = ()) -> list[Service]:
    """Zipf weights for the drawn services; a known one of weight 1 is about as popular as the 20th."""
    ranked = [replace(one, weight=one.weight * 25 / (rank + 5)) for rank, one in enumerate(drawn)]
    return ranked + [replace(one, weight=one.weight * rng.lognormal(0, 0.5)) for one in known]


def _pool(rng: Generator, low: int, high: int) -> int:
    return round(log_uniform(rng, low, high))


def _site(rng: Generator) -> Service:
    if rng.random() < 0.08:
        return _estate(rng)
    others = [weighted(rng, {grammar.ordinary: 8, grammar.shard: 1})(rng) for _ in range(11)]
    front = pick(rng, [("www",), ("www",), ("www", ""), ("",), ("", "www")])
    return Service((*front, *others), pool=_pool(rng, 1, 12), burst=pick(rng, [1, 1.5, 2, 3]))


def _estate(rng: Generator) -> Service:
    """A large company's domain: hundreds of names of every style."""
    styles = {grammar.ordinary: 6.0, grammar.structured: 4, grammar.shard: 2, grammar.deployment: 0.4}
    patterns = [weighted(rng, styles | {grammar.hashed: 0.4})(rng) for _ in range(17)]
    return Service(("www", *patterns), pool=_pool(rng, 20, 1500), burst=log_uniform(rng, 1.5, 6), gap=0.4)


def _giant(rng: Generator) -> Service:
    """The maker of an operating system or office suite, which every host calls all day."""
    patterns = _estate(rng).patterns + tuple(grammar.structured(rng) for _ in range(20))
    domain = example(MADE_UP, rng)
    return Service(
        patterns, domain, pool=_pool(rng, 300, 20_000), burst=log_uniform(rng, 1.2, 4), gap=1, weight=2.5
    )


def _machine_made(rng: Generator) -> Service:
    """Hosts from a pool, large or small."""
    styles = {grammar.shard: 4, grammar.structured: 4, grammar.hashed: 3, grammar.deployment: 1}
    style = weighted(rng, styles | {grammar.address: 0.7})
    largest = 50_000 if rng.random() < 0.3 else 60
    return Service(
        tuple(style(rng) for _ in range(pick(rng, [1, 1, 1, 2, 3]))),
        pool=_pool(rng, 1, largest),
        burst=pick(rng, [1, 1, 1.5, 2 if style is grammar.hashed else 5]),
        gap=log_uniform(rng, 0.01, 20),
        plain=pick(rng, [0, 0, 0.2, 0.5]),
    )


def _one_off(rng: Generator) -> Service:
    """Advertising and measurement: a new id defeats caches."""
    pattern = grammar.hashed(rng, pick(rng, ["once", "once", "visit"]), zone_labels=pick(rng, [0, 1, 1, 1]))
    plain = pick(rng, [0, 0.4, 0.5, 0.6, 0.7, 0.8])
    return Service(
        (pattern,),
        pool=4,
        burst=pick(rng, [1, 1, 1, 3]) + 2 * plain,
        gap=0.3,
        plain=plain,
        weight=0.15 + plain / 2,
    )


def _device(rng: Generator) -> Service:
    """An id that belongs to the host, and so repeats."""
    zone = grammar.hashed(rng, "client")
    patterns = (zone, under("{host}", zone))
    return Service(patterns, pool=pick(rng, [1, 1, 1, 3]), burst=1.5, gap=30, plain=pick(rng, [0, 0.5]))


def _few_hosts(rng: Generator) -> Service:
    patterns = tuple(grammar.ordinary(rng) for _ in range(4))
    return Service(patterns, pool=_pool(rng, 1, 8), burst=pick(rng, [1, 1, 1.3, 2]))


def _customers(rng: Generator) -> Service:
    return Service(grammar.tenant(rng), pool=_pool(rng, 50, 100_000), plain=pick(rng, [0, 0.3, 0.5]))


def _embedded(rng: Generator) -> Service:
    return weighted(rng, {_few_hosts: 60, _machine_made: 22, _estate: 6, _customers: 6, _one_off: 6})(rng)


def _app(rng: Generator) -> Service:
    service = weighted(rng, {_few_hosts: 40, _machine_made: 25, _estate: 20, _device: 12, _one_off: 3})(rng)
    return replace(service, gap=log_uniform(rng, 0.02, 120))


def _niche(rng: Generator) -> Service:
    """The same styles under domains that few hosts ever use."""
    styles = {_machine_made: 10, _estate: 2, _device: 2, _one_off: 2, _customers: 2}
    service = weighted(rng, styles)(rng)
    return replace(
        service,
        pool=min(service.pool, _pool(rng, 4, 200)),
        burst=service.burst * (log_uniform(rng, 1, 8) if "@once" not in service.patterns[0] else 1.5),
        gap=log_uniform(rng, 0.02, 900),
    )


def _alias(rng: Generator) -> Service:
    if rng.random() < 0.4:
        return Service((grammar.name_server(rng),), pool=_pool(rng, 4, 300), burst=3, gap=0.002)
    if rng.random() < 0.5:
        return Service(grammar.chained(rng), pool=_pool(rng, 20, 100_000))
    return _machine_made(rng)


def _poll(rng: Generator) -> Service:
    service = weighted(rng, {_few_hosts: 5, _machine_made: 3, _device: 2})(rng)
    gap = pick(rng, [1, 5, 10, 30, 60, 60, 120, 300, 300, 600, 900, 1800, 3600])
    return replace(
        service,
        pool=pick(rng, [1, 1, 1, 2, 4, 8]),
        burst=min(log_uniform(rng, 10, 150), _LONGEST_POLL / gap),
        gap=gap,
        jitter=pick(rng, [0.001, 0.02, 0.3]),
        qtype=weighted(rng, {ADDRESSES: 12, TXT: 1, SRV: 0.5}),
    )


def _platform(rng: Generator) -> Service:
    """Blogs or shops: a reader goes from one customer's name to the next."""
    return replace(_customers(rng), burst=log_uniform(rng, 2, 25), gap=log_uniform(rng, 0.05, 60))


def _walk(rng: Generator) -> Service:
    """An administrator, monitor or crawler goes through the hosts of a domain."""
    numbered = under("{term@visit}{-|@visit}" + pick(rng, ["{#digit}", "{#digit:3}"]), grammar.sub_zone(rng))
    chosen = tuple(grammar.ordinary(rng) for _ in range(5))
    return Service(
        pick(rng, [chosen, chosen, ("{term}",), ("{host}", "{word}"), (numbered,), _estate(rng).patterns]),
        pool=_pool(rng, 20, 3000),
        burst=log_uniform(rng, 10, 120),
        gap=log_uniform(rng, 0.003, 10),
        jitter=pick(rng, [0.1, 0.7, 1.5]),
        even=True,
    )


def _survey(rng: Generator) -> Service:
    """A game, player or speed test tries many of a provider's machines to find the nearest."""
    style = weighted(rng, {grammar.shard: 6, grammar.structured: 3, grammar.address: 1})
    pool = _pool(rng, 10, 600)
    burst = min(log_uniform(rng, 6, 80), pool)
    return Service(
        (style(rng),), MADE_UP, pool=pool, burst=burst, gap=log_uniform(rng, 0.002, 5), plain=0.05, even=True
    )
