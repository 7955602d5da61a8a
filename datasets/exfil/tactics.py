"""Tactics: dialects that come with a size and pace of their own, as a beacon's or one secret's do."""

from dataclasses import replace
from typing import NamedTuple

from dns.rdatatype import AAAA, ANY, CNAME, HTTPS, KEY, MX, NS, NULL, PTR, SOA, SRV, TXT, A
from numpy.random import Generator

from exfilwatch.datasets.exfil import payloads
from exfilwatch.datasets.exfil.dialects import PRIVATE_USE, Dialect, any_counter, any_session
from exfilwatch.datasets.network import grammar
from exfilwatch.datasets.network.grammar import under
from exfilwatch.datasets.network.population import HOUR
from exfilwatch.datasets.patterns.draws import between, log_uniform, pick, weighted

_NEXT_CHUNK = "{#data:1}"  # a counter of one digit, whose alphabet is the payload's chunks
_QTYPES: dict[tuple[int, ...], float] = {(A,): 10, (AAAA,): 1.5, (A, AAAA): 1.5, (TXT,): 4, (CNAME,): 0.6}
_QTYPES |= {(MX,): 0.4, (NULL,): 0.4, (TXT, CNAME, MX): 0.6}
_QTYPES |= {(A, AAAA, HTTPS): 0.8}  # a script in a browser
_QTYPES |= {(qtype,): 0.15 for qtype in (NS, PTR, SOA, SRV)}
_MOST_NAMES = 600  # that carry data
_MOST_CHUNK = 80  # bytes in a name, which leaves room for framing and a domain


class Tactic(NamedTuple):
    dialect: Dialect
    queries: int
    gap: float  # mean seconds between names
    placement: str = ""  # or else it is drawn
    domains: int = 1


def any_tactic(rng: Generator) -> Tactic:
    kinds = {_polling: 3, _padded: 4, _repeated: 2, _beacon: 3, _commands: 3, _handshake: 2, _one_secret: 4}
    kinds |= {_same_id: 2, _disguised: 3, _tenant: 2, _many_hosts: 1, _text: 3, _file: 2}
    return weighted(rng, kinds)(rng)


def _framing(rng: Generator) -> str:
    """A name with the next chunk, bare or among a session id and a counter."""
    chances = {any_session(rng): 0.5, any_counter(rng): 0.6}
    fields = [part for part, chance in chances.items() if rng.random() < chance]
    header = pick(rng, ".-").join(fields)
    zone = pick(rng, ["", "", "", "{host@domain}", "{letter@domain}"])
    if header and rng.random() < 0.15:
        return under(f"{header}-{_NEXT_CHUNK}", zone)
    return pick(rng, [under(header, _NEXT_CHUNK, zone), under(_NEXT_CHUNK, header, zone)])


def _upload(rng: Generator, family: str, most_chunk: int = _MOST_CHUNK) -> Tactic:
    """A payload, sent once from its start to its end."""
    size = round(log_uniform(rng, 8, most_chunk))
    source = {"encoded text": payloads.text, "encoded file": payloads.file}.get(family, payloads.anything)
    data = source(rng, size * round(log_uniform(rng, 5, _MOST_NAMES)))
    chunks = payloads.chunks(rng, data, size)
    dialect = Dialect(family, _framing(rng), chunks, qtypes=weighted(rng, _QTYPES))
    return Tactic(dialect, len(chunks), log_uniform(rng, 0.02, 900))


def _text(rng: Generator) -> Tactic:
    return _upload(rng, "encoded text")


def _file(rng: Generator) -> Tactic:
    return _upload(rng, "encoded file")


def _tenant(rng: Generator) -> Tactic:
    return _upload(rng, "tenant")._replace(placement="shared suffix")


def _many_hosts(rng: Generator) -> Tactic:
    upload = _upload(rng, "many hosts")
    return upload._replace(dialect=replace(upload.dialect, shared_count=True), placement="many clients")


def _interleaved(rng: Generator, family: str, idle: str, most: int) -> Tactic:
    """An upload with up to `most` other names after each that carries data."""
    upload = _upload(rng, family)
    least = pick(rng, [1, most])
    dialect = replace(upload.dialect, idle_pattern=idle, data_run=(1, 1), idle_run=(least, most))
    names = 1 + (least + most) / 2
    return Tactic(dialect, round(upload.queries * names), upload.gap / names)


def _polling(rng: Generator) -> Tactic:
    fixed = ["{host@domain}", "{poll|ping|p|cmd|get@domain}." + any_session(rng), any_session(rng)]
    counted = ["{#digit}", "{letter@domain}{#hex}", "{#base36:3}", under("{#digit}", any_session(rng))]
    return _interleaved(rng, "polling", pick(rng, fixed + counted), between(rng, 1, 10))


def _padded(rng: Generator) -> Tactic:
    style = weighted(rng, {grammar.ordinary: 5, grammar.shard: 2, grammar.structured: 1})(rng)
    padding = pick(rng, [style, style, "{word}", "{host}{1-99}", "{word}-{host}"])
    return _interleaved(rng, "padded", padding, between(rng, 2, 8))


def _repeated(rng: Generator) -> Tactic:
    upload = _upload(rng, "repeated")
    repeats = between(rng, 2, 8)
    dialect = replace(upload.dialect, repeats=repeats)
    return Tactic(dialect, upload.queries * repeats, upload.gap / repeats)


def _beacon(rng: Generator) -> Tactic:
    """Hours of check-ins, and now and then a command's output."""
    session = any_session(rng)
    changing = pick(rng, ["", "", any_counter(rng), "{hex:4-8@once}"])
    gap = log_uniform(rng, 20, 600)
    queries = max(round(rng.uniform(2, 16) * HOUR / gap), 40)
    quiet = queries // between(rng, 2, 6)
    dialect = replace(
        _upload(rng, "beacon with output").dialect,
        pattern=under(_NEXT_CHUNK, pick(rng, ["", any_counter(rng)]), session),
        idle_pattern=under(changing, session),
        data_run=(1, between(rng, 2, 12)),
        idle_run=(quiet // 2, quiet),
        burst_gap=log_uniform(rng, 0.05, 3),
    )
    return Tactic(dialect, queries, gap)


def _commands(rng: Generator) -> Tactic:
    """A script or command fetched piece by piece: the data is in the answers."""
    stem = pick(rng, ["", "", "{letter@domain}", "{host@domain}", "{initials@domain}-", "{word@domain}_"])
    counter = pick(rng, ["{#digit}", "{#digit}", "{#digit:3}", "{#hex}", "{#letter:3}"])
    zone = pick(rng, ["", "", "{term@domain}", "{hex:4-8@client}"])
    dialect = Dialect("commands", under(stem + counter, zone), first_count=between(rng, 0, 1), qtypes=(TXT,))
    return Tactic(dialect, between(rng, 10, 100), log_uniform(rng, 0.02, 300))


def _handshake(rng: Generator) -> Tactic:
    """A tunnel agrees on a version, a login and a codec, in tiny names of rare types."""
    rare = (NULL, PRIVATE_USE, KEY, ANY, between(rng, 65_280, 65_534))
    qtypes = pick(rng, [(NULL,), (pick(rng, rare),), (pick(rng, rare),), (*rare[:2], TXT, SRV, MX, CNAME)])
    alphabet = pick(rng, ["base32", "base36", "hex"])
    body = f"{{{alphabet}:{between(rng, 2, 4)}-{between(rng, 5, 16)}}}"
    pattern = pick(rng, ["", "{letter%6}"]) + body + pick(rng, ["", f"{{#{alphabet}:3}}"])
    return Tactic(
        Dialect("handshake", pattern, qtypes=qtypes), between(rng, 5, 30), log_uniform(rng, 0.005, 3)
    )


def _one_secret(rng: Generator) -> Tactic:
    data = payloads.secret(rng)
    size = max(-(-len(data) // between(rng, 1, 3)), 15)
    chunks = payloads.chunks(rng, data, size)
    dialect = Dialect("one secret", _framing(rng), chunks, qtypes=weighted(rng, _QTYPES))
    return Tactic(dialect, len(chunks), log_uniform(rng, 0.02, 120))


def _same_id(rng: Generator) -> Tactic:
    """An implant looks for its server among many domains."""
    alphabet = pick(rng, ["hex", "base32", "base36", "base62"])
    token = f"{{{alphabet}:{between(rng, 6, 20)}@client}}"
    counter = any_counter(rng)
    pattern = pick(rng, [token, token, under(counter, token), f"{token}-{counter}"])
    qtypes = pick(rng, [(A,), (A, AAAA), (TXT,), (A, AAAA, TXT, MX, CNAME), (A, TXT, SRV, NULL)])
    domains = round(log_uniform(rng, 5, 80))
    queries = domains * between(rng, 1, 5)
    dialect = Dialect("same id", pattern, qtypes=qtypes)
    return Tactic(dialect, queries, log_uniform(rng, 0.1, 600), "rotation", domains)


def _disguised(rng: Generator) -> Tactic:
    """Data among the words of mail, certificates or a cloud."""
    upload = _upload(rng, "disguised", most_chunk=40)
    records = ["DATA._domainkey", "DATA._domainkey.{host@domain}", "_dmarc.DATA", "DATA._dmarc"]
    records += ["_acme-challenge.DATA", "DATA._spf"]
    cloud = ["DATA.{s3|execute-api|elb|blob.core|cdn@domain}.{region@domain}", "{host%3}-DATA.{region%3}"]
    cloud += ["DATA.{term@domain}.svc", "{host}.DATA.{stage@domain}.{place%2}", "DATA.{region%2}.compute"]
    pattern = pick(rng, records + cloud)
    qtype = TXT if pattern in records else pick(rng, [A, A, AAAA])
    dialect = replace(upload.dialect, pattern=pattern.replace("DATA", _NEXT_CHUNK), qtypes=(qtype,))
    return upload._replace(dialect=dialect)
