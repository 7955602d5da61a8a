"""The shipped settings for Unbound and BIND, with the real servers and the real service."""

import json
import secrets
import time
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

import dns.rcode
import pytest

from support import resolvers
from support.resolvers import HOST, free_port, program
from support.service import running, tunnel_names

pytestmark = pytest.mark.system

DEPLOY = Path(__file__).parents[2] / "deploy"
INFECTED = "127.0.0.7"
OTHER = "127.0.0.8"
TUNNEL = "t.shop.test"
NEIGHBOURS = ["shop.test", "www.shop.test", "at.shop.test", "t.other.test"]
PROMISED_SECONDS = 5


def shipped(name, folder):
    text = (DEPLOY / name).read_text()
    return text.replace("/run/exfilwatch", str(folder)).replace("/var/lib/exfilwatch-rpz", str(folder))


def unbound(folder):
    """The command that reloads the zone, and a function that starts the server."""
    extra = shipped("unbound/exfilwatch.conf", folder)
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
