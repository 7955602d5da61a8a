"""The benign services of a simulated network, by the activity that leads a host to them."""

from dataclasses import dataclass, replace

from dns.rdatatype import MX, NS, PTR, SOA, SRV, TXT, A
from numpy.random import Generator

from exfilwatch.datasets import grammar
from exfilwatch.datasets.chance import between, log_uniform, pick, weighted
from exfilwatch.datasets.grammar import FULL_NAME, REVERSED, UUID, scoped, under

REPUTATION_ZONES = (
    "sophosxl.net",
    "e5.sk",
    "avqs.mcafee.com",
    "avts.mcafee.com",
    "zen.spamhaus.org",
    "dbl.spamhaus.org",
    "multi.surbl.org",
    "bl.spamcop.net",
)
MADE_UP = "{brand@domain}{||||-@domain}{brand@domain}.{tld@domain}"
ADDRESSES = 0  # in place of a type: A, with AAAA and HTTPS from the hosts that ask for them
ENDLESS = 10**9


@dataclass(frozen=True)
class Service:
    """One family of names under one zone, and the way that a host asks for them."""

    patterns: tuple[str, ...]
    zone: str = MADE_UP
    pool: int = 1  # items, of Zipf popularity; each has one of the patterns, in turn
    burst: float = 1  # mean names in a visit
    gap: float = 0.08  # median seconds between them
    jitter: float = 1.5  # sigma of the gap's logarithm
    plain: float = 0  # share of names that are the zone's few ordinary hosts instead
    qtype: int = ADDRESSES
    weight: float = 1  # popularity within its activity
    even: bool = False  # all items are equally popular
    searched: bool = False  # always tried with the host's search suffixes too


def _at(zone: str, *patterns: str, pool: int = ENDLESS, weight: float = 1, plain: float = 0) -> Service:
    return Service(patterns, zone, pool, burst=1.3, weight=weight, plain=plain)


_TENANT = ("{brand:1-2}", "{brand}-{term:1-2~-}", "{brand}{term}{stage}")
_CLOUD = (
    _at("cloudfront.net", "d{base36:12-13}", pool=200_000, weight=4),
    _at(
        "amazonaws.com",
        "s3.{region%8}",
        "{brand}-{term:1-3~-}.s3.{region%8}",
        "{term:1-3~-}-{stage}-{digit:8-10}.{region%8}.elb",
        "{base36:10}.execute-api.{region%8}",
        "{brand:1-2}-{term}.s3",
        "a{hex:31}-{hex:16}.elb.{region%8}",
        "ec2-{3-54%6}-{0-255}-{0-255}-{1-254}.{region%8}.compute",
        "k8s-{term}-{term}-{hex:10}-{digit:9-10}.{region%8}.elb",
        pool=50_000,
        weight=3,
    ),
    _at("akamaihd.net", "{brand:1-2}{term}-a", "{term:2-3~-}-{a|i|vh}", pool=3000),
    _at("azureedge.net", *_TENANT, "{term}-{hex:8-12}", pool=9000),
    _at("azurefd.net", "{brand}-{term}-{base36:16}.{z01|a01|a02|b02}", pool=5000, weight=0.5),
    _at("windows.net", "{brand}{term}{base36:0-13}.{blob|blob|table|queue}.core", pool=9000, plain=0.3),
    _at("azure.com", "{term:2-3~-}-{001-120}.{region%12}.cloudapp", "{region}-{0-9}.in.{term%2}", pool=900),
    _at("fbcdn.net", "{scontent|video|external}{-|.f}{place%4}{1-9%3}-{1-2}.{xx|fna}", pool=60, weight=2),
    _at("googleusercontent.com", "lh{3-6}", "doc-{base36:2}-{base36:2}-docs", "ci{3-6}", pool=40, weight=2),
    _at("rackcdn.com", "{hex:20}-{hex:32}.ssl.cf{1-5}", pool=2000, weight=0.2),
    _at("herokuapp.com", "{word}-{word}-{digit:5}", "{brand}-{term}-{hex:12}", pool=9000, weight=0.3),
    Service(("{r|rr}{1-6}---sn-{base36:4%5}{base36:4}",), "googlevideo.com", 400, 3, 20, weight=2),
)
POPULAR_DOMAINS = tuple(service.zone for service in _CLOUD)

_ALIASES = (
    _at("akamaiedge.net", "e{100-99999}.{a|b|g|x|dsca|dscb|dscg|dscx}", pool=30_000, weight=4),
    _at("akamai.net", "a{1-2000}.{b|g|g2|w7|dscb|dscd|dscq|dscw10}", pool=9000, weight=2),
    _at("edgekey.net", FULL_NAME, "{term:1-2~-}.{brand:1-2}.{tld}", FULL_NAME + "-v{1-2}", weight=3),
    _at("akadns.net", FULL_NAME, "{term:1-3~-}.{term}.{brand}.com", FULL_NAME + ".edgekey.net.globalredir"),
    _at("cloudflare.net", FULL_NAME + ".cdn", weight=2),
    _at("fastly.net", "{brand:1-2}.map", "{dualstack|prod|}.{term}.{brand}.map", pool=4000, weight=2),
    _at("trafficmanager.net", "{term:2-4~-}", "{initials}-{stage}-{term}-{region}", pool=4000),
    _at("awsglobalaccelerator.com", "a{hex:16}", pool=3000, weight=0.5),
    _at("awsdns-{00-63}.{com|net|org|co.uk}", "ns-{1-2047}", pool=2000, weight=3),
)


def catalogue(rng: Generator, home: str) -> dict[str, list[Service]]:
    """Every activity's services, for a network whose own domain is `home`."""
    return {
        "site": [_site(rng) for _ in range(200)],
        "embed": _ranked(rng, [_embedded(rng) for _ in range(900)], _CLOUD),
        "alias": _ranked(rng, [_alias(rng) for _ in range(150)], _ALIASES),
        "app": _ranked(rng, [_app(rng) for _ in range(300)], _CLOUD[1:7]),
        "poll": _ranked(rng, [_poll(rng) for _ in range(120)]),
        "tenant": _ranked(rng, [_platform(rng) for _ in range(40)]),
        "niche": [_niche(rng) for _ in range(300)],
        "walk": [_walk(rng) for _ in range(60)],
        "slip": _slips(),
        "probe": [Service((scoped("{letter:7-15}", "once"),), "", burst=3, gap=0.002, searched=True)],
        "directory": _directory(rng, home),
        "reverse": _reverse(rng),
        "antivirus": _antivirus(),
        "blocklist": _blocklists(rng),
        "mail": _mail(),
    }


def new_cdn(rng: Generator, domain: str) -> Service:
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
    return Service((pattern,), pool=4, burst=1 + 2 * plain, gap=0.3, plain=plain, weight=0.15 + plain / 2)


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
        burst=min(log_uniform(rng, 10, 150), 43_200 / gap),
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


def _slips() -> list[Service]:
    """Typing errors, names in other scripts, and things that were never host names."""
    return [
        Service(("{ww|wwww|wwe|www|qww}",), "{brand}{letter}{brand}.{con|cmo|co|vom|ocm|ner|com}", ENDLESS),
        Service(("", "www"), "www{brand:2}.{tld}", ENDLESS),
        Service(("", "www", "{host}"), "xn--{brand@domain}-{base36:3-4@domain}.{tld@domain}", 3, 2),
        Service(("", "www", "xn--{base36:6-14}"), "xn--80a{base36:5-16@domain}.xn--p1ai", 4, 2),
        Service(("xn--{brand}-{base36:3}", "xn--{base36:8-20}"), pool=5, burst=2),
        Service(("{brand:1-2}", "{term}", "{term}-{1-99}"), "", ENDLESS, searched=True),
        Service(("{http|https}://www", "{brand}@{host}", "*", "_"), pool=4, weight=0.3),
        Service((".".join(grammar.OCTETS), UUID + ".local"), "", ENDLESS, weight=0.5),
    ]


def _directory(rng: Generator, home: str) -> list[Service]:
    zone = under(pick(rng, ["", "corp", "ad", "int"]), home)
    site = "{Default-First-Site-Name|HQ|Branch-Office|DC-West%2}._sites"
    records = (
        "_ldap._tcp.dc._msdcs",
        f"_ldap._tcp.{site}.dc._msdcs",
        f"_kerberos._tcp.{site}.dc._msdcs",
        "_{ldap|kerberos|gc|kpasswd|vlmcs}._{tcp|udp}",
        f"_ldap._tcp.{site}.DomainDnsZones",
        f"_ldap._tcp.{scoped(UUID, 'domain')}.domains._msdcs",
        "_ldap._tcp.dc{01-04}",
    )
    desks = (
        "{DESKTOP|LAPTOP}-{base36:7}",
        "WIN-{base36:11}",
        "{place%3}-{ws|lt|pc}-{0001-2000}",
        "{brand}s-{macbook-pro|iphone|ipad|pc}",
        "{NPI|BRN|SEP}{hex:6-12}",
    )
    servers = ("dc{01-04}", "{host}", "{term}{01-12}", "{place%3}{initials}{stage}{01-09}")
    discovery = "{b|db|lb|r|dr}._dns-sd._udp"
    return [
        Service(records, zone, 14, 3, qtype=SRV, weight=4),
        Service((UUID + "._msdcs",), zone, between(rng, 2, 12), 2, weight=0.7),
        Service(servers, zone, 80, 1.5, weight=6),
        Service(("{wpad|wpad|isatap|autodiscover}",), "", 4, 2, searched=True, weight=2),
        Service(desks, zone, 400, 1.5, 5, even=True),
        Service(desks, zone, 400, 25, 0.5, even=True, weight=0.03),
        Service((scoped(desks[0], "client"),), zone, burst=2, qtype=SOA),
        Service((discovery,), zone, 5, 3, 0.001, qtype=PTR),
        Service((discovery,), "0.{0-9@client}.0.10.in-addr.arpa", 5, 3, 0.001, qtype=PTR, weight=0.5),
        Service(("{term:1-2~-}.{term%5}", "{term}-{0-5}.{term%5}"), "svc.cluster.local", 60, 2, weight=0.5),
    ]


def _reverse(rng: Generator) -> list[Service]:
    prefix = "{hex:8~.%40}.{hex:4~.%12}.{1.0.0.2|0.0.6.2|0.0.a.2|6.0.6.2%4}"
    private = "{hex:16~.}.{hex:1%3}.0.0.0." + scoped("{hex:10~.}", "domain") + ".d.f"
    zeros = "{hex}.{hex}.{0|0|1|2}." + "0." * 13
    services = [
        Service((REVERSED,), "in-addr.arpa", 10**6, 2, 2, weight=10),
        Service((REVERSED,), "in-addr.arpa", ENDLESS, 20, log_uniform(rng, 0.05, 100), even=True),
        Service(("{1-254}.{0-20}.0.10", "{1-254}.{0-3}.168.192"), "in-addr.arpa", 500, 2, weight=10),
        Service(("{#digit}.{0-40@visit}.0.10",), "in-addr.arpa", 1, 100, 0.01, 0.4, weight=0.15),
        Service((zeros + prefix,), "ip6.arpa", 2000, 2, 1, weight=1.5),
        Service(("{hex:16~.}." + prefix,), "ip6.arpa", 5000, 1.5, 5, weight=0.7),
        Service((private, "{hex:16~.}." + "0." * 13 + "8.e.f"), "ip6.arpa", 80, 3, 1),
    ]
    return [replace(service, qtype=PTR) for service in services]


def _antivirus() -> list[Service]:
    sophos, eset, *mcafee = REPUTATION_ZONES[:4]
    patterns = {
        sophos: "{1-4@client}.{base36:20-150/62@once}.{hex:2@once}.{s|i|w}.{00-09@client}.s",
        eset: "{base32:40-110/63@once}.{a|c|j}.{e|f}",
    } | dict.fromkeys(mcafee, "{a|b|c}-0.{hex:2}-{hex:7}.{hex:4-7}.{hex:4}.{hex:4}.210.0.{base36:26@once}")
    return [
        Service((pattern,), zone, 30, 4, 1, qtype=A if zone in mcafee else TXT)
        for zone, pattern in patterns.items()
    ]


def _blocklists(rng: Generator) -> list[Service]:
    zen, dbl, surbl, spamcop = REPUTATION_ZONES[4:]
    listed = [(REVERSED, zen), (REVERSED, spamcop), ("{brand:1-2}.{tld}", dbl), ("{brand:1-2}.{tld}", surbl)]
    services = [Service((pattern,), zone, 10**6, qtype=A, weight=3) for pattern, zone in listed]
    for _ in range(8):
        zone = pick(rng, ["bl", "dnsbl", "rbl", "list", "origin.asn", "score", "wl", ""])
        services.append(Service((under(REVERSED, zone),), MADE_UP, 10**6, 1.5, 5, qtype=pick(rng, [A, TXT])))
    return services


def _mail() -> list[Service]:
    keys = ("{selector1|selector2|default|k1|s1|s2|mail|dkim}", "{term}{2015-2025}", "{base32:32}")
    texts = ("", "_dmarc", *(f"{key}._domainkey" for key in keys), "{_spf|spf|_mta-sts|_smtp._tls}")
    found = "_{sip|sips|xmpp-server|autodiscover|imaps|submission|caldavs|sipfederationtls}._{tcp|tls|udp}"
    return [
        Service(texts, pool=8, burst=3, qtype=TXT, weight=4),
        Service(("",), qtype=MX, weight=2),
        Service(("",), qtype=NS, weight=0.5),
        Service(("mail", "mx{1-4}", "{smtp|mta|out}-{1-200}.{term%2}"), pool=9, burst=2, weight=2),
        Service((found,), pool=6, burst=3, qtype=SRV),
        Service(("{brand:1-2}-{com|org|de}.mail.protection",), "outlook.com", ENDLESS, even=True),
    ]
