"""What servers ask for: cloud workloads, Kubernetes nodes, CI runners, mail servers and directories."""

from dataclasses import replace

from dns.rdatatype import ANY, CAA, CNAME, DNSKEY, DS, MX, NAPTR, NS, NULL, PTR, SOA, SRV, SVCB, TLSA, TXT
from numpy.random import Generator

from exfilwatch.datasets.network import grammar
from exfilwatch.datasets.network.grammar import DASHED, DATE, UUID, under
from exfilwatch.datasets.network.services import ADDRESSES, MADE_UP, Service
from exfilwatch.datasets.patterns.draws import between, log_uniform, pick, weighted
from exfilwatch.datasets.patterns.pattern import example

_REGION = "{us|us|eu|ap|ca%2}-{east|west|central|southeast%2}-{1-2%2}"
_PRIVATE = "10-{0-40%3}-{0-255}-{1-254}"
_REPLICA = "{hex:8-10}-{base36:5}"  # the tail of a pod's name
_LARGEST_POOL = 3000  # names of one service


def _resource(rng: Generator) -> str:
    """What a team calls a bucket, database or queue."""
    team = pick(rng, ["", "{brand@domain}-", "{initials@domain}-", "{stage%3}-"])
    tail = pick(rng, ["", "", "-{stage}", "-" + DATE, "-{digit:12%2}", "-" + _REGION, "-{base36:6-13}"])
    return team + pick(rng, ["{term}", "{term:1-3~-}", "{word}-{host}"]) + tail


def _used(rng: Generator, zone: str, pattern: str, qtype: int = ADDRESSES) -> Service:
    """A service with its number of names, its pace and its popularity drawn."""
    pool = round(log_uniform(rng, 2, _LARGEST_POOL))
    return Service(
        (pattern,),
        zone,
        pool=pool,
        burst=log_uniform(rng, 1, 12),
        gap=log_uniform(rng, 0.01, 300),
        qtype=qtype,
        weight=rng.lognormal(0, 1),
        even=rng.random() < 0.4,
    )


def workloads(rng: Generator) -> list[Service]:
    """Managed services and instances, under the providers' domains and under `.internal`."""
    shapes = {
        "amazonaws.com": (
            "{base36:10}.execute-api.REGION",
            "NAME.s3.{|dualstack.%1}REGION",
            "{hex:32}.{gr7|yl4|sk1}.REGION.eks",
            "NAME.{|cluster-|cluster-ro-}c{base36:11%2}.REGION.rds",
            "NAME.{base36:6%2}.{0001-0004}.{use1|euw1|usw2%1}.cache",
            "{internal-|}NAME-{digit:8-10}.REGION.elb",
            "vpce-0{hex:16}-{base36:8}.{host}.REGION.vpce",
            "b-{1-6}.{term%3}.{base36:6%3}.c{1-9%2}.kafka.REGION",
            "{search|vpc}-NAME-{base32:26}.REGION.es",
            f"ec2-{DASHED}.REGION.compute",
            "{sts|sqs|sns|kms|logs|ssm|dynamodb|kinesis|monitoring|secretsmanager}.REGION",
        ),
        "on.aws": ("{base32:32}.lambda-url.REGION",),
        "windows.net": ("{brand}{term}{hex:0-8}.{blob|queue|dfs}.core", "NAME.{database|servicebus}"),
        "azure.com": (
            "NAME.{documents|postgres.database}",
            "NAME.{region%3}.cloudapp",
            f"{UUID}.ods.opinsights",
        ),
        "azure.net": ("NAME.vault",),
        "azmk8s.io": ("NAME-{hex:8}.hcp.{region%2}",),
        "googleapis.com": ("NAME.storage", "{region%3}-{host}", "{host}"),
        "googleusercontent.com": (grammar.REVERSED + ".bc",),
        "run.app": ("NAME-{base36:10%2}-{uc|ew|ue%2}.a",),
        "mongodb.net": ("{term%4}-shard-{00-03}-{00-02}.{base36:5%2}",),
        "digitaloceanspaces.com": ("NAME.{place%2}{1-3%1}",),
        "internal": (
            f"ip-{_PRIVATE}.{{ec2|us-west-2.compute|eu-central-1.compute%1}}",
            "i-0{hex:16}.REGION.compute",
            "NAME-{base36:4}.{region%2}-{a|b|c}.c.{brand@domain}-{digit:6@domain}",
            "NAME.{stage%2}.{brand@domain}",
        ),
        "cloudapp.net": ("{term}{base36:6}.{base36:26%1}.{ax|bx|cx%1}.internal",),
        MADE_UP: ("NAME.REGION", "NAME-{hex:8}.{host%2}.REGION", f"{{host%2}}-{DASHED}.REGION"),
    }
    return [
        _used(rng, zone, pattern.replace("NAME", _resource(rng)).replace("REGION", _REGION))
        for zone, patterns in shapes.items()
        for pattern in patterns
    ]


def cluster(rng: Generator) -> list[Service]:
    """Services and pods. A node's search list adds the expansions of these and of outside names."""
    zone = weighted(rng, {"cluster.local": 8, example("{k8s|kube|cluster}.{brand}.{internal|lan}", rng): 2})
    space = "{term%8}"
    short = ("{term:1-2~-}", f"{{term:1-2~-}}.{space}", f"{{term:1-2~-}}-{_REPLICA}")
    full = (
        f"{{term:1-3~-}}.{space}.svc",
        f"{{term%6}}-{{0-9}}.{{term%6}}-headless.{space}.svc",
        f"{_PRIVATE}.{space}.pod",
        f"{_PRIVATE}.{{term%9}}.{space}.svc",
        f"{{term:1-2~-%20}}-{_REPLICA}.{{term%5}}.{space}.svc",
        f"{{term%9}}-{{digit:8}}-{{base36:5}}.{space}.svc",
    )
    return [
        *(replace(_used(rng, "", pattern), searched=True) for pattern in short),
        *(_used(rng, zone, pattern) for pattern in full),
        _used(rng, zone, f"_{{grpc|http|metrics|peer}}._tcp.{{term}}.{space}.svc", SRV),
    ]


def builds(rng: Generator) -> list[Service]:
    """Registries, artifact stores, and the sites that a pipeline deploys and then tests."""
    branch = "{feat|fix|chore|release}-{term:1-3~-}"
    project = "{brand%3}-{host%3}"
    shapes = [
        ("docker.io", "{registry-1|auth|index}"),
        ("npmjs.org", "registry"),
        ("pythonhosted.org", "files"),
        ("github.com", "{api|codeload|uploads|}"),
        ("githubusercontent.com", "{objects|raw|pkg-containers|results-receiver.actions}"),
        ("amazonaws.com", "{digit:12%4}.dkr.ecr." + _REGION),
        ("azurecr.io", "{brand%4}{stage}{|.westeurope.data}"),
        ("pkg.dev", "{region%4}-{docker|npm|python}"),
        ("jfrog.io", "{brand%3}{|-docker|-npm}"),
        ("windows.net", "{term%2}{stage%2}sa{0-30}.blob.core"),
        ("cloudflarestorage.com", "{term%4}-{stage}.{hex:32%3}.r2"),
        ("vercel.app", f"{project}-{{base36:9}}-{{brand@domain}}"),
        ("vercel.app", f"{project}-git-{branch}-{{brand@domain}}"),
        ("netlify.app", f"deploy-preview-{{100-4000}}--{project}"),
        ("netlify.app", f"{{hex:24}}--{project}"),
        ("pages.dev", f"{{hex:8}}.{project}"),
        ("web.app", f"{project}--pr{{1-900}}-{branch}-{{base36:8}}"),
        ("herokuapp.com", f"{project}-pr-{{1-900}}"),
        ("amplifyapp.com", "pr-{1-900}.d{base36:13%3}"),
        ("github.io", "{brand:1-2}"),
    ]
    for _ in range(4):
        review = pick(rng, [branch, "pr-{1-3000}", "{hex:7-8}", f"build-{DATE}-{{1-99}}"])
        shapes.append((MADE_UP, under(review, pick(rng, ["preview", "review", "{stage@domain}.{host%2}"]))))
    return [_used(rng, zone, pattern) for zone, pattern in shapes]


def _selector(rng: Generator) -> str:
    """A DKIM selector that is a word, a date or a random token."""
    words = ["{term}", "{term}{1-9}", "{initials}{1024|2048}", "{s|k|key|sig|dk}{1-3}"]
    dates = [DATE, "{term}-" + DATE, "{initials}{2015-2025}{01-12}", DATE + "{digit:6}{initials}"]
    tokens = ["{base32:32}", f"{{hex:{between(rng, 8, 40)}}}", f"{{base36:{between(rng, 8, 32)}}}", UUID]
    return pick(rng, pick(rng, [words, dates, tokens]))


def senders(rng: Generator) -> list[Service]:
    """The checks of one message. A mailing service gives all its customers' domains the same selector."""
    found = []
    for _ in range(30):
        selector = _selector(rng)
        if rng.random() < 0.6:
            selector = example(selector, rng)
        origin = pick(rng, ["", "", "", "{mail|news|em|bounce|e|info@domain}", "em{1000-9999@domain}"])
        records = (under(selector, "_domainkey", origin), under("_dmarc", origin), origin)
        found.append(Service(records, pool=3, burst=3, qtype=TXT, weight=rng.lognormal(-1.7, 1), even=True))
    found.append(Service(("_25._tcp.{mail|mx|mx1|mx2}",), pool=2, qtype=TLSA, weight=0.3))
    return found


def bulk_senders(rng: Generator) -> list[Service]:
    """A few large senders, each with very many selectors and machines."""
    found = [_used(rng, "amazonses.com", "{base32:32}.{_domainkey|dkim}", TXT)]
    for zone in ("sendgrid.net", "mailgun.org", "mcsv.net", "onmicrosoft.com", "gappssmtp.com", MADE_UP):
        customer = pick(rng, ["", "", "{brand:1-2}", "u{digit:6-8}.wl{001-250}", "{brand}-{com|org}." + DATE])
        found.append(_used(rng, zone, under(_selector(rng), "_domainkey", customer), TXT))
        found.append(_used(rng, zone, pick(rng, [grammar.address, grammar.shard])(rng)))
    for _ in range(2):
        found.append(_used(rng, MADE_UP, grammar.identifier(rng) + "._domainkey", TXT))
    macro = ".".join(grammar.OCTETS) + pick(rng, ["._spf", ".{brand:1-2}.{tld}.spf"])  # RFC 7208, section 7
    return [*found, _used(rng, MADE_UP, macro, pick(rng, [TXT, ADDRESSES]))]


def records() -> list[Service]:
    """The less usual types, a few names to a domain, as validators, phones and certificate clients ask."""
    challenges = ("_acme-challenge", "_acme-challenge.{host}")
    return [
        Service(("", "", "{host}"), pool=3, burst=1.5, qtype=DS, weight=3),
        Service(("",), qtype=DNSKEY, weight=2),
        Service(("", "{host}", "{term}.{host}"), pool=4, burst=2, qtype=NS, weight=2),
        Service(("", "{host}", *challenges), pool=6, burst=2, qtype=SOA, weight=1.5),
        Service(("www", "{host}", "{term:1-2~-}", "_{hex:32}"), pool=6, burst=2, qtype=CNAME, weight=1.5),
        Service(challenges, pool=6, burst=5, gap=5, qtype=TXT),
        Service((UUID,), pool=3, burst=2, gap=5, qtype=TXT, weight=0.2),  # a delegated ACME challenge
        Service(("", "{version|current|config|_dnslink}", "_{term}"), pool=3, burst=2, qtype=TXT),
        Service(("", "{host}"), pool=3, burst=2, qtype=CAA, weight=0.5),
        Service(("", "{host}"), pool=2, qtype=MX, weight=0.5),
        Service(("", "sip"), pool=2, qtype=NAPTR, weight=0.3),
        Service(("_{term}._{tcp|udp}", "_{sip|stun|turn}._udp.{host}"), pool=4, burst=2, qtype=SRV),
        Service(("", "{host}"), pool=2, qtype=ANY, weight=0.2),
        Service(("_dns",), "resolver.arpa", qtype=SVCB, weight=0.5),
        Service(("_ta-4f66",), "", qtype=NULL, weight=0.1),  # RFC 8145's signal of the root's key
    ]


def discovery(rng: Generator, home: str) -> list[Service]:
    """Service registries and replication between directory servers."""
    return [
        _used(rng, "consul", "{term:1-2~-}.service.{place%2}{1-2%1}", SRV),
        _used(rng, "consul", "{hex:8}.addr.{place%2}{1-2%1}"),
        Service((UUID + "._msdcs",), home, pool=between(rng, 2, 40), burst=3, qtype=CNAME),
        Service(("{term}{01-20}", "_ldap._tcp.{place}._sites"), home, pool=40, burst=2, qtype=SOA),
        Service(("_acme-challenge.{term}",), home, pool=between(rng, 2, 40), burst=5, gap=3, qtype=TXT),
        Service(("_{ipp|http|airplay|smb|printer}._tcp",), "local", pool=5, burst=3, qtype=PTR),
    ]
