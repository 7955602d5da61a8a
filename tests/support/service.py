"""The real `exfilwatch run`, as a process on loopback, and traffic for it."""

import base64
import json
import random
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from exfilwatch.appliance.store import cases, events, status
from exfilwatch.appliance.store.database import Database

PATIENCE = 180  # seconds; the first start compiles
EXFILWATCH = [sys.executable, "-P", "-c", "from exfilwatch.appliance.cli.main import main; main()"]
HEADER = "ts,client,qname\n"


def exfilwatch(*arguments, **options):
    command = [*EXFILWATCH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


def tunnel_names(domain, count=30):
    rng = random.Random(domain)
    return [f"{base64.b32encode(rng.randbytes(35)).decode().lower()}.{domain}" for _ in range(count)]


def append(log, names, client="10.0.0.7", start=None):
    """Add queries to a plain table, a hundredth of a second apart; by default, from now."""
    start = time.time() if start is None else start
    with log.open("a") as file:
        rows = [f"{start + at / 100:.6f},{client},{name}\n" for at, name in enumerate(names)]
        file.write(HEADER * (file.tell() == 0) + "".join(rows))


class Running:
    """Has `process`, `state`, `url`, `link` (the first admin's, if there is no user) and `database`."""

    def __init__(self, state, flags, output):
        self.state, self.output = state, output
        command = [*EXFILWATCH, "run", "--state", state, "--listen", "127.0.0.1:0", *flags]
        with output.open("wb") as sink:
            self.process = subprocess.Popen(list(map(str, command)), stdout=sink, stderr=sink)

    def await_start(self):
        self.url = self.wait(lambda: re.search(r"console is at (\S+)\n", self.log()), "the start")[1]
        self.database = Database.open(self.state)

    @property
    def link(self):
        return self.wait(lambda: re.search(r"first admin at (\S+)\n", self.log()), "the link")[1]

    def log(self):
        return self.output.read_text()

    def wait(self, condition, what="a condition"):
        """The condition's first true value."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"waited in vain for {what}; the service said:\n{self.log()}")
            time.sleep(0.05)
        return value

    def read(self, function, *arguments):
        """Call one of the store's functions."""
        with self.database.reading() as connection:
            return function(connection, *arguments)

    def status(self):
        return self.read(status.read)

    def cases(self):
        return [stored.case for stored in self.read(cases.find, cases.Filter())]

    def events(self, kind):
        return [event for event in self.read(events.after, 0, 100_000) if event.kind == kind]

    def await_case(self, domain):
        return self.wait(lambda: [case for case in self.cases() if domain in case.domains], domain)[0]

    def await_scored(self, queries):
        self.wait(lambda: self.status().counts.get("scored", 0) >= queries, f"{queries} queries")

    def shell(self, *arguments):
        """Run a command on the same state folder; it must succeed. Returns its standard output."""
        done = exfilwatch(*arguments, "--state", self.state)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def listed(self, *arguments):
        return [json.loads(line) for line in self.shell(*arguments, "--json").splitlines()]

    def stop(self):
        """With SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def running(folder, *flags, settings="", state=None):
    """The service on `folder/state`, with `settings` as its TOML file. It is killed at the end."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "exfilwatch.toml").write_text(settings)
    flags = "--config", folder / "exfilwatch.toml", *flags
    service = Running(state or folder / "state", flags, folder / "service.log")
    try:
        service.await_start()
        yield service
    finally:
        service.kill()
        if hasattr(service, "database"):
            service.database.close()
