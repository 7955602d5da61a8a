"""What a benign service is, and those whose names follow a provider's or a protocol's own rules."""

from dataclasses import dataclass, replace

from dns.rdatatype import MX, NS, PTR, SOA, SRV, TXT, A
from numpy.random import Generator

from exfilwatch.datasets.network import grammar
from exfilwatch.datasets.network.grammar import FULL_NAME, REVERSED, UUID, scoped, under
from exfilwatch.datasets.patterns.draws import between, log_uniform, pick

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
ENDLESS = 10**9  # a pool so large that it never runs out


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


def _provider(zone: str, *patterns: str, pool: int = ENDLESS, weight: float = 1, plain: float = 0) -> Service:
    return Service(patterns, zone, pool=pool, burst=1.3, weight=weight, plain=plain)


_TENANT = ("{brand:1-2}", "{brand}-{term:1-2~-}", "{brand}{term}{stage}")
CLOUD = (
    _provider("cloudfront.net", "d{base36:12-13}", pool=200_000, weight=4),
    _provider(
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
    _provider("akamaihd.net", "{brand:1-2}{term}-a", "{term:2-3~-}-{a|i|vh}", pool=3000),
    _provider("azureedge.net", *_TENANT, "{term}-{hex:8-12}", pool=9000),
    _provider("azurefd.net", "{brand}-{term}-{base36:16}.{z01|a01|a02|b02}", pool=5000, weight=0.5),
    _provider("windows.net", "{brand}{term}{base36:0-13}.{blob|blob|table|queue}.core", pool=9000, plain=0.3),
    _provider(
        "azure.com", "{term:2-3~-}-{001-120}.{region%12}.cloudapp", "{region}-{0-9}.in.{term%2}", pool=900
    ),
    _provider(
        "fbcdn.net", "{scontent|video|external}{-|.f}{place%4}{1-9%3}-{1-2}.{xx|fna}", pool=60, weight=2
    ),
    _provider(
        "googleusercontent.com", "lh{3-6}", "doc-{base36:2}-{base36:2}-docs", "ci{3-6}", pool=40, weight=2
    ),
    _provider("rackcdn.com", "{hex:20}-{hex:32}.ssl.cf{1-5}", pool=2000, weight=0.2),
    _provider("herokuapp.com", "{word}-{word}-{digit:5}", "{brand}-{term}-{hex:12}", pool=9000, weight=0.3),
    Service(
        ("{r|rr}{1-6}---sn-{base36:4%5}{base36:4}",), "googlevideo.com", pool=400, burst=3, gap=20, weight=2
    ),
)
POPULAR_DOMAINS = tuple(service.zone for service in CLOUD)

ALIASES = (
    _provider("akamaiedge.net", "e{100-99999}.{a|b|g|x|dsca|dscb|dscg|dscx}", pool=30_000, weight=4),
    _provider("akamai.net", "a{1-2000}.{b|g|g2|w7|dscb|dscd|dscq|dscw10}", pool=9000, weight=2),
    _provider("edgekey.net", FULL_NAME, "{term:1-2~-}.{brand:1-2}.{tld}", FULL_NAME + "-v{1-2}", weight=3),
    _provider(
        "akadns.net", FULL_NAME, "{term:1-3~-}.{term}.{brand}.com", FULL_NAME + ".edgekey.net.globalredir"
    ),
    _provider("cloudflare.net", FULL_NAME + ".cdn", weight=2),
    _provider("fastly.net", "{brand:1-2}.map", "{dualstack|prod|}.{term}.{brand}.map", pool=4000, weight=2),
    _provider("trafficmanager.net", "{term:2-4~-}", "{initials}-{stage}-{term}-{region}", pool=4000),
    _provider("awsglobalaccelerator.com", "a{hex:16}", pool=3000, weight=0.5),
    _provider("awsdns-{00-63}.{com|net|org|co.uk}", "ns-{1-2047}", pool=2000, weight=3),
)


def junk(rng: Generator) -> list[Service]:
    """Software that hands the resolver a log field, a list or a device's name."""
    address = ".".join(grammar.OCTETS)
    patterns = (
        address,
        address + ":{1024-65535}",
        f"{address}, {address}, 10.{{0-255@client}}.{{0-255@client}}.{{1-9}}",
        "{term@client}-{term%3}-{hex:12%6}",
        "{DESKTOP|android|ESP|HP}-{hex:6-16%8}",
        "{BRW|NPI|HP|amazon-|Chromecast-}{hex:6-12}.{local|lan|home}",
        "{brand}{1-9999}-{word:1-3~-}{1-999}.{tld}",
        "{term}_{1-999}_{1-99}",
        "{term:1-3~_}",
        "{term}.{term}.{conf|dll|exe|js|html|log}",
        "{hex:12%20}",  # a container's host name
        UUID + ".local",  # WebRTC hides an address so
    )
    return [
        Service(
            (one,),
            "",
            pool=round(log_uniform(rng, 3, 3000)),
            burst=log_uniform(rng, 1, 12),
            gap=20,
            searched=rng.random() < 0.5,
        )
        for one in patterns
    ]


def slips() -> list[Service]:
    """Typing errors, names in other scripts, and the throwaway domains of spam."""
    return [
        Service(
            ("{ww|wwww|wwe|www|qww}",), "{brand}{letter}{brand}.{con|cmo|co|vom|ocm|ner|com}", pool=ENDLESS
        ),
        Service(("", "www"), "www{brand:2}.{tld}", pool=ENDLESS),
        Service(
            ("", "www", "{host}"), "xn--{brand@domain}-{base36:3-4@domain}.{tld@domain}", pool=3, burst=2
        ),
        Service(("", "www", "xn--{base36:6-14}"), "xn--80a{base36:5-16@domain}.xn--p1ai", pool=4, burst=2),
        Service(("xn--{brand}-{base36:3}", "xn--{base36:8-20}"), pool=5, burst=2),
        Service(("{brand:1-2}", "{term}", "{term}-{1-99}"), "", pool=ENDLESS, searched=True),
        Service(("{http|https}://www", "{brand}@{host}", "*", "_"), pool=4, weight=0.3),
        Service(
            ("", "", "www"), "{brand}{1-9999}{-|}{word:1-3~-}{1-999}.{tld}", pool=ENDLESS, burst=2, gap=30
        ),
    ]


def directory(rng: Generator, home: str) -> list[Service]:
    """Active Directory and service discovery, under the network's own domain."""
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
        Service(records, zone, pool=14, burst=3, qtype=SRV, weight=4),
        Service((UUID + "._msdcs",), zone, pool=between(rng, 2, 12), burst=2, weight=0.7),
        Service(servers, zone, pool=80, burst=1.5, weight=6),
        Service(("{wpad|wpad|isatap|autodiscover}",), "", pool=4, burst=2, searched=True, weight=2),
        Service(desks, zone, pool=400, burst=1.5, gap=5, even=True),
        Service(desks, zone, pool=400, burst=25, gap=0.5, even=True, weight=0.03),
        Service((scoped(desks[0], "client"),), zone, burst=2, qtype=SOA),
        Service((discovery,), zone, pool=5, burst=3, gap=0.001, qtype=PTR),
        Service(
            (discovery,),
            "0.{0-9@client}.0.10.in-addr.arpa",
            pool=5,
            burst=3,
            gap=0.001,
            qtype=PTR,
            weight=0.5,
        ),
        Service(
            ("{term:1-2~-}.{term%5}", "{term}-{0-5}.{term%5}"),
            "svc.cluster.local",
            pool=60,
            burst=2,
            weight=0.5,
        ),
    ]


def reverse(rng: Generator) -> list[Service]:
    """Reverse lookups of IPv4 and IPv6 addresses, with sweeps."""
    prefix = "{hex:8~.%40}.{hex:4~.%12}.{1.0.0.2|0.0.6.2|0.0.a.2|6.0.6.2%4}"
    private = "{hex:16~.}.{hex:1%3}.0.0.0." + scoped("{hex:10~.}", "domain") + ".d.f"
    zeros = "{hex}.{hex}.{0|0|1|2}." + "0." * 13
    found = [
        Service((REVERSED,), "in-addr.arpa", pool=10**6, burst=2, gap=2, weight=10),
        Service(
            (REVERSED,), "in-addr.arpa", pool=ENDLESS, burst=20, gap=log_uniform(rng, 0.05, 100), even=True
        ),
        Service(
            ("{1-254}.{0-20}.0.10", "{1-254}.{0-3}.168.192"), "in-addr.arpa", pool=500, burst=2, weight=10
        ),
        Service(
            ("{#digit}.{0-40@visit}.0.10",),
            "in-addr.arpa",
            pool=1,
            burst=100,
            gap=0.01,
            jitter=0.4,
            weight=0.15,
        ),
        Service((zeros + prefix,), "ip6.arpa", pool=2000, burst=2, gap=1, weight=1.5),
        Service(("{hex:16~.}." + prefix,), "ip6.arpa", pool=5000, burst=1.5, gap=5, weight=0.7),
        Service((private, "{hex:16~.}." + "0." * 13 + "8.e.f"), "ip6.arpa", pool=80, burst=3, gap=1),
    ]
    return [replace(service, qtype=PTR) for service in found]


def antivirus() -> list[Service]:
    """Reputation lookups, which carry a hash or a URL in the name, as a tunnel would."""
    sophos, eset = REPUTATION_ZONES[:2]
    mcafee = REPUTATION_ZONES[2:4]
    patterns = {
        sophos: "{1-4@client}.{base36:20-150/62@once}.{hex:2@once}.{s|i|w}.{00-09@client}.s",
        eset: "{base32:40-110/63@once}.{a|c|j}.{e|f}",
    } | dict.fromkeys(mcafee, "{a|b|c}-0.{hex:2}-{hex:7}.{hex:4-7}.{hex:4}.{hex:4}.210.0.{base36:26@once}")
    return [
        Service((pattern,), zone, pool=30, burst=4, gap=1, qtype=A if zone in mcafee else TXT)
        for zone, pattern in patterns.items()
    ]


def blocklists(rng: Generator) -> list[Service]:
    """A mail server's anti-spam lookups, under real zones and made-up ones."""
    zen, dbl, surbl, spamcop = REPUTATION_ZONES[4:]
    listed = [(REVERSED, zen), (REVERSED, spamcop), ("{brand:1-2}.{tld}", dbl), ("{brand:1-2}.{tld}", surbl)]
    found = [Service((pattern,), zone, pool=10**6, qtype=A, weight=3) for pattern, zone in listed]
    for _ in range(8):
        zone = pick(rng, ["bl", "dnsbl", "rbl", "list", "origin.asn", "score", "wl", ""])
        found.append(
            Service(
                (under(REVERSED, zone),), MADE_UP, pool=10**6, burst=1.5, gap=5, qtype=pick(rng, [A, TXT])
            )
        )
    return found


def mail() -> list[Service]:
    """A mail server's lookups of SPF, DKIM, DMARC, MX and SRV records."""
    keys = ("{selector1|selector2|default|k1|s1|s2|mail|dkim}", "{term}{2015-2025}", "{base32:32}")
    texts = ("", "_dmarc", *(f"{key}._domainkey" for key in keys), "{_spf|spf|_mta-sts|_smtp._tls}")
    found = "_{sip|sips|xmpp-server|autodiscover|imaps|submission|caldavs|sipfederationtls}._{tcp|tls|udp}"
    return [
        Service(texts, pool=8, burst=3, qtype=TXT, weight=4),
        Service(("",), qtype=MX, weight=2),
        Service(("",), qtype=NS, weight=0.5),
        Service(("mail", "mx{1-4}", "{smtp|mta|out}-{1-200}.{term%2}"), pool=9, burst=2, weight=2),
        Service((found,), pool=6, burst=3, qtype=SRV),
        Service(("{brand:1-2}-{com|org|de}.mail.protection",), "outlook.com", pool=ENDLESS, even=True),
    ]
