"""The shipped settings for Unbound and BIND, with the real servers and the real service."""

import json
import random
import secrets
import string
import time
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

import dns.message
import dns.name
import dns.query
import dns.rcode
import pytest

from exfilwatch.appliance.blocking import reloading, rpz
from exfilwatch.sensor.errors import InputError
from support import resolvers
from support.resolvers import HOST, free_port, program
from support.service import running, tunnel_names
from support.upstream import recording_upstream

pytestmark = pytest.mark.system

DEPLOY = Path(__file__).parents[2] / "deploy"
UNBOUND_MODULE = Path("/usr/lib/python3/dist-packages/unboundmodule.py")
INFECTED = "127.0.0.7"
OTHER = "127.0.0.8"
TUNNEL = "t.shop.test"
NEIGHBOURS = ["shop.test", "www.shop.test", "at.shop.test", "t.other.test"]
PROMISED_SECONDS = 5
LONGEST_NAME = 255  # bytes in wire format
ODD_LABELS = [b"*", b"*", b"!", b"\0", b"\xff", b"a.b", b"rpz-ip", b"_x"]
TYPES = ["A", "AAAA", "TXT", "NULL", "CNAME", "MX", "NS", "SOA", "DS", "DNSKEY", "RRSIG", "NSEC", "ANY"]


@pytest.fixture(scope="module", autouse=True)
def debians_python_first():
    """Unbound's Python takes its library from beside the first python3 on the path."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "/usr/bin", prepend=":")
        yield


def shipped(name, folder):
    text = (DEPLOY / name).read_text().replace('"/etc/unbound/', f'"{DEPLOY}/unbound/')
    return text.replace("/run/exfilwatch", str(folder)).replace("/var/lib/exfilwatch-rpz", str(folder))


def unbound(folder):
    """The command that reloads the zone, and a function that starts the server."""
    if not UNBOUND_MODULE.exists():
        pytest.skip("needs python3-unbound")
    (folder / "resolver").mkdir()
    (folder / "resolver" / UNBOUND_MODULE.name).symlink_to(UNBOUND_MODULE)
    extra = shipped("unbound/exfilwatch.conf", folder) + shipped("unbound/refuse-unblockable.conf", folder)
    extra += f'remote-control:\n control-enable: yes\n control-interface: "{folder}/control"\n'
    control = [program("unbound-control"), "-c", f"{folder}/resolver/unbound.conf"]
    return (
        [*control, "auth_zone_reload", "exfilwatch.rpz"],
        lambda upstream: resolvers.unbound(folder / "resolver", extra=extra, upstream=upstream),
    )


def bind(folder):
    port = free_port()
    key = folder / "rndc.key"
    key.write_text(
        f'key k {{ algorithm hmac-sha256; secret "{b64encode(secrets.token_bytes()).decode()}"; }};'
    )
    (folder / "rndc.conf").write_text(f'include "{key}"; options {{ default-key k; }};')
    extra = f'include "{key}"; controls {{ inet {HOST} port {port} allow {{ {HOST}; }} keys {{ k; }}; }};\n'
    given = {
        "options": shipped("bind/options.conf", folder),
        "extra": extra + shipped("bind/zone.conf", folder),
    }
    control = [program("rndc"), "-c", f"{folder}/rndc.conf", "-s", HOST, "-p", str(port)]
    return (
        [*control, "reload", "exfilwatch.rpz"],
        lambda upstream: resolvers.bind(folder / "resolver", **given, upstream=upstream),
    )


@contextmanager
def installed(server, folder):
    reload, start = server(folder)
    settings = f'[blocking]\nzone_file = "{folder}/exfilwatch.rpz"\nreload = {json.dumps(reload)}'
    with (
        running(folder, "--dnstap", folder / "dnstap.sock", settings=settings) as service,
        resolvers.unbound(folder / "upstream") as upstream,
    ):
        service.wait((folder / "exfilwatch.rpz").exists, "the zone")
        with start(upstream) as resolver:
            service.wait(lambda: resolver.ask("www.other.test") and service.status().counts.get("scored"))
            yield service, resolver, upstream


@pytest.mark.parametrize("server", [unbound, bind])
def test_a_tunnel_opens_a_case_and_is_blocked_and_unblocked(server, tmp_path_factory, record_property):
    with installed(server, tmp_path_factory.mktemp("rpz")) as (service, resolver, upstream):

        def is_answered(name):
            return bool(resolver.ask(name, source=INFECTED).answer)

        assert all(resolver.ask(name, source=OTHER).answer for name in NEIGHBOURS)
        sent = tunnel_names(TUNNEL, 60)[:30]
        later = tunnel_names(TUNNEL, 60)[30:]
        began = time.monotonic()
        assert all(map(is_answered, sent))
        case = service.await_case("shop.test")
        record_property("seconds to the case", took := time.monotonic() - began)
        assert took < PROMISED_SECONDS
        assert case.clients == [INFECTED]

        assert f"blocked {TUNNEL} and every name under it" in service.shell("block", case.id)
        service.wait(lambda: not is_answered(TUNNEL), "the block")
        answers = [resolver.ask(name, source=INFECTED, dnssec=at % 2) for at, name in enumerate(sent + later)]
        assert {answer.rcode() for answer in answers} == {dns.rcode.NXDOMAIN}
        assert all(resolver.ask(name, source=OTHER).answer for name in NEIGHBOURS)
        passed_on = upstream.log.read_text().lower()
        assert sent[0] in passed_on
        assert not any(name in passed_on for name in later)
        assert [one["name"] for one in service.listed("blocks")] == [TUNNEL]
        service.wait(lambda: not is_answered(sent[0]) and service.events("went on after a block"), "a notice")
        service.wait(lambda: not service.status().problems, "the end of the failure before the resolver ran")
        assert "1 name blocked" in service.shell("status")

        assert service.shell("unblock", TUNNEL) == f"unblocked {TUNNEL}\n"
        service.wait(lambda: is_answered(later[0]), "the end of the block")
        assert all(map(is_answered, [TUNNEL, *later]))

        def refusal():
            return OTHER in service.shell("block", "--dry-run", case.id)

        resolver.ask(f"www.{TUNNEL}", source=OTHER)  # the case is quiet, so nothing else judges it again
        service.wait(refusal, "the other client's query")
        refused = service.command("block", case.id)
        assert refused.returncode == 2
        assert OTHER in refused.stderr
        assert is_answered(sent[0])


@pytest.fixture(scope="module", params=[unbound, bind])
def resolving(request, tmp_path_factory):
    """A resolver with the shipped settings and no service: its zone file, reload command and upstream."""
    folder = tmp_path_factory.mktemp("rpz")
    reload, start = request.param(folder)
    zone_file = folder / "exfilwatch.rpz"
    rpz.write(zone_file, [], 0)
    with recording_upstream() as upstream, start(upstream) as resolver:
        yield resolver, zone_file, reload, upstream


def random_blocks(rng):
    """From few labels, so that many lie under or beside one another; and one that is nearly too long."""
    tops = [f"{owner}{rng.randrange(10**6)}.test" for owner in ("evil", "solo")]
    blocks = {".".join([*rng.choices("abx", k=rng.randrange(4)), rng.choice(tops)]) for _ in range(6)}
    long = ".".join(["l" * 60] * 3 + ["m" * rng.randint(30, 48), "test"])
    return [*sorted(blocks), long]


def random_name_under(rng, block):
    """Fresh data, below labels of other blocks, odd labels, or stars for as far as a name can go."""
    data = "".join(rng.choices(string.ascii_lowercase, k=rng.choice([1, 3, 8]))).encode()
    labels = [*block.encode().split(b"."), b""]
    room = LONGEST_NAME - sum(len(label) + 1 for label in [data, *labels])
    plain = rng.choices([b"a", b"b", b"x", b"A", b"w" * 63], k=rng.randrange(4))
    odd = rng.choices([*ODD_LABELS, b"a", b"x"], k=rng.randint(1, 4))
    stars = [b"*"] * rng.choice([rng.randrange(room // 2), room // 2 - rng.randrange(4)])
    for label in rng.choice([plain, odd, stars]):
        if len(label) < room:
            labels.insert(0, label)
            room -= len(label) + 1
    return dns.name.Name([data, *labels])


@pytest.mark.system
@pytest.mark.parametrize("seed", range(10))
def test_no_name_under_a_block_reaches_upstream_and_every_other_does(resolving, seed):
    resolver, zone_file, reload, upstream = resolving
    rng = random.Random(seed)
    blocks = random_blocks(rng)
    reloading.load(reload, rpz.write(zone_file, blocks, 0), len(blocks))
    under = [dns.name.from_text(block) for block in blocks]
    upstream.names.clear()
    for name in under + [random_name_under(rng, rng.choice(blocks)) for _ in range(150)]:
        query_class = rng.choice(["IN", "IN", "IN", "ANY", "CH"])
        query = dns.message.make_query(name, rng.choice(TYPES), query_class, want_dnssec=rng.random() < 0.3)
        # BIND drops some of its refusals over UDP.
        send = rng.choice([dns.query.udp, dns.query.tcp]) if query_class == "IN" else dns.query.tcp
        send(query, HOST, timeout=5, port=resolver.port)
    assert [name for name in upstream.names if any(map(name.is_subdomain, under))] == []

    beside = [dns.name.Name([b"free", *name.parent().labels]) for name in under]
    for name in beside:
        if not any(map(name.is_subdomain, under)):
            assert resolver.ask(name).answer, name


@pytest.mark.system
def test_a_zone_that_the_resolver_did_not_load_is_a_failure(resolving, tmp_path, monkeypatch):
    _, zone_file, reload, _ = resolving
    loaded = rpz.write(zone_file, [], 0)
    reloading.load(reload, loaded, 0)
    monkeypatch.setattr(reloading, "LOAD_SECONDS", 0.5)
    with pytest.raises(InputError, match="did not load the new zone"):
        reloading.load(reload, rpz.write(tmp_path / "elsewhere.rpz", ["evil.test"], loaded), 1)
