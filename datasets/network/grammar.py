"""A grammar of the subdomains that benign services use. Each function draws a pattern."""

from numpy.random import Generator

from exfilwatch.datasets.patterns.draws import between, pick, weighted

UUID = "{hex:8}-{hex:4}-4{hex:3}-{8|9|a|b}{hex:3}-{hex:12}"
OCTETS = ("{1-223}", "{0-255}", "{0-255}", "{1-254}")
REVERSED = ".".join(reversed(OCTETS))
DASHED = "-".join(OCTETS)
DATE = "{2019-2025}{01-12}{01-28}"
# Suffixes under which anybody can have a name. Benign services and tunnels both draw from them.
SHARED_SUFFIXES = (
    "duckdns.org",
    "eu.org",
    "com.ru",
    "ddns.net",
    "hopto.org",
    "dynv6.net",
    "dedyn.io",
    "zapto.org",
)
FULL_NAME = "{www|www|www|cdn|api|static|images|assets|shop|secure|}.{brand:1-2}.{tld}"

_TENANTS = (
    "{brand}",
    "{brand:1-2}",
    "{brand:2-3}",
    "{brand:1-3~-}",
    "{word:2-4}",
    "{word:2-5~-}",
    "{brand:1-2}{1-2025}",
    "{brand:1-2}-{term}",
    "{brand}-{term}-{stage}",
    "{brand}{term}{stage}{01-20}",
    "{word}-{word}-{digit:4-6}",
    "{brand}-{term:1-3~-}-{hex:5-8}",
)
_PARTS = {
    "{term}": 10,
    "{term:2}": 2,
    "{host}": 3,
    "{initials}": 2,
    "{stage}": 2,
    "{region}": 2,
    "{place}{1-9}": 1.5,
    "{term}{1-12}": 2,
    "{initials}{01-40}": 1.5,
    "{letter}{1-300}": 1,
    "{1-20}": 1,
    "{001-400}": 0.5,
    "{base36:2-5}": 0.7,
}


def scoped(pattern: str, scope: str) -> str:
    """The pattern with every field in this scope."""
    return pattern.replace("}", f"@{scope}}}")


def under(*labels: str) -> str:
    """The labels that are not empty, joined by dots."""
    return ".".join(filter(None, labels))


def sub_zone(rng: Generator, least: int = 0) -> str:
    """Up to three ordinary labels, constant in each domain."""
    count = max(least, weighted(rng, {0: 4, 1: 4, 2: 2, 3: 0.7}))
    return scoped(".".join(_compound(rng, weighted(rng, {1: 5, 2: 1})) for _ in range(count)), "domain")


def ordinary(rng: Generator) -> str:
    """A host name that a person chose."""
    shapes = {"{host}": 10, "{term}": 4, "{term:2}": 1.5, "{term:2~-}": 2, "{term}{1-9}": 1.5}
    return weighted(rng, shapes | {"{term}.{host}": 2, "{term}-{stage}": 0.5, "{term:2-3~-}.{term}": 0.5})


def shard(rng: Generator) -> str:
    """One of many numbered machines."""
    stem = pick(rng, ["{term@domain}", "{letter@domain}", "{initials@domain}", "{term%3}", "{place}", ""])
    number = pick(rng, ["{0-9}", "{1-40}", "{01-99}", "{1-999}", "{1000-99999}", "{1-9}-{1-99}", "{hex:2}"])
    joint = pick(rng, ["", "", "-"]) if stem else ""
    tail = pick(rng, ["", "", "", "-{place}", ".{region%4}", ".{place}{1-5}", "-{term%2}", ".{letter:1-4%5}"])
    return under(stem + joint + number + tail, sub_zone(rng))


def structured(rng: Generator) -> str:
    """A name that a deployment tool put together from roles, stages and regions."""
    count = pick(rng, [1, 2, 2, 3, 3, 4, 5])
    sizes = [weighted(rng, {1: 4, 2: 3, 3: 2, 4: 1, 6: 0.3}) for _ in range(count)]
    labels = [_compound(rng, size) for size in sizes]
    for index in range(1, count):  # only the first label takes many values in a domain
        variety = pick(rng, [1, 1, 2, 5, 20])
        labels[index] = labels[index].replace("}", f"%{variety}}}")
    return under(*labels)


def identifier(rng: Generator) -> str:
    """A hash, serial number or random id."""
    return weighted(
        rng,
        {
            UUID: 3,
            f"{{hex:{pick(rng, [6, 8, 8, 10, 12, 16, 20, 24])}}}": 4,
            f"{{hex:{pick(rng, [32, 32, 32, 40, 56])}}}": 3,
            f"{{base36:{between(rng, 5, 16)}}}": 4,
            f"{{base36:{between(rng, 17, 32)}}}": 1,
            f"{{base32:{pick(rng, [8, 13, 16, 26, 32, 52])}}}": 1,
            f"{{letter:{between(rng, 5, 20)}}}": 1,
            f"{{digit:{between(rng, 5, 19)}}}": 3,
            "{digit:3}-{letter:3}-{digit:3}": 0.3,
            f"{{base62:{between(rng, 8, 22)}}}": 0.3,
            f"{{hex:{pick(rng, [8, 16, 32])}}}-{{digit:6-10}}": 0.7,
            f"{{base36:{between(rng, 4, 10)}}}{pick(rng, '.-')}{{base36:{between(rng, 4, 12)}}}": 0.7,
        },
    )


def hashed(rng: Generator, scope: str = "item", zone_labels: int = 0) -> str:
    """An identifier among ordinary parts."""
    before = pick(rng, ["", "", "", "", "{letter@domain}", "{term@domain}-", "{term%4}.", "{initials%2}-"])
    after = pick(rng, ["", "", "", "", "", "-{term@domain}", ".{region%3}", "-{place%6}", ".{term%3}"])
    return under(before + scoped(identifier(rng), scope) + after, sub_zone(rng, zone_labels))


def deployment(rng: Generator) -> str:
    """A customer's words with a random tail, as load balancers and app hosts are named."""
    tail = pick(rng, ["{hex:6-10}", "{digit:8-10}", "{base36:5-10}", "{hex:16}", "{base36:16}"])
    words = pick(rng, ["{term:1-3~-}", "{brand}-{term}-{stage}", "{brand:1-2}", "{stage}-{term:1-2~-}"])
    return under(f"{words}-{tail}", pick(rng, ["", "{region%8}"]), sub_zone(rng))


def tenant(rng: Generator) -> tuple[str, ...]:
    """Names that customers chose, in several styles under one sub-zone."""
    zone = pick(rng, ["", "", sub_zone(rng), under("{region%6}", sub_zone(rng))])
    return tuple(under(pick(rng, _TENANTS), zone) for _ in range(4))


def address(rng: Generator) -> str:
    """An IP address spelled in a name."""
    octets = ("{1-223%4}", "{0-255%12}", *OCTETS[2:])
    spelled = pick(rng, ["-".join(octets), "-".join(octets), ".".join(reversed(octets)), "{hex:2%4}{hex:6}"])
    stem = pick(rng, ["", "", "ip-", "{letter@domain}", "{term@domain}-", "{initials@domain}-"])
    return under(stem + spelled, pick(rng, ["", "{region%5}", "{hex:32%9}"]), sub_zone(rng))


def chained(rng: Generator) -> tuple[str, ...]:
    """The target of a CNAME, which holds the customer's own name."""
    zone = pick(rng, ["", sub_zone(rng)])
    dashed = "{host}-{brand:1-2}-{com|com|net|org|de|co-uk}"
    shapes = [FULL_NAME, FULL_NAME, "{term:1-2~-}.{brand:1-2}.{tld}", "{brand:1-2}.{tld}", dashed]
    shapes += [FULL_NAME + "-v{1-3}", FULL_NAME + ".{hex:8}", "wildcard.{brand:1-2}.{tld}"]
    return tuple(under(pick(rng, shapes), zone) for _ in range(3))


def name_server(rng: Generator) -> str:
    shapes = ["ns{1-4}", "ns-{1-2047}", "dns{1-9}.p{01-40}", "{letter}.ns", "{brand}.ns", "ns{1-4}-{01-39}"]
    shapes += ["a{1-28}-{64-200}", "n{0-7}{letter:1-4}", "{letter}{0-2}.{tld}", "pdns{1-200}"]
    return pick(rng, shapes)


def _compound(rng: Generator, size: int) -> str:
    return pick(rng, ["-", "-", "-", ""]).join(weighted(rng, _PARTS) for _ in range(size))
