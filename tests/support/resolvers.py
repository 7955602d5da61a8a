"""Real Unbound and BIND on loopback.

Each is authoritative for the root, answers every A query with ANSWER, and may ask no other server.
Unbound has an auth-zone for that, as its local zones would answer before an RPZ is consulted.
Given an `upstream`, which is another of these, it forwards every query there instead.
"""

import os
import random
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import dns.exception
import dns.message
import dns.query
import pytest

HOST = "127.0.0.1"
ANSWER = "192.0.2.1"
START_SECONDS = 20
_PORTS = range(20_000, 32_768)  # below those that Linux gives to connections and to port 0
PROBE = "ready"  # asked until the server answers, so it is in the log and in dnstap
ROOT_ZONE = f"""\
. 60 IN SOA ns. root. 1 60 60 60 60
. 60 IN NS ns.
ns. 60 IN A {HOST}
*. 60 IN A {ANSWER}
"""


@dataclass
class Resolver:
    port: int
    process: subprocess.Popen
    log: Path  # with a line for each query

    def ask(self, name, qtype="A", source=HOST, timeout=5, dnssec=False):
        query = dns.message.make_query(name, qtype, want_dnssec=dnssec)
        return dns.query.udp(query, HOST, timeout=timeout, port=self.port, source=source)


def unbound(folder, dnstap=None, server="", extra="", upstream=None):
    """A context manager. `dnstap` is a socket's path or HOST:PORT.

    `server` goes into the server clause, and `extra` (further clauses) at the end.
    """
    port = _prepare(folder)
    if dnstap:
        target = f'dnstap-socket-path: "{dnstap}"'
        if "/" not in str(dnstap):
            target = f'dnstap-ip: "{dnstap.replace(":", "@")}"\n dnstap-tls: no'
        extra += f"\ndnstap:\n dnstap-enable: yes\n {target}\n dnstap-log-client-query-messages: yes\n"
    root = f'auth-zone:\n name: "."\n zonefile: "{folder}/root.zone"'
    if upstream:
        root = f'forward-zone:\n name: "."\n forward-addr: {HOST}@{upstream.port}'
    (folder / "unbound.conf").write_text(f"""
server:
    interface: {HOST}
    port: {port}
    do-ip6: no
    {"do-not-query-localhost: no" if upstream else "do-not-query-address: 0.0.0.0/0"}
    username: ""
    chroot: ""
    pidfile: ""
    directory: "{folder}"
    use-syslog: no
    logfile: "{folder}/queries.log"
    log-queries: yes
    module-config: "respip iterator"
    local-zone: "test." nodefault
    {server}
{root}
{extra}
""")
    return _running(["unbound", "-d", "-c", folder / "unbound.conf"], folder, port)


def bind(folder, dnstap=None, options="", extra="", recursion=True, upstream=None):
    """A context manager. `dnstap` is a socket's path.

    `options` goes into the options block, and `extra` (further statements) at the end.
    """
    port = _prepare(folder)
    if dnstap:
        options += f' dnstap {{ client; auth; }}; dnstap-output unix "{dnstap}";'
    root = 'type primary; file "root.zone";'
    if upstream:
        root = f"type forward; forward only; forwarders {{ {HOST} port {upstream.port}; }};"
    (folder / "named.conf").write_text(f"""
options {{
    directory "{folder}";
    listen-on port {port} {{ {HOST}; }};
    listen-on-v6 {{ none; }};
    blackhole {{ !127.0.0.0/8; any; }};
    pid-file none;
    session-keyfile none;
    dnssec-validation no;
    notify no;
    recursion {"yes" if recursion else "no"};
    allow-recursion {{ 127.0.0.0/8; }};
    querylog yes;
    {options}
}};
{"" if "controls" in extra else "controls { };"}
logging {{
    channel queries {{ file "queries.log"; print-time iso8601-utc; }};
    category queries {{ queries; }};
    category default {{ default_stderr; }};
}};
zone "." {{ {root} }};
{extra}
""")
    return _running(["named", "-f", "-4", "-n", "1", "-c", folder / "named.conf"], folder, port)


def _prepare(folder):
    """Write the root zone, and choose a port."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "root.zone").write_text(ROOT_ZONE)
    return free_port()


def program(name):
    """Skips the test if it isn't installed."""
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"needs {name}")


def free_port():
    """For both TCP and UDP. No other test gets it while this process lives, even while nothing listens."""
    for port in random.sample(_PORTS, len(_PORTS)):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0exfilwatch tests, port {port}")  # an abstract name, which ends with its process
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                with socket.socket(type=kind) as trial:
                    trial.bind((HOST, port))
        except OSError:
            claim.close()
        else:
            claim.detach()  # which leaves it open
            return port
    pytest.fail("no port is free")


@contextmanager
def _running(command, folder, port):
    output = folder / "output.txt"
    with output.open("wb") as sink:
        process = subprocess.Popen([program(command[0]), *command[1:]], stdout=sink, stderr=sink)
    try:
        resolver = Resolver(port, process, folder / "queries.log")
        _await_answer(resolver, output)
        yield resolver
    finally:
        process.terminate()
        try:
            process.wait(10)
        finally:
            process.kill()


def _await_answer(resolver, output):
    deadline = time.monotonic() + START_SECONDS
    while resolver.process.poll() is None and time.monotonic() < deadline:
        try:
            if resolver.ask(PROBE, timeout=0.1).answer:
                return
        except (dns.exception.Timeout, OSError):
            pass
        time.sleep(0.02)
    pytest.fail(f"{resolver.process.args[0]} didn't start:\n{output.read_text()}")
