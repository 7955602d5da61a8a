"""Debian's nats-server and PostgreSQL on loopback, with TLS and the shipped configuration."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from exfilwatch.appliance.fleet.transport.link import LinkError
from support.resolvers import free_port, program
from support.service import PATIENCE

DEPLOY = Path(__file__).parents[2] / "deploy" / "fleet"
PASSWORDS = {user: f"x{secrets.token_hex(12)}" for user in ("fleet", "paris", "oslo", "exfilwatch")}


def wait(condition, what, said=lambda: ""):
    """The condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited in vain for {what}\n{said()}")
        time.sleep(0.1)
    return value


def succeeds(function, *arguments):
    try:
        function(*arguments)
    except LinkError:
        return False
    return True


def pulled(link, reader, count):
    """A reader's messages, once there are at least so many. One pull may reach a replica that lags."""
    messages = []

    def has_all():
        with suppress(LinkError):  # a new consumer is not known to every server yet
            messages.extend(link.call(reader.pull))
        return len(messages) >= count

    wait(has_all, f"the messages of {reader.stream}")
    return messages


def certify(folder):
    """Returns a new certificate for 127.0.0.1 that is its own authority. Its key is beside it."""
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
    )
    command = [program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "cert"


class Nats:
    """A cluster of three."""

    def __init__(self, folder, server):
        self.folder = folder
        self._server = server
        self.ca_file = certify(folder)
        self.processes = {}
        self._ports = [free_port() for _ in range(6)]
        self.servers = [f"127.0.0.1:{port}" for port in self._ports[:3]]

    def start(self, node):
        variables = {
            "SERVER_NAME": f"node{node}",
            "CLIENT_LISTEN": self.servers[node],
            "CLUSTER_LISTEN": f"127.0.0.1:{self._ports[3 + node]}",
            "STORE_DIR": self.folder / f"store{node}",
            "CERT_FILE": self.ca_file,
            "CA_FILE": self.ca_file,
            "KEY_FILE": self.folder / "key",
            **{f"ROUTE_{at}": f"nats://127.0.0.1:{port}" for at, port in enumerate(self._ports[3:], 1)},
            **{f"{user.upper()}_PASSWORD": password for user, password in PASSWORDS.items()},
        }
        with (self.folder / f"node{node}.log").open("ab") as sink:
            self.processes[node] = subprocess.Popen(
                [self._server, "-c", DEPLOY / "nats.conf"],
                env={name: f'"{value}"' for name, value in variables.items()},
                stdout=sink,
                stderr=sink,
            )

    def kill(self, node):
        self.processes[node].kill()
        self.processes.pop(node).wait()

    def log(self):
        return "".join(path.read_text() for path in sorted(self.folder.glob("*.log")))


def newer_nats():
    """The path of nats-server 2.10, which `.ci/newer-nats` unpacks."""
    return os.environ.get("TEST_NATS_2_10") or pytest.skip("needs nats-server 2.10 at $TEST_NATS_2_10")


@contextmanager
def nats_cluster(folder, server=None):
    folder.mkdir(parents=True)
    cluster = Nats(folder, server or program("nats-server"))
    try:
        for node in range(3):
            cluster.start(node)
        wait(
            lambda: "new metadata leader" in cluster.log(),
            "NATS",
            cluster.log,
        )
        yield cluster
    finally:
        for node in list(cluster.processes):
            cluster.kill(node)


def new_database(url):
    """Returns its URL. `url` is that of the database `postgres` on the same server."""
    name = f"test{secrets.token_hex(6)}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return url.replace("/postgres?", f"/{name}?")


class Postgres:
    def __init__(self, folder):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
        if not found:
            pytest.skip("needs Debian's postgresql")
        self._programs = found[-1].parent
        self._folder = folder
        self.port = free_port()
        self.ca_file = certify(folder)
        self._user = "nobody" if os.geteuid() == 0 else None
        (folder / "password").write_text(PASSWORDS["exfilwatch"])
        # The shipped rule, but for a database of any name.
        (folder / "hba").write_text((DEPLOY / "pg_hba.conf").read_text().replace("sameuser", "all"))
        for path in [folder, *folder.iterdir()] if self._user else ():
            shutil.chown(path, self._user)
        flags = ["-D", "data", "-U", "exfilwatch", "--pwfile", "password", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(
            [self._programs / "initdb", *flags], cwd=folder, user=self._user, check=True, capture_output=True
        )

    def start(self):
        options = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "hba_file": self._folder / "hba",
            "ssl": "on",
            "ssl_cert_file": self.ca_file,
            "ssl_key_file": self._folder / "key",
            "fsync": "off",  # only processes crash here, and not the machine
        }
        command = [
            self._programs / "postgres",
            "-D",
            "data",
            *(f"--{key}={value}" for key, value in options.items()),
        ]
        with (self._folder / "log").open("ab") as sink:
            self._process = subprocess.Popen(
                command, cwd=self._folder, user=self._user, stdout=sink, stderr=sink
            )
        wait(self._answers, "PostgreSQL", (self._folder / "log").read_text)

    def crash(self):
        """PostgreSQL's immediate shutdown, after which it has to recover."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def url(self, name):
        place = f"exfilwatch:{PASSWORDS['exfilwatch']}@127.0.0.1:{self.port}/{name}"
        return f"postgresql://{place}?sslmode=verify-full&sslrootcert={self.ca_file}"

    def new_database(self):
        return new_database(self.url("postgres"))

    def count_databases(self):
        with psycopg.connect(self.url("postgres")) as connection:
            return connection.execute("SELECT count(*) FROM pg_database").fetchone()[0]

    def _answers(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def postgres_server():
    """Not in pytest's folder, which another user can't enter."""
    with ExitStack() as stack:
        server = Postgres(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="postgres"))))
        stack.callback(server.crash)
        server.start()
        yield server
